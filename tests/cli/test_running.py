"""What every command shares."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from importlib.metadata import version
from unittest import mock

import pytest
import typer

from tests.support.cli import run
from tests.support.statistics import EXAMPLES
from treedump import progress
from treedump.cli import COMMANDS, application
from treedump.report import terminal

MODEL = EXAMPLES / "credit-lightgbm.txt"


def start(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | environment, text=True, **pipes)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example_and_the_shared_options(command):
    result = run(command, "--help")
    assert result.code == 0
    for words in (f"treedump {command} ", "Example", "--threads", "--trees", "--feature-names"):
        assert words in result.out
    assert "<bool>" not in result.out


def test_an_option_is_the_same_in_every_command():
    kinds = defaultdict(set)
    for command in typer.main.get_command(application(COMMANDS)).commands.values():
        for one in command.params:
            if one.param_type_name == "option":
                kinds[one.opts[0]].add((*one.opts, one.metavar, one.help, one.default, one.multiple))
    # Explanations add up in raw outputs, while predict has five kinds; diff and audit search only briefly.
    # Beside DATA, --data says what its own rows are for. A diff has much else to print, so --top is lower.
    assert {name for name, forms in kinds.items() if len(forms) > 1} == {
        "--kind",
        "--seconds",
        "--data",
        "--top",
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_the_example_in_the_help_runs(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(MODEL, "model.txt")
    shutil.copy(EXAMPLES / "credit-xgboost.json", "model.json")
    shutil.copy(EXAMPLES / "policy.toml", "policy.toml")
    lines = (EXAMPLES / "credit.csv").read_text().splitlines(keepends=True)
    (tmp_path / "rows.csv").write_text("".join(lines[:301]))
    (tmp_path / "declined.csv").write_text("".join(lines[:3]))
    example = run(command, "--help").out.partition("Example:\n")[2].splitlines()[0]
    result = run(*example.split()[1:])
    assert result.code == (1 if command == "diff" else 0), result.err


@pytest.mark.parametrize(
    "arguments",
    [["importance"], ["rules"], ["interactions"], ["bounds"], ["dependence", "age"], ["show", "--tree", 0]],
)
def test_a_table_is_headed_by_its_model(arguments):
    heading = run(arguments[0], MODEL, *arguments[1:], columns=500).out.splitlines()[:2]
    assert heading == [f"{MODEL}: LightGBM Booster, 60 trees", ""]


def test_help_and_version():
    assert all(command in run().out for command in COMMANDS)
    assert run("--version").out == f"treedump {version('treedump')}\n"


def test_the_shell_is_given_completions():
    asking = {
        "_TREEDUMP_COMPLETE": "complete_bash",
        "COMP_WORDS": "treedump importance --by",
        "COMP_CWORD": "2",
    }
    with mock.patch.dict(os.environ, asking):
        assert run().out.split() == ["--by-class"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["importance", "absent.pkl"], "absent.pkl"),
        (["importance", EXAMPLES / "credit.csv"], "credit.csv"),
        (["importance", MODEL, "--type", "gian"], "Did you mean 'gain'"),
        (["importance", MODEL, "--base-score", "half"], "--base-score"),
        (["importance", MODEL, "-o", "out.xlsx"], ".csv, .json or .parquet"),
        (["importance", MODEL, "-o", "out.csv", "--format", "json"], "disagree"),
        (["importance", MODEL, "-o", "absent/out.csv"], "no folder"),
        (["importance", MODEL, "--by-class", "--type", "weight"], "--by-class"),
        (["importance", MODEL, "--repeats", "3"], "--data"),
        (["importance", "absent.pkl", "--plot", "plot.jpg"], ".png or .svg"),
        (["interactions", MODEL, "--data", "absent.csv"], "absent.csv"),
        (["show", MODEL, "--tree", "9999"], "no tree 9999"),
        (["rules", EXAMPLES / "credit.onnx"], "--data"),
    ],
)
def test_a_mistake_gets_one_message(arguments, words):
    result = run(*arguments)
    assert (result.code, result.out) == (2, "")
    assert words in result.err
    assert len(result.err.splitlines()) == 1


def test_an_input_is_never_written_over(tmp_path):
    model = shutil.copy(EXAMPLES / "credit-xgboost.json", tmp_path / "model.json")
    (tmp_path / "link.json").symlink_to(model)
    for name in ("model.json", "link.json"):
        assert run("importance", model, "-o", tmp_path / name).code == 2
    assert model.read_bytes() == (EXAMPLES / "credit-xgboost.json").read_bytes()


@pytest.mark.parametrize(
    ("fault", "code"), [(KeyboardInterrupt, 130), (MemoryError, 2), (ZeroDivisionError, 3)]
)
def test_no_failure_passes_for_a_verdict(fault, code):
    with mock.patch("treedump.parsers.load.load", side_effect=fault):
        result = run("show", MODEL)
    assert result.code == code
    assert ("Traceback" in result.err) == (code == 3)


@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_closed_pipe_ends_the_command_quietly(form):
    process = start("-m", "treedump", "importance", MODEL, "--format", form)
    process.stdout.close()
    assert "Error" not in process.communicate()[1]
    assert process.returncode == 141


def test_the_help_imports_no_heavy_library():
    err = start("-X", "importtime", "-m", "treedump", "--help").communicate()[1]
    assert not {line.split("|")[-1].strip() for line in err.splitlines()} & {"pandas", "pyarrow", "numba"}


def test_a_table_of_importances_needs_no_heavy_library():
    models = [MODEL, EXAMPLES / "credit-xgboost.json", EXAMPLES / "credit-forest.pkl"]
    process = start("-X", "importtime", "-m", "treedump", "importance", *models, PYTHONIOENCODING="ascii")
    out, err = process.communicate()
    assert "###" in out
    imported = {line.split("|")[-1].strip() for line in err.splitlines()}
    assert not imported & {
        "pandas",
        "pyarrow",
        "numba",
        "matplotlib",
        "onnx",
        "sklearn",
        "xgboost",
        "lightgbm",
    }


@pytest.mark.parametrize("command", ["show", "importance", "rules", "interactions"])
def test_no_line_ends_in_spaces(command):
    assert " \n" not in run(command, MODEL, columns=60).out


def test_colour_can_be_turned_off():
    with mock.patch.dict(os.environ, FORCE_COLOR="1", NO_COLOR="", TERM="xterm"):
        assert "\x1b[" in run("importance", MODEL).out
    with mock.patch.dict(os.environ, FORCE_COLOR="1", NO_COLOR="1", TERM="xterm"):
        assert "\x1b" not in run("importance", MODEL).out


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_work_shows_a_bar_only_on_a_terminal(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(terminal, "_PATIENCE_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress_bars() as bars, progress.displayed(bars):
        assert list(progress.track(range(3), "Counting")) == [0, 1, 2]
    out, err = capsys.readouterr()
    assert (out, "Counting" in err) == ("", is_terminal)
