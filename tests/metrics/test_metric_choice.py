"""Each measure is right for the scores that it gets, or refuses them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import treedump
from tests.support.sketches import Split, sketch
from treedump import class_importance, permutation_importance

X = np.random.default_rng(0).normal(size=(300, 3))
SIGNAL = 2 * X[:, 0] + np.random.default_rng(1).normal(size=300)
TARGETS = {
    "two": np.where(SIGNAL > 0, 2, 1),
    "three": np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-1, 1])],
    "number": SIGNAL,
}


@pytest.fixture(scope="module")
def forests():
    kinds = {"two": RandomForestClassifier, "three": RandomForestClassifier, "number": RandomForestRegressor}
    return {name: kind(5, max_depth=3, random_state=0).fit(X, TARGETS[name]) for name, kind in kinds.items()}


@pytest.mark.parametrize(
    ("task", "function", "scorer"),
    [
        ("two", metrics.roc_auc_score, "roc_auc"),
        ("two", metrics.average_precision_score, "average_precision"),
        ("two", metrics.f1_score, "f1"),
        ("two", metrics.matthews_corrcoef, "matthews_corrcoef"),
        ("two", metrics.log_loss, "neg_log_loss"),
        ("two", metrics.brier_score_loss, "neg_brier_score"),
        ("three", metrics.accuracy_score, "accuracy"),
        ("three", metrics.log_loss, "neg_log_loss"),
        ("three", partial(metrics.f1_score, average="macro"), "f1_macro"),
        ("three", partial(metrics.roc_auc_score, multi_class="ovr"), "roc_auc_ovr"),
        ("number", metrics.r2_score, "r2"),
        ("number", metrics.mean_absolute_error, "neg_mean_absolute_error"),
    ],
)
def test_scikit_learns_functions_and_scorers_give_what_they_give_there(forests, task, function, scorer):
    forest, target, scorer = forests[task], TARGETS[task], metrics.get_scorer(scorer)
    shuffled = X.copy()
    shuffled[:, 0] = X[np.random.default_rng(0).permutation(len(X)), 0]
    baseline = scorer(forest, X, target)
    for model in (treedump.load(forest), getattr(forest, "predict_proba", forest.predict)):
        for metric in (function, scorer):
            found = permutation_importance(model, X, target, metric=metric, features=0, repeats=1).iloc[0]
            assert abs(found["baseline"]) == pytest.approx(abs(baseline))
            assert found["drop"] == pytest.approx(baseline - scorer(forest, shuffled, target))


def test_a_metric_that_scikit_learn_refuses_gets_its_reason(forests):
    with pytest.raises(treedump.UsageError, match=r"f1_score failed .*average"):
        permutation_importance(treedump.load(forests["three"]), X, TARGETS["three"], metric=metrics.f1_score)


def test_a_callables_columns_are_not_guessed_when_a_class_is_absent():
    """The classes 1 and 2 may be the first two of three, or the last two."""
    with pytest.raises(treedump.DataError, match="2 classes, but the scores have 3 columns"):
        permutation_importance(lambda rows: abs(rows), X, TARGETS["two"])


def test_a_callable_gets_a_sparse_matrix_with_its_absent_entries():
    dense = np.where(X > 0, X, np.nan)
    booster = xgboost.XGBRegressor(n_estimators=3).fit(dense, SIGNAL)
    found = permutation_importance(
        booster.predict, sparse.csr_matrix(np.nan_to_num(dense)), SIGNAL, sample=99
    )
    assert_allclose(found, permutation_importance(booster.predict, dense, SIGNAL, sample=99))


@pytest.mark.parametrize(
    "objective", ["rank:ndcg", "survival:cox", "binary:logitraw", "binary:hinge", "reg:quantileerror"]
)
def test_scores_that_do_not_estimate_the_target_have_no_residuals(objective):
    target = np.exp(SIGNAL) if "cox" in objective else (SIGNAL > 0) * 1
    settings = {"objective": objective} | ({"quantile_alpha": 0.9} if "quantile" in objective else {})
    model = treedump.load(xgboost.train(settings, xgboost.DMatrix(X, target), 2))
    with pytest.raises(treedump.UnsupportedError, match=objective):
        treedump.importance(model, "holdout_gain", data=X, target=target)
    if objective.startswith("rank"):
        with pytest.raises(treedump.UnsupportedError, match="no default metric"):
            permutation_importance(model, X, target)
        assert permutation_importance(model, X, target, metric="auc")["drop"].idxmax() == "f0"


def test_without_an_objective_the_scores_must_lie_where_the_target_does():
    model = sketch([Split(0, 0.0, -1.0, 1.0)])
    assert treedump.importance(model, "holdout_gain", data=X, target=SIGNAL)["holdout_gain"]["x"] > 0
    with pytest.raises(treedump.UnsupportedError, match="not on the target's scale"):
        treedump.importance(model, "holdout_gain", data=X, target=SIGNAL + 10)


@pytest.mark.parametrize("metric", ["auc", "accuracy", "log_loss"])
def test_permutation_by_class_is_each_classes_own_drop(forests, metric):
    forest, target = forests["three"], TARGETS["three"]

    def by_class(rows):
        scores = pd.DataFrame(forest.predict_proba(rows), columns=forest.classes_)
        if metric == "auc":
            return np.array([metrics.roc_auc_score(target == label, scores[label]) for label in scores])
        if metric == "accuracy":
            return metrics.recall_score(target, forest.predict(rows), average=None)
        return np.array([np.log(scores[label][target == label].clip(2.0**-52)).mean() for label in scores])

    found = class_importance(
        treedump.load(forest), "permutation", data=X, target=target, metric=metric, repeats=1
    )
    assert list(found) == ["high", "low", "mid"]
    for feature, drops in enumerate(found.to_numpy()):
        shuffled = X.copy()
        shuffled[:, feature] = X[np.random.default_rng(0).permutation(len(X)), feature]
        assert_allclose(drops, by_class(X) - by_class(shuffled), atol=1e-9)


def test_a_class_without_rows_has_no_permutation_importance(forests):
    is_kept = TARGETS["three"] != "mid"
    model = treedump.load(forests["three"])
    found = class_importance(model, "permutation", data=X[is_kept], target=TARGETS["three"][is_kept])
    assert found.isna().all().to_dict() == {"high": False, "low": False, "mid": True}
    assert "No row is of the class 'mid', so it has no result." in found.attrs["notes"]
