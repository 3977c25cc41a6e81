"""A small training set for the real scikit-learn, and rows that sit on a fitted estimator's thresholds."""

import numpy as np
import pandas as pd

_rng = np.random.default_rng(0)
X = _rng.normal(size=(200, 4))
X[:, 3] = _rng.choice([0, 1, 2, 5, 9], len(X))
X_WITH_GAPS = np.where(_rng.random(X.shape) < 0.1, np.nan, X)
FRAME = pd.DataFrame(X, columns=["age", "debt", "income", "region"])
NUMBER = X[:, 0] + X[:, 1] * X[:, 2] + 2 * (X[:, 3] % 2) + _rng.normal(size=len(X)) / 3
TWO = np.where(NUMBER > 1, "yes", "no")
THREE = np.digitize(NUMBER, [0, 2]) * 10


def library_scores(estimator, rows):
    method = next(name for name in ("predict_proba", "score_samples", "predict") if hasattr(estimator, name))
    scores = getattr(estimator, method)(rows)
    return (np.hstack(scores) if isinstance(scores, list) else scores).reshape(len(rows), -1)


def threshold_rows(estimator):
    """Training rows with one value moved onto a threshold, or to a float32 or float64 next to it."""
    splits = np.array([split for split in _splits(estimator) if split[0] >= 0 and abs(split[1]) < 1e9])
    features, on = splits[np.random.default_rng(1).integers(len(splits), size=len(X))].T
    beside = [
        np.nextafter(on.astype(kind), kind(end)) for kind in (np.float32, np.float64) for end in (-1e9, 1e9)
    ]
    rows = np.tile(X, (5, 1))
    rows[np.arange(len(rows)), np.tile(features.astype(int), 5)] = np.concatenate([on, *beside])
    return rows


def _splits(estimator):
    for predictor, *_ in getattr(estimator, "_predictors", []):
        yield from zip(predictor.nodes["feature_idx"], predictor.nodes["num_threshold"], strict=True)
    members = [estimator] if hasattr(estimator, "tree_") else np.ravel(getattr(estimator, "estimators_", []))
    for position, member in enumerate(members):
        feature = member.tree_.feature
        if member.n_features_in_ < X.shape[1]:
            feature = np.where(feature < 0, -1, estimator.estimators_features_[position][feature])
        yield from zip(feature, member.tree_.threshold, strict=True)
