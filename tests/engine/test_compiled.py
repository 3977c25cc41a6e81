"""Kernels give the same answers compiled and uncompiled, and small jobs that are done once skip compiling."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal

from tests.support.corpus import cases
from treedump import UsageError, load
from treedump.engine import compiled
from treedump.engine.compiled import kernel, one_off_job, skips_compiling
from treedump.engine.routing import route_blocks

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=ROOT, **settings):
    environment = os.environ | {"TREEDUMP_COMPILE": "auto", "PYTHONPATH": str(ROOT)} | settings
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=cwd, env=environment)


@kernel
def doubled(number):
    return 2 * number


@pytest.fixture
def new_process(monkeypatch):
    monkeypatch.setenv("TREEDUMP_COMPILE", "auto")
    monkeypatch.setattr(compiled, "_process", compiled._Process())
    monkeypatch.setattr(compiled, "_compiled", {})
    monkeypatch.setattr(compiled, "_is_cached", lambda marked: False)


@pytest.mark.parametrize("case", cases(), ids=str)
def test_raw_outputs_are_the_same_to_the_bit(case, monkeypatch):
    model = case.load()
    answers = []
    for setting in ("always", "never"):
        monkeypatch.setenv("TREEDUMP_COMPILE", setting)
        answers.append(model.blocker("raw") or model.predict(case.rows, "raw"))
    assert_array_equal(*answers)


@pytest.mark.usefixtures("new_process")
def test_only_a_one_off_job_skips_compiling_and_only_while_its_work_is_small():
    assert not skips_compiling(doubled, 0.001)
    with one_off_job():
        assert not skips_compiling(doubled, 60)
        assert [skips_compiling(doubled, 0.8) for _ in range(3)] == [True, True, False]
        assert doubled(21) == 42
        assert not skips_compiling(doubled, 0.001)


@pytest.mark.usefixtures("new_process")
@pytest.mark.parametrize(("n_rows", "is_small"), [(1000, True), (10**9, False)])
def test_a_job_that_knows_its_size_takes_one_route_from_the_start(n_rows, is_small):
    with one_off_job():
        load(ROOT / "examples" / "credit.onnx").predictor.expect(n_rows)
        assert skips_compiling(route_blocks, 0.001) == is_small


def test_a_one_off_job_needs_the_block_kernel_for_only_one_order_of_rows(monkeypatch):
    model = load(ROOT / "examples" / "lending" / "challenger.cbm")
    rows, orders = ROOT / "examples" / "lending" / "holdout.csv", set()

    def watched(*arguments):
        orders.add("F" if arguments[-4].flags.fnc else "C")
        route_blocks(*arguments)

    monkeypatch.setattr("treedump.engine.predict.route_blocks", watched)
    with one_off_job():
        scores = model.predict(rows)
    assert orders == {"C"}
    assert_array_equal(model.predict(rows), scores)
    assert orders == {"C", "F"}


def test_a_cached_kernel_is_loaded_sooner_than_another_is_compiled(tmp_path):
    (tmp_path / "job.py").write_text(
        "from treedump.engine.compiled import kernel, one_off_job, skips_compiling\n"
        "@kernel\ndef work(): return 1\n"
        "with one_off_job(): print(skips_compiling(work, 0.1), skips_compiling(work, 1), work())"
    )
    printed = [python("-c", "import job", cwd=tmp_path, NUMBA_CACHE_DIR="").stdout for _ in range(2)]
    assert printed == ["True True 1\n", "True False 1\n"]


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("TREEDUMP_COMPILE", "alwys")
    with pytest.raises(UsageError, match="Did you mean 'always'"):
        skips_compiling(doubled, 0)


def test_a_change_to_an_inlined_part_is_not_hidden_by_the_cache(tmp_path):
    imports = "from treedump.engine.compiled import inlined, kernel\n"
    (tmp_path / "whole.py").write_text(imports + "from part import part\n@kernel\ndef whole(): return part()")
    for number in (1, 22):
        (tmp_path / "part.py").write_text(imports + f"@inlined\ndef part(): return {number}")
        assert python("-c", "import whole; print(whole.whole())", cwd=tmp_path).stdout == f"{number}\n"


def test_nor_is_a_change_to_a_constant_or_a_named_tuple_from_another_file(tmp_path):
    (tmp_path / "whole.py").write_text(
        "from treedump.engine.compiled import kernel\nfrom terms import SCALE, Pair\n"
        "@kernel\ndef whole(): return SCALE * Pair(1, 2).a"
    )
    for scale, fields, expected in ((1, "a b", 1), (10, "a b", 10), (10, "b, a", 20)):
        (tmp_path / "terms.py").write_text(
            f"from collections import namedtuple\nSCALE, Pair = {scale}, namedtuple('Pair', '{fields}')"
        )
        assert python("-c", "import whole; print(whole.whole())", cwd=tmp_path).stdout == f"{expected}\n"


@pytest.mark.usefixtures("new_process")
def test_threads_that_compile_together_stop_the_clock_once(monkeypatch):
    def slow_clock():
        time.sleep(0.01)  # Another thread gets its turn.
        return 1000.0

    monkeypatch.setattr(compiled, "time", SimpleNamespace(monotonic=slow_clock))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compiled.compiling()(time.sleep), [0.05, 0.1, 0.15, 0.2]))
    assert compiled.working_time() == 1000


def test_a_kernel_is_refused_when_numba_is_turned_off(monkeypatch):
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)
    with pytest.raises(UsageError, match="NUMBA_DISABLE_JIT"):
        kernel(lambda: 1)()


@pytest.mark.parametrize(
    "command",
    [
        "predict examples/credit-lightgbm.txt examples/credit.csv",
        "explain examples/credit-xgboost.json examples/credit.csv",
        "bounds examples/credit-lightgbm.txt",
        "audit examples/credit-lightgbm.txt --data examples/credit.csv --policy examples/policy.toml",
        "importance examples/credit-xgboost.json --data examples/credit.csv --target default",
    ],
)
def test_a_first_command_on_the_examples_does_not_even_import_numba(command, tmp_path):
    run = python("-X", "importtime", "-m", "treedump", *command.split(), NUMBA_CACHE_DIR=str(tmp_path))
    assert " numba" not in run.stderr
