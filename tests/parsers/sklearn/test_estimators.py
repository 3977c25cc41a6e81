"""Freshly fitted estimators, held to the installed scikit-learn on rows that sit on their thresholds."""

import copy
import io
import pickle

import cloudpickle
import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression

import treedump
from tests.support.corpus import case
from tests.support.training import (
    FRAME,
    NUMBER,
    THREE,
    TWO,
    X_WITH_GAPS,
    X,
    library_scores,
    threshold_rows,
)
from treedump.parsers.options import Options
from treedump.parsers.pickles.unpickle import unpickle
from treedump.parsers.sklearn import parse_record

IS_CODE = [False, False, False, True]
HAS_CATEGORICAL_TREES = "categorical_features" in tree.DecisionTreeClassifier().get_params()
FEW, BRIEF = {"n_estimators": 4}, {"max_iter": 4}

RECIPES = {
    "tree": (tree.DecisionTreeClassifier(), X_WITH_GAPS, TWO),
    "tree, two targets": (tree.DecisionTreeClassifier(max_depth=4), X, np.c_[TWO == "yes", THREE]),
    "extra tree": (tree.ExtraTreeRegressor(max_leaf_nodes=9), X, np.c_[NUMBER, THREE]),
    "forest": (ensemble.RandomForestClassifier(class_weight="balanced", **FEW), X_WITH_GAPS, THREE),
    "extra trees": (ensemble.ExtraTreesRegressor(**FEW), X_WITH_GAPS, NUMBER),
    "bagging": (ensemble.BaggingClassifier(max_features=3, bootstrap_features=True, **FEW), X, THREE),
    "bagged regression": (ensemble.BaggingRegressor(**FEW), X_WITH_GAPS, NUMBER),
    "isolation": (ensemble.IsolationForest(contamination=0.2, **FEW), X, None),
    "isolation, subspace": (ensemble.IsolationForest(max_features=2, **FEW), X, None),
    "adaboost": (ensemble.AdaBoostClassifier(**FEW), X, TWO),
    "adaboost, three": (ensemble.AdaBoostClassifier(learning_rate=0.5, **FEW), X, THREE),
    "adaboost, stopped": (ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(), **FEW), X, THREE),
    "adaboost, median": (ensemble.AdaBoostRegressor(**FEW), X, NUMBER),
    "boosting": (ensemble.GradientBoostingClassifier(subsample=0.7, **FEW), X, THREE),
    "exponential": (ensemble.GradientBoostingClassifier(loss="exponential", **FEW), X, TWO),
    "from zero": (ensemble.GradientBoostingRegressor(loss="huber", init="zero", **FEW), X, NUMBER),
    "histogram": (ensemble.HistGradientBoostingClassifier(**BRIEF), X_WITH_GAPS, THREE),
    "gamma": (ensemble.HistGradientBoostingRegressor(loss="gamma", **BRIEF), X, np.exp(NUMBER)),
    "codes": (
        ensemble.HistGradientBoostingClassifier(categorical_features=IS_CODE, **BRIEF),
        X_WITH_GAPS,
        TWO,
    ),
}
if HAS_CATEGORICAL_TREES:
    RECIPES |= {
        "bit sets": (ensemble.RandomForestClassifier(categorical_features=IS_CODE, **FEW), X_WITH_GAPS, TWO),
        "hashed sets": (ensemble.ExtraTreesRegressor(categorical_features=IS_CODE, **FEW), X, NUMBER),
    }


@pytest.fixture(scope="module", params=RECIPES)
def fitted(request):
    estimator, rows, target = RECIPES[request.param]
    return estimator.set_params(random_state=0).fit(rows, target)


@pytest.fixture(scope="module")
def forest():
    return ensemble.RandomForestClassifier(3, max_samples=0.5, random_state=0).fit(FRAME, THREE)


def test_scores_and_labels_on_thresholds(fitted):
    model, rows = treedump.load(pickle.dumps(fitted)), threshold_rows(fitted)
    assert_allclose(model.predict(rows), library_scores(fitted, rows), rtol=1e-12, atol=1e-12)
    if model.classes or isinstance(fitted, ensemble.IsolationForest):
        assert_array_equal(model.predict(rows, output="label").squeeze(), fitted.predict(rows))


@pytest.mark.parametrize("odd", [np.nan, np.inf])
def test_rejects_what_the_library_rejects(fitted, odd):
    model, rows = treedump.load(fitted), np.where([True, True, True, False], odd, X[:20])
    try:
        wanted = library_scores(fitted, rows)
    except ValueError:
        with pytest.raises(treedump.DataError, match="refuses"):
            model.predict(rows)
    else:
        assert_allclose(model.predict(rows), wanted, rtol=1e-12, atol=1e-12)


def test_default_importance(fitted):
    model = treedump.load(fitted)
    assert model.provenance.default_importance == (
        "impurity" if hasattr(fitted, "feature_importances_") else None
    )
    if model.provenance.default_importance:
        assert_allclose(
            treedump.importance(model, "impurity")["impurity"], fitted.feature_importances_, atol=1e-12
        )


def through_joblib(compression):
    def write(estimator):
        stream = io.BytesIO()
        joblib.dump(estimator, stream, compress=compression)
        return stream.getvalue()

    return write


CONTAINERS = {
    **{f"protocol {number}": lambda value, number=number: pickle.dumps(value, number) for number in range(6)},
    **{name: through_joblib((name, 1)) for name in ("zlib", "gzip", "bz2", "lzma", "xz", "lz4")},
    "joblib": through_joblib(0),
    "cloudpickle": cloudpickle.dumps,
    "skops": skops.io.dumps,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container(forest, container):
    model = treedump.load(CONTAINERS[container]({"model": forest}))
    assert model.feature_names == list(FRAME.columns)
    assert model.provenance.foreign_callables == ()
    assert_allclose(model.predict(FRAME), forest.predict_proba(FRAME), rtol=1e-12)


def test_statistics_and_leaf_numbers(forest):
    model = treedump.load(forest)
    trees, first = model.trees, forest.estimators_[0].tree_
    ids = trees.file_id[: first.node_count]
    assert_array_equal(trees.count[: len(ids)], first.n_node_samples[ids])
    assert_array_equal(trees.cover[: len(ids)], first.weighted_n_node_samples[ids])
    assert_array_equal(trees.class_shares[: len(ids)], first.value[ids, 0])
    assert_array_equal(model.predict(FRAME, output="leaf"), forest.apply(FRAME))


def test_the_bootstrap_can_be_replayed(forest):
    model = treedump.load(forest)
    bootstrap = model.training.bootstrap
    for seed, drawn in zip(model.trees.seed, forest.estimators_samples_, strict=True):
        assert_array_equal(np.random.RandomState(seed).randint(0, bootstrap.n_rows, bootstrap.n_draws), drawn)


def test_monotone_constraints():
    by_name = ensemble.HistGradientBoostingRegressor(monotonic_cst={"debt": -1}, **BRIEF).fit(FRAME, NUMBER)
    by_position = ensemble.RandomForestClassifier(monotonic_cst=[1, 0, 0, 0], **FEW).fit(X, TWO)
    assert treedump.load(by_name).training.monotone == {1: -1}
    assert treedump.load(by_position).training.monotone == {0: 1}


def test_boosting_from_a_real_estimator_does_not_predict():
    booster = ensemble.GradientBoostingRegressor(init=LinearRegression(), **FEW).fit(X, NUMBER)
    with pytest.raises(treedump.UnsupportedError, match="LinearRegression"):
        treedump.load(booster).predict(X)


def test_bagging_of_something_else_is_refused():
    with pytest.raises(treedump.ModelFileError, match="BaggingRegressor from sklearn, which has no trees"):
        treedump.load(ensemble.BaggingRegressor(LinearRegression(), **FEW).fit(X, NUMBER))


def test_one_tree_named_over_and_over_is_refused(forest):
    swollen = copy.copy(forest)
    swollen.estimators_ = forest.estimators_[:1] * 20_000
    with pytest.raises(treedump.ModelFileError, match="over and over"):
        treedump.load(pickle.dumps(swollen))


def test_old_versions_reject_missing_values_and_report_drift():
    old = case("sklearn-1.2.2-et-*")
    assert "1.3" in old.load().provenance.version_drift[0].reason
    with pytest.raises(treedump.DataError, match="missing"):
        old.load().predict(old.rows * np.nan)


def test_old_samme_gives_probabilities_but_no_labels():
    samme = case("sklearn-0.22.2.post1-ada-samme-*")
    record = unpickle(samme.path.read_bytes()).root
    for part in (record, *record["estimators_"]):
        part.state["_sklearn_version"] = "0.21.3"
    model = parse_record(record, Options())
    assert model.predict(samme.rows).shape == (len(samme.rows), 2)
    with pytest.raises(treedump.UnsupportedError, match="votes"):
        model.predict(samme.rows, output="label")


def test_a_newer_release_is_read_if_its_layout_is_known(forest):
    record = unpickle(pickle.dumps(forest)).root
    record.state |= {"_sklearn_version": "2.3.0", "new_setting": 1}
    model = parse_record(record, Options())
    assert_allclose(model.predict(FRAME), forest.predict_proba(FRAME))
    assert "2.3.0 is newer" in model.provenance.notes[0]


def with_new_field(state):
    nodes = state["nodes"]
    state["nodes"] = np.zeros(
        len(nodes), [*((name, nodes.dtype[name]) for name in nodes.dtype.names), ("slope", "f8")]
    )


def with_new_kind_of_split(state):
    state["nodes"] = state["nodes"].copy()
    state["nodes"]["split_kind"][0] = 7


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (with_new_field, "slope"),
        (with_new_kind_of_split, "kind 7"),
        (lambda state: state.update(turn=1), "turn"),
    ],
)
def test_an_unknown_part_of_a_tree_is_refused(change, words):
    record = unpickle(case("sklearn-1.10.0-tree-binary-*").path.read_bytes()).root
    change(record["tree_"].state)
    with pytest.raises(treedump.UnsupportedError, match=words):
        parse_record(record, Options())


@pytest.mark.parametrize(
    ("fixture", "setting"),
    [("1.5.2-gb-binary", "loss"), ("1.10.0-hgb-binary", "loss"), ("1.10.0-ada", "algorithm")],
)
def test_an_unknown_setting_is_refused(fixture, setting):
    record = unpickle(case(f"sklearn-{fixture}-*").path.read_bytes()).root
    record.state[setting] = "focal"
    with pytest.raises(treedump.UnsupportedError, match="focal"):
        parse_record(record, Options())


def test_an_impurity_that_is_not_finite_is_named():
    forest = ensemble.ExtraTreesRegressor(1).fit([[0], [1]], [0, 1e200])
    assert not np.isfinite(forest[0].tree_.impurity).all()
    assert "impurity that is not finite" in treedump.load(forest).provenance.notes[0]
