"""Permutation importance by AUC, against scikit-learn's over the library's own model."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

import treedump
from benchmarks.harness import race
from benchmarks.shapes import DEPTH_6, SHAPES, Shape, boosted, leaf_wise

_SHAPES = [
    Shape("XGBoost, 100 trees of depth 6", boosted(100, 6)),
    DEPTH_6,
    Shape("XGBoost, 100 trees of depth 3", boosted(100, 3)),
    Shape("LightGBM, 100 trees of 31 leaves", leaf_wise(100, 31)),
    Shape(
        "random forest, 30 full trees", lambda: RandomForestClassifier(30, random_state=0), n_training=10_000
    ),
]
_MANY_CLASSES = next(shape for shape in SHAPES if shape.name == "XGBoost, 100 classes")
_SHUFFLE_NOISE = 0.005
"""The two draw different shuffles, so their drops agree only this far."""


def one_race(shape, goal, threads):
    estimator, (rows, target) = shape.fitted(), shape.data(10_000, 1)
    model = treedump.load(estimator)
    estimator.set_params(n_jobs=threads)

    def ours():
        return np.asarray(treedump.permutation_importance(model, rows, target, metric="auc")["drop"])

    def peer():
        scoring = "roc_auc" if shape.n_classes == 2 else "roc_auc_ovr"
        return permutation_importance(
            estimator, rows, target, scoring=scoring, random_state=0
        ).importances_mean

    return race(
        "permutation, AUC, 10,000 rows", shape.name, goal, ours, {"scikit-learn": peer}, _SHUFFLE_NOISE
    )


def run(threads):
    yield from (one_race(shape, 20, threads) for shape in _SHAPES)
    yield one_race(_MANY_CLASSES, 10, threads)
