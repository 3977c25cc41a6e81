"""A label is what the graph's own label output gives, or it is refused."""

import catboost as cb
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import treedump
from tests.support.onnx_graphs import graph, op, runtime_outputs, stump_lists

ROWS = np.array([[0.0, 0], [1, 0]])
STUMP = [(0, "LEQ", 0.5, 0)]
CONSTANTS = {"one": np.int64(1), "cut": np.float32(0.3), "w": np.float32([1, 3]), "two": np.float32(2)}


def pair(result, weights):
    entries = [(0, 1 + at // 2, at % 2, weight) for at, weight in enumerate(weights)]
    return op("TreeEnsembleRegressor", "X", result, n_targets=2, **stump_lists(STUMP, entries))


def classifier(outputs, tests, entries):
    return op(
        "TreeEnsembleClassifier",
        "X",
        outputs,
        classlabels_int64s=[0, 1],
        **stump_lists(tests, entries, "class"),
    )


def winner(scores, **settings):
    return op("ArgMax", scores, "label", axis=1, keepdims=0, **settings)


def labelled(nodes):
    proto = graph(nodes, outputs="label P", **CONSTANTS)
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    return proto


SOFTMAX = [pair("R", [0.0, -0.5, 0.0, 2.0]), op("Softmax", "R", "P", axis=1)]
SHARES = classifier("unused P", STUMP, [(0, 1, 0, 0.38), (0, 2, 0, 0.12)])
REPLAYED = {
    "before the link": [*SOFTMAX, winner("R")],
    "scaled alike": [*SOFTMAX, op("Mul", "P two", "Q"), winner("Q")],
    "ties to the last": [pair("P", [1.0, 1.0, 2.0, 1.0]), winner("P", select_last_index=1)],
    "threshold": [
        SHARES,
        op("Gather", "P one", "Q", axis=1),
        op("Greater", "Q cut", "A"),
        op("Cast", "A", "label", to=TensorProto.INT64),
    ],
}
REFUSED = {
    "weighted": [*SOFTMAX, op("Mul", "P w", "Q"), winner("Q")],
    "turned over": [*SOFTMAX, op("Neg", "R", "Q"), winner("Q")],
    "other trees": [*SOFTMAX, pair("Q", [0.0, 1.0, 1.0, 0.0]), winner("Q")],
    "unknown operator": [*SOFTMAX, op("ArgMin", "P", "label", axis=1, keepdims=0)],
}


@pytest.mark.parametrize("name", REPLAYED)
def test_a_label_that_the_scores_decide(name):
    proto = labelled(REPLAYED[name])
    labels = treedump.load(proto).predict(ROWS, output="label")
    assert labels.ravel().tolist() == runtime_outputs(proto, ROWS)[0].tolist()


@pytest.mark.parametrize("name", REFUSED)
def test_any_other_label_is_refused_and_the_scores_stand(name):
    proto = labelled(REFUSED[name])
    model = treedump.load(proto)
    np.testing.assert_allclose(model.predict(ROWS), runtime_outputs(proto, ROWS)[1], atol=1e-6)
    with pytest.raises(treedump.UnsupportedError, match="cannot replay its label"):
        model.predict(ROWS, output="label")


@pytest.mark.parametrize("n_trees", [*range(2, 62, 2), 100, 200, 500])
def test_an_even_vote_gets_the_runtimes_label(n_trees):
    tests = [(0, "LEQ", tree + 0.5, 0) for tree in range(n_trees)]
    entries = [(tree, leaf, 0, (leaf - 1) / n_trees) for tree in range(n_trees) for leaf in (1, 2)]
    proto = labelled([classifier("label P", tests, entries)])
    rows = np.array([[n_trees // 2 + more, 0.0] for more in (-1, 0, 1)])
    labels = treedump.load(proto).predict(rows, output="label")
    assert labels.ravel().tolist() == runtime_outputs(proto, rows)[0].tolist()


def test_catboosts_binary_graph_gives_its_real_classes(tmp_path):
    rows = np.random.default_rng(0).random((40, 2))
    trained = cb.CatBoostClassifier(iterations=3, verbose=False, allow_writing_files=False, thread_count=1)
    trained.fit(rows, np.where(rows[:, 0] > 0.5, 7, 3)).save_model(str(tmp_path / "model"), "onnx")
    labels = treedump.load(tmp_path / "model").predict(rows, output="label")
    assert labels.ravel().tolist() == trained.predict(rows).tolist()


def test_a_file_that_the_checker_rejects_is_not_called_the_same(tmp_path):
    source = treedump.load(labelled(REPLAYED["before the link"]))
    treedump.save(source, tmp_path / "sound.onnx")
    proto = onnx.load(tmp_path / "sound.onnx")
    assert treedump.diff(tmp_path / "sound.onnx", proto).verdict == "same"
    proto.opset_import[1].version = 5  # It no longer has the operator.
    found = treedump.diff(tmp_path / "sound.onnx", proto)
    assert found.verdict == "unknown"
    assert "onnx.checker rejects it" in found.reason
