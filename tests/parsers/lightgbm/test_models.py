"""LightGBM's text models, dumps, pickles and live objects give LightGBM's answers."""

import json
import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import treedump
from tests.support.boosters import TARGETS, TOWNS, X, Y, assert_refused, assert_scores, edge_rows, frame

SMALL = {"num_leaves": 8, "verbose": -1, "min_data_per_group": 5, "cat_smooth": 1}
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
KINDS = {
    **{name: ("real", {"objective": name}) for name in ("regression", "regression_l1", "fair", "quantile")},
    **{name: ("positive", {"objective": name}) for name in ("mape", "poisson", "gamma", "tweedie")},
    **{name: ("binary", {"objective": name}) for name in ("cross_entropy", "cross_entropy_lambda")},
    **{name: ("classes", {"objective": name}) for name in ("lambdarank", "rank_xendcg")},
    "sqrt": ("real", {"reg_sqrt": True}),
    "huber ignores sqrt": ("real", {"objective": "huber", "reg_sqrt": True}),
    "binary": ("binary", {"objective": "binary", "sigmoid": 0.7}),
    "multiclass": ("classes", {"objective": "multiclass", "num_class": 3}),
    "one against all": ("classes", {"objective": "multiclassova", "num_class": 3, "sigmoid": 2}),
    "custom": ("real", {"objective": lambda raw, rows: (raw - rows.get_label(), np.ones(len(raw)))}),
    "forest": ("classes", FOREST | {"objective": "multiclass", "num_class": 3}),
    "dart": ("real", {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
    "linear": ("real", {"linear_tree": True}),
    "zero as missing": ("real", {"zero_as_missing": True}),
    "no missing": ("real", {"use_missing": False}),
    "lone leaf": ("real", {"min_data_in_leaf": 1000}),
}


def train(target="real", parameters=None, rows=None, **data):
    data = data if rows is not None else {"categorical_feature": [3, 4], "group": [20] * 20}
    return lgb.train(
        SMALL | (parameters or {}), lgb.Dataset(X if rows is None else rows, TARGETS[target], **data), 4
    )


def files(booster):
    return booster.model_to_string().encode(), json.dumps(booster.dump_model()).encode()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_in_each_format(kind):
    booster = train(*KINDS[kind])
    for source in (*files(booster), booster):
        model = treedump.load(source)
        rows = edge_rows(model)
        assert_scores(model.predict(rows), booster.predict(rows), 1e-12)
        assert_scores(model.predict(rows, output="leaf"), booster.predict(rows, pred_leaf=True), 0)


def test_statistics():
    booster = train("binary", {"objective": "binary", "monotone_constraints": [1, 0, -1, 0, 0]})
    for source in files(booster):
        model = treedump.load(source)
        table, trees = treedump.importance(model), model.trees
        np.testing.assert_array_equal(table["weight"], booster.feature_importance("split"))
        np.testing.assert_allclose(table["total_gain"], booster.feature_importance("gain"), rtol=1e-5)
        assert trees.count[trees.roots].tolist() == [len(X)] * 4
        assert trees.hessian[0] == pytest.approx(len(X) / 4, rel=1e-4)
        assert model.training.monotone == {0: 1, 2: -1}
        assert model.training.ranges[0] == (X[:, 0].min(), X[:, 0].max())
        assert model.features.placeholder_names


def test_splits_show_which_features_had_missing_values():
    saw_missing = treedump.load(
        train(parameters={"num_leaves": 30, "min_data_in_leaf": 5})
    ).training.saw_missing
    assert (saw_missing[0], saw_missing[1]) == (False, True)


def test_absent_sparse_entries_are_zero():
    booster, rows = train(), scipy.sparse.csr_matrix(np.nan_to_num(X))
    assert_scores(treedump.load(booster).predict(rows), booster.predict(rows))


def test_a_label_keeps_its_code_when_others_are_absent_or_new():
    booster = train(rows=frame())
    rows = frame().assign(town=pd.Categorical(np.resize([TOWNS[3], TOWNS[30], "Atlantis", None], len(X))))
    for source in (*files(booster), booster):
        model = treedump.load(source)
        assert (model.features.labels(3), model.features.labels(4)) == (tuple(TOWNS), (10, 200, 60000))
        assert_scores(model.predict(rows.astype({"town": object, "size": int})), booster.predict(rows))


def test_ordered_and_unused_category_columns_get_their_labels():
    table = frame().assign(unused=pd.Categorical(["same"] * len(X)))
    table["size"] = table["size"].cat.as_ordered()
    booster = train(rows=table)
    for source in files(booster):
        model = treedump.load(source)
        assert (model.features.labels(4), model.features.labels(5)) == ((10, 200, 60000), ("same",))
        assert_scores(model.predict(table), booster.predict(table))


def test_labels_that_could_belong_to_either_of_two_columns_are_left_unplaced():
    table = frame().assign(size=X[:, 4].astype(int), twin=X[:, 3].astype(int))
    booster = train(rows=table, categorical_feature=["town", "size", "twin"])
    model = treedump.load(booster)
    assert model.features.unplaced_labels == (tuple(TOWNS),)
    assert_scores(model.predict(table), booster.predict(table))


def test_labels_are_placed_among_declared_integer_columns(tmp_path):
    table = frame()
    table.insert(0, "day", np.arange(len(X)) % 7)
    booster = train(rows=table, categorical_feature=["day", "town", "size"])
    table.to_csv(tmp_path / "rows.csv", index=False)
    for source in files(booster):
        assert_scores(treedump.load(source).predict(tmp_path / "rows.csv"), booster.predict(table))


def test_labels_of_an_undeclared_column_do_not_go_to_a_declared_one():
    table = frame()[["score", "size"]].assign(flag=(Y > 2).astype(int))
    table["size"] = table["size"].cat.rename_categories([1, 2, 3])
    booster = train(rows=table, categorical_feature=["flag"])
    assert_scores(treedump.load(booster).predict(table), booster.predict(table))


def test_a_pickle_stops_at_its_best_round():
    rows = lgb.Dataset(X[:200], Y[:200])
    booster = lgb.train(
        SMALL | {"learning_rate": 1, "early_stopping_round": 3},
        rows,
        valid_sets=[rows.create_valid(X[200:], Y[200:])],
        keep_training_booster=True,
    )
    model = treedump.load(pickle.dumps(booster))
    assert model.training.best_round + 1 == booster.best_iteration == model.training.rounds_in_file - 3
    assert_scores(model.predict(X), booster.predict(X))
    assert_scores(treedump.load(booster, trees="all").predict(X), booster.predict(X, num_iteration=-1))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("target", ["binary", "classes"])
def test_a_classifier_keeps_its_labels(target):
    labels = np.array(["low", "mid", "high"])[TARGETS[target]]
    wrapper = lgb.LGBMClassifier(n_estimators=3, importance_type="gain", verbose=-1).fit(X, labels)
    model = treedump.load(wrapper)
    assert_scores(model.predict(X), wrapper.predict_proba(X))
    assert model.predict(X, output="label").ravel().tolist() == wrapper.predict(X).tolist()
    assert model.provenance.default_importance == "total_gain"


def test_a_regressor_with_a_binary_objective_has_no_classes():
    wrapper = lgb.LGBMRegressor(n_estimators=2, objective="binary", verbose=-1).fit(X, TARGETS["binary"])
    assert treedump.load(wrapper).classes is None


def test_a_classifier_that_skips_trees_row_by_row_is_not_scored():
    wrapper = lgb.LGBMClassifier(n_estimators=2, pred_early_stop=True, verbose=-1).fit(X, TARGETS["binary"])
    with pytest.raises(treedump.TreedumpError, match="pred_early_stop"):
        treedump.load(wrapper).predict(X)


def test_a_wrapper_that_was_never_fitted():
    assert_refused(lgb.LGBMRegressor(), "not fitted")


@pytest.mark.parametrize("label", [1, "only"])
def test_a_classifier_that_saw_one_class_gives_that_label(label):
    trained = lgb.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(X, np.full(len(X), label))
    assert treedump.load(trained).predict(X, output="label").ravel().tolist() == trained.predict(X).tolist()
    assert_scores(treedump.load(trained).predict(X), trained.predict_proba(X))


@pytest.mark.parametrize("objective", ["binary", "lambdarank", "rank_xendcg", "regression", "cross_entropy"])
def test_pred_early_stop_is_refused_just_where_it_acts(objective):
    settings = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 0.01}
    trained = lgb.LGBMModel(objective=objective, n_estimators=4, n_jobs=1, verbose=-1, **settings)
    trained.fit(X, TARGETS["binary"], group=[40] * 10)
    acts = (trained.predict(X) != trained.booster_.predict(X)).any()
    assert (treedump.load(trained).blocker() is not None) == acts
    assert treedump.load(trained.set_params(pred_early_stop="false")).blocker() is None
