"""The tree operators give ONNX Runtime's answers, in every mode and form."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

import treedump
from tests.support.onnx_graphs import assert_like_runtime, graph, op, regressor, runtime_outputs, stump_lists
from treedump.errors import UnsupportedError

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"]
TESTS = [(0, "LEQ", 0.5, 0), (1, "GT", 0.1, 1)]
TENTH = float(np.float32(0.1))
VALUES = [
    -np.inf,
    -1,
    -0.0,
    1e-45,
    *np.nextafter(np.float32(0.1), np.float32([0, 1])),
    0.1,
    TENTH,
    1,
    2,
    3,
    40,
]
ROWS = np.array(list(itertools.product([*VALUES, np.inf, np.nan], repeat=2)))


def departs_from_the_specification(model):
    return any(drift.changes_scores for drift in model.provenance.version_drift)


@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.DOUBLE])
@pytest.mark.parametrize("mode", MODES)
def test_modes(mode, kind):
    tests = [(0, mode, value, missing) for value in (0.1, 0, -np.inf, np.inf) for missing in (0, 1)]
    model = assert_like_runtime(graph([regressor(tests)], [("X", kind, 2)]), ROWS)
    assert departs_from_the_specification(model) == (mode == "NEQ")


def test_double_thresholds():
    thresholds = np.repeat([0.1, 0.1], 3)
    node = regressor(
        [(0, "LT", 0, 0), (1, "LEQ", 0, 0)], nodes_values=None, nodes_values_as_tensor=thresholds
    )
    assert_like_runtime(graph([node], [("X", TensorProto.DOUBLE, 2)]), ROWS)


@pytest.mark.parametrize("members", [[1, 2, 3], [3, 40, 0], [0.1, 2, 1]], ids=str)
def test_a_chain_of_equalities_is_one_split(members):
    for missing in itertools.product([0, 1], repeat=3):
        node = op(
            "TreeEnsembleRegressor",
            "X",
            "Y",
            n_targets=1,
            nodes_treeids=[7] * 5,
            nodes_nodeids=[0, 4, 3, 1, 2],
            nodes_featureids=[1] * 5,
            nodes_modes=["BRANCH_EQ"] * 3 + ["LEAF"] * 2,
            nodes_values=[*map(float, members), 0.0, 0.0],
            nodes_truenodeids=[1, 1, 1, 0, 0],
            nodes_falsenodeids=[4, 3, 2, 0, 0],
            nodes_missing_value_tracks_true=[*missing, 0, 0],
            target_treeids=[7, 7],
            target_nodeids=[1, 2],
            target_ids=[0, 0],
            target_weights=[1.0, 2.0],
        )
        model = assert_like_runtime(graph([node]), ROWS)
        assert len(model.trees.splits) == 1
        assert set(model.predict(ROWS, "leaf").ravel()) == {1, 2}


LEAVES = {
    "one target": (1, [(0, 1, 0, 0.1), (0, 1, 0, 0.9), (0, 2, 0, 0.2), (1, 1, 0, 0.3), (1, 2, 0, 0.05)]),
    "a tree each": (2, [(0, 1, 0, 0.1), (0, 2, 0, 0.2), (1, 1, 1, 0.3), (1, 2, 1, 0.05)]),
    "ragged": (
        2,
        [*((0, leaf, at, 0.1 * leaf + 0.2 * at) for leaf in (1, 2) for at in (0, 1)), (1, 1, 1, 0.35)],
    ),
}


@pytest.mark.parametrize("leaves", LEAVES)
@pytest.mark.parametrize("aggregation", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregations_and_transforms(aggregation, leaves):
    count, entries = LEAVES[leaves]
    for transform in TRANSFORMS:
        node = op(
            "TreeEnsembleRegressor",
            "X",
            "Y",
            n_targets=count,
            aggregate_function=aggregation,
            post_transform=transform,
            base_values=[0.02, 0.01][:count],
            **stump_lists(TESTS, entries),
        )
        model = assert_like_runtime(graph([node]), ROWS, 1e-4)
        assert departs_from_the_specification(model) == (count == 1 and transform in TRANSFORMS[1:4])


def classifier(entries, labels=("no", "yes"), **attributes):
    lists = stump_lists(TESTS[:1], entries, "class")
    return graph(
        [op("TreeEnsembleClassifier", "X", "L Y", classlabels_strings=labels, **lists, **attributes)],
        outputs="L Y",
    )


TWO_CLASS_LEAVES = {
    "shares": [(0, 1, 0, 0.2), (0, 2, 0, 0.7)],
    "margins": [(0, 1, 0, -0.2), (0, 2, 0, 0.7)],
    "second only": [(0, 1, 1, -0.2), (0, 2, 1, 0.7)],
    "both": [(0, 1, 0, 0.8), (0, 1, 1, 0.2), (0, 2, 0, 0.3), (0, 2, 1, 0.7)],
    "mirrored": [(0, 1, 0, 0.2), (0, 1, 1, -0.2), (0, 2, 0, -0.7), (0, 2, 1, 0.7)],
}


@pytest.mark.parametrize("base", [None, [0.01], [0.01, 0.04]], ids=str)
@pytest.mark.parametrize("leaves", TWO_CLASS_LEAVES)
def test_two_classes(leaves, base):
    for transform in TRANSFORMS[:4]:
        proto = classifier(TWO_CLASS_LEAVES[leaves], base_values=base, post_transform=transform)
        if leaves == "second only" and base:
            assert "no score for a class" in treedump.load(proto).blocker().reason
            continue
        model = assert_like_runtime(proto, ROWS)
        if leaves == "margins" and base != [0.01, 0.04]:
            assert not model.blockers
        if not model.blocker("label") and leaves != "mirrored":
            assert model.predict(ROWS, "label")[:, 0].tolist() == runtime_outputs(proto, ROWS)[0].tolist()


def test_a_logistic_classifier_has_one_raw_output():
    for leaves in ("margins", "mirrored"):
        model = treedump.load(classifier(TWO_CLASS_LEAVES[leaves], post_transform="LOGISTIC"))
        assert model.predict(np.array([[0.0, 0], [1, 0]]), "raw") == pytest.approx(np.array([[-0.2], [0.7]]))
        assert (model.classes, departs_from_the_specification(model)) == (["no", "yes"], False)


@pytest.mark.parametrize(
    ("entries", "transform"),
    [(TWO_CLASS_LEAVES["shares"], "PROBIT"), ([(0, 1, 0, 0.2), (0, 2, 1, 0.7)], "NONE")],
)
def test_two_class_forms_without_a_fixed_meaning_are_refused(entries, transform):
    with pytest.raises(UnsupportedError, match=r"two.class"):
        treedump.load(classifier(entries, post_transform=transform)).predict(ROWS)


@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.DOUBLE])
@pytest.mark.parametrize("transform", range(5))
def test_tree_ensemble(transform, kind):
    """Three trees: a set above a threshold with a shared leaf, a lone leaf, and an inequality."""
    dtype = np.float32 if kind == TensorProto.FLOAT else np.float64
    node = op(
        "TreeEnsemble",
        "X",
        "Y",
        n_targets=2,
        post_transform=transform,
        aggregate_function=transform % 2,
        tree_roots=[1, 2, 3],
        nodes_modes=np.uint8([2, 6, 0, 5]),
        nodes_featureids=[0, 1, 0, 0],
        nodes_splits=np.array([0.1, 0, 0, 2], dtype),
        nodes_truenodeids=[0, 0, 2, 3],
        nodes_trueleafs=[1, 1, 1, 1],
        nodes_falsenodeids=[1, 0, 2, 4],
        nodes_falseleafs=[1, 0, 1, 1],
        nodes_missing_value_tracks_true=[0, 1, 0, 1],
        membership_values=np.array([3, 1, np.nan], dtype),
        leaf_targetids=[0, 1, 1, 0, 0],
        leaf_weights=np.array([0.1, 0.2, 0.3, 0.4, 0.05], dtype),
    )
    model = assert_like_runtime(graph([node], [("X", kind, 2)], ml=5), ROWS, 1e-4)
    assert np.diff(model.trees.offsets).tolist() == [5, 1, 3]
    assert departs_from_the_specification(model) == (transform in (1, 2))


def neighbouring_equalities(second_leaf):
    lists = {
        "nodes_treeids": [0] * 5,
        "nodes_nodeids": [0, 1, 2, 3, 4],
        "nodes_featureids": [0] * 5,
        "nodes_modes": ["BRANCH_EQ", "LEAF", "BRANCH_EQ", "LEAF", "LEAF"],
        "nodes_values": [1.0, 0.0, 2.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 3, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0],
        "nodes_missing_value_tracks_true": [0, 0, 1, 0, 0],
        "target_treeids": [0] * 3,
        "target_nodeids": [1, 3, 4],
        "target_ids": [0] * 3,
        "target_weights": [7.0, second_leaf, 9.0],
    }
    return graph([op("TreeEnsembleRegressor", "X", "Y", n_targets=1, **lists)])


def test_equalities_that_the_runtime_may_merge_for_their_like_branches():
    assert treedump.load(neighbouring_equalities(8.0)).predict([[np.nan, 0]]).tolist() == [[8]]
    with pytest.raises(treedump.TreedumpError, match="differ on missing values"):
        treedump.load(neighbouring_equalities(7.0))


def test_a_target_gets_its_base_value_only_with_a_leaf():
    def with_base(entries):
        lists = stump_lists(TESTS[:1], [(0, 1, 0, 1.0), (0, 2, 0, 2.0), *entries])
        return graph([op("TreeEnsembleRegressor", "X", "Y", n_targets=2, base_values=[5.0, 7.0], **lists)])

    assert assert_like_runtime(with_base([]), ROWS).outputs.base.tolist() == [5, 0]
    with pytest.raises(treedump.TreedumpError, match="base value is added only"):
        treedump.load(with_base([(0, 1, 1, 3.0)])).predict(ROWS)


def test_no_label_is_given_where_the_highest_score_cannot_win():
    model = treedump.load(classifier([(0, 1, 0, -1.0), (0, 2, 1, -2.0)], labels=("a", "b", "c")))
    assert model.predict(ROWS).max() == 0
    with pytest.raises(treedump.TreedumpError, match="label need not have the highest score"):
        model.predict(ROWS, output="label")
