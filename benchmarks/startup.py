"""From a file to its printed importances, as a whole process, against the library's shortest script."""

import json
import os
import subprocess
import sys

import numpy as np

from benchmarks.files import model_files
from benchmarks.harness import Result, timed

XGBOOST = (
    "XGBoost",
    "total_gain",
    "import xgboost; b = xgboost.Booster(model_file=FILE); s = b.get_score(importance_type='total_gain'); "
    "print([s.get(f'f{i}', 0) for i in range(b.num_features())])",
)
SCRIPTS = {
    ".json": XGBOOST,
    ".ubj": XGBOOST,
    ".txt": (
        "LightGBM",
        "total_gain",
        "import lightgbm; print(lightgbm.Booster(model_file=FILE).feature_importance('gain').tolist())",
    ),
    ".pkl": (
        "scikit-learn",
        "impurity",
        "import pickle; print(pickle.load(open(FILE, 'rb')).feature_importances_.tolist())",
    ),
}


def printed(threads, *arguments, **environment):
    cores = sorted(os.sched_getaffinity(0))[:threads]
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        check=True,
        env=os.environ | environment,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ).stdout


def measure(path, case, threads):
    library, kind, script = SCRIPTS[path.suffix]
    command = ("-m", "treedump", "importance", path)
    ours = {row["feature"]: row[kind] for row in json.loads(printed(threads, *command, "--format", "json"))}
    our_seconds, _ = timed(lambda: printed(threads, *command), budget=3)
    seconds, theirs = timed(lambda: printed(threads, "-c", script.replace("FILE", repr(str(path)))), budget=5)
    in_order = sorted(ours, key=lambda name: (len(name), name))
    np.testing.assert_allclose([ours[name] for name in in_order], json.loads(theirs), rtol=1e-4)
    return Result("file to table, whole process", case, library, seconds, our_seconds, 2)


def run(threads):
    return (measure(path, case, threads) for path, case in model_files())
