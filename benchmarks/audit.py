"""A whole audit: against XGBoost's own scoring, and on very large models against a limit in seconds."""

import copy
import os
import pickle
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestClassifier

import treedump
from benchmarks.harness import CACHE, Result, make_data, timed, trained

N_FEATURES = 50
POLICY = {"forbidden": ["f3"], "monotone": {"f0": "increasing", "f10": "decreasing"}}


def run(threads):
    yield against_xgboost(threads)
    for case, build, limit in LARGE_CASES:
        # A first run may compile kernels, which the forest's one long run then finds ready.
        seconds = min(command_seconds(*large_files(build), threads) for _ in range(2 if limit < 60 else 1))
        yield Result("audit --data --html", case, f"the target, {limit} s", limit, seconds, goal=1)


def against_xgboost(threads):
    def fit():
        rows, target = make_data(20_000, N_FEATURES, n_classes=2)
        fitted = xgboost.XGBClassifier(n_estimators=500, max_depth=6).fit(rows, target)
        return bytes(fitted.get_booster().save_raw("json"))

    stored = trained("audit", fit)
    rows, target = make_data(100_000, N_FEATURES, n_classes=2, seed=1)

    def load():
        return xgboost.Booster({"nthread": threads}, model_file=bytearray(stored))

    def audit():
        return treedump.audit(stored, data=rows[:10_000], target=target[:10_000], policy=POLICY)

    audit()  # Loads the kernels.
    our_seconds, report = timed(audit, budget=3)
    peer_seconds, _ = timed(lambda: load().inplace_predict(rows))
    booster = load()
    for finding in report.findings:
        if finding.check in ("sensitivity", "monotone", "forbidden-feature") and finding.rows:
            scores = booster.inplace_predict(np.array([list(row.values()) for row in finding.rows]))
            np.testing.assert_allclose(np.ptp(scores), finding.effect, atol=1e-4, err_msg=finding.message)
    case = "500 trees, 50 features, 10,000 rows"
    return Result(
        "audit", case, "XGBoost, to load and score 100,000 rows", peer_seconds, our_seconds, goal=0.1
    )


def wide():
    """Deep trees that try only two features at a split, so that nearly all 20,000 are used."""
    rows, target = make_data(3_000, 20_000, n_classes=2)
    forest = RandomForestClassifier(400, max_features=2, min_samples_leaf=4, random_state=0)
    return forest.fit(rows[:2_000], target[:2_000]), rows[2_000:], target[2_000:]


def many_classes():
    rows, target = make_data(20_000, 20, n_classes=1_000)
    booster = xgboost.XGBClassifier(n_estimators=5, max_depth=4, min_child_weight=0, max_bin=64)
    return booster.fit(rows[:10_000], target[:10_000]), rows[10_000:], target[10_000:]


def large_forest():
    """Ten full trees, repeated with slightly moved thresholds until the pickle holds 1 GB."""
    rows, target = make_data(210_000, 20, n_classes=2)
    forest = RandomForestClassifier(10, random_state=0).fit(rows[:200_000], target[:200_000])
    random, fitted = np.random.default_rng(0), list(forest.estimators_)
    for _ in range(10**9 // len(pickle.dumps(forest))):
        for tree in copy.deepcopy(fitted):
            tree.tree_.threshold[:] += random.normal(scale=1e-3)
            forest.estimators_.append(tree)
    forest.n_estimators = len(forest.estimators_)
    return forest, rows[200_000:], target[200_000:]


LARGE_CASES = [
    ("20,000 features, 1,000 rows", wide, 10),
    ("1,000 classes, 10,000 rows", many_classes, 10),
    ("a 1 GB forest, 10,000 rows", large_forest, 60),
]


def large_files(build):
    """The paths of the model and the rows that `build` makes. They are kept between runs."""
    model, data = (CACHE / f"audit {build.__name__}{suffix}" for suffix in (".pkl", ".parquet"))
    if not data.exists():
        CACHE.mkdir(exist_ok=True)
        fitted, rows, target = build()
        with model.open("wb") as file:
            pickle.dump(fitted, file, protocol=5)
        pd.DataFrame(rows).add_prefix("f").assign(target=target).to_parquet(data)
    return model, data


def command_seconds(model, data, threads):
    """The time of one whole process that audits the model and writes its page."""

    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        is_cpu = os.environ.get("BENCHMARK_CLOCK") == "cpu"
        return children.ru_utime + children.ru_stime if is_cpu else time.perf_counter()

    with TemporaryDirectory() as folder:
        page = Path(folder, "audit.html")
        arguments = ["audit", model, "--data", data, "--target", "target", "--html", page]
        start = clock()
        done = subprocess.run(
            [sys.executable, "-m", "treedump", *arguments, "--threads", str(threads)], capture_output=True
        )
        seconds = clock() - start
        assert done.returncode == 0, done.stderr
        assert "What drives the model" in page.read_text("utf-8")
    return seconds
