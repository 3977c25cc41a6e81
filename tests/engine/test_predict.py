import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.made import AWKWARD, model_of, named, random_trees, stumps
from treedump.engine.compiled import uncompiled
from treedump.engine.routing import route_blocks
from treedump.schema import Features, Outputs, build_trees, link_steps
from treedump.schema.thresholds import cast, step

pytestmark = pytest.mark.usefixtures("either_way")


def awkward_rows(seed, count, precision, n_features=4):
    on = cast([*AWKWARD, 70], precision)
    values = np.concatenate([on, step(on, precision, -np.inf), step(on, precision, np.inf), [np.nan] * 4])
    return np.random.default_rng(seed).choice(values, (count, n_features))


def walk(trees, row, node):
    """The split rule as the schema words it."""
    while trees.left[node] >= 0:
        value, members = row[trees.feature[node]], trees.set_of(node)
        if np.isnan(value):
            goes_left = trees.missing_left[node]
        else:
            goes_left = value <= trees.threshold[node] if members is None else value in members
        node = trees.left[node] + (not goes_left)
    return node


@given(
    st.integers(0, 10_000),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from([1, 7, 40, 300]),
    st.sampled_from([(1, 1), (1, 3), (3, 3)]),
    st.booleans(),
)
def test_rows_reach_the_leaves_of_the_split_rule(seed, precision, n_rows, shape, has_missing):
    width, n_outputs = shape
    trees = random_trees(seed, precision, width=width, n_outputs=n_outputs)
    model = model_of(trees, Features(count=4), Outputs(base=np.arange(n_outputs) + 0.5))
    rows = awkward_rows(seed, n_rows, precision)
    check_against_the_split_rule(model, rows if has_missing else np.where(np.isnan(rows), 1, rows))


@given(
    st.integers(0, 10_000),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from([48, 49, 511, 512, 513]),
    st.sampled_from([0, 60, 700, 2500]),
    st.sampled_from([1, 9, 40]),
    st.sampled_from([64, 2**19]),
)
def test_big_trees_with_many_thresholds_and_sparse_leaves(seed, precision, n_rows, size, width, chunk):
    random = np.random.default_rng(seed)
    trees = random_trees(seed, precision, most_splits=size, width=width, n_outputs=width + 2)
    grid = cast(random.normal(size=random.choice([39, 40, 400])), precision)
    thresholds = np.where(np.isnan(trees.threshold), np.nan, random.choice(grid, trees.n_nodes))
    is_kept = random.integers(width, size=(trees.n_nodes, 2, 1)) == np.arange(width)
    trees = replace(
        trees, threshold=thresholds.astype(trees.threshold.dtype), value=trees.value * is_kept.any(axis=1)
    )
    model = model_of(trees, Features(count=4), Outputs(base=np.zeros(width + 2)))
    on_grid = random.choice(np.concatenate([grid, step(grid, precision, np.inf)]), (n_rows, 4))
    rows = np.where(random.random((n_rows, 4)) < 0.7, on_grid, awkward_rows(seed, n_rows, precision))
    with patch("treedump.engine.mask_plan._CHUNK_NODES", chunk):
        check_against_the_split_rule(model, rows)


@pytest.mark.parametrize("n_rows", [7, 513])
def test_float32_trees_whose_nodes_do_not_fit_in_8_bytes(n_rows, monkeypatch):
    monkeypatch.setattr("treedump.engine.packing._NARROW_LIMIT", 0)
    model = model_of(random_trees(2, "float32"), Features(count=4))
    assert model.predictor.packed.nodes.dtype == np.int64
    check_against_the_split_rule(model, awkward_rows(0, n_rows, "float32"))


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("most_splits", [0, 20, 300])
def test_runs_of_trees_give_the_bits_of_a_single_row(n_outputs, most_splits):
    trees = random_trees(most_splits, n_trees=61, most_splits=most_splits, n_outputs=n_outputs)
    model = model_of(trees, Features(count=4), Outputs(base=np.zeros(n_outputs)))
    rows = awkward_rows(0, 300, "float32")
    assert_array_equal(model.predict(rows, "raw"), [model.predict(row, "raw")[0] for row in rows])
    check_against_the_split_rule(model, rows[:60])


def full_trees(depth, feature, threshold, missing_left):
    """One full tree for each line of the arrays, whose columns are its nodes, level by level."""
    node = np.tile(np.arange(2 ** (depth + 1) - 1), len(feature))
    is_split = node < 2**depth - 1
    return build_trees(
        precision="float32",
        sizes=[2 ** (depth + 1) - 1] * len(feature),
        left=np.where(is_split, 2 * node + 1, -1),
        right=np.where(is_split, 2 * node + 2, -1),
        feature=feature.ravel(),
        threshold=threshold.ravel(),
        missing_left=missing_left.ravel(),
        value=np.random.default_rng(0).normal(size=len(node)),
    )


@pytest.mark.parametrize("depth", [0, 1, 2, 3, 4, 5, 6, 7, 10, 11])
def test_symmetric_trees_and_those_that_differ_at_one_split(depth):
    random, n_trees = np.random.default_rng(depth), 6
    level = np.log2(np.arange(1, 2 ** (depth + 1))).astype(int)
    feature, threshold, missing_left = (
        random.integers(n, size=(n_trees, depth + 1))[:, level] for n in (4, 3, 2)
    )
    for tree, node in enumerate([2**depth - 2, 2**depth // 2 - 1, 2]):
        missing_left[tree, min(max(node, 0), len(level) - 1)] ^= 1
    trees = full_trees(depth, feature, threshold.astype(float), missing_left == 1)
    rows = random.choice(np.float32([0, 1, 2, 3, np.nan]), (600, 4))
    check_against_the_split_rule(model_of(trees, Features(count=4)), rows)


@pytest.mark.parametrize("n_cuts", [40, 41, 255, 256, 257, 4095, 4096])
def test_rows_are_ranked_among_any_number_of_cuts(n_cuts):
    threshold = np.arange(n_cuts, dtype=float)[:, None].repeat(3, axis=1)
    trees = full_trees(1, np.zeros((n_cuts, 3), int), threshold, threshold % 3 == 0)
    on = np.unique([*range(20), *range(0, n_cuts, 256), *range(15, n_cuts, 128), *range(n_cuts - 20, n_cuts)])
    rows = np.float32([*on, *on + 0.5, np.nan, np.inf, -np.inf])[:, None]
    goes_right = np.where(np.isnan(rows), threshold[:, 0] % 3 != 0, rows > threshold[:, 0])
    assert_array_equal(model_of(trees, Features(count=1)).predict(rows, "leaf"), 1 + goes_right)


@pytest.mark.parametrize("most_splits", [5, 25, 1500])
def test_the_block_kernel_means_the_same_in_numpy(most_splits, monkeypatch):
    model = model_of(random_trees(1, n_trees=4, most_splits=most_splits), Features(count=4))
    monkeypatch.setattr("treedump.engine.predict.route_blocks", uncompiled(route_blocks))
    check_against_the_split_rule(model, awkward_rows(0, 520, "float32"))


def test_many_outputs_are_scored_a_block_at_a_time():
    trees = random_trees(1, n_trees=40, most_splits=5, n_outputs=1500)
    model = model_of(trees, Features(count=4), Outputs(base=np.zeros(1500), steps=link_steps("softmax")))
    rows = awkward_rows(0, 700, "float32")
    assert_array_equal(model.predict(rows), model.outputs.scores(model.predict(rows, "raw")))


@pytest.mark.parametrize("n_rows", [2, 50])
def test_a_very_deep_tree_with_a_feature_for_each_split(n_rows):
    depth = 3000
    node = np.arange(2 * depth + 1)
    is_split = (node % 2 == 0) & (node < 2 * depth)
    trees = build_trees(
        precision="float32",
        sizes=[len(node)],
        left=np.where(is_split, node + 1, -1),
        right=np.where(is_split, node + 2, -1),
        feature=node // 2,
        threshold=np.zeros(len(node)),
        missing_left=np.ones(len(node), bool),
        value=node // 2,
    )
    ends = np.linspace(0, depth, n_rows).astype(int)
    rows = np.arange(depth) < ends[:, None]
    assert_array_equal(model_of(trees, Features(count=depth)).predict(rows)[:, 0], ends)


def check_against_the_split_rule(model, rows):
    trees, n_rows, width = model.trees, len(rows), model.trees.width
    leaves = np.array([[walk(trees, row, root) for root in trees.roots] for row in rows])
    assert_array_equal(model.predict(rows, "leaf"), trees.file_id[leaves])
    raw = np.tile(model.outputs.base, (n_rows, 1))
    for tree, first in enumerate(trees.output):
        raw[:, first : first + width] += trees.weight[tree] * trees.value[leaves[:, tree]]
    assert_allclose(model.predict(rows, "raw"), raw, atol=1e-12)


@pytest.mark.parametrize(
    ("aggregation", "expected"), [("sum", 7), ("mean", 7 / 3), ("median", 2), ("min", 1), ("max", 4)]
)
def test_aggregations(aggregation, expected):
    model = stumps(
        Features(count=3), [0, 0, 0], outputs=Outputs(base=np.array([10.0]), aggregation=aggregation)
    )
    assert model.predict(np.ones(3)).tolist() == [[10 + expected]]


def test_threads_and_concurrent_callers_change_nothing(monkeypatch):
    model = model_of(random_trees(3, n_trees=300, most_splits=9), Features(count=4))
    rows = awkward_rows(0, 30_000, "float32")
    monkeypatch.setenv("TREEDUMP_THREADS", "1")
    alone = model.predict(rows)
    treedump.set_threads(3)
    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(model.predict, [rows] * 4):
            assert_array_equal(scores, alone)
    assert_array_equal(model.predict(rows[5]), alone[5:6])


def test_a_bad_thread_count_is_refused():
    with pytest.raises(treedump.UsageError, match="whole number"):
        treedump.set_threads(0)


def test_no_rows_give_no_scores():
    assert stumps(named("a", "b"), [0, 0]).predict(np.empty((0, 2))).shape == (0, 1)


def test_a_model_that_has_predicted_still_pickles():
    model = stumps(named("a", "b"), [0, 0])
    scores = model.predict([[1, 1]])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict([[1, 1]]), scores)


def test_a_binary_model_has_two_scores_and_its_own_labels():
    outputs = Outputs(base=np.array([-0.5]), steps=link_steps("sigmoid"), classes=(("no", "yes"),))
    model = stumps(named("a"), [0], outputs=outputs)
    assert_allclose(model.predict([[1]]), [[0.3775407, 0.6224593]], atol=1e-7)
    assert model.predict([[1], [0]], "label").tolist() == [["yes"], ["no"]]
