"""Cut features that hold real numbers into cells. A model may have thousands, so they are cut all at once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.schema.thresholds import Inputs, widen
from treedump.space.numbers import STANDS_FOR_INFINITY, numbers_in_stretches
from treedump.space.readings import Reading, cuts_of

_FAR_CUTS = np.array(
    [-np.inf, *widen([-np.inf, float(np.finfo(np.float32).max)]), np.finfo(np.float64).max, np.inf]
)
"""Where float32 overflows, and where float64 ends."""
_NARROW_SHARE, _NARROW_SIZE = 1e-5, 1e-30
"""A cell is narrow if its number is this close to the one before it, relatively or absolutely."""
_SPREAD = np.append(-(10.0 ** np.arange(-1, 6)), np.outer(10.0 ** np.arange(-2, 7), [1, 2, 5]).round(2))
"""Cuts that give a search some values to try, for a feature that counts though no split reads it."""


class RealCells(NamedTuple):
    """The cells of several features, one feature after another."""

    numbers: Floats
    """Per cell: a number in it. Each feature's rise, and end in NaN for the blank."""
    is_narrow: Flags
    offsets: Ints
    """Where each feature's cells start, and then their total."""
    cuts: list[Floats]
    """For each feature, the ends of its cells."""


def is_in_band(cuts: Floats, band: float) -> Flags:
    """Whether each cut lies among the numbers that a library cannot tell from 0."""
    return (-band <= cuts) & (cuts < band)


def real_cells(features: Sequence[dict[int, Reading]], inputs: Inputs | None, values: Floats) -> RealCells:
    """The cells of features that have the same domains. Each of `values` gets a cell of its own in each
    feature.

    LightGBM reads a narrow band of numbers around 0 as 0. Where another model has a cut within that band, 0
    alone stands for the band.
    """
    band = max(one.model.features.zero_band for one in features[0].values())
    owners, cuts, is_parted = _cuts(features, band, values)
    numbers, starts = numbers_in_stretches(cuts, inputs), np.flatnonzero(cuts == -np.inf)
    is_kept = ~np.isnan(numbers) & (~is_parted[owners] | (numbers == 0) | (abs(numbers) > band))
    ends = owners[is_kept].searchsorted(np.arange(len(features)), "right")
    numbers = np.insert(numbers[is_kept], ends, np.nan)
    with np.errstate(over="ignore"):
        is_narrow = np.diff(numbers, prepend=np.nan) <= np.maximum(_NARROW_SHARE * abs(numbers), _NARROW_SIZE)
    offsets = np.append(0, ends + np.arange(len(features)) + 1)
    return RealCells(numbers, is_narrow, offsets, [cuts[i:j] for i, j in pairwise([*starts.tolist(), None])])


def _cuts(features: Sequence[dict[int, Reading]], band: float, values: Floats) -> tuple[Ints, Floats, Flags]:
    """All the distinct cuts, in order: the feature of each, the cuts, and for each feature whether one is in
    the band.
    """
    parts = [cuts_of([readings[side] for readings in features]) for side in features[0]]
    everyone = np.arange(len(features))

    def joined() -> tuple[Ints, Floats]:
        return np.concatenate([owners for owners, _ in parts]), np.concatenate([cuts for _, cuts in parts])

    def add_to_each(some: Ints, cuts: Floats) -> None:
        parts.append((some.repeat(len(cuts)), np.tile(cuts, len(some))))

    owners, cuts = joined()
    is_parted = np.bincount(owners[is_in_band(cuts, band)], minlength=len(features)) > 0
    is_split = np.any([[len(readings[side].splits) for readings in features] for side in features[0]], axis=0)
    add_to_each(everyone[is_parted], np.array([*np.nextafter([-band, 0], -np.inf), 0, band]))
    add_to_each(everyone[~is_split], _SPREAD)
    add_to_each(everyone, np.append(values, np.nextafter(values, -np.inf)))

    # One more cut, a little above the highest, is the `Axis.last_plain_cut`.
    (owners, cuts), tops = joined(), np.zeros(len(features))
    np.maximum.at(tops, owners, np.where(abs(cuts) < STANDS_FOR_INFINITY, cuts, 0))
    parts.append((everyone, tops + np.maximum(1, tops * 1e-4)))
    add_to_each(everyone, _FAR_CUTS)

    owners, cuts = joined()
    order = np.lexsort((cuts, owners))
    owners, cuts = owners[order], cuts[order]
    is_new = np.append(True, cuts[1:] != cuts[:-1])  # A feature ends at inf, and the next starts at -inf.
    return owners[is_new], cuts[is_new], is_parted
