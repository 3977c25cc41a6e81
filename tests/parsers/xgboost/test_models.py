"""Saved, pickled and live XGBoost models give XGBoost's answers."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb

import treedump
from tests.support.boosters import TARGETS, X, Y, assert_refused, assert_scores, edge_rows, frame
from tests.support.corpus import case

CODES = {"feature_types": list("qqqcc"), "enable_categorical": True}
VERSION = tuple(int(part) for part in xgb.__version__.split(".")[:2])

OBJECTIVES = {
    "reg:squarederror": ("real", {}),
    "reg:squaredlogerror": ("positive", {}),
    "reg:pseudohubererror": ("real", {"base_score": 2}),
    "reg:absoluteerror": ("real", {}),
    "reg:quantileerror": ("real", {"quantile_alpha": np.array([0.45, 0.5, 0.55])}),
    "reg:expectileerror": ("real", {"expectile_alpha": [0.2, 0.5, 0.8]}),
    "reg:logistic": ("binary", {"base_score": 0.4}),
    "reg:gamma": ("positive", {}),
    "reg:tweedie": ("positive", {}),
    "count:poisson": ("positive", {}),
    "survival:cox": ("positive", {}),
    "survival:aft": ("positive", {}),
    "binary:logistic": ("labels", {}),
    "binary:logitraw": ("binary", {"base_score": 0.3}),
    "binary:hinge": ("binary", {}),
    "multi:softprob": ("classes", {"num_class": 3}),
    "rank:pairwise": ("classes", {}),
    "rank:ndcg": ("classes", {}),
    "rank:map": ("binary", {}),
}
SHAPES = {
    "dart": ("real", {"booster": "dart", "rate_drop": 0.5}, {}),
    "forest": ("classes", {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}, {}),
    "pruned": ("real", {"tree_method": "exact", "gamma": 8}, {}),
    "leaf-wise": ("real", {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 20}, {}),
    "lone leaves": ("real", {"gamma": 1e9}, {}),
    "partitions": ("real", {}, CODES),
    "one-hot": ("real", {"max_cat_to_onehot": 100}, CODES),
    "targets": ("several", {}, {}),
    "vector leaves": ("several", {"multi_strategy": "multi_output_tree"}, {}),
}


def train(target="real", parameters=None, **typing):
    labels = TARGETS[target]
    bounds = {"label_lower_bound": labels, "label_upper_bound": labels} if labels.ndim == 1 else {}
    rows = xgb.DMatrix(X, labels, **bounds, **typing)
    return xgb.train({"max_depth": 4, "verbosity": 0} | (parameters or {}), rows, 4)


def assert_same(model, booster, **typing):
    rows = edge_rows(model)
    matrix = xgb.DMatrix(rows, **typing)
    assert_scores(model.predict(rows), booster.predict(matrix))
    assert_scores(model.predict(rows, output="raw"), booster.predict(matrix, output_margin=True))
    assert_scores(model.predict(rows, output="leaf"), booster.predict(matrix, pred_leaf=True), 0)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective(objective):
    if objective == "reg:expectileerror" and VERSION < (3, 3):
        pytest.skip("XGBoost has it from 3.3")
    target, parameters = OBJECTIVES[objective]
    booster = train(target, parameters | {"objective": objective})
    assert_same(treedump.load(booster.save_raw("json")), booster)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_tree_in_each_format(shape):
    target, parameters, typing = SHAPES[shape]
    booster = train(target, parameters, **typing)
    for source in (booster.save_raw("json"), booster.save_raw("ubj"), pickle.dumps(booster), booster):
        assert_same(treedump.load(source), booster, **typing)


def test_plain_and_vector_trees_in_one_model():
    rows = xgb.DMatrix(X, TARGETS["several"])
    booster = xgb.train({"multi_strategy": "multi_output_tree"}, rows, 2, xgb_model=train("several"))
    for form in ("json", "ubj"):
        model = treedump.load(booster.save_raw(form))
        assert_scores(model.predict(X), booster.predict(rows))


def test_softmax_gives_probabilities_whose_winner_is_its_answer():
    booster = train("classes", {"objective": "multi:softmax", "num_class": 3})
    assert_scores(treedump.load(booster).predict(X, output="label"), booster.predict(xgb.DMatrix(X)), 0)


def test_statistics_equal_get_score():
    booster = train(parameters={"tree_method": "exact", "gamma": 8})
    table = treedump.importance(treedump.load(booster))
    for kind in ("weight", "gain", "cover", "total_gain", "total_cover"):
        expected = pd.Series(booster.get_score(importance_type=kind)).reindex(table.index, fill_value=0)
        np.testing.assert_allclose(table[kind], expected, rtol=1e-5)


def test_a_hessian_is_not_a_count():
    model = treedump.load(train("binary", {"objective": "binary:logistic"}))
    assert (model.training.cover_unit, model.trees.count) == ("hessian", None)


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_labels_are_matched_by_value(form):
    table = frame()
    if VERSION >= (3, 4):  # UBJSON has no such type, and earlier releases cannot save it.
        table["size"] = table["size"].cat.rename_categories(np.array([10, 200, 60000], np.uint16))
    booster = xgb.train({}, xgb.DMatrix(table, Y, enable_categorical=True), 3)
    model = treedump.load(booster.save_raw(form))
    assert model.feature_names == list(table)
    assert model.features.labels(4) == (10, 200, 60000)
    plain = table.astype({"town": str, "size": int})
    assert_scores(model.predict(plain), booster.inplace_predict(table))
    with pytest.raises(treedump.TreedumpError, match="Atlantis"):
        model.predict(plain.assign(town="Atlantis"))


def test_garbled_labels_give_way_to_codes():
    table = pd.DataFrame({"a": pd.Categorical(["größe", "b"] * 20)})
    model = treedump.load(xgb.train({}, xgb.DMatrix(table, [0, 1] * 20, enable_categorical=True), 1))
    assert model.features.labels(0) == (("b", "größe") if VERSION >= (3, 4) else None)


def test_absent_sparse_entries_are_missing():
    booster, rows = train(), scipy.sparse.csr_matrix(np.nan_to_num(X))
    assert_scores(treedump.load(booster).predict(rows), booster.predict(xgb.DMatrix(rows)))


@pytest.mark.parametrize("marker", [0.0, -999.9])
def test_a_wrappers_missing_marker(marker):
    wrapper = xgb.XGBRegressor(n_estimators=4, missing=marker).fit(np.nan_to_num(X, nan=marker), Y)
    model = treedump.load(pickle.dumps(wrapper))
    rows = edge_rows(model)
    rows[::2, 1] = np.resize([marker, np.float32(marker), np.nextafter(np.float32(marker), 1)], 300)
    assert_scores(model.predict(rows), wrapper.predict(rows))


@pytest.mark.parametrize("n_parallel", [1, 2])
def test_a_wrapper_stops_at_its_best_round_and_a_booster_does_not(n_parallel):
    classes = TARGETS["classes"]
    wrapper = xgb.XGBClassifier(learning_rate=1, early_stopping_rounds=3, num_parallel_tree=n_parallel)
    wrapper.fit(X[:200], classes[:200], eval_set=[(X[200:], classes[200:])], verbose=False)
    booster = wrapper.get_booster()
    model, everything = treedump.load(wrapper), booster.predict(xgb.DMatrix(X))
    assert model.training.best_round == wrapper.best_iteration
    assert model.training.rounds_in_file == wrapper.best_iteration + 4
    assert "best round" in model.provenance.notes[0]
    assert_scores(model.predict(X), wrapper.predict_proba(X))
    assert_scores(treedump.load(wrapper, trees="all").predict(X), everything)
    assert_scores(treedump.load(booster).predict(X), everything)


def test_forest_wrappers():
    classifier = xgb.XGBRFClassifier(n_estimators=3).fit(X, TARGETS["binary"])
    model = treedump.load(classifier)
    assert_scores(model.predict(X), classifier.predict_proba(X))
    assert (model.provenance.estimator, model.trees.round.tolist()) == ("XGBRFClassifier", [0, 0, 0])


def test_a_regressor_with_a_logistic_objective_has_no_classes():
    regressor = xgb.XGBRegressor(n_estimators=2, objective="binary:logistic").fit(X, TARGETS["binary"])
    assert treedump.load(regressor).classes is None


def test_a_wrapper_names_its_default_importance_and_constraints():
    wrapper = xgb.XGBRegressor(n_estimators=2, monotone_constraints={"score": 1, "Cabin_NaN": -1})
    model = treedump.load(wrapper.fit(frame().iloc[:, :3], Y))
    assert (model.provenance.default_importance, model.training.monotone) == ("gain", {0: 1, 2: -1})
    assert treedump.load(wrapper.get_booster()).provenance.default_importance == "weight"


def test_models_without_trees_are_named():
    linear = xgb.train({"booster": "gblinear"}, xgb.DMatrix(X, Y), 1)
    dumps = [linear.get_dump()[0], f"[{linear.get_dump(dump_format='json')[0]}]"]
    for source in (linear, linear.save_raw("json"), linear.save_raw("ubj"), *dumps):
        assert_refused(source, r"linear model \(gblinear\)")
    assert_refused(xgb.XGBRegressor(), "not fitted")
    assert_refused(xgb.train({}, xgb.DMatrix(X, Y), 0).save_raw("ubj"), "no trees")


def test_stray_codes_follow_the_default_side_only_in_early_releases():
    booster = train(**CODES)
    document = json.loads(booster.save_raw("json"))
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["default_left"] = [0] * len(tree["default_left"])
    now, then = (
        treedump.load(json.dumps(document | {"version": at}).encode()) for at in ([2, 0, 0], [1, 6, 2])
    )
    stray, blank = X.copy(), X.copy()
    stray[:, 3:], blank[:, 3:] = -1, np.nan
    within_first_word = X[X[:, 3] < 32]
    assert_scores(then.predict(within_first_word), now.predict(within_first_word), 0)
    assert_scores(then.predict(stray), now.predict(blank), 0)
    assert (now.predict(stray) != now.predict(blank)).any()
    assert "unseen categories" in then.provenance.version_drift[0].reason


def test_an_old_pickle_keeps_its_labels_and_notes_its_drift():
    model = case("xgboost-0.90-wrapper-multi-strings-pickle").load()
    assert {type(label) for label in model.classes} == {str}
    assert not model.outputs.placeholder_classes
    assert "binary format" in model.provenance.version_drift[0].reason


def test_labels_that_training_saw_never_or_always():
    """Their base scores are 0 and 1, which have no logit."""
    target = np.column_stack([TARGETS["binary"], np.zeros(len(X)), np.ones(len(X))])
    wrapper = xgb.XGBClassifier(n_estimators=2).fit(X, target)
    assert_scores(treedump.load(wrapper).predict(X, output="raw"), wrapper.predict(X, output_margin=True))


def test_a_regressor_with_softmax_predicts_the_class():
    trained = xgb.XGBRegressor(objective="multi:softmax", num_class=3, n_estimators=2, n_jobs=1)
    trained.fit(X, TARGETS["classes"])
    assert_scores(treedump.load(trained).predict(X, output="label"), trained.predict(X), 0)
