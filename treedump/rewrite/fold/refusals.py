"""Find the inputs on which a column's steps raise an error, such as the 0 whose logarithm is infinite."""

import math
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.chains import computes, first_lookup, stack
from treedump.schema.features import Range
from treedump.schema.preimages import boundaries, is_monotone, monotone_part
from treedump.schema.transforms import Curve, EncodedColumn, Lookup, Reject, Replace, Transform, run

_LARGEST = sys.float_info.max


def rejects_infinity(column: EncodedColumn) -> bool:
    """Whether a step before any encoder raises an error on an infinite value."""
    return any(isinstance(step, Reject) and step.infinity for step in first_lookup(column.steps)[0])


def rejects_none(column: EncodedColumn) -> bool:
    """Whether the first step that acts on a missing label would not take None for one."""
    for step in column.steps:
        if isinstance(step, Reject) and step.none:
            return True
        if isinstance(step, Lookup) or (isinstance(step, Replace) and step.old != step.old):
            break
    return False


def needs_none(column: EncodedColumn) -> bool:
    """Whether a step before any encoder takes None for a missing label, but not NaN."""
    return any(isinstance(step, Reject) and step.needs_none for step in first_lookup(column.steps)[0])


def takes_none_for_unseen(column: EncodedColumn) -> bool:
    """Whether None passes an imputer, if there is one, and comes to a lookup that does not know it."""
    before, lookup, _ = first_lookup(column.steps)
    acting = [step for step in before if not isinstance(step, Reject)]
    is_passed_on = len(acting) <= 1 and all(isinstance(step, Replace) for step in acting)
    return rejects_none(column) and is_passed_on and lookup is not None and lookup.none_is_label


def refused_ranges(columns: Iterable[EncodedColumn]) -> tuple[Range, ...]:
    """The closed ranges of finite numbers that some column refuses."""
    return tuple(sorted({one for column in columns for one in _refused_by(first_lookup(column.steps)[0])}))


def _refused_by(steps: tuple[Transform, ...]) -> Iterator[Range]:
    """The refused ranges: cut the numbers wherever a step could change its answer, and try each piece."""
    if not any(isinstance(step, Curve) or (isinstance(step, Reject) and step.ranges) for step in steps):
        return
    steps = tuple(takewhile(lambda step: is_monotone([step]), steps))
    lasts = np.concatenate([[], *(_last_inputs(steps[:at], step) for at, step in enumerate(steps))])
    lasts = np.union1d(lasts[np.isfinite(lasts)], _LARGEST)
    firsts = np.append(-_LARGEST, np.nextafter(lasts[:-1], math.inf))
    is_refused = run(steps, firsts)[1] & run(steps, lasts)[1]
    for refuses, pieces in groupby(range(len(lasts)), is_refused.__getitem__):
        if refuses:
            together = list(pieces)
            yield float(firsts[together[0]]), float(lasts[together[-1]])


def _may_overflow(steps: tuple[Transform, ...]) -> bool:
    """Whether monotone steps can make a finite number infinite. Trying both ends saves a long search."""
    ends, _ = run(monotone_part(steps), np.array([-_LARGEST, _LARGEST]))
    return not np.isfinite(ends).all()


def _last_inputs(earlier: tuple[Transform, ...], step: Transform) -> Floats:
    """The last input before each place at which this step starts or stops singling values out."""
    ranges: list[Range] = []
    if isinstance(step, Reject):
        ranges += step.ranges
        if step.infinity and computes(earlier) and _may_overflow(earlier):
            ranges.append((-_LARGEST, _LARGEST))
    elif isinstance(step, Replace) and step.up_to is not None:
        ranges.append((float(step.old), step.up_to))
    if not ranges:
        return np.zeros(0)
    lows, highs = np.array(ranges).T
    edges = np.append(np.nextafter(lows, -math.inf), highs)
    return boundaries(stack([monotone_part(earlier)]), np.zeros(len(edges), dtype=int), edges, "float64")
