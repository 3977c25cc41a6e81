"""SHAP against a background, and pairs, set-up included: against shap, woodelf, shapiq and XGBoost.

shap, shapiq and XGBoost explain one row after another, which would take hours on the larger jobs. So they
are timed on the first rows, and that time, but not their set-up, is extrapolated. woodelf shares work among
rows, and always gets them all. It is left out for the pairs of a forest, where it needs longer for 200 rows
than shapiq does for 10,000. Every program's time is in proportion to the trees, so the forest is a small one.
"""

import contextlib
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import shap
import shapiq
import xgboost
from sklearn.ensemble import RandomForestClassifier
from woodelf import WoodelfExplainer

import treedump
from benchmarks.harness import Result, timed
from benchmarks.shapes import DEPTH_6, Shape

_PEER_SECONDS = 1.0
FOREST = Shape(
    "random forest, 3 full trees", lambda: RandomForestClassifier(3, random_state=0), n_training=20_000
)
_SIZES = [(200, 100), (200, 10_000), (10_000, 100), (10_000, 10_000)]


def last_output(values, n_axes):
    return values[..., -1] if values.ndim > n_axes else values


def shap_with(estimator, background):
    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(estimator, masker)
    return lambda rows: last_output(explainer.shap_values(rows, check_additivity=False), 2)


def shapiq_with(estimator, background=None):
    """Gives the values against a background; without one, the halves of the pairs."""
    if background is None:
        options = {"index": "SII", "max_order": 2}
    else:
        options = {"mode": "interventional", "reference_dataset": background}
    explainer = shapiq.TreeExplainer(estimator, backend="shapiq", **options)

    def explain(rows):
        found = [explainer.explain(row) for row in rows.astype(np.float64)]
        return lambda: np.array(
            [
                one.get_n_order_values(2) / 2 if background is None else one.get_n_order_values(1)
                for one in found
            ]
        )

    explain(np.zeros((1, estimator.n_features_in_)))  # It finishes its set-up on the first row.
    return explain


def xgboost_pairs(estimator, threads):
    booster = estimator.get_booster()
    booster.set_param("nthread", threads)
    return lambda rows: booster.predict(xgboost.DMatrix(rows), pred_interactions=True)[:, :-1, :-1]


def row_by_row(set_up, rows):
    """The seconds for all the rows, and the first few's answer, which may be unpacked off the clock."""
    set_up_seconds, explain = timed(set_up, most=1)
    count = 2
    while True:
        seconds, answer = timed(lambda count=count: explain(rows[:count]), most=1)
        if seconds > _PEER_SECONDS or count == len(rows):
            return set_up_seconds + seconds * len(rows) / count, answer() if callable(answer) else answer
        count = min(max(2 * count, int(1.2 * count * _PEER_SECONDS / seconds)), len(rows))


def woodelf(estimator, rows, background=None):
    frame, others = (
        None if part is None else pd.DataFrame(part).add_prefix("f") for part in (rows, background)
    )
    method = "shap_interaction_values" if background is None else "shap_values"
    seconds, values = timed(
        lambda: getattr(WoodelfExplainer(estimator, others), method)(frame, verbose=False)
    )
    # Of a forest, it explains the first class, which mirrors the second.
    return seconds, np.asarray(values)[:200] * (-1 if isinstance(estimator, RandomForestClassifier) else 1)


def fastest(job, shape, goal, ours, peers):
    """`peers` has a function for each, which gives its seconds and its answer for the first rows."""
    our_seconds, answer = timed(ours)
    seconds = {}
    for name, peer in peers.items():
        with contextlib.redirect_stderr(io.StringIO()):
            seconds[name], theirs = peer()
        gaps = abs(answer[: len(theirs)] - theirs)
        # shapiq has no diagonal of XGBoost's kind.
        gaps = gaps * (1 - np.eye(gaps.shape[1])) if gaps.ndim == 3 and name == "shapiq" else gaps
        assert gaps.max() < 1e-4, f"{job}, {shape.name}: {name} differs by {gaps.max()}"
    best = min(seconds, key=seconds.get)
    return Result(job, shape.name, best, seconds[best], our_seconds, goal)


def against_background(shape, estimator, fresh, n_rows, n_background):
    rows, background = shape.data(n_rows, 1)[0], shape.data(n_background, 2)[0]
    peers = {
        "shap": lambda: row_by_row(lambda: shap_with(estimator, background), rows),
        "shapiq": lambda: row_by_row(lambda: shapiq_with(estimator, background), rows),
    }
    peers["woodelf"] = lambda: woodelf(estimator, rows, background)
    job = f"SHAP, {n_rows:,} rows against {n_background:,}"
    return fastest(
        job, shape, 8, lambda: treedump.explain(fresh(), rows, background=background).values[..., -1], peers
    )


def pairs(shape, estimator, fresh, n_rows, threads):
    rows = shape.data(n_rows, 1)[0]
    peers = {"shapiq": lambda: row_by_row(lambda: shapiq_with(estimator), rows)}
    if shape is not FOREST:
        peers["XGBoost"] = lambda: row_by_row(lambda: xgboost_pairs(estimator, threads), rows)
        peers["woodelf"] = lambda: woodelf(estimator, rows)
    job = f"SHAP pairs, {n_rows:,} rows"
    return fastest(
        job, shape, 4, lambda: treedump.explain(fresh(), rows, interactions=True).interactions[..., -1], peers
    )


def run(threads):
    for shape in (DEPTH_6, FOREST):
        estimator = shape.fitted()
        model, few = treedump.load(estimator), shape.data(100, 1)[0]
        treedump.explain(model, few, background=few)  # Loads the kernels.
        treedump.explain(model, few, interactions=True)

        def fresh(model=model):
            """A copy with nothing packed or planned."""
            return replace(model, trees=replace(model.trees))

        for n_rows, n_background in _SIZES:
            yield against_background(shape, estimator, fresh, n_rows, n_background)
        for n_rows in (200, 10_000):
            yield pairs(shape, estimator, fresh, n_rows, threads)
