"""SHAP values, set-up included, against each library's own, the shap package and woodelf-explainer."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost
from woodelf import WoodelfExplainer

import treedump
from benchmarks.harness import Result, race, timed
from benchmarks.shapes import DEPTH_6, SHAPES, Shape, boosted

_PEER_STEPS = 1e7
"""Rows times nodes, beyond which a peer would take minutes."""
_TINY = next(shape for shape in SHAPES if shape.name == "XGBoost, 20 trees of depth 3")
_FOR_MANY_ROWS = [
    Shape("XGBoost, 100 trees of depth 6", boosted(100, 6)),
    Shape("XGBoost, 100 trees of depth 3", boosted(100, 3)),
]


def ours(model, rows):
    """Shape (rows, features, outputs). Copies of the model and its trees have nothing packed or planned."""
    return lambda: treedump.explain(replace(model, trees=replace(model.trees)), rows).values


def peers(estimator, rows, threads):
    def features_first(values):
        return values.reshape(len(rows), -1, rows.shape[1] + 1)[:, :, :-1].swapaxes(1, 2)

    if isinstance(estimator, xgboost.XGBModel):
        booster = estimator.get_booster()
        booster.set_param("nthread", threads)
        return {"XGBoost": lambda: features_first(booster.predict(xgboost.DMatrix(rows), pred_contribs=True))}
    if isinstance(estimator, lightgbm.LGBMModel):
        booster = estimator.booster_
        return {
            "LightGBM": lambda: features_first(booster.predict(rows, pred_contrib=True, num_threads=threads))
        }
    return {"shap": lambda: shap.TreeExplainer(estimator).shap_values(rows, check_additivity=False)}


def run(threads):
    for shape in SHAPES:
        estimator = shape.fitted()
        model = treedump.load(estimator)
        most = int(np.clip(_PEER_STEPS // model.trees.n_nodes, 64, 2000))
        for n_rows in (64, 2000) if shape is DEPTH_6 else sorted({64, most}):
            rows = shape.data(n_rows, 1)[0]
            job = f"SHAP, {n_rows:,} rows"
            goal = 5 if n_rows == 64 and model.trees.n_nodes < 2000 else 10
            yield race(job, shape.name, goal, ours(model, rows), peers(estimator, rows, threads))
    yield later_call(_TINY, threads)
    for shape in _FOR_MANY_ROWS:
        yield against_woodelf(shape, threads)


def later_call(shape, threads):
    """A model keeps its set-up, which is most of a first call when the model is tiny."""
    estimator, rows = shape.fitted(), shape.data(64, 1)[0]
    model, job = treedump.load(estimator), "SHAP, 64 rows, a later call"
    return race(
        job, shape.name, 5, lambda: treedump.explain(model, rows).values, peers(estimator, rows, threads)
    )


def against_woodelf(shape, threads):
    estimator, rows = shape.fitted(), shape.data(100_000, 1)[0]
    frame = pd.DataFrame(rows).add_prefix("f")
    our_seconds, values = timed(ours(treedump.load(estimator), frame))
    seconds, theirs = timed(lambda: WoodelfExplainer(estimator).shap_values(frame, verbose=False))
    # The two differ on a few rows in 100,000. There, the model's own library is the judge.
    disputed = np.flatnonzero((np.abs(values[:, :, 0] - np.asarray(theirs)) > 1e-4).any(axis=1))
    assert len(disputed) < 100
    judged = np.union1d(disputed, [0])
    np.testing.assert_allclose(
        values[judged], peers(estimator, rows[judged], threads)["XGBoost"](), atol=1e-4
    )
    return Result("SHAP, 100,000 rows", shape.name, "woodelf", seconds, our_seconds, 2)
