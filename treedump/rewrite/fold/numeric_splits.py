"""Splits on computed numbers become splits on the numbers that went in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from treedump.rewrite.fold.split_tests import SplitTests
from treedump.schema.arrays import Ints
from treedump.schema.chains import computes, first_lookup, shape_of, stack
from treedump.schema.preimages import boundaries, falls, monotone_part
from treedump.schema.thresholds import step as neighbour
from treedump.schema.transforms import Arithmetic, EncodedColumn, Replace, is_missing, run
from treedump.schema.trees import Precision

Read = tuple[EncodedColumn, Ints]
"""A column, and the splits that read it."""

Marker = tuple[float, float]


def input_precision(column: EncodedColumn) -> Precision | None:
    """The precision to which a column first rounds its feature; None if it asks only what is missing."""
    before, lookup, _ = first_lookup(column.steps)
    if lookup is not None and not lookup.values:
        return None
    first = next(iter(monotone_part(before)), None)
    return first.precision if isinstance(first, Arithmetic) else "float64"


def fold_thresholds(old: SplitTests, new: SplitTests, reads: Sequence[Read], precision: Precision) -> None:
    """Move each threshold back through its column's steps, to the last input that still goes left.

    Chains of one shape are searched together, so that the number of columns hardly matters.
    """
    alike: dict[object, list[Read]] = defaultdict(list)
    for column, nodes in reads:
        if computes(column.steps) or precision == "float64":
            alike[shape_of(monotone_part(column.steps))].append((column, nodes[old.category_set[nodes] < 0]))
    for group in alike.values():
        chain = stack([monotone_part(column.steps) for column, _ in group])
        nodes = np.concatenate([nodes for _, nodes in group])
        which = np.repeat(np.arange(len(group)), [len(nodes) for _, nodes in group])
        found = boundaries(chain, which, old.threshold[nodes], precision)
        # No threshold sends nothing left, so such a split sends everything left and swaps its children.
        is_empty = np.isnan(found)
        is_falling = np.broadcast_to(falls(chain), len(group))[which]
        new.test_threshold(nodes, np.where(is_empty, np.inf, found), is_falling != is_empty)


def marked_ranges(column: EncodedColumn) -> Iterator[Marker]:
    """The ranges of inputs that a step of this column singles out and replaces."""
    for position, step in enumerate(column.steps):
        if isinstance(step, Replace) and not is_missing(step.old):
            chain = stack([monotone_part(column.steps[:position])])
            below = neighbour(float(step.old), "float64", -np.inf)
            ends = np.array([below, step.old if step.up_to is None else step.up_to], dtype=np.float64)
            found = boundaries(chain, np.zeros(2, dtype=int), ends, "float64")
            before, last = found[::-1] if falls(chain).any() else found
            is_unbounded = np.isnan(before) or step.old == -np.inf
            first = -np.inf if is_unbounded else float(neighbour(before, "float64", np.inf))
            if first <= last and before != np.inf:
                yield first, float(last)


def choose_marker(
    old: SplitTests,
    new: SplitTests,
    reads: Sequence[Read],
    ranges: list[Marker],
    rejects_missing: bool,
    precision: Precision,
) -> list[Marker] | None:
    """The range of inputs that must count as missing for the new splits to be right, as a list of one.

    The list is empty if no range is needed. The result is None if no single range would do.
    """
    points, nodes = np.unique(ranges), np.concatenate([nodes for _, nodes in reads])
    wanted = np.concatenate([old.sides(own, run(column.steps, points)[0]) for column, own in reads])
    unmarked = new.sides(nodes, points.astype(precision).astype(np.float64))
    if np.array_equal(wanted, unmarked):
        return []
    for low, high in ranges:
        inside = (points >= low) & (points <= high)
        # Where NaN is refused, the side for missing values is free to serve the marker.
        side = wanted[:, inside.argmax()] if rejects_missing else new.missing_left[nodes]
        if np.array_equal(wanted, np.where(inside, side[:, None], unmarked)):
            new.missing_left[nodes] = side
            return [(low, high)]
    return None


def common_fill(old: SplitTests, reads: Sequence[Read]) -> float | None:
    """The imputed number that goes wherever a missing value goes, in every column of a feature."""
    steps = (step for column, _ in reads for step in column.steps)
    fill = next(
        (float(step.new) for step in steps if isinstance(step, Replace) and is_missing(step.old)), np.nan
    )
    sides = np.concatenate(
        [old.sides(nodes, run(column.steps, np.array([np.nan, fill]))[0]) for column, nodes in reads]
    )
    return fill if np.isfinite(fill) and np.array_equal(sides[:, 0], sides[:, 1]) else None
