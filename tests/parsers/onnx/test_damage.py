"""A damaged or foreign ONNX file gets one message that names the cause."""

import gzip

import numpy as np
import pytest
from onnx import TensorProto

import treedump
from tests.support.boosters import assert_refused
from tests.support.onnx_graphs import graph, op, regressor
from treedump.errors import ModelFileError, TreedumpError, UnsupportedError

TESTS = [(0, "LEQ", 0.5, 0), (1, "EQ", 2, 0)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [97, 0, 0, 1, 0, 0]}, "tree 0: a child is node 97"),
        ({"nodes_truenodeids": [0, 0, 0, 1, 0, 0]}, "tree 0, node 0: it is reached twice"),
        ({"nodes_falsenodeids": [2, 0, 0, 0, 0, 0]}, "BRANCH_EQ nodes has a cycle"),
        ({"nodes_featureids": [0, 0, 0, 2**40, 0, 0]}, "reads column 1099511627776"),
        ({"nodes_featureids": [-1, 0, 0, 0, 0, 0]}, "reads column -1"),
        ({"nodes_values": [0.5]}, "nodes_values has 1 entries"),
        ({"nodes_values": [np.nan] * 6}, "threshold is not a number"),
        ({"nodes_modes": ["BRANCH_ODD"] * 6}, "unknown mode"),
        ({"nodes_nodeids": [0, 1, 1, 0, 1, 2]}, "same number"),
        ({"nodes_treeids": [0, 1, 0, 1, 0, 1]}, "not listed together"),
        ({"nodes_treeids": None}, "has no trees"),
        ({"target_treeids": [0, 0, 1, 5]}, "tree 5, which does not exist"),
        ({"target_ids": [0, 0, 0, 3]}, "not for one of its 1 outputs"),
        ({"target_weights": [1.0, 2.0, np.inf, 3.0]}, "not finite"),
        ({"n_targets": 2**40}, "the limit is"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 outputs"),
        ({"post_transform": "TANH"}, "unknown post_transform 'TANH'"),
        ({"newer_option": 1}, "unknown attribute 'newer_option'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_tree_operator(change, message):
    with pytest.raises(TreedumpError, match=message):
        treedump.load(graph([regressor(TESTS, **change)]))


DOUBLING = [op("Concat", f"X{at} X{at}", f"X{at + 1}", axis=1) for at in range(60)]


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (graph([op("Relu", "X", "Y")]), "without trees: its operators are Relu"),
        (graph([regressor(TESTS, "Z")]), "nothing gives its input 'Z'"),
        (graph([regressor(TESTS)], outputs="Y W"), "nothing gives its output 'W'"),
        (graph([op("Identity", "Y", "Z"), regressor(TESTS, "Z")]), "cycle"),
        (graph([op("Scaler", "X", "Z", offset=[0.0] * 3, scale=[1.0] * 3), regressor(TESTS, "Z")]), "Scaler"),
        (graph([regressor(TESTS)], [("X", TensorProto.FLOAT, 2**40)]), "the limit is"),
        (graph([op("Identity", "X", "X0"), *DOUBLING, regressor(TESTS, "X60")]), "following its graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_graph(proto, message):
    with pytest.raises(ModelFileError, match=message):
        treedump.load(proto)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (op("Gather", "X", "Z"), "Gather: it has too few inputs"),
        (op("Gather", "X nine", "Z", axis=1), "Gather: .*index 9 is out of bounds"),
        (op("Gather", "X nine", "Z", axis=4), "Gather: .*nothing along axis 4"),
        (op("Gather", "X half", "Z", axis=1), "Gather: its indices are not whole numbers"),
        (op("Reshape", "X nine", "Z"), "Reshape: its inputs or attributes do not fit"),
        (op("Slice", "X", "Z", starts=[0, 0], ends=[1]), "Slice: .*differ in length"),
        (op("Clip", "X word", "Z"), "Clip: .*where it needs numbers"),
        (op("Equal", "X word", "Z"), "Equal: it sets text beside numbers"),
        (op("OneHotEncoder", "X", "Z", cats_strings=["a"]), "OneHotEncoder: it sets text beside numbers"),
        (op("OneHotEncoder", "town", "Z", cats_strings=[b"\xff"]), "a label is not UTF-8"),
        (op("Scaler", "town", "Z", offset=[0.0], scale=[1.0]), "Scaler: it is given text"),
        (op("Concat", "X town", "Z", axis=1), "Concat: it joins text to numbers"),
        (op("LabelEncoder", "nine", "Z", keys_int64s=[1], values_int64s=[1]), "'9' is not one of its keys"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_operator_that_is_given_what_it_cannot_take(node, message):
    inputs = [("X", TensorProto.FLOAT, 2), ("town", TensorProto.STRING, 1)]
    proto = graph([node, regressor(TESTS, "Z")], inputs, nine=[9], half=[0.5], word=np.array(["a"], object))
    with pytest.raises(ModelFileError, match=message):
        treedump.load(proto)


def test_external_data_is_never_opened():
    proto = graph([op("Mul", "X scale", "Z"), regressor(TESTS, "Z")], scale=np.float32([1, 2]))
    proto.graph.initializer[0].data_location = TensorProto.EXTERNAL
    proto.graph.initializer[0].external_data.add(key="location", value="weights.bin")
    with pytest.raises(UnsupportedError, match="'scale' is external data"):
        treedump.load(proto)


def test_every_truncation_is_refused():
    data = graph([regressor(TESTS)]).SerializeToString()
    for length in range(len(data)):
        with pytest.raises(ModelFileError):
            treedump.load(data[:length])


def test_a_small_file_may_not_expand_out_of_proportion():
    data = graph([regressor(TESTS)]).SerializeToString()
    hundred_empty_operators = b"\x3a\xc8\x01" + b"\x0a\x00" * 100
    assert_refused(data + hundred_empty_operators * 3000, "its graph would take")
    assert_refused(gzip.compress(data + hundred_empty_operators * 200_000, 1), "would take")
    packed_zeros = b"\x3a\x8a\x80\x80\x08" + b"\x2a\x85\x80\x80\x08" + b"\x3a\x80\x80\x80\x08" + bytes(2**24)
    assert_refused(gzip.compress(data + packed_zeros, 1), "decoding it would take")


def test_a_compressed_file_is_sized_up_and_read():
    data = graph([regressor(TESTS * 10)]).SerializeToString()
    assert len(treedump.load(gzip.compress(data)).trees) == 20
    assert_refused(gzip.compress(data[:-30]), "cut short")


@pytest.mark.parametrize("name", [b"TreeEnsembleRegressor", b"nodes_modes", b"ai.onnx.ml"])
def test_a_name_that_is_not_utf8(name):
    data = graph([regressor(TESTS)]).SerializeToString()
    assert_refused(data.replace(name, b"\xff" + name[1:]), "damaged")
