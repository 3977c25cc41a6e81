"""Scoring pipelines whose steps make new features, and many small members, against scikit-learn."""

from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, PolynomialFeatures, QuantileTransformer
from sklearn.tree import DecisionTreeClassifier

import treedump
from benchmarks.harness import race
from benchmarks.shapes import Shape, boosted


def before_xgboost(name, *steps):
    return of_20_features(f"{name}, XGBoost", lambda: make_pipeline(*steps, boosted(100, 5)()))


of_20_features = partial(Shape, n_features=20, n_training=2_000, dtype=np.float64)
SHAPES = [
    before_xgboost("polynomial features", PolynomialFeatures(2)),
    before_xgboost("unit rows, PCA", Normalizer(), PCA(10)),
    before_xgboost("quantiles, PCA", QuantileTransformer(), PCA(10)),
    of_20_features(
        "one-vs-rest, 200 trees",
        lambda: OneVsRestClassifier(DecisionTreeClassifier(max_depth=6, random_state=0)),
        n_classes=200,
    ),
]


def measure(shape):
    estimator, rows = shape.fitted(), shape.rows()
    ours, peer = partial(treedump.load(estimator).predict, rows), partial(estimator.predict_proba, rows)
    return race(f"predict, {len(rows):,} rows", shape.name, 2, ours, {"scikit-learn": peer})


def run(threads):
    return map(measure, SHAPES)
