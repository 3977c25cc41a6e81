from dataclasses import replace

import numpy as np
import pytest

from tests.support.sketches import Split, map_leaves, sketch
from treedump import UsageError
from treedump.comparison import compare
from treedump.data.cityhash import category_hash
from treedump.schema import (
    Blocker,
    Categories,
    Features,
    LinearModels,
    Outliers,
    rebuild_trees,
    select_trees,
)
from treedump.schema.thresholds import round_down, step

TREE = Split(0, 1.5, Split(1, 0.25, 0.1, 0.4), 0.9)
BINARY = (("no", "yes"),)


def named(*names, **rules):
    return Features(count=len(names), names=names, **rules)


def assert_same(a, b, **options):
    for pair in ((a, b), (b, a)):
        result = compare(*pair, **options)
        assert (result.verdict, result.rows) == ("same", []), result.reason
    return result


def assert_different(a, b, output="score", **options):
    for pair in ((b, a), (a, b)):
        result = compare(*pair, **options)
        assert result.verdict == "different", result.reason
        assert result.rows
        for row in result.rows:
            assert not np.array_equal(a.predict([row], output), b.predict([row], output))
    return result


@pytest.fixture(scope="module")
def ensemble():
    random = np.random.default_rng(0)

    def grow(depth):
        if not depth:
            return random.normal() / 20
        return Split(int(random.integers(20)), random.normal(), grow(depth - 1), grow(depth - 1))

    return sketch([grow(4) for _ in range(500)], Features(count=20), "float32", link="sigmoid")


def changed(model, name, node, value):
    array = getattr(model.trees, name).copy()
    array[node] = value
    return replace(model, trees=rebuild_trees(model.trees, **{name: array}))


def test_one_float32_step_in_one_tree_of_500(ensemble):
    node = ensemble.trees.roots[321] + 1
    moved = step(ensemble.trees.threshold[node], "float32", np.inf)
    result = assert_different(ensemble, changed(ensemble, "threshold", node, moved))
    assert result.reason == "Tree 321 differs."
    assert np.float32(result.rows[0][f"f{ensemble.trees.feature[node]}"]) == moved


def test_a_leaf_changed_by_less_than_the_rounding_of_the_whole_sum(ensemble):
    leaf = ensemble.predictor.leaves(ensemble.read_rows(np.zeros(20)))[0, 77]
    result = assert_different(ensemble, changed(ensemble, "value", leaf, ensemble.trees.value[leaf] + 3e-7))
    assert "adds in float32" in result.notes[0]


def test_500_trees_in_another_order(ensemble):
    shuffled = replace(
        ensemble, trees=select_trees(ensemble.trees, np.random.default_rng(1).permutation(500))
    )
    assert_same(ensemble, shuffled)
    assert_different(ensemble, changed(shuffled, "missing_left", shuffled.trees.roots[9], True))


def test_a_dropped_tree(ensemble):
    shorter = replace(ensemble, trees=select_trees(ensemble.trees, np.delete(np.arange(500), 5)))
    assert "1 tree of the first model has no equal" in assert_different(ensemble, shorter).reason


def test_a_change_that_no_input_reaches():
    assert_same(*(sketch([Split(0, 1.0, Split(0, 2.0, 0.1, dead), 0.5)]) for dead in (3.0, 4.0)))


def test_trees_that_add_up_to_one_tree():
    assert_same(
        sketch([Split(0, 1.0, Split(1, 2.0, 0, 1), Split(1, 2.0, 2, 3))]),
        sketch([Split(0, 1.0, 0, 2), Split(1, 2.0, 0, 1)]),
    )


def test_trees_that_are_each_there_twice_at_half_the_weight_are_the_same(ensemble):
    doubled = select_trees(ensemble.trees, np.tile(np.arange(500), 2))
    halves = replace(ensemble, trees=rebuild_trees(doubled, weight=np.full(1000, 0.5)))
    assert compare(ensemble, halves).verdict == "same"


def test_equal_models_that_are_built_of_other_trees_are_the_same():
    """Each tree of the first is a sum of two stumps, and the second has the stumps, in another order."""
    pairs = [(feature, (feature + step) % 30, step / 7) for feature in range(30) for step in (1, 2, 3)]
    trees = [
        Split(one, at, Split(other, -at, 0, 1), Split(other, -at, at, 1 + at)) for one, other, at in pairs
    ]
    stumps = [Split(one, at, 0, at) for one, _, at in pairs] + [
        Split(other, -at, 0, 1) for _, other, at in pairs
    ]
    first, features = sketch(trees, Features(count=30)), Features(count=30)
    assert compare(first, sketch(stumps, features)).verdict == "same"
    assert (
        compare(first, sketch([*stumps, Split(0, 0.2, 0, Split(9, 0.1, 0, 0.01))], features)).verdict
        == "different"
    )


def test_a_tree_deeper_than_python_recurses():
    tree = 0.0
    for level in range(3000):
        tree = Split(0, -level, float(level), tree)
    assert_same(sketch([tree]), sketch([tree, 0.0]))


def test_float64_against_float32_depends_on_the_inputs():
    """0.555 is below this threshold, and its float32 is above."""
    threshold = 0.5550000000000002
    source = sketch([Split(0, threshold, 1, 2)])
    floor, nearest = (
        sketch([Split(0, float(one), 1, 2)], None, "float32")
        for one in (round_down([threshold])[0], np.float32(threshold))
    )
    assert_different(source, floor)
    assert_same(source, floor, inputs="float32")
    assert assert_different(source, floor, inputs="decimal").rows[0]["x"] == 0.555
    assert_same(source, nearest, inputs="decimal")
    assert_different(source, nearest, inputs="float32")
    with pytest.raises(UsageError, match="inputs must be"):
        compare(source, floor, inputs="float16")


def test_a_missing_marker_against_extra_splits():
    marked = sketch([Split(0, 5.0, 1, 2)], named("x", missing_markers={0: (-9.0, -9.0)}))
    spelled_out = Split(0, np.nextafter(-9, -np.inf), 1, Split(0, -9.0, 2, Split(0, 5.0, 1, 2)))
    assert_same(marked, sketch([spelled_out], named("x")))
    assert assert_different(marked, sketch([Split(0, 5.0, 1, 2)], named("x"))).rows == [{"x": -9}]


def test_a_missing_value_that_is_filled_in_is_not_one_that_is_refused():
    def filled(value):
        return sketch([Split(0, 5.0, 1, 2)], named("x", fills={0: value}, rejects_missing=np.array([True])))

    assert_same(filled(3.0), filled(4.0))
    (row,) = compare(filled(3.0), filled(6.0)).rows
    assert np.isnan(row["x"])


def test_the_band_that_one_library_reads_as_zero():
    plain = sketch([Split(0, 0.0, 1, 2)], named("x"))
    assert_different(plain, sketch([Split(0, 1e-35, 1, 2)], named("x")))
    (note,) = assert_same(sketch([Split(0, 1e-35, 1, 2)], named("x", zero_band=1e-35)), plain).notes
    assert note == "Not compared: nonzero numbers within 1e-35 of 0, which the second model reads as 0."
    assert not assert_same(
        sketch([TREE], named("x", "y", zero_band=1e-35)), sketch([TREE], named("x", "y"))
    ).notes
    assert_different(plain, sketch([Split(0, -2e-35, 1, 2)], named("x", zero_band=1e-35)))


def test_inputs_that_one_model_refuses_are_left_out_and_named():
    strict = sketch([Split(0, 1.0, 1, 2)], named("x", rejects_missing=np.array([True])))
    assert "missing values" in assert_same(strict, sketch([Split(0, 1.0, 1, 2, True)], named("x"))).notes[0]


def test_what_both_models_refuse_needs_no_note():
    strict = sketch([Split(0, 1.0, 1, 2)], named("x", rejects_missing=np.array([True])))
    assert not assert_same(strict, strict).notes


def test_zero_is_shown_as_zero():
    below_zero = float(step(0.0, "float32", -np.inf))
    first, second = (sketch([Split(0, one, 1, 2)], named("x"), "float32") for one in (below_zero, 0.0))
    assert assert_different(first, second).rows == [{"x": 0}]


def labelled(members, labels=None, **rules):
    return sketch(
        [Split(0, frozenset(members), 1, 2)], named("x", categories={0: Categories(labels=labels, **rules)})
    )


def test_categories():
    assert_same(labelled([0], ("a", "b")), labelled([1], ("b", "a")))
    assert_different(labelled([0], ("a", "b")), labelled([0], ("b", "a")))
    assert assert_different(labelled([0, 2], ("a", "b", "c")), labelled([0], ("a", "b"))).rows == [{"x": "c"}]
    assert_different(labelled([0, -1], ("a", "b")), labelled([0], ("a", "b")))
    assert_same(labelled([0, -1], ("a", "b")), labelled([0], ("a", "b"), unseen="error"))
    fewer = labelled([0], ("a", "b"), unseen="error")
    assert "'c'" in assert_same(labelled([0], ("a", "b", "c")), fewer).notes[0]
    assert "position" in assert_same(labelled([1], ("a", "b")), labelled([1], rounding="floor")).notes[-1]
    assert_same(labelled([1], (10, 20)), labelled([20], rounding="truncate"))
    assert_different(labelled([1], (10, 20)), labelled([1]))
    assert (
        compare(labelled([0], ("a",), unseen="error"), labelled([0], ("b",), unseen="error")).verdict
        == "unknown"
    )


def test_hashed_labels():
    hashes = tuple(map(category_hash, ("red", "7")))
    assert_same(labelled([0], hashes, hashed=True), labelled([1], hashes[::-1], hashed=True))
    assert_same(labelled([0], hashes, hashed=True), labelled([0], ("red", "7")))
    assert assert_different(labelled([1], hashes, hashed=True), labelled([], hashes, hashed=True)).rows == [
        {"x": "7"}
    ]
    assert (
        compare(labelled([0], hashes, hashed=True), labelled([], hashes, hashed=True)).verdict == "different"
    )


def test_codes_against_thresholds_on_whole_numbers():
    on_codes = sketch([Split(0, -0.5, 2, Split(0, 1.5, 1, 2))], named("x"))
    assert "whole numbers" in assert_same(labelled([0, 1], rounding="floor"), on_codes).notes[0]


def test_names():
    model = sketch([TREE], named("a b", "c[0]"))
    assert_same(model, sketch([TREE], named("a_b", "c_0_")))
    assert_same(model, sketch([TREE], Features(count=2)))
    assert_different(model, sketch([TREE], named("c[0]", "a b")))
    assert_different(sketch([TREE], named("a", "b<1")), sketch([TREE], named("a", "b>1")))
    assert_different(model, sketch([TREE._replace(right=5)], named("a_b", "c_0_")))
    assert_different(model, sketch([TREE._replace(right=5)], Features(count=2)))


def test_features_in_another_order_are_the_same_with_a_note():
    a, b = sketch([Split(0, 1.0, 1, 2)], named("x", "y")), sketch([Split(1, 1.0, 1, 2)], named("y", "x"))
    assert "order differs" in assert_same(a, b).notes[0]


def test_vector_leaves_against_a_tree_for_each_output():
    vectors = [map_leaves(TREE, lambda leaf: [leaf, 0.0, -2 * leaf]), Split(2, 0.0, [1, 2, 3], [3, 5, 1])]
    columns = [map_leaves(tree, lambda leaf, at=at: leaf[at]) for tree in vectors for at in range(3)]
    model = sketch(vectors, base=[0, 0, 0])
    assert_same(model, sketch(vectors[::-1], base=[0, 0, 0]))
    assert_same(model, sketch(columns, base=[0, 0, 0], output=[0, 1, 2] * 2))
    assert_different(model, sketch(columns, base=[0, 0, 0], output=[0, 2, 1] * 2))
    assert_different(model, sketch([vectors[0], Split(2, 0.0, [1, 2, 3], [3, 5, 2])], base=[0, 0, 0]))


def test_two_classes_in_one_output_or_two():
    both = map_leaves(TREE, lambda leaf: [1 - leaf, leaf])
    assert_same(sketch([TREE], classes=BINARY), sketch([both], base=[0, 0], classes=BINARY))
    assert_same(sketch([TREE], classes=BINARY), sketch([both], base=[0, 0]))
    assert_same(sketch([TREE], classes=BINARY), sketch([TREE]))
    halves = map_leaves(TREE, lambda leaf: [-leaf / 2, leaf / 2])
    logistic = sketch([TREE], classes=BINARY, link="sigmoid")
    assert_same(logistic, sketch([halves], base=[3, 3], classes=BINARY, link="softmax"))
    assert_same(logistic, sketch([halves], base=[0, 0], classes=BINARY, link="sigmoid", link_scale=2))
    assert_different(logistic, sketch([halves], base=[0, 0], classes=BINARY, link="sigmoid"))


def test_scales_and_base_scores():
    assert_same(sketch([TREE], link="sigmoid", link_scale=2), sketch([TREE], link="sigmoid", weight=[2]))
    assert_same(sketch([TREE], link="exp", score_scale=3), sketch([TREE], link="exp", base=[np.log(3)]))
    assert_different(sketch([TREE], link="sigmoid"), sketch([TREE], link="sigmoid", score_scale=2))
    assert "base scores" in assert_different(sketch([TREE]), sketch([TREE], base=[1e-5])).reason
    isolation = sketch([TREE], link="isolation")
    assert_same(isolation, sketch([TREE], link="exp", weight=[-np.log(2)], score_scale=-1))
    assert_different(isolation, sketch([TREE], link="exp", weight=[-np.log(2)]))
    softmax = [sketch([TREE], base=base, link="softmax") for base in ([0, 1, 2], [5, 6, 7], [0, 1, 3])]
    assert_same(softmax[0], softmax[1])
    assert_different(softmax[0], softmax[2])


def test_other_links_counts_and_labels_are_never_same():
    assert_different(sketch([TREE]), sketch([TREE], link="sigmoid"))
    assert_different(sketch([TREE]), sketch([TREE], base=[0, 0]))
    model = sketch([TREE], classes=BINARY)
    assert_different(model, sketch([TREE], classes=(("yes", "no"),)), "label")
    assert_different(model, sketch([TREE], classes=((0, 1),)), "label")
    assert_same(model, sketch([TREE], classes=((0, 1),), placeholder_classes=True))
    assert_different(sketch([TREE], decision=Outliers(0.3)), sketch([TREE], decision=Outliers(0.5)), "label")


@pytest.mark.parametrize("aggregation", ["median", "min", "max"])
def test_a_constant_cannot_move_between_trees_that_are_not_summed(aggregation):
    trees = [TREE, Split(2, 0.0, 0.2, 0.7), Split(1, 3.0, 0.3, 0.6)]
    model = sketch(trees, aggregation=aggregation)
    assert_same(model, sketch(trees[::-1], aggregation=aggregation))
    assert_same(
        model,
        sketch([map_leaves(one, lambda leaf: leaf - 1) for one in trees], base=[1], aggregation=aggregation),
    )
    shifted = [
        map_leaves(trees[0], lambda leaf: leaf + 1),
        map_leaves(trees[1], lambda leaf: leaf - 1),
        trees[2],
    ]
    assert_different(model, sketch(shifted, aggregation=aggregation))
    assert_different(model, sketch(trees, aggregation=aggregation, weight=[5, 1, 1]))
    assert_different(model, sketch(trees))


def test_linear_leaves():
    def linear(slope):
        model = sketch([Split(0, 1.0, 1, 1)])
        terms = LinearModels(np.array([1.0]), np.array([0, 1]), np.array([2]), np.array([slope]))
        return replace(model, trees=rebuild_trees(model.trees, linear=terms, linear_model=[-1, 0, -1]))

    assert_same(linear(2.0), linear(2.0))
    assert_different(linear(2.0), linear(2.5))
    assert_different(linear(2.0), sketch([Split(0, 1.0, 1, 1)]))


def test_models_without_splits():
    assert_same(sketch([1.0, 2.0]), sketch([3.0]))
    assert_different(sketch([1.0]), sketch([3.0]))


def test_labels_that_follow_a_rule_of_their_own():
    def ruled(rule, classes=BINARY):
        return replace(sketch([TREE], classes=classes), blockers=(Blocker("label", rule),))

    assert_same(ruled("it labels at 0.3."), ruled("it labels at 0.3."))
    assert compare(ruled("it labels at 0.3."), ruled("it labels at 0.4.")).verdict == "unknown"
    assert "classes" in compare(ruled("it labels at 0.3.", ((0, 1),)), sketch([TREE], classes=BINARY)).reason


def test_a_model_that_cannot_score_is_same_only_as_its_own_file():
    model = replace(sketch([TREE]), blockers=(Blocker("score", "its scores are calibrated."),))
    result = compare(model, model)
    assert result.verdict == "unknown"
    assert "trees are the same" in result.reason
    assert "calibrated" in result.reason
    hashed = replace(model, provenance=replace(model.provenance, sha256="ab"))
    assert_same(hashed, hashed)
