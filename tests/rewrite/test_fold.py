"""A folded model sends each row where the inner model sends that row's preprocessed form."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support.made import model_of, random_trees, stumps
from treedump.data.float32 import widened
from treedump.parsers.preprocessed import fold_into
from treedump.schema import Categories, Features, LinearModels, rebuild_trees
from treedump.schema.chains import stack
from treedump.schema.preimages import boundaries
from treedump.schema.projection import Projection
from treedump.schema.transforms import (
    TO_FLOAT32,
    Arithmetic,
    Bins,
    EncodedColumn,
    Lookup,
    Matrix,
    Preprocessing,
    Replace,
    indicator,
    run,
)

LABELS = (10.0, 20.0, 30.0, 40.0)
precisions = st.sampled_from(["float32", "float64"])
operands = st.sampled_from([3.0, -0.1, 1e-7, -1e9]) | st.floats(1e-9, 1e9) | st.floats(-1e9, -1e-9)
operations = st.sampled_from(["add", "add", "multiply", "divide", "cast", "at_least", "at_most", "above"])
arithmetic = st.lists(
    st.builds(Arithmetic, operations, operands, precisions) | st.just(Bins(np.array([-1.0, 0.1, 2.0]))),
    max_size=3,
)
imputers = st.lists(st.builds(Replace, st.just(math.nan), operands), max_size=1)
markers = st.lists(st.builds(Replace, st.sampled_from([0.0, 3.0]), st.just(math.nan)), max_size=1)
codes = st.sampled_from([-1.0, 0.0, 1.0, 2.0, 3.0, math.nan])
lookups = st.builds(
    Lookup,
    values=st.dictionaries(st.sampled_from(LABELS), codes, min_size=1)
    | st.just({label: code for code, label in enumerate(LABELS)}),
    default=codes,
    missing=codes,
    labels=st.just(LABELS),
)
chains = st.one_of(
    st.tuples(markers, imputers, arithmetic),
    st.tuples(imputers, arithmetic, markers),
    st.tuples(arithmetic, st.just([indicator(math.nan)]), arithmetic),
    st.tuples(imputers, st.lists(lookups, min_size=1, max_size=1), arithmetic, markers),
).map(lambda parts: tuple(step for part in parts for step in part))


def beside(values):
    values = np.asarray(values, dtype=float)
    narrow = values.astype(np.float32)
    ways = (-np.inf, np.inf)
    return np.concatenate(
        [values, *(np.nextafter(one, one.dtype.type(way)) for one in (values, narrow) for way in ways)]
    )


def folded(inner, columns, count):
    return fold_into(Preprocessing(count=count, names=None, columns=columns), inner)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 2), chains), min_size=1, max_size=4), precisions, st.integers(0, 99))
@np.errstate(all="ignore")
def test_every_row_reaches_the_same_leaves(made, precision, seed):
    random = np.random.default_rng(seed)
    columns = [EncodedColumn(f"c{at}", feature, steps) for at, (feature, steps) in enumerate(made)]
    trees = random_trees(seed, precision, len(columns), n_trees=12, most_splits=2)
    # Thresholds that the columns really take, so that ties happen.
    sample = np.concatenate([LABELS, random.normal(size=5) * 10.0 ** random.integers(-8, 9, 5)])
    taken = np.stack([run(column.steps, sample)[0] for column in columns])
    taken = taken[trees.feature, random.integers(len(sample), size=trees.n_nodes)]
    thresholds = np.where(np.isnan(taken) | (random.random(trees.n_nodes) < 0.2), trees.threshold, taken)
    trees = rebuild_trees(trees, threshold=np.where(np.isnan(thresholds), 0, thresholds), category_set=None)
    inner = model_of(trees, Features(count=len(columns)))

    model = folded(inner, columns, 3)
    assert not model.blockers
    ends = [end for marker in model.features.missing_markers.values() for end in marker]
    values = beside([*model.trees.threshold, *ends, *sample, 0, 3, np.inf, -np.inf])
    rows = np.stack([random.permutation(values) for _ in range(3)], axis=1)
    for feature in model.features.categories:
        rows[:, feature] = random.choice([*LABELS, 77, np.nan], len(rows))
    encoded = np.stack([run(column.steps, rows[:, column.feature])[0] for column in columns], axis=1)
    assert_array_equal(model.predict(rows, "leaf"), inner.predict(encoded, "leaf"))


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_boundary_is_the_last_input_that_goes_left(precision):
    """Near 0, far from the mean, billions of inputs give one output, and the inverse is far from the edge."""
    chain = [Arithmetic("add", -1e6), Arithmetic("divide", 3.0), TO_FLOAT32]
    inputs = np.concatenate([[0], np.random.default_rng(0).normal(size=20_000) * 1e6]).astype(precision)
    thresholds = run(chain, inputs.astype(float))[0]
    found = boundaries(stack([chain]), np.zeros(len(inputs), dtype=int), thresholds, precision)
    following = np.nextafter(found.astype(precision), np.inf, dtype=precision).astype(float)
    assert (run(chain, found)[0] <= thresholds).all()
    assert (run(chain, following)[0] > thresholds).all()


def test_division_is_not_multiplication_by_the_reciprocal():
    inner = stumps(Features(count=1), [np.float32(5) / np.float32(3)], "float32")
    divided, multiplied = (
        folded(inner, [EncodedColumn("x", 0, (Arithmetic(operation, operand, "float32"),))], 1)
        for operation, operand in (("divide", 3), ("multiply", 1 / 3))
    )
    assert [model.predict(np.array([[5.0]])).item() for model in (divided, multiplied)] == [0, 1]
    assert divided.trees.precision == "float32"


def test_a_stand_in_scales_to_what_float32_gives():
    alone = Matrix(frozenset({0}), "direct")
    steps = (Arithmetic("add", -0.3, narrow=(alone, -0.3)), Arithmetic("divide", 7.0, narrow=(alone, 7.0)))
    features = folded(stumps(Features(count=1), [0.0]), [EncodedColumn("x", 0, steps)], 1).features
    given = np.random.default_rng(0).normal(size=(500, 1)).astype(np.float32)
    scaled = given.copy()
    scaled -= np.array([0.3])
    scaled /= np.array([7.0])
    found = widened(given, np.array([0]), {0: given.dtype}, features)
    assert_array_equal(((found - 0.3) / 7).astype(np.float32), scaled)


def test_splits_on_one_label_share_a_set():
    column = EncodedColumn("x_20", 0, (Lookup(values={20.0: 1}, default=0, missing=0, labels=LABELS),))
    model = folded(stumps(Features(count=3), [0.5] * 3), [column] * 3, 1)
    assert [one.tolist() for one in (model.trees.sets[0], model.trees.sets.values)] == [[1], [1]]
    assert model.trees.encoded_column[model.trees.splits].tolist() == [0, 1, 2]
    assert model.features.encoding.names == ("x_20", "x_20 (2)", "x_20 (3)")


def test_linear_leaves_follow_a_selection_and_a_scaler():
    inner = stumps(Features(count=1), [0.0])
    linear = LinearModels(np.array([1.0]), np.array([0, 1]), np.array([0]), np.array([2.0]))
    inner = replace(inner, trees=rebuild_trees(inner.trees, linear=linear, linear_model=[-1, -1, 0]))
    assert folded(inner, [EncodedColumn("b", 1)], 2).predict(np.array([[9.0, 3.0]])).item() == 7
    scaled = folded(inner, [EncodedColumn("b", 1, (Arithmetic("add", 1),))], 2)
    assert scaled.predict(np.array([[9.0, 3.0]])).item() == 9
    assert scaled.trees.feature[0] == 1, "the split is folded, though the leaf reads a derived feature"


@pytest.mark.parametrize("seed", range(12))
@np.errstate(all="ignore")
def test_a_model_with_derived_features_can_be_folded_again(seed):
    """The inner model has a projection of a number and a label, a fill, and a marker."""
    random = np.random.default_rng(seed)
    projection = Projection(
        sources=(0, 1), names=("p", "q"), weights=random.normal(size=(2, 2)), shift=np.ones(2)
    )
    features = Features(
        count=3,
        categories={1: Categories(labels=LABELS)},
        fills={2: 0.3},
        missing_markers={2: (1.0, 1.0)},
        rejects_missing=np.arange(3) == 2,
        derived=(projection,),
    )
    trees = random_trees(seed, ("float32", "float64")[seed % 2], 5, n_trees=12, most_splits=3)
    inner = model_of(trees, features)
    columns = [
        EncodedColumn("a", 1, (Replace(math.nan, 2.0), Arithmetic("multiply", -0.7))),
        EncodedColumn("b", 0, (Replace(math.nan, 30.0),)),
        EncodedColumn("c", 1 + seed % 3 // 2, (Arithmetic("add", 1.0),)),
    ]
    rows = random.choice([np.nan, 0, 1, -2, *random.normal(size=30)], (500, 3))
    rows[:, 0] = random.choice([*LABELS, 77, np.nan], 500)
    encoded = np.stack([run(column.steps, rows[:, column.feature])[0] for column in columns], axis=1)
    assert_array_equal(folded(inner, columns, 3).predict(rows, "leaf"), inner.predict(encoded, "leaf"))
