"""ONNX models made by hand, and ONNX Runtime's answers for them."""

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper

import treedump
from tests.support.preprocessed import edge_rows

ML_OPERATORS = (
    "Tree",
    "Scaler",
    "Imputer",
    "OneHot",
    "Label",
    "Array",
    "Binarizer",
    "Category",
    "Feature",
    "Zip",
    "Normalizer",
)
_TYPES = {TensorProto.FLOAT: "f4", TensorProto.DOUBLE: "f8", TensorProto.INT64: "i8", TensorProto.STRING: "O"}
onnxruntime.set_default_logger_severity(4)


def op(operator, inputs, outputs, **attributes):
    domain = "ai.onnx.ml" if operator.startswith(ML_OPERATORS) else ""
    attributes = {
        name: numpy_helper.from_array(one) if isinstance(one, np.ndarray) else one
        for name, one in attributes.items()
    }
    return helper.make_node(operator, inputs.split(), outputs.split(), domain=domain, **attributes)


def graph(nodes, inputs=(("X", TensorProto.FLOAT, 2),), outputs="Y", ml=3, **constants):
    made = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, kind, [None, width]) for name, kind, width in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", ml)]
    return helper.make_model(made, opset_imports=opsets, ir_version=10)


def stump_lists(tests, entries, prefix="target"):
    """A stump for each (feature, mode, value, missing). Entries are (tree, leaf 1 or 2, target, weight)."""
    feature, mode, value, missing = zip(*tests, strict=True)
    count = len(tests)
    return {
        "nodes_treeids": np.repeat(range(count), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_featureids": np.repeat(feature, 3).tolist(),
        "nodes_modes": [name for one in mode for name in (f"BRANCH_{one}", "LEAF", "LEAF")],
        "nodes_values": np.repeat(value, 3).astype(float).tolist(),
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "nodes_missing_value_tracks_true": np.repeat(missing, 3).tolist(),
    } | {
        f"{prefix}_{name}": list(column)
        for name, column in zip(
            ("treeids", "nodeids", "ids", "weights"), zip(*entries, strict=True), strict=True
        )
    }


def regressor(tests, source="X", result="Y", **attributes):
    """Stumps whose sum tells which tests were true."""
    entries = [(tree, leaf, 0, 2.0**tree * (leaf == 1)) for tree in range(len(tests)) for leaf in (1, 2)]
    return op(
        "TreeEnsembleRegressor",
        source,
        result,
        **(stump_lists(tests, entries) | {"n_targets": 1} | attributes),
    )


def runtime_outputs(proto, rows):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    inputs = proto.graph.input
    with np.errstate(over="ignore"):
        feed = {
            one.name: np.asarray(
                rows if len(inputs) == 1 else rows[[one.name]], _TYPES[one.type.tensor_type.elem_type]
            )
            for one in inputs
        }
    return session.run(None, feed)


def assert_like_runtime(proto, rows=None, tolerance=1e-5):
    """Compare the scores, which are the last output, by default on rows at the thresholds."""
    model = treedump.load(proto)
    rows = edge_rows(model) if rows is None else rows
    scores = runtime_outputs(proto, rows)[-1]
    scores = (
        [list(row.values()) for row in scores] if isinstance(scores, list) else scores.reshape(len(rows), -1)
    )
    assert_allclose(model.predict(rows), scores, rtol=tolerance, atol=tolerance)
    return model
