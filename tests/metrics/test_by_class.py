import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split

import treedump
from tests.support.corpus import case
from tests.support.statistics import EXAMPLES, example

X, _, Y, _ = train_test_split(*load_iris(return_X_y=True), random_state=42)


def by_definition(estimators, shares_of):
    """w * impurity - the same of both children, times each class's share of the node."""
    totals = 0
    for estimator in estimators:
        tree, shares = estimator.tree_, shares_of(estimator)
        mass = tree.weighted_n_node_samples * tree.impurity
        for node in np.flatnonzero(tree.children_left >= 0):
            gain = mass[node] - mass[tree.children_left[node]] - mass[tree.children_right[node]]
            totals = totals + np.outer(np.arange(X.shape[1]) == tree.feature[node], gain * shares[node])
    return totals / totals.sum(axis=0)


@pytest.mark.parametrize(
    "options",
    [{"n_estimators": 100}, {"criterion": "entropy", "class_weight": {0: 3}}, {"criterion": "log_loss"}],
)
def test_a_forest_shares_gain_as_its_nodes_do(options):
    forest = RandomForestClassifier(**{"n_estimators": 8, **options}, random_state=42).fit(X, Y)
    found = treedump.class_importance(treedump.load(forest))
    assert_allclose(found, by_definition(forest, lambda one: one.tree_.value[:, 0]))
    assert list(found) == [0, 1, 2]
    assert found.attrs["method"] == "node_shares"


def test_leaves_that_hold_counts_give_shares_too():
    model = case("sklearn-0.19.2-py2-tree-iris-*").load()
    found = treedump.class_importance(model)
    assert_allclose(found.sum(), 1)
    # The root of an iris tree sets the first class apart, which is then in no other split.
    assert found.iloc[model.trees.feature[0], 0] == pytest.approx(1)


def test_a_multiclass_booster_uses_each_class_s_own_trees():
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 3}, xgboost.DMatrix(X, Y), 4)
    nodes = booster.trees_to_dataframe().query("Feature != 'Leaf'")
    gains = nodes.pivot_table("Gain", "Feature", nodes["Tree"] % 3, "sum", fill_value=0).astype(float)
    found = treedump.class_importance(treedump.load(booster))
    assert_allclose(found, (gains / gains.sum()).reindex(found.index, fill_value=0), rtol=1e-5)
    assert found.attrs["method"] == "class_trees"


def test_a_binary_booster_takes_shares_from_rows():
    labels = np.where(Y == 1, "yes", "no")
    booster = GradientBoostingClassifier(n_estimators=4, random_state=0).fit(X, labels)

    def shares_of(estimator):
        counts = estimator.decision_path(X).T @ pd.get_dummies(labels).to_numpy(float)
        return counts / counts.sum(axis=1, keepdims=True)

    found = treedump.class_importance(treedump.load(booster), data=X, target=labels)
    assert_allclose(found, by_definition(booster.estimators_[:, 0], shares_of), atol=1e-9)
    assert list(found) == ["no", "yes"]
    assert found.attrs["method"] == "data_shares"


def test_a_file_without_gains_has_them_recomputed():
    rows = pd.read_csv(EXAMPLES / "credit.csv").drop(columns=["housing", "sex"])
    found = treedump.class_importance(example("credit.onnx"), data=rows, target="default")
    assert_allclose(found.sum(), 1)
    assert any("recomputed" in text for text in found.attrs["notes"])


def test_what_is_missing_is_named():
    with pytest.raises(treedump.NotRecordedError, match="--data and --target"):
        treedump.class_importance(example("credit-lightgbm.txt"))
    with pytest.raises(treedump.UsageError, match="not a classifier"):
        treedump.class_importance(case("lightgbm-4.0.0-reg-monotone-*").load())


def test_a_class_whose_auc_no_shuffle_lowers_is_pointed_to_log_loss():
    labels = np.arange(3).repeat(20)
    copies = np.tile(labels[:, None], 30) + np.random.default_rng(0).uniform(0, 0.1, (60, 30))
    forest = RandomForestClassifier(30, random_state=0).fit(copies, labels)
    by_auc = treedump.class_importance(forest, "permutation", data=copies, target=labels)
    assert not by_auc.any(axis=None)
    assert "--metric log_loss" in by_auc.attrs["notes"][-1]
    by_loss = treedump.class_importance(forest, "permutation", data=copies, target=labels, metric="log_loss")
    assert (by_loss.max() > 0).all()
    assert "--metric" not in by_loss.attrs["notes"][-1]
