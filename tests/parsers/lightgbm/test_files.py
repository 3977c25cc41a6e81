"""LightGBM's files: known values, other spellings, older and newer releases, and damage."""

import json

import numpy as np
import pytest

import treedump
from tests.support.boosters import assert_refused, assert_scores
from tests.support.corpus import case

HEADER = {
    "version": "v4",
    "num_class": 1,
    "num_tree_per_iteration": 1,
    "max_feature_idx": 0,
    "objective": "regression",
    "feature_names": "x",
}
STUMP = {
    "num_leaves": 2,
    "split_feature": 0,
    "split_gain": 1,
    "threshold": 0.5,
    "decision_type": 2,
    "left_child": -1,
    "right_child": -2,
    "leaf_value": "0 1",
}
CATEGORY = {"decision_type": 1, "threshold": 0, "cat_boundaries": "0 1", "cat_threshold": 1}
LINEAR = {
    "is_linear": 1,
    "leaf_const": "0 1",
    "num_features": "0 1",
    "leaf_features": " 0  ",
    "leaf_coeff": 2,
}
ZERO_BAND = 1.0000000180025095e-35


def text(tree=(), header=(), end="end of trees\n"):
    def lines(fields):
        return "".join(f"{key}={value}\n" for key, value in fields.items())

    return f"tree\n{lines(HEADER | dict(header))}\nTree=0\n{lines(STUMP | dict(tree))}\n{end}".encode()


def scores(data, *values, **options):
    return treedump.load(data, **options).predict(np.array(values)[:, None])[:, -1].tolist()


def dump(structure, n_leaves, **header):
    fields = {
        "max_feature_idx": 0,
        "num_class": 1,
        "feature_names": ["x"],
        "objective": "regression",
    } | header
    tree = f'{{"tree_index":0,"num_leaves":{n_leaves},"tree_structure":{structure}}}'
    return f'{json.dumps(fields)[:-1]},"tree_info":[{tree}]}}'.encode()


def chain(depth):
    level = (
        '{{"split_index":{0},"split_feature":0,"threshold":{0},"decision_type":"<=","default_left":true,'
        '"missing_type":"None","left_child":{{"leaf_index":{0},"leaf_value":{0}}},"right_child":'
    )
    return "".join(map(level.format, range(depth))) + '{"leaf_value":-1}' + "}" * depth


def test_without_a_missing_type_nan_is_compared_as_zero():
    assert scores(text({"threshold": -7.5}), np.nan) == [1]


def test_zero_as_missing_goes_the_default_way():
    assert scores(text({"threshold": 3, "decision_type": 4}), 0.0, ZERO_BAND, np.nan, 1.0) == [1, 1, 1, 0]


def test_the_band_around_zero_counts_as_zero():
    assert scores(text({"threshold": -ZERO_BAND}), -ZERO_BAND, -2 * ZERO_BAND) == [1, 0]
    assert scores(text({"threshold": 0}), ZERO_BAND, 2 * ZERO_BAND) == [0, 1]


def test_nan_is_not_category_zero():
    assert scores(text(CATEGORY), np.nan, -1, 99, 0, -0.5) == [1, 1, 1, 0, 0]


def test_a_linear_leaf_falls_back_on_its_value():
    assert scores(text(LINEAR | {"decision_type": 8}), 3.0, np.nan) == [7, 1]


def test_linear_leaves_with_zero_as_missing_are_not_guessed_at():
    with pytest.raises(treedump.TreedumpError, match="zero_as_missing"):
        scores(text(LINEAR | {"decision_type": 4}), 0.0)


def test_an_infinite_threshold():
    assert scores(text({"threshold": "inf", "decision_type": 8}), np.inf, np.nan) == [0, 1]


def test_a_split_without_gain_counts_for_nothing_whatever_the_file_lists():
    model = treedump.load(text({"split_gain": -1}, end="end of trees\n\nfeature importances:\nx=1\n"))
    assert treedump.importance(model, "weight")["weight"].tolist() == [0]


def test_statistics_that_are_left_out_are_absent():
    model = treedump.load(text({"split_gain": "", "leaf_weight": "1 2", "internal_weight": 0}))
    assert (model.trees.gain, model.trees.count, model.training.cover_unit) == (None, None, "hessian")
    assert model.trees.cover.tolist() == [3, 1, 2]


def test_windows_line_ends_and_a_byte_order_mark():
    sample = case("lightgbm-4.7.0-binary-unicode-cat-text")
    model = treedump.load(b"\xef\xbb\xbf" + sample.path.read_bytes().replace(b"\n", b"\r\n"))
    assert_scores(model.predict(sample.rows), sample.expected["output"])


def test_a_file_that_was_trimmed_by_hand():
    assert scores(text(header={"tree_sizes": "1 2 3"}), 1.0) == [1]


@pytest.mark.parametrize(
    ("leaves", "end", "is_linked"),
    [
        ("0.2 0.9", "feature importances:\n", False),
        ("0.2 0.9", "end of trees\n\nparameters:\n[refit_decay_rate: 0.9]\nend of parameters\n", False),
        ("-1.4 0.9", "end of trees\n\nparameters:\n[refit_decay_rate: 0.9]\nend of parameters\n", True),
    ],
)
def test_a_forest_skipped_its_link_up_to_2_2_2(leaves, end, is_linked):
    data = text({"leaf_value": leaves}, {"version": "v2", "objective": "binary", "average_output": ""}, end)
    assert scores(data, 1.0) == pytest.approx([1 / (1 + np.exp(-0.9)) if is_linked else 0.9])
    assert bool(treedump.load(data).provenance.version_drift) != is_linked


def test_an_old_dump_asks_for_its_objective():
    data = dump(chain(1), 2, objective=None)
    assert scores(data, 0.0, objective="binary") == [0.5]
    with pytest.raises(treedump.TreedumpError, match="does not name its objective"):
        scores(data, 0.0)


def test_a_dump_nested_beyond_the_recursion_limit():
    assert scores(dump(chain(12_000), 12_001), 7000.5, 1e9) == [7001, -1]


def test_a_newer_format_is_read_if_its_fields_are_known():
    assert "newer" in treedump.load(text(header={"version": "v5"})).provenance.notes[0]


@pytest.mark.parametrize("objective", ["future", "regression log1p"])
def test_an_unknown_objective_leaves_the_raw_output(objective):
    model = treedump.load(text(header={"objective": objective}))
    assert model.predict([[1.0]], output="raw").tolist() == [[1]]
    with pytest.raises(treedump.TreedumpError, match=objective):
        model.predict([[1.0]])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (text({"leaf_scale": 2}), "tree 0 has the unknown field 'leaf_scale'"),
        (text(header={"init_score": 2}), "unknown field 'init_score'"),
        (text({"decision_type": 18}), "unknown decision_type 18"),
        (text({"num_leaves": 2_000_000_000}), "'leaf_value' has 2 entries where 2,000,000,000"),
        (text({"num_leaves": 0}), "tree 0: num_leaves is 0"),
        (text({"left_child": 0}), "reached twice"),
        (text({"left_child": 1}), "tree 0: 'left_child' holds 1"),
        (text({"right_child": -97}), "tree 0: 'right_child' holds -97"),
        (text({"split_feature": 2_000_000_000}), "tree 0, node 0: its feature"),
        (text({"threshold": "0.5x"}), "tree 0: 'threshold' holds"),
        (text({"leaf_value": "0 nan"}), "its leaf value"),
        (text({"leaf_count": "1 2 3"}), "'leaf_count' has 3 entries"),
        (text(CATEGORY | {"threshold": 5}), "category set 5"),
        (text(CATEGORY | {"cat_boundaries": "0 2000000000"}), "points outside"),
        (text(LINEAR | {"num_features": "0 2000000000"}), "'leaf_features' has 1 entries"),
        (text(header={"max_feature_idx": 10**12}), "features; the limit"),
        (text(header={"num_class": 3, "num_tree_per_iteration": 3}), "cannot make whole rounds of 3"),
        (text(header={"objective": "multiclass num_class:3"}), "does not fit"),
        (text(end="Tree=2\nnum_leaves=1\nleaf_value=1\nend of trees"), "tree 1: it is headed 'Tree=2'"),
        (text(end="num_leaves=1\nend of trees"), "tree 0 has 'num_leaves' twice"),
        (dump(chain(2), 2), "declares 2 leaves but has 3"),
        (dump(chain(1).replace('"None"', '"Inf"'), 2), "'Inf'"),
        (dump(chain(1).replace('"default_left":true,', ""), 2), "tree 0: a split lacks"),
        (dump('{"piece":0}', 1), "unknown field 'piece'"),
        (dump(chain(30_000), 30_001), "deeper than the limit"),
        (dump(chain(12_000), 12_001)[:-5000], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unknown_fields_and_damage_are_refused_with_their_place(data, words):
    assert_refused(data, words)


def test_bit_sets_may_not_expand_out_of_proportion():
    full_words = {"cat_boundaries": "0 300000", "cat_threshold": "4294967295 " * 300_000}
    assert_refused(text(CATEGORY | full_words), "category sets would take")


def test_a_file_that_was_cut_short_says_so_even_between_two_trees():
    data = case("lightgbm-4.7.0-binary-unicode-cat-text").path.read_bytes()
    between = [data.index(mark) for mark in (b"Tree=0", b"Tree=2", b"end of trees", b"end of parameters")]
    for length in (*between, len(data) // 3, len(data) - 5):
        assert_refused(data[:length], "cut short")
