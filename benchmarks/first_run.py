"""Commands on the examples, as whole processes: the first after installing, and a later one.

A first run gets an empty folder for Numba's cache. Python's own bytecode is there already, as pip leaves it.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, timed
from benchmarks.startup import printed

EXAMPLES = Path(__file__).parents[1] / "examples"
ROWS = EXAMPLES / "credit.csv"
_READ = (
    "import sys, pandas; "
    f"rows = pandas.read_csv({str(ROWS)!r}, dtype={{'housing': 'category'}}).drop(columns='default'); "
)
_XGBOOST = (
    "import xgboost; model = xgboost.Booster(model_file=FILE); "
    "result = model.predict(xgboost.DMatrix(rows.drop(columns='sex'), enable_categorical=True), %s)"
)
_LIGHTGBM = (
    "import lightgbm; result = lightgbm.Booster(model_file=FILE).predict(rows.drop(columns='sex'), %s)"
)
_FOREST = "import pickle; result = pickle.load(open(FILE, 'rb')).predict_proba(rows)[:, 1]"
_WRITE = "; pandas.DataFrame(result).to_csv(sys.stdout, index=False)"

SCRIPTS = [
    ("predict", "credit-xgboost.json", "XGBoost", _XGBOOST % ""),
    ("predict", "credit-lightgbm.txt", "LightGBM", _LIGHTGBM % ""),
    ("predict", "credit-forest.pkl", "scikit-learn", _FOREST),
    ("explain", "credit-xgboost.json", "XGBoost", _XGBOOST % "pred_contribs=True"),
    ("explain", "credit-lightgbm.txt", "LightGBM", _LIGHTGBM % "pred_contrib=True"),
]
GATES = [
    ("audit", "credit-lightgbm.txt", "credit.csv", []),
    ("audit", "credit-forest.pkl", "credit.csv", []),
    ("audit", "lending/champion.pkl", "lending/holdout.csv", []),
    ("audit", "lending/challenger.cbm", "lending/holdout.csv", []),
    ("importance", "credit-lightgbm.txt", "credit.csv", ["--target", "default"]),
    ("importance", "credit-forest.pkl", "credit.csv", ["--target", "default"]),
]


def first_and_later(threads, *command):
    """The seconds of a first run and of a later one, and what the command prints."""
    with tempfile.TemporaryDirectory() as caches:

        def run_with(cache):
            return printed(threads, "-m", "treedump", *command, NUMBA_CACHE_DIR=cache)

        first, _ = timed(lambda: run_with(tempfile.mkdtemp(dir=caches)), budget=3)
        run_with(caches)
        return first, *timed(lambda: run_with(caches), budget=3)


def against_script(threads, job, file, library, script):
    first, later, ours = first_and_later(threads, job, EXAMPLES / file, ROWS)
    program = _READ + script.replace("FILE", repr(str(EXAMPLES / file))) + _WRITE
    seconds, theirs = timed(lambda: printed(threads, "-c", program), budget=5)
    ours, theirs = (pd.read_csv(io.BytesIO(text)) for text in (ours, theirs))
    np.testing.assert_allclose(ours.iloc[:, -theirs.shape[1] :], theirs, atol=1e-4)
    yield Result(f"{job}, first command", file, library, seconds, first, 1)
    yield Result(f"{job}, later command", file, library, seconds, later, 2)


def run(threads):
    for case in SCRIPTS:
        yield from against_script(threads, *case)
    for job, file, rows, more in GATES:
        first, later, _ = first_and_later(threads, job, EXAMPLES / file, "--data", EXAMPLES / rows, *more)
        yield Result(f"{job} with data, first command", file, "a later one", later, first, 0.5)
