from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.made import model_of, named, random_trees
from treedump import ModelFileError
from treedump.schema import CategorySets, Features, Outputs, build_trees, rebuild_trees, select_trees
from treedump.schema.limits import MAX_DEPTH

SOUND = {
    "precision": "float64",
    "sizes": [1, 5],
    "left": [-1, 4, -1, -1, -1, 1],
    "right": [-1, 3, -1, -1, -1, 2],
    "feature": [9, 0, 9, 9, 9, 1],
    "threshold": [0, 0.5, 0, 0, 0, 1.5],
    "missing_left": [0, 1, 0, 0, 0, 0],
    "value": [7, np.nan, 1, 2, 3, np.nan],
}


def test_nodes_become_breadth_first_and_keep_their_numbers():
    trees = build_trees(**SOUND)
    assert trees.left.tolist() == [-1, 2, 4, -1, -1, -1]
    assert trees.file_id.tolist() == [0, 0, 4, 3, 1, 2]
    assert trees.feature.tolist() == [-1, 0, 1, -1, -1, -1]
    assert trees.value[trees.leaves, 0].tolist() == [7, 3, 1, 2]
    assert trees.depth.tolist() == [0, 0, 1, 1, 2, 2]


def test_a_swapped_split_sends_what_passes_right_and_a_missing_value_to_the_same_child():
    trees = build_trees(**SOUND, swapped=np.array([1, 1, 0, 0, 0, 0], dtype=bool))
    assert trees.file_id.tolist() == [0, 0, 3, 4, 1, 2]
    assert not trees.missing_left.any()


def test_a_swapped_split_that_lacks_its_right_child_is_no_leaf():
    with pytest.raises(ModelFileError, match="child is -2"):
        build_trees(**SOUND | {"right": [-1, -1, -1, -1, -1, 2]}, swapped=np.ones(6, dtype=bool))


def test_nodes_that_no_root_reaches_are_dropped():
    assert build_trees(**SOUND | {"left": [-1, 1, -1, -1, -1, 99]}).offsets.tolist() == [0, 1, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left": [-1, 4, -1, -1, -1, 97]}, "tree 1, node 4: left child is 97, but the tree has 5 nodes"),
        ({"right": [-1, -1, -1, -1, -1, 2]}, "tree 1, node 0: right child is -1"),
        ({"left": [-1, 4, -1, -1, -1, 0]}, "tree 1, node 0: it is reached twice"),
        ({"left": [-1, 4, -1, -1, -1, 2]}, "tree 1, node 2: it is reached twice"),
        ({"left": [-1, 4, -1, -1, -1, 2**32 + 1]}, "left child is 4294967297"),
        ({"feature": [0, -2, 0, 0, 0, 0]}, "its feature is negative"),
        ({"feature": [0.5] * 6}, "holds float64"),
        ({"threshold": [np.nan] * 6}, "its threshold is not a number"),
        ({"value": [np.inf] * 6}, "its leaf value is not finite"),
        ({"value": [1] * 5}, "there are 6 nodes"),
        ({"sizes": [0, 6]}, "tree 0 has no nodes"),
        ({"sizes": []}, "no trees"),
        ({"category_set": [3] * 6, "sets": CategorySets.of([[1]])}, "its category set does not exist"),
        ({"category_set": [0] * 6, "sets": CategorySets(np.array([0, 9]), np.ones(1))}, "run past their end"),
    ],
)
def test_damage_is_refused_with_its_place(change, message):
    with pytest.raises(ModelFileError, match=message):
        build_trees(**SOUND | change)


def test_depth_has_a_limit():
    count = 2 * (MAX_DEPTH + 1) + 1
    left = np.where((np.arange(count) % 2 == 0) & (np.arange(count) < count - 1), np.arange(count) + 1, -1)
    zeros = dict.fromkeys(["feature", "threshold", "missing_left", "value"], np.zeros(count, dtype=int))
    with pytest.raises(ModelFileError, match="deeper than the limit"):
        build_trees(precision="float64", sizes=[count], left=left, right=left + 1, **zeros)


def test_a_huge_feature_index_does_not_wrap_into_range():
    with pytest.raises(ModelFileError, match="its feature is beyond the model's 2 features"):
        model_of(build_trees(**SOUND | {"feature": [2**32] * 6}), Features(count=2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": Features(count=2**31)}, "the limit is"),
        ({"features": named("a", "a")}, "two features are named 'a'"),
        ({"outputs": Outputs(base=np.zeros(1), classes=((1, 2, 3),))}, "3 class labels for 1 outputs"),
        ({"trees": build_trees(**SOUND, output=[0, 1])}, "tree 1 feeds an output"),
    ],
)
def test_parts_must_fit_each_other(change, message):
    with pytest.raises(ModelFileError, match=message):
        replace(model_of(build_trees(**SOUND), Features(count=2)), **change)


def test_rebuilding_and_selecting_keep_the_nodes():
    trees = random_trees(1)
    assert_array_equal(rebuild_trees(trees).left, trees.left)
    last = select_trees(trees, np.array([4]))
    assert_array_equal(last.threshold, trees.threshold[trees.roots[4] :])
    assert last.weight.tolist() == [trees.weight[4]]
