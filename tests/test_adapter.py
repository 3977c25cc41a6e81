import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, inspection
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score

import treedump

_rows, CODES = make_classification(150, 5, n_informative=3, n_classes=3, random_state=0)
ROWS, LABELS = pd.DataFrame(_rows, columns=list("abcde")), np.array(["x", "y", "z"])[CODES]
CASES = {
    "forest": (ensemble.RandomForestClassifier, LABELS, ["accuracy", "neg_log_loss", "roc_auc_ovr"]),
    "booster": (ensemble.GradientBoostingClassifier, CODES > 0, ["f1", "roc_auc", "neg_brier_score"]),
    "regressor": (ensemble.GradientBoostingRegressor, _rows[:, 0] * CODES, ["r2", "neg_mean_absolute_error"]),
}


@pytest.mark.parametrize(("kind", "target", "scorers"), CASES.values(), ids=CASES)
def test_it_stands_in_for_the_estimator(kind, target, scorers):
    real = kind(n_estimators=4, random_state=0).fit(ROWS, target)
    ours = treedump.to_sklearn(real)

    def uses(estimator):
        yield from (get_scorer(name)(estimator, ROWS, target) for name in scorers)
        yield estimator.score(ROWS, target)
        yield inspection.permutation_importance(
            estimator, ROWS, target, n_repeats=1, random_state=0
        ).importances
        yield inspection.partial_dependence(estimator, ROWS, ["a"], method="brute", grid_resolution=4).average
        yield SelectFromModel(estimator, prefit=True, max_features=2).fit(ROWS).get_support()
        yield getattr(estimator, "decision_function", len)(ROWS)

    for found, expected in zip(uses(ours), uses(real), strict=True):
        assert_allclose(found, expected, atol=1e-9)
    assert_allclose(ours.feature_importances_, real.feature_importances_, atol=0.02)


def test_fitting_and_cloning_change_nothing():
    real = ensemble.RandomForestClassifier(3, random_state=0).fit(ROWS, LABELS)
    ours, folds = treedump.to_sklearn(real), [(np.arange(50), np.arange(50, 150))]
    assert cross_val_score(ours, ROWS, LABELS, cv=folds) == real.score(ROWS[50:], LABELS[50:])
    chosen = (
        SelectFromModel(ours, max_features=2, threshold=-np.inf).fit(ROWS, LABELS).get_feature_names_out()
    )
    assert set(chosen) == set(treedump.select_features(real, top=2))


def test_an_isolation_forest_finds_the_same_outliers():
    real = ensemble.IsolationForest(n_estimators=5, random_state=0).fit(ROWS)
    assert_array_equal(treedump.to_sklearn(real).predict(ROWS), real.predict(ROWS))
    assert_allclose(treedump.to_sklearn(real).decision_function(ROWS), real.decision_function(ROWS))
