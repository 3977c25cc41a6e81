"""The operators around the trees are replayed as ONNX Runtime runs them, or refused by name."""

import itertools

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import treedump
from tests.support.onnx_graphs import assert_like_runtime, graph, op, regressor, runtime_outputs
from tests.support.preprocessed import edge_rows
from treedump.errors import DataError, UnsupportedError

TESTS = [(0, "LEQ", 0.3, 0), (1, "GT", -1.7, 1), (0, "LT", 5 / 3, 1), (1, "GTE", 0.7, 0)]
CONSTANTS = {
    "a": np.float32([3, -0.7]),
    "low": np.float32(-1),
    "high": np.float32(1),
    "back": [1, 0],
    "zero": [0],
}

BEFORE = {
    "scaler": [op("Scaler", "X", "Z", offset=[0.1, 47.3], scale=[1 / 3, -0.013])],
    "imputer": [op("Imputer", "X", "Z", imputed_value_floats=[9.0, -9.0], replaced_value_float=np.nan)],
    "marker": [op("Imputer", "X", "Z", imputed_value_floats=[0.25], replaced_value_float=0.25)],
    "arithmetic": [
        op("Sub", "a X", "A"),
        op("Div", "A a", "B"),
        op("Neg", "B", "C"),
        op("Add", "C high", "Z"),
    ],
    "clip": [op("Mul", "X a", "A"), op("Clip", "A low high", "B"), op("Max", "B low", "Z")],
    "binarizer": [op("Binarizer", "X", "Z", threshold=0.1)],
    "where": [op("IsNaN", "X", "A"), op("Where", "A a X", "Z")],
    "gather": [op("Gather", "X back", "Z", axis=1)],
    "twice": [
        op("ArrayFeatureExtractor", "X zero", "A"),
        op("Neg", "A", "B"),
        op("Concat", "B A", "Z", axis=1),
    ],
    "double": [op("Cast", "X", "Z", to=TensorProto.DOUBLE)],
    "integer": [op("Cast", "X", "A", to=TensorProto.INT64), op("Cast", "A", "Z", to=TensorProto.FLOAT)],
    "vectorizer": [op("FeatureVectorizer", "X X", "Z", inputdimensions=[2, 2])],
}


@pytest.mark.parametrize("name", BEFORE)
def test_operators_before_the_trees(name):
    proto = graph([*BEFORE[name], regressor(TESTS, "Z")], **CONSTANTS)
    rows = np.vstack([edge_rows(treedump.load(proto)), np.random.default_rng(0).normal(0, 3, (50, 2))])
    assert_like_runtime(proto, rows[~np.isnan(rows).any(axis=1)] if name == "integer" else rows)


@pytest.mark.parametrize("kind", [TensorProto.DOUBLE, TensorProto.INT64])
def test_a_scaler_on_other_types(kind):
    proto = graph([*BEFORE["scaler"], regressor(TESTS, "Z")], [("X", kind, 2)])
    whole = np.repeat(np.arange(-200, 200), 2).reshape(-1, 2)
    assert_like_runtime(proto, whole if kind == TensorProto.INT64 else None)


def test_an_input_for_each_column():
    nodes = [
        op("LabelEncoder", "city", "blank", keys_strings=[""], values_int64s=[1], default_int64=0),
        op("Cast", "blank", "is_blank", to=TensorProto.BOOL),
        op("LabelEncoder", "zero", "fill", keys_int64s=[0], values_strings=["Lima"]),
        op("Where", "is_blank fill city", "filled"),
        op("OneHotEncoder", "filled", "hot", cats_strings=["Lima", "Oslo", "nan"]),
        op("Reshape", "hot shape", "cities"),
        op(
            "LabelEncoder",
            "rank",
            "ranks",
            keys_int64s=[5, 7, 9],
            values_floats=[0.0, 1.0, 2.0],
            default_float=-1.0,
        ),
        op("OneHotEncoder", "size", "hot_size", cats_int64s=[1, 2]),
        op("Flatten", "hot_size", "sizes"),
        op("Concat", "cities ranks age sizes", "Z", axis=1),
        regressor([(column, "LEQ", value, 0) for column in range(7) for value in (-0.5, 0.5)], "Z"),
    ]
    kinds = {
        "age": TensorProto.FLOAT,
        "city": TensorProto.STRING,
        "rank": TensorProto.INT64,
        "size": TensorProto.FLOAT,
    }
    proto = graph(nodes, [(name, kind, 1) for name, kind in kinds.items()], shape=[-1, 3], zero=[0])
    values = (
        [0.5, 0.51, np.nan],
        ["Lima", "Oslo", "", "Rome", np.nan],
        [5, 7, 9, 8],
        [0.9, 1, 1.5, 2, 3, np.nan],
    )
    rows = pd.DataFrame(itertools.product(*values), columns=list(kinds))
    model = assert_like_runtime(proto, rows, 0)
    assert treedump.importance(model, "weight")["weight"].to_dict() == {
        "age": 2,
        "city": 6,
        "rank": 2,
        "size": 4,
    }
    with pytest.raises(DataError, match="rank"):
        model.predict(rows.assign(rank=np.nan))


AFTER = {
    "poisson": [op("Div", "T ten", "A"), op("Exp", "A", "B"), op("Mul", "B ten", "Y")],
    "affine": [op("Sub", "ten T", "A"), op("Div", "A ten", "Y")],
    "softplus": [op("Sub", "T ten", "A"), op("Softplus", "A", "Y")],
    "signed square": [op("Sub", "T ten", "A"), op("Abs", "A", "B"), op("Mul", "A B", "Y")],
    "step": [op("Greater", "T ten", "A"), op("Cast", "A", "Y", to=TensorProto.FLOAT)],
    "softmax": [op("Div", "T ten", "A"), op("Concat", "A U", "B", axis=1), op("Softmax", "B", "Y")],
    "sum": [op("Mul", "U ten", "A"), op("Sum", "T A", "Y")],
    "bagging": [
        op("Reshape", "T stacked", "A"),
        op("Reshape", "U stacked", "B"),
        op("Concat", "A B", "C", axis=0),
        op("ReduceMean", "C", "Y", axes=[0], keepdims=0),
    ],
}


def around(after, outputs="Y", **constants):
    trees = [
        regressor(TESTS, result="T"),
        regressor([(1, "EQ", 2, 0), (0, "EQ", 1, 1)], result="U", base_values=[0.5]),
    ]
    return graph([*trees, *after], outputs=outputs, ten=np.float32(10), stacked=[1, -1, 1], **constants)


@pytest.mark.parametrize("name", AFTER)
def test_operators_after_the_trees(name):
    model = assert_like_runtime(around(AFTER[name]))
    assert len(model.trees) == (6 if name in ("softmax", "sum", "bagging") else 4)


@pytest.mark.parametrize(
    "nodes",
    [
        [op("Exp", "T", "A"), op("Add", "A ten", "Y")],
        [op("Sigmoid", "T", "A"), op("Exp", "A", "Y")],
        [op("Sigmoid", "T", "A"), op("Mul", "A ten", "B"), op("Sub", "ten B", "C"), op("Softplus", "C", "Y")],
        [op("Concat", "T U", "A", axis=1), op("Sigmoid", "A", "B"), op("Softmax", "B", "Y")],
        [op("Concat", "T U", "A", axis=1), op("Softmax", "A", "B"), op("Exp", "B", "Y")],
    ],
    ids=lambda nodes: " ".join(node.op_type for node in nodes),
)
def test_links_and_arithmetic_in_a_row_become_output_steps(nodes):
    assert assert_like_runtime(around(nodes)).outputs.plain_link is None


@pytest.mark.parametrize("labelled", ["A", "Y"])
def test_a_label_must_come_after_steps_that_may_reorder_the_classes(labelled):
    nodes = [
        op("Concat", "T U", "A", axis=1),
        op("Sigmoid", "A", "B"),
        op("Sub", "ten B", "Y"),
        op("ArgMax", labelled, "W", axis=1),
        op("ArrayFeatureExtractor", "labels W", "L"),
    ]
    proto, rows = around(nodes, "L Y", labels=[7, 3]), np.random.default_rng(0).normal(size=(50, 2))
    model = assert_like_runtime(proto)
    if labelled == "Y":
        assert_array_equal(model.predict(rows, "label").ravel(), runtime_outputs(proto, rows)[0].ravel())
    else:
        with pytest.raises(UnsupportedError, match="its label, which comes from something other"):
            model.predict(rows, "label")


def test_a_classifier_made_of_ordinary_operators():
    nodes = [
        op("Sub", "T ten", "A"),
        op("Sigmoid", "A", "P"),
        op("Sub", "one P", "Q"),
        op("Concat", "Q P", "Y", axis=1),
        op("ArgMax", "Y", "W", axis=1),
        op("ArrayFeatureExtractor", "labels W", "L"),
    ]
    proto = around(nodes, "L Y", one=np.float32(1), labels=[7, 3])
    model, rows = assert_like_runtime(proto), np.random.default_rng(0).normal(size=(50, 2))
    assert model.outputs.has_link("sigmoid")
    assert model.outputs.count == 1
    assert_array_equal(model.predict(rows, "label").ravel(), runtime_outputs(proto, rows)[0].ravel())


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([op("Tanh", "T", "Y")], "Tanh"),
        ([op("Mul", "T U", "Y")], "product of two scores"),
        ([op("Exp", "T", "A"), op("Add", "A T", "Y")], "results of exp"),
        ([op("Abs", "T", "A"), op("Sigmoid", "A", "Y")], "results of abs"),
        ([op("ReduceMean", "T", "Y", axes=[0])], "ReduceMean"),
        ([op("Transpose", "T", "Y")], "mixes rows"),
        ([onnx.helper.make_node("Exp", ["T"], ["Y"], domain="custom")], "custom.Exp"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unknown_link_stops_scores_but_not_leaves(nodes, cause):
    model = treedump.load(around(nodes))
    assert model.predict(np.zeros((1, 2)), "leaf")[0, :4].tolist() == [1, 1, 1, 2]
    with pytest.raises(UnsupportedError, match=cause):
        model.predict(np.zeros((1, 2)))


def test_an_unknown_operator_in_front_leaves_the_trees_to_be_analysed():
    model = treedump.load(graph([op("Normalizer", "X", "Z"), regressor(TESTS, "Z")]))
    assert treedump.importance(model, "weight")["weight"].to_dict() == {"column_0": 2, "column_1": 2}
    with pytest.raises(UnsupportedError, match="Normalizer"):
        model.predict(np.zeros((1, 2)))


def test_an_input_of_undeclared_width_takes_wider_rows():
    assert_like_runtime(graph([regressor(TESTS)], [("X", TensorProto.FLOAT, None)]), np.eye(5))


@pytest.mark.parametrize("kind", [TensorProto.FLOAT, TensorProto.INT64])
def test_a_cast_to_bool_is_one_for_all_but_zero(kind):
    casts = [op("Cast", "X", "A", to=TensorProto.BOOL), op("Cast", "A", "Z", to=TensorProto.FLOAT)]
    proto = graph([*casts, regressor(TESTS, "Z")], [("X", kind, 2)])
    values = (
        [-2, 0, 1, 3] if kind == TensorProto.INT64 else [-2, -0.5, -0.0, 0, 1e-60, 0.3, 3, np.nan, np.inf]
    )
    assert_like_runtime(proto, np.array(list(itertools.product(values, values))))


def test_a_cast_to_int32_refuses_what_would_wrap():
    casts = [op("Cast", "X", "A", to=TensorProto.INT32), op("Cast", "A", "Z", to=TensorProto.FLOAT)]
    proto = graph([*casts, regressor(TESTS, "Z")], [("X", TensorProto.INT64, 2)])
    model = assert_like_runtime(proto, np.array([[2**31 - 1, -(2**31)], [0, 1]]))
    with pytest.raises(DataError):
        model.predict(np.array([[2**31, 0]]))
