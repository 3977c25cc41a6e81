"""SHAP values, set-up included, against each library's own, the shap package and woodelf-explainer."""

from dataclasses import replace
from importlib.util import find_spec

import lightgbm
import numpy as np
import pandas as pd
import shap
import xgboost

import treedump
from benchmarks.harness import race
from benchmarks.shapes import DEPTH_6, SHAPES, Shape, boosted

_PEER_STEPS = 2e7
"""Rows times nodes, beyond which a peer would take minutes."""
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
            yield race(job, shape.name, 10, ours(model, rows), peers(estimator, rows, threads))
    if find_spec("woodelf"):
        yield from against_woodelf()


def against_woodelf():
    from woodelf import WoodelfExplainer

    for shape in _FOR_MANY_ROWS:
        estimator = shape.fitted()
        frame = pd.DataFrame(shape.data(100_000, 1)[0]).add_prefix("f")

        def peer(estimator=estimator, frame=frame):
            return WoodelfExplainer(estimator).shap_values(frame, verbose=False)

        yield race(
            "SHAP, 100,000 rows", shape.name, 2, ours(treedump.load(estimator), frame), {"woodelf": peer}
        )
