"""Leaf values as the kernel adds them up, and the ways of combining them that are not sums."""

from typing import NamedTuple

import numpy as np

from treedump.engine.compiled import index, inlined, lean_kernel, quickest
from treedump.engine.rows import Rows
from treedump.engine.simd import each
from treedump.schema import Floats, Ints, LinearModels, Outputs, Trees
from treedump.schema.arrays import offsets_of

_WIDE = 8
"""From this many values in a leaf, they fill a vector, and it pays to leave out those that are zero."""


class Leaves(NamedTuple):
    """What each leaf adds to the raw outputs."""

    value: Floats
    """`width` values for each node."""
    output: Ints
    """The output of each value, where leaves are mostly zeros and only the others are kept, as in a fully
    grown forest with many classes. Otherwise empty."""
    width: int
    first_output: Ints
    """By tree. Without `output`, a leaf's values go to the outputs from this one on."""
    weight: Floats
    """By tree."""


def gather_leaves(trees: Trees) -> Leaves:
    """The trees' leaves, without their zeros if no leaf is more than a quarter full."""
    dense = Leaves(trees.value.reshape(-1), np.empty(0, np.uint16), trees.width, trees.output, trees.weight)
    if trees.width < _WIDE:
        return dense
    is_kept = (trees.value != 0) & (trees.left < 0)[:, None]
    sizes = is_kept.sum(axis=1)
    if (width := int(sizes.max())) > trees.width // 4:
        return dense
    node, k = is_kept.nonzero()
    at = node * width + np.arange(len(node)) - offsets_of(sizes)[node]
    value, output = np.zeros(trees.n_nodes * width), np.zeros(trees.n_nodes * width, dtype=np.uint16)
    value[at], output[at] = trees.value[node, k], trees.output[trees.tree[node]] + k
    return dense._replace(value=value, output=output, width=width) if width else dense


@inlined
def add_leaves(leaves: Leaves, tree: int, at: Ints, count: int, sums: Floats, start: int) -> None:
    """Add the weighted values of `count` leaves `at` of one tree to the rows of `sums` from `start` on."""
    first, weight, width = index(leaves.first_output[tree]), leaves.weight[tree], index(leaves.width)
    if len(leaves.output):
        for lane in each(count):
            for k in range(width):
                entry = index(at[lane]) * width + k
                sums[start + lane, leaves.output[entry]] += weight * leaves.value[entry]
    elif width < _WIDE:
        for k in range(width):
            for lane in each(count):
                sums[start + lane, first + k] += weight * leaves.value[index(at[lane]) * width + k]
    else:
        for lane in each(count):
            leaf = index(at[lane]) * width
            for k in range(width):
                sums[start + lane, first + k] += weight * leaves.value[leaf + k]


def apply_linear(values: Floats, models: Ints, linear: LinearModels, rows: Rows) -> None:
    """Put the linear leaves' results in place of their plain values, unless they read a missing value.

    `values` has the shape (rows, trees, width), and `models` the shape (rows, trees).
    """
    position = np.zeros(len(linear.constant), np.int32) if linear.position is None else linear.position
    terms = (linear.offsets.astype(np.int64), rows.positions(linear.feature), linear.coefficient)
    seconds = 2e-6 * (models.size + int(np.diff(linear.offsets)[models[models >= 0]].sum()))
    quickest(_apply_linear, seconds)(values, models, rows.values, linear.constant, position, *terms)


@lean_kernel
def _apply_linear(
    values: Floats,
    models: Ints,
    rows: Floats,
    constant: Floats,
    position: Ints,
    offsets: Ints,
    columns: Ints,
    coefficient: Floats,
) -> None:
    for row in range(models.shape[0]):
        for tree in range(models.shape[1]):
            model = models[row, tree]
            if model < 0:
                continue
            total, is_known = constant[model], True
            for term in range(offsets[model], offsets[model + 1]):
                read = rows[row, columns[term]]
                total += coefficient[term] * read
                is_known = is_known and not np.isnan(read)
            if is_known:
                values[row, tree, position[model]] = total


def aggregate(values: Floats, trees: Trees, outputs: Outputs) -> Floats:
    """Combine the trees' values, of shape (rows, trees, width), into one for each output."""
    raw = np.zeros((len(values), outputs.count))
    for output in range(outputs.count):
        feeding = np.flatnonzero((trees.output <= output) & (output < trees.output + trees.width))
        if not len(feeding):
            continue
        given, weight = values[:, feeding, output - trees.output[feeding]], trees.weight[feeding]
        if outputs.aggregation == "median":
            order = np.argsort(given, axis=1)
            reached = weight[order].cumsum(axis=1)
            every = np.arange(len(given))
            raw[:, output] = given[every, order[every, (reached >= reached[:, -1:] / 2).argmax(axis=1)]]
        else:
            combine = {"min": np.min, "max": np.max}.get(outputs.aggregation, np.sum)
            raw[:, output] = combine(given * weight, axis=1)
    return raw
