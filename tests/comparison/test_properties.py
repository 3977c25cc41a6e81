"""The verdict against brute force: scores on a grid that has a point on each side of every threshold."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sketches import Split, map_leaves, map_splits, sketch
from treedump.comparison import compare
from treedump.schema import Categories, Features
from treedump.schema.thresholds import step, widen
from treedump.space.numbers import representatives

LABELS = ("a", "b", "c", "d")
FEATURES = Features(count=3, names=("x", "y", "z"), categories={2: Categories(labels=LABELS)})
THRESHOLDS = [float(np.float32(value)) for value in (-1.5, 0.0, 0.1, 7.0)]
NUMBERS = [*THRESHOLDS, *step(THRESHOLDS, "float32", np.inf), -9.0, 5.0, 9.0, np.nan]
GRID = pd.DataFrame(product(NUMBERS, NUMBERS, [*LABELS, "new", None]), columns=["x", "y", "z"])
CODES = frozenset(range(-1, 4))

leaves = st.integers(-20, 20).map(lambda tenths: tenths / 10)
tests = st.tuples(st.integers(0, 1), st.sampled_from(THRESHOLDS)) | st.tuples(
    st.just(2), st.frozensets(st.integers(0, 3)) | st.sampled_from([-0.5, 0.5, 2.0])
)


def splits(children):
    return st.builds(lambda test, *rest: Split(*test, *rest), tests, children, children, st.booleans())


forests = st.lists(splits(st.recursive(leaves, splits, max_leaves=6)), min_size=1, max_size=5)


def as_set(split):
    if split.feature != 2 or isinstance(split.test, frozenset):
        return split
    return split._replace(test=frozenset(code for code in CODES if code <= split.test))


def swapped(split):
    split = as_set(split)
    if split.feature != 2:
        return split
    return Split(2, CODES - split.test, split.right, split.left, not split.missing_left)


def missing_peeled_off(split):
    missing = split.left if split.missing_left else split.right
    return Split(split.feature, np.inf, split._replace(missing_left=not split.missing_left), missing)


def reversed_codes(split):
    split = as_set(split)
    if split.feature != 2:
        return split
    return split._replace(test=frozenset(3 - code if code >= 0 else code for code in split.test))


def widened(split):
    return split if split.feature == 2 else split._replace(test=float(widen([split.test])[0]))


@st.composite
def rewritten(draw, trees):
    """The model of `trees`, at float32 and with a base of 0.3, as another format might keep it."""
    features, precision, base, aggregation = FEATURES, "float32", 0.3, "sum"
    for change in draw(st.lists(st.sampled_from([as_set, swapped]), unique=True)):
        trees = [map_splits(tree, change) for tree in trees]
    if draw(st.booleans()):
        trees = [map_splits(tree, reversed_codes) for tree in trees]
        features = replace(features, categories={2: Categories(labels=LABELS[::-1])})
    if draw(st.booleans()):
        trees = [map_splits(tree, missing_peeled_off) for tree in trees]
    if draw(st.booleans()):
        trees, precision = [map_splits(tree, widened) for tree in trees], "float64"
    if draw(st.booleans()):
        trees, base = [map_leaves(trees[0], lambda leaf: leaf + 0.3), *trees[1:]], 0.0
    trees = draw(st.permutations(trees + [0.0] * draw(st.integers(0, 2))))
    if draw(st.booleans()):
        trees, aggregation = [map_leaves(tree, lambda leaf: leaf * len(trees)) for tree in trees], "mean"
    if draw(st.booleans()):
        trees = [map_leaves(tree, np.float32) for tree in trees]
    if draw(st.booleans()):
        trees = [map_splits(tree, lambda split: split._replace(feature=2 - split.feature)) for tree in trees]
        features = Features(count=3, names=("z", "y", "x"), categories={0: features.categories[2]})
    return sketch(trees, features, precision, base=[base], aggregation=aggregation)


@st.composite
def mutated(draw, tree):
    """One leaf, threshold, category or missing side changed."""
    if not isinstance(tree, Split):
        return tree + 0.001
    part = draw(st.sampled_from(["left", "right", "test", "missing_left"]))
    if part == "missing_left":
        return tree._replace(missing_left=not tree.missing_left)
    if part != "test":
        return tree._replace(**{part: draw(mutated(getattr(tree, part)))})
    if tree.feature == 2:
        return tree._replace(test=as_set(tree).test ^ {draw(st.integers(0, 3))})
    return tree._replace(test=float(step(tree.test, "float32", np.inf)))


@given(forests, st.data())
@settings(max_examples=100)
def test_equivalent_rewrites_are_same(trees, data):
    a, b = sketch(trees, FEATURES, "float32", base=[0.3]), data.draw(rewritten(trees))
    np.testing.assert_allclose(a.predict(GRID), b.predict(GRID), atol=1e-5)
    assert compare(a, b).verdict == compare(b, a).verdict == "same"


@given(forests, st.data())
@settings(max_examples=150)
def test_a_mutation_is_different_exactly_if_some_input_reaches_it(trees, data):
    a = sketch(trees, FEATURES, "float32", base=[0.3])
    b = data.draw(rewritten([data.draw(mutated(trees[0])), *trees[1:]]))
    is_reached = abs(a.predict(GRID) - b.predict(GRID)).max() > 1e-4
    result = compare(a, b)
    assert result.verdict == ("different" if is_reached else "same")
    assert bool(result.rows) == is_reached
    for row in result.rows:
        assert abs(a.predict([row]) - b.predict([row])).max() > 1e-4


@given(forests, forests)
def test_unrelated_models_get_a_true_verdict(first, second):
    a, b = sketch(first, FEATURES, "float32"), sketch(second, FEATURES, "float32")
    is_equal = np.allclose(a.predict(GRID), b.predict(GRID), atol=1e-5)
    assert compare(a, b).verdict == ("same" if is_equal else "different")


@given(st.integers(100_000, 999_999), st.integers(-40, 30), st.sampled_from([-1, 1]))
@settings(max_examples=200)
def test_the_narrowest_stretch_around_a_decimal_holds_it(digits, exponent, sign):
    """A decimal that is overlooked would let a wrong conversion pass."""
    for mantissa in (digits, 100_000, 999_999):
        decimal = float(f"{sign * mantissa}e{exponent}")
        below, above = np.nextafter(decimal, [-np.inf, np.inf])
        before, chosen = representatives(np.array([below, decimal, above]), "decimal")
        assert chosen == decimal
        assert before < decimal
        assert before == float(f"{before:.5e}")


@given(st.floats(1e-30, 1e30), st.sampled_from([-1, 1]))
@settings(max_examples=200)
def test_a_stretch_that_ends_just_after_a_decimal_starts_is_not_skipped(size, sign):
    cut = sign * size
    nearest = float(f"{cut:.5e}")
    if nearest <= cut:
        cuts = np.array([np.nextafter(nearest, -np.inf), cut])
        assert representatives(cuts, "decimal")[-1] == nearest
