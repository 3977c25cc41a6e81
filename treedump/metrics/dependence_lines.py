"""Choose the values of a feature at which to work out its partial dependence. Each is a *line* of
the result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from treedump.metrics.wording import cell_names, stretch_text
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.space.axes import Axis

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Lines:
    """One feature's lines: stretches or single numbers in rising order, and then the values that stand alone.

    Those are labels, a marker and the blank. Each array has an entry for each line.
    """

    model: Model
    feature: int
    names: NDArray[np.object_]
    """The words for a line, or None for a stretch."""
    low: Floats
    high: Floats
    """A stretch is `low` < x <= `high`. Both are the number for a single one, and NaN on the other lines."""
    seen: Floats
    """What the splits see."""
    cells: Ints | None = None
    """The cell on the feature's axis, if the lines come from one."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def words(self) -> list[str]:
        """What each line is called. Of a forest's many stretches, only those that are kept get words."""
        low, high = (np.where(np.isinf(ends), np.nan, ends) for ends in (self.low, self.high))
        return [
            stretch_text(self.model, "x", low[at], high[at], brief=True) if name is None else name
            for at, name in enumerate(self.names)
        ]

    def take(self, chosen: Ints) -> Lines:
        """Just the lines at these positions."""
        return replace(
            self,
            names=self.names[chosen],
            low=self.low[chosen],
            high=self.high[chosen],
            seen=self.seen[chosen],
            cells=None if self.cells is None else self.cells[chosen],
        )


def lines_of_axis(model: Model, axis: Axis) -> Lines:
    """A line for everything that the feature's own splits tell apart."""
    (stretches, ends), alone = _stretches(axis), _lone_values(axis)
    n_stretches, cells = len(stretches), np.append(stretches, list(alone)).astype(np.intp)
    names = np.append(np.full(n_stretches, None), np.array(list(alone.values()), dtype=object))
    if n_stretches == 1:
        names[0] = "any other" if len(axis.readings[0].members) else "any"
    no_ends = np.full(len(alone), np.nan)
    return Lines(
        model=model,
        feature=axis.readings[0].feature,
        names=names,
        low=np.append(np.append(-np.inf, ends)[:n_stretches], no_ends),
        high=np.append(np.append(ends, np.inf)[:n_stretches], no_ends),
        seen=axis.seen()[cells],
        cells=cells,
    )


def lines_of_rows(model: Model, feature: int, seen: Floats, given: pd.Series) -> Lines:
    """A line for each value that some rows hold, for a feature whose effect has no thresholds of its own.

    `seen` is those rows' values as the splits see them, and `given` as the caller gave them.
    """
    from treedump.metrics.given_values import value_words

    distinct, first = np.unique(seen.astype(np.float64), return_index=True)
    numbers = np.full(len(distinct), np.nan) if feature in model.features.categories else distinct
    words = ["missing" if np.isnan(seen[at]) else value_words(given.iloc[at]) for at in first]
    names = np.array(words, dtype=object)
    return Lines(model=model, feature=feature, names=names, low=numbers, high=numbers, seen=distinct)


def thinned(lines: Lines, most: int, seen: Floats | None) -> Lines:
    """At most `most` lines of numbers, spread as the rows' `seen` values are, and as many of the commonest
    others.
    """
    numbers, others = np.flatnonzero(~np.isnan(lines.low)), np.flatnonzero(np.isnan(lines.low))
    known = np.zeros(0) if seen is None else np.sort(seen[~np.isnan(seen)])
    if len(numbers) > most:
        held = lines.high[numbers].searchsorted(known) if len(known) >= most else np.arange(len(numbers))
        spread = held[np.linspace(0, len(held) - 1, most).round().astype(np.intp)]
        numbers = numbers[np.unique(spread.clip(max=len(numbers) - 1))]
    if len(others) > most and seen is not None:
        values = lines.seen[others]
        counts = known.searchsorted(values, "right") - known.searchsorted(values)
        others = np.sort(
            others[np.argsort(-np.where(np.isnan(values), np.inf, counts), kind="stable")[:most]]
        )
    return lines.take(np.append(numbers, others))


def _stretches(axis: Axis) -> tuple[Ints, Floats]:
    """A cell from each stretch between two finite thresholds, and the thresholds that part the stretches."""
    thresholds = axis.readings[0].thresholds[np.isfinite(axis.readings[0].thresholds)]
    cells = np.flatnonzero(axis.is_unnamed & (axis.labels is None))[::-1]
    stretches, first = np.unique(thresholds.searchsorted(axis.seen()[cells]), return_index=True)
    return cells[first], thresholds[stretches[:-1]]


def _lone_values(axis: Axis) -> dict[int, str]:
    """By cell, the words for each label or member of a set, for unseen labels, for a marker and for the
    blank.
    """
    named = np.flatnonzero(~np.isnan(axis.named_values) & ~axis.is_marker)
    named = named[np.unique(axis.named_values[named], return_index=True)[1]]
    words = dict(zip(named.tolist(), cell_names(axis, ~axis.is_marker), strict=True))
    if axis.labels is not None:
        words |= dict.fromkeys(np.flatnonzero(axis.is_unnamed).tolist(), "any other")
    blank, marker = np.flatnonzero(axis.is_blank).tolist(), np.flatnonzero(axis.is_marker)[:1].tolist()
    if marker and axis.readings[0].domain.blank_is_missing:
        return words | {blank[0]: f"missing or {cell_names(axis, axis.is_marker)[0]}"}
    return (
        words
        | dict(zip(marker, cell_names(axis, axis.is_marker), strict=True))
        | dict.fromkeys(blank, "missing")
    )
