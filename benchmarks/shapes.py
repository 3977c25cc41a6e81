"""Trained models of many shapes, with rows to score and the library's own way to score them."""

from collections.abc import Callable
from dataclasses import dataclass

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor

from benchmarks.harness import make_data, trained


@dataclass(frozen=True)
class Shape:
    name: str
    estimator: Callable
    n_features: int = 50
    n_classes: int = 2
    n_training: int = 50_000
    n_scored: int = 50_000
    dtype: type = np.float32
    n_categorical: int = 0

    def data(self, n_rows, seed):
        rows, target = make_data(n_rows, self.n_features, self.n_classes, seed, self.dtype)
        # Codes in no order, so that only a set of them can say what the number did.
        scrambled = np.random.default_rng(0).permutation(40)
        chosen = rows[:, : self.n_categorical]
        chosen[:] = scrambled[np.clip(chosen * 8 + 20, 0, 39).astype(int)]
        return rows, target

    def fitted(self):
        extra = {"categorical_feature": list(range(self.n_categorical))} if self.n_categorical else {}
        return trained(self.name, lambda: self.estimator().fit(*self.data(self.n_training, 0), **extra))

    def rows(self):
        return self.data(self.n_scored, 1)[0]


def boosted(n_trees, depth):
    return lambda: xgboost.XGBClassifier(n_estimators=n_trees, max_depth=depth, learning_rate=0.1)


def leaf_wise(n_trees, n_leaves):
    return lambda: lightgbm.LGBMClassifier(n_estimators=n_trees, num_leaves=n_leaves, verbose=-1)


DEPTH_6 = Shape("XGBoost, 500 trees of depth 6", boosted(500, 6))
DEPTH_10 = Shape("XGBoost, 200 trees of depth 10", boosted(200, 10))
LEAF_WISE = Shape("LightGBM, 300 trees of 127 leaves", leaf_wise(300, 127))
FOREST = Shape(
    "random forest, 100 full trees", lambda: RandomForestClassifier(100, random_state=0), n_training=20_000
)
SHAPES = [
    DEPTH_6,
    DEPTH_10,
    LEAF_WISE,
    FOREST,
    Shape("XGBoost, 500 stumps", boosted(500, 1)),
    Shape("XGBoost, 20 trees of depth 3", boosted(20, 3)),
    Shape("XGBoost, 100 classes", boosted(10, 4), n_features=20, n_classes=100, n_training=10_000),
    Shape("XGBoost, 10,000 features", boosted(100, 6), n_features=10_000, n_training=1_000, n_scored=10_000),
    Shape("LightGBM, categories", leaf_wise(200, 31), n_features=20, n_categorical=10),
    Shape(
        "histogram boosting, float64",
        lambda: HistGradientBoostingClassifier(max_iter=200, early_stopping=False),
        dtype=np.float64,
    ),
    Shape(
        "random forest, 5 features, depth 40",
        lambda: RandomForestRegressor(30, max_depth=40, random_state=0),
        n_features=5,
        n_classes=0,
        n_training=100_000,
    ),
    Shape(
        "random forest, 100 classes",
        lambda: RandomForestClassifier(30, random_state=0),
        n_features=20,
        n_classes=100,
        n_training=5_000,
    ),
]


def library_scorer(estimator, threads):
    """The library's name, and its quickest way to the last column of scores."""
    if isinstance(estimator, xgboost.XGBModel):
        booster = estimator.get_booster()
        booster.set_param("nthread", threads)
        return "XGBoost", booster.inplace_predict
    if isinstance(estimator, lightgbm.LGBMModel):
        return "LightGBM", lambda rows: estimator.booster_.predict(rows, num_threads=threads)
    estimator.n_jobs = threads
    return "scikit-learn", getattr(estimator, "predict_proba", estimator.predict)


def last_column(scores):
    """Libraries differ in whether a binary model has one column or two."""
    return scores.reshape(len(scores), -1)[:, -1]
