"""Each type against its library, or against a plain count over the nodes."""

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from sklearn.datasets import load_wine

import treedump
from tests.support.corpus import cases
from tests.support.made import model_of, random_trees
from tests.support.sketches import Split, sketch
from tests.support.statistics import with_covers, with_gains
from treedump.schema import Features

X, Y = load_wine(return_X_y=True)
FIVE = ["weight", "gain", "cover", "total_gain", "total_cover"]


def values(model, name):
    return treedump.importance(model, name)[name].to_numpy()


def test_xgboosts_five_on_the_worked_tree():
    model = sketch([Split(0, 0.5, Split(1, 0.5, 1.0, 2.0), Split(1, 1.5, 3.0, 4.0))])
    model = with_gains(with_covers(model, [2, 3, 1, 2]), [0.265151441, 0.5, 0.25000003])
    # In the worked example, two rows at the root reach neither child.
    model.trees.cover[0] = 10
    found = treedump.importance(model, FIVE)
    assert found["weight"].tolist() == [1, 2, 0]
    assert found["total_cover"].tolist() == [10, 8, 0]
    assert found["cover"].tolist() == [10, 4, 0]
    assert_allclose(found["gain"], [0.265151441, 0.375000015, 0])
    assert_allclose(found["total_gain"], [0.265151441, 0.75000003, 0])


def test_frequency_counts_only_the_trees_that_use_a_feature():
    twice = Split(0, 0.5, Split(0, 0.2, 1.0, 2.0), Split(1, 0.5, 3.0, 4.0))
    once = Split(0, 0.5, Split(2, 0.2, 1.0, 2.0), Split(2, 0.5, 3.0, 4.0))
    assert_allclose(values(sketch([twice, once, 1.0]), "frequency"), [1 / 2, 1 / 3, 2 / 3])


def test_late_weak_trees_count_in_tree_share_but_not_in_impurity():
    model = with_gains(sketch([Split(0, 0.5, 0.0, 1.0), Split(1, 0.5, 0.0, 1.0), 1.0]), [99, 1])
    assert_allclose(values(model, "impurity"), [0.99, 0.01, 0])
    assert_allclose(values(model, "tree_share"), [0.5, 0.5, 0])


def test_a_split_without_gain_does_not_count_where_its_library_skips_it():
    model = sketch([Split(0, 0.5, 0.0, Split(1, 0.5, 0.0, 1.0))])
    assert values(with_gains(model, [-1, 2], counts_only_gainful_splits=True), "weight").tolist() == [0, 1, 0]
    assert values(with_gains(model, [-1, 2]), "weight").tolist() == [1, 1, 0]


def test_prediction_change_is_the_squared_error_that_splits_remove():
    fitted = tree.DecisionTreeRegressor(max_depth=5, random_state=0).fit(X[:, 1:], X[:, 0])
    assert_allclose(values(treedump.load(fitted), "prediction_change"), 100 * fitted.feature_importances_)


@given(st.integers(0, 1000))
def test_structural_types_equal_a_count_over_the_nodes(seed):
    trees = random_trees(seed, n_features=6, most_splits=12)
    found = treedump.importance(
        model_of(trees, Features(count=7)), ["weight", "frequency", "min_depth", "roots"]
    )
    by_tree = [[node for node in trees.splits if trees.tree[node] == one] for one in range(len(trees))]
    for feature, row in enumerate(found.itertuples()):
        depths = [
            [trees.depth[node] for node in nodes if trees.feature[node] == feature] for nodes in by_tree
        ]
        n_around = sum(len(nodes) for nodes, own in zip(by_tree, depths, strict=True) if own)
        assert row.weight == sum(map(len, depths))
        assert row.roots == sum(0 in own for own in depths)
        assert row.frequency == pytest.approx(row.weight / max(n_around, 1))
        assert_allclose(row.min_depth, np.mean([min(own) for own in depths if own] or np.nan))


def test_xgboost_gives_the_same_five_from_each_of_its_formats(tmp_path):
    booster = xgboost.train({"objective": "multi:softprob", "num_class": 3}, xgboost.DMatrix(X, Y), 5)
    booster.save_model(tmp_path / "saved.json")
    booster.save_model(tmp_path / "saved.ubj")
    booster.dump_model(tmp_path / "dump.txt", with_stats=True)
    booster.dump_model(tmp_path / "dump.json", with_stats=True, dump_format="json")
    every = treedump.importance(treedump.load(booster))
    for name in FIVE:
        scores = booster.get_score(importance_type=name)
        assert_allclose(every[name], [scores.get(feature, 0) for feature in every.index], rtol=1e-5)
    for path in tmp_path.iterdir():
        found = treedump.importance(treedump.load(path))
        assert list(found) == list(every)
        assert_allclose(found, every.loc[found.index], rtol=1e-5)


def test_lightgbms_gain_is_total_gain():
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, Y == 1), 8)
    model = treedump.load(booster)
    assert_allclose(values(model, "split"), booster.feature_importance("split"))
    assert_allclose(values(model, "total_gain"), booster.feature_importance("gain"), rtol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(criterion="entropy"),
        ensemble.RandomForestClassifier(6, class_weight="balanced"),
        ensemble.ExtraTreesRegressor(6),
        ensemble.GradientBoostingClassifier(n_estimators=5, subsample=0.6),
        ensemble.AdaBoostClassifier(n_estimators=6),
        ensemble.AdaBoostRegressor(n_estimators=6),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_impurity_is_scikit_learns(estimator):
    fitted = estimator.set_params(random_state=0).fit(X, Y)
    assert_allclose(values(treedump.load(fitted), "impurity"), fitted.feature_importances_, atol=1e-9)


def test_tree_share_is_a_forests_feature_importances():
    fitted = ensemble.RandomForestRegressor(6, random_state=0).fit(X, Y)
    assert_allclose(values(treedump.load(fitted), "tree_share"), fitted.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("case", [one for one in cases("catboost-*") if "ctr" not in one.name], ids=str)
def test_prediction_change_is_catboosts(case):
    expected = case.expected["importance"]["prediction_values_change"]
    assert_allclose(values(case.load(), "prediction_change"), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("target", ["xgboost", "lightgbm", "treedump"])
def test_a_converted_model_keeps_its_importances(target, tmp_path):
    model = treedump.load(xgboost.train({"max_depth": 3}, xgboost.DMatrix(X[:, 1:], X[:, 0]), 5))
    treedump.save(model, tmp_path / "model", target)
    before, after = treedump.importance(model), treedump.importance(treedump.load(tmp_path / "model"))
    assert_allclose(after[before.columns], before, rtol=1e-5)
