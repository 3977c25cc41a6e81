import io
import json

import pandas as pd
import pytest
from rich.cells import cell_len

import treedump
from tests.support.cli import run
from tests.support.corpus import case
from tests.support.statistics import EXAMPLES, example

MODEL = EXAMPLES / "credit-lightgbm.txt"
LOANS = ["--data", EXAMPLES / "credit.csv", "--target", "default"]


def table_lines(text):
    return text.split("\n\n")[1].splitlines()


@pytest.mark.parametrize("width", [40, 80, 140])
def test_the_table_is_sorted_fits_and_names_the_librarys_default(width):
    result = run("importance", MODEL, columns=width)
    header, _, *rows = table_lines(result.out)
    assert max(map(cell_len, result.out.splitlines())) <= width
    assert [row.split()[0] for row in rows] == treedump.select_features(example(MODEL.name))
    assert header.split() == ["feature", "total_gain", "weight", "cover"][: 2 if width == 40 else 4]
    assert "█" in rows[0]
    assert example(MODEL.name).provenance.default_importance_note in " ".join(result.out.split())


def test_types_that_are_asked_for_are_shown_however_narrow_the_terminal():
    out = run("importance", MODEL, "-t", "min_depth", "-t", "prediction_change,total_cover", columns=40).out
    assert all(name in out for name in ("Sorted by min_depth", "prediction_change", "total_cover"))


def test_every_form_holds_every_type_exactly(tmp_path):
    expected = (
        treedump.importance(example(MODEL.name)).sort_values("total_gain", ascending=False).reset_index()
    )
    for name in ("out.parquet", "out.json"):
        assert run("importance", MODEL, "-o", tmp_path / name).out == ""
    for found in (
        pd.DataFrame(run("importance", MODEL, "--format", "json").json()),
        pd.read_csv(io.StringIO(run("importance", MODEL, "--format", "csv").out), engine="pyarrow"),
        pd.read_parquet(tmp_path / "out.parquet"),
        pd.DataFrame(json.loads((tmp_path / "out.json").read_text())),
    ):
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


def test_unused_features_come_last_unless_there_is_a_limit():
    path = case("lightgbm-4.7.0-reg-leaf-*").path
    rows = run("importance", path, "--format", "json").json()
    assert (rows[-1]["weight"], rows[-1]["min_depth"]) == (0, None)
    assert "Unused: " in run("importance", path).out
    assert len(run("importance", MODEL, "--format", "json", "--top", 2).json()) == 2
    chosen = [row["feature"] for row in run("importance", MODEL, "--format", "json", "--share", 0.8).json()]
    assert chosen == treedump.select_features(example(MODEL.name), share=0.8)


def test_a_file_without_statistics_says_so_beside_the_result():
    result = run("importance", EXAMPLES / "credit.onnx")
    assert table_lines(result.out)[0].split() == ["feature", "weight"]
    assert "no gains or covers" in result.err


def test_odd_names_stay_text_and_line_up():
    names = ["年收入", "\x1b[31mred", "[bold]x[/]", "=1+1", ":smile:", "a\tb", "ü"]
    arguments = ["importance", MODEL, "--feature-names", ",".join(names)]
    result = run(*arguments)
    assert "\x1b" not in result.out + result.err
    assert all(name in result.out for name in ("年收入", r"\x1b[31mred", "[bold]x[/]", ":smile:", r"a\tb"))
    assert len({cell_len(line) for line in table_lines(result.out)}) == 1
    assert "\n'=1+1," in run(*arguments, "--format", "csv").out
    assert {row["feature"] for row in run(*arguments, "--format", "json").json()} == set(names)


def test_several_models_give_a_mean_a_spread_and_a_rank():
    result = run("importance", MODEL, EXAMPLES / "credit-xgboost.json", "--format", "json")
    assert [row["total_gain_rank"] for row in result.json()] == list(range(1, 8))
    assert all(row["total_gain_std"] > 0 for row in result.json())


def test_by_class():
    rows = run("importance", EXAMPLES / "iris-forest.pkl", "--by-class", "--format", "json").json()
    assert sum(row["1"] for row in rows) == pytest.approx(1)
    result = run("importance", MODEL, "--by-class", *LOANS)
    assert table_lines(result.out)[0].split() == ["feature", "0", "1"]
    assert "given rows" in result.err


def test_named_types_stand_alone_in_the_table():
    out = run("importance", MODEL, "--type", "permutation", *LOANS).out
    assert "drop_std is permutation's standard deviation" in out
    assert "total_gain" not in out


def test_by_class_averages_several_models():
    out = run("importance", EXAMPLES / "credit-forest.pkl", MODEL, "--by-class", *LOANS).out
    assert out.count("sums to 100%") == 1
    assert "averaged over the models" in out


def test_scikit_learns_own_ranking_leads_its_table():
    forest = example("credit-forest.pkl")
    header, _, *rows = table_lines(run("importance", EXAMPLES / "credit-forest.pkl").out)
    assert header.split()[:3] == ["feature", "impurity", "total_gain"]
    assert [row.split()[0] for row in rows] == treedump.select_features(forest, "impurity")


def test_permutation_options_reach_the_type():
    options = ["--metric", "log_loss", "--features", "age,income+debt_ratio", "--repeats", 2, "--seed", 3]
    first, second, *others = run("importance", MODEL, *LOANS, *options, "--format", "json").json()
    expected = treedump.permutation_importance(
        example(MODEL.name),
        LOANS[1],
        "default",
        metric="log_loss",
        features=["age", "income+debt_ratio"],
        repeats=2,
        seed=3,
    )
    for row in (first, second):
        assert [row["permutation"], row["change_rate"]] == expected.loc[
            row["feature"], ["drop", "change_rate"]
        ].tolist()
    assert {row["permutation"] for row in others} == {None}


@pytest.mark.parametrize("options", [[], ["--by-class"]])
def test_a_plot_is_drawn_beside_the_table(options, tmp_path):
    result = run("importance", EXAMPLES / "iris-forest.pkl", "--plot", tmp_path / "plot.svg", *options)
    assert "petal length" in result.out
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_by_class_takes_permutation(tmp_path):
    rows = ("--data", EXAMPLES / "iris.csv", "--target", "species")
    arguments = ("importance", EXAMPLES / "iris-forest.pkl", "--by-class", "--metric", "accuracy", *rows)
    shown = run(*arguments, "--plot", tmp_path / "classes.svg")
    assert "100%" not in shown.out
    assert "the class's recall" in shown.err
    assert "worsening of accuracy" in (tmp_path / "classes.svg").read_text()
    assert run(*arguments, "--format", "json").json()[0]["feature"].startswith("petal")
