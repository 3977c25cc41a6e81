import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

import treedump
from treedump.data.dataset import Dataset
from treedump.metrics.permutation.oob import oob_importance

ROWS, TARGET = make_classification(203, 6, n_informative=4, n_classes=3, weights=[0.6, 0.3], random_state=0)
COMMON = {"n_estimators": 6, "oob_score": True, "bootstrap": True, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@pytest.mark.parametrize(
    ("estimator", "metric"),
    [
        (RandomForestClassifier(**COMMON), "accuracy"),
        (RandomForestClassifier(**COMMON, class_weight="balanced", max_depth=4), "accuracy"),
        (RandomForestClassifier(**COMMON, class_weight="balanced_subsample"), "accuracy"),
        (ExtraTreesClassifier(**COMMON, max_samples=0.55), "accuracy"),
        (RandomForestRegressor(**COMMON, max_samples=90), "r2"),
    ],
)
def test_the_baseline_is_the_forests_own_oob_score(estimator, metric):
    model = treedump.load(estimator.fit(ROWS, TARGET))
    found = treedump.permutation_importance(model, ROWS, TARGET, metric=metric, oob=True)
    assert_allclose(found["baseline"], estimator.oob_score_, rtol=1e-12)


def test_shuffled_rows_are_scored_by_the_trees_that_did_not_draw_them():
    forest = RandomForestRegressor(**COMMON).fit(ROWS, TARGET)
    shuffled = ROWS.copy()
    shuffled[:, 2] = ROWS[np.random.default_rng(0).permutation(len(ROWS)), 2]
    unseen = np.array([~np.isin(np.arange(len(ROWS)), drawn) for drawn in forest.estimators_samples_])
    scores = (unseen * [tree.predict(shuffled) for tree in forest]).sum(axis=0) / unseen.sum(axis=0).clip(1)
    found = treedump.permutation_importance(
        treedump.load(forest), ROWS, TARGET, metric="mae", oob=True, repeats=1
    )
    assert found["baseline"]["f2"] + found["drop"]["f2"] == pytest.approx(np.abs(scores - TARGET).mean())
    assert found.attrs["notes"][0].startswith(f"Every tree was trained on {(~unseen.any(axis=0)).sum()} rows")


@pytest.mark.parametrize(
    ("kind", "error"),
    [(RandomForestClassifier, np.not_equal), (RandomForestRegressor, lambda a, b: (a - b) ** 2)],
)
def test_breimans_importance_is_each_trees_rise_in_error(kind, error):
    forest, expected = kind(**COMMON).fit(ROWS, TARGET), np.zeros(6)
    for position, (tree, drawn) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        rows, target = np.delete(ROWS, drawn, axis=0), np.delete(TARGET, drawn)
        order = np.random.default_rng([0, position]).permutation(len(rows))
        for feature in range(6):
            shuffled = rows.copy()
            shuffled[:, feature] = rows[order, feature]
            expected[feature] += np.mean(
                1.0 * error(tree.predict(shuffled), target) - error(tree.predict(rows), target)
            )
    assert_allclose(
        oob_importance(treedump.load(forest), Dataset(ROWS, TARGET)), expected / len(forest), atol=1e-12
    )


@pytest.mark.parametrize("chosen", [slice(None, None, -1), slice(1, None), np.roll(np.arange(203), 1)])
def test_other_rows_than_the_training_rows_in_order_are_refused(chosen):
    model = treedump.load(RandomForestClassifier(**COMMON).fit(ROWS, TARGET))
    with pytest.raises(treedump.DataError, match="exactly the training rows"):
        oob_importance(model, Dataset(ROWS[chosen], TARGET[chosen]))
    with pytest.raises(treedump.DataError, match="exactly the training rows"):
        treedump.permutation_importance(model, ROWS[chosen], TARGET[chosen], oob=True)


def test_a_forest_without_a_bootstrap_is_refused():
    with pytest.raises(treedump.NotRecordedError, match="bootstrap"):
        oob_importance(treedump.load(ExtraTreesClassifier(2).fit(ROWS, TARGET)), Dataset(ROWS, TARGET))
