"""XGBoost's saved files: known values, other spellings, newer releases and damage."""

import codecs
import json
import struct

import numpy as np
import pytest
import xgboost as xgb

import treedump
from tests.support.boosters import X, Y, assert_refused, assert_scores
from tests.support.corpus import case
from treedump.parsers.xgboost import ubjson

TREE = {
    "id": 0,
    "tree_param": {"num_nodes": "3", "size_leaf_vector": "1"},
    "left_children": [1, -1, -1],
    "right_children": [2, -1, -1],
    "split_indices": [0, 0, 0],
    "split_conditions": [0.671000004, 0.0, 1.0],
    "default_left": [1, 0, 0],
    "split_type": [0, 0, 0],
}


def document(
    *, objective="reg:squarederror", base_score="0", n_classes=0, version=(3, 4, 0), tree=(), **more
):
    n_trees = max(1, n_classes)
    model = {
        "gbtree_model_param": {"num_trees": str(n_trees)},
        "tree_info": list(range(n_trees)),
        "trees": [TREE | {"id": number} | dict(tree) for number in range(n_trees)],
    }
    learner = {
        "gradient_booster": {"name": "gbtree", "model": model | more.pop("model", {})},
        "learner_model_param": {"base_score": base_score, "num_feature": "1", "num_class": str(n_classes)},
        "objective": {"name": objective},
    }
    return json.dumps({"learner": learner | more, "version": version}).encode()


def raw(data, x=0.0):
    return treedump.load(data).predict([[x]], output="raw")[0].tolist()


@pytest.fixture(scope="module")
def booster():
    return xgb.train({"max_depth": 3}, xgb.DMatrix(X, Y), 3)


def test_a_row_on_a_threshold_is_compared_in_float32():
    assert (raw(document(), 0.671), raw(document(), 0.6709999)) == ([1], [0])


def test_the_base_score_passes_through_the_link():
    assert raw(document(objective="binary:logistic", base_score="4E-1")) == pytest.approx(
        [-0.405465], abs=1e-6
    )


def test_the_base_score_may_be_a_list_in_a_string():
    assert raw(document(base_score="[4.6E-1]")) == pytest.approx([0.46])
    assert raw(document(objective="multi:softprob", base_score="[1E0,2E0,3E0]", n_classes=3)) == [1, 2, 3]


def test_logitraw_took_the_logit_up_to_1_3_0():
    then, now = (document(objective="binary:logitraw", base_score="0.5", version=(1, 3, at)) for at in (0, 1))
    assert (raw(then), raw(now)) == ([0], [0.5])
    assert "as a probability" in treedump.load(then).provenance.version_drift[0].reason


def test_a_binary_from_before_1_0_stores_a_margin():
    data = case("xgboost-0.90-binary-nan-bin").path.read_bytes()
    assert treedump.load(struct.pack("<f", -0.0) + data[4:]).outputs.base.tolist() == [0]


def test_trees_past_the_dart_weights_count_in_full():
    assert raw(document(objective="multi:softprob", n_classes=2, model={"weight_drop": [0.5]}), 1) == [0.5, 1]


def test_bare_nan_and_infinity_are_numbers_except_in_names():
    name = 'NaN \\" -Infinity \\'
    data = document(tree={"split_conditions": [np.inf, 0, 1], "parents": [np.nan]}, feature_names=[name])
    assert treedump.load(data).feature_names == [name]
    assert raw(data, 3e38) == [0]


def test_minus_infinity_is_refused_where_a_split_could_not_tell_it():
    data = document(tree={"split_conditions": [-np.inf, 0, 1]})
    assert raw(data, -3e38) == [1]
    with pytest.raises(treedump.TreedumpError, match="infinite"):
        raw(data, -np.inf)


def test_reformatted_json_is_the_same_model(booster):
    parsed = json.loads(booster.save_raw("json"))
    parsed["learner"]["gradient_booster"]["model"]["trees"].reverse()
    text = json.dumps(dict(reversed(parsed.items())), indent=2).replace("\n", "\r\n")
    model = treedump.load(codecs.BOM_UTF8 + text.encode())
    assert_scores(model.predict(X, output="leaf"), booster.predict(xgb.DMatrix(X), pred_leaf=True), 0)


@pytest.mark.parametrize(
    "prefix",
    [
        b"binf",
        b"\0\0\0\2",
        b"\0\5_reg_\0\x08features\0\5label\0\x0aprediction",
        b"\0\5_cls_\0\1f\0\1l\0\1p\0\1r\0\0\0\2" + struct.pack(">dd", 0.5, 0.5),
    ],
)
def test_prefixes_of_the_binary_format(prefix):
    old = case("xgboost-0.90-binary-nan-bin")
    assert_scores(treedump.load(prefix + old.path.read_bytes()).predict(old.rows), old.expected["output"])


def test_ubjson_trees_are_read_together_or_else_one_by_one(booster):
    data = bytes(booster.save_raw("ubj"))
    terse = data.replace(b"L\0\0\0\0\0\0\0\x07parents", b"i\x07parents", 1)
    assert ubjson.decode(data)[1] is not None
    assert ubjson.decode(terse)[1] is None
    assert_scores(treedump.load(terse).predict(X), treedump.load(data).predict(X), 0)


def test_a_newer_release_is_read_if_its_fields_are_known():
    data = document(version=(9, 0, 0), attributes={"anything": "new"})
    assert raw(data, 1) == [1]
    assert "newer" in treedump.load(data).provenance.notes[0]


def test_an_unknown_objective_stops_prediction_but_not_analysis():
    model = treedump.load(document(objective="reg:future"))
    assert treedump.importance(model, "weight")["weight"].tolist() == [1]
    with pytest.raises(treedump.TreedumpError, match="reg:future"):
        model.predict([[0.0]])


CATEGORY = {"split_type": [1, 0, 0], "categories_nodes": [0], "categories_segments": [0], "categories": [1]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"tree": {"leaf_scale": [2]}}, "unknown field `leaf_scale`"),
        ({"model": {"calibration": 1}}, "unknown field `calibration`"),
        ({"tree": {"split_type": [2, 0, 0]}}, "unknown split_type 2"),
        ({"tree": {"left_children": [0, -1, -1]}}, "tree 0, node 0: it is reached twice"),
        ({"tree": {"right_children": [97, -1, -1]}}, "tree 0, node 0: right child is 97"),
        ({"tree": {"right_children": [2**40, -1, -1]}}, "tree 0: 'right_children' holds"),
        ({"tree": {"split_indices": [2**31 - 1, 0, 0]}}, "tree 0, node 0: its feature"),
        ({"tree": {"split_conditions": [0, "x", 1]}}, "tree 0: 'split_conditions' holds"),
        ({"tree": {"split_conditions": [0, np.nan, 1]}}, "node 1: its leaf value"),
        ({"tree": {"sum_hessian": [1, 1]}}, "'sum_hessian' has 2 entries where 3"),
        ({"tree": {"tree_param": {"num_nodes": "2000000000"}}}, "3 entries where 2,000,000,000"),
        ({"tree": {"tree_param": {"num_nodes": "3", "size_leaf_vector": "99999"}}}, "99,999 values"),
        ({"tree": {"id": 5}}, "no tree has this id"),
        ({"tree": {"split_type": [1, 0, 0]}}, "has no category set"),
        ({"tree": CATEGORY | {"categories_sizes": [10**9]}}, "runs past the end"),
        ({"tree": CATEGORY | {"categories_sizes": [1], "categories": [-1]}}, "out of range"),
        ({"model": {"gbtree_model_param": {"num_trees": "2"}}}, "declares 2 trees, but has 1"),
        ({"model": {"tree_info": [7]}}, "tree 0 feeds an output"),
        ({"model": {"iteration_indptr": [0, 10**12]}}, "iteration_indptr"),
        ({"learner_model_param": {"base_score": "0", "num_feature": "4000000000"}}, "features; the limit"),
        ({"learner_model_param": {"base_score": "0", "num_feature": "1", "num_class": "99999999"}}, "limit"),
        ({"base_score": "[1,2]"}, "2 base scores for 1 output"),
        ({"objective": "binary:logistic", "base_score": "2"}, "base score is not finite"),
    ],
)
def test_unknown_fields_and_damage_are_refused_with_their_place(changes, words):
    assert_refused(document(**changes), words)


@pytest.mark.parametrize("name", ["1.0.2-binary-nan-json", "3.2.0-multi-nan-ubj", "1.3.3-binary-dart-bin"])
def test_a_file_that_was_cut_short_says_so(name):
    data = case(f"xgboost-{name}").path.read_bytes()
    for length in [*range(200, len(data), len(data) // 40), len(data) - 1]:
        assert_refused(data[:length], "cut short")


def test_absurd_lengths_and_nesting_take_no_memory():
    assert_refused(b"{i\7learner[#L" + struct.pack(">q", 2**60), "0 are left")
    assert_refused(b"{i\7learner" + b"[" * 10**5, "nest deeper")
    data = bytearray(case("xgboost-0.90-binary-nan-bin").path.read_bytes())
    struct.pack_into("<i", data, data.index(b"gbtree") + 6 + 160 + 4, 2**31 - 1)
    assert_refused(data, "tree 0, at byte .* needs")
