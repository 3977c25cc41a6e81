"""The inputs that a comparison leaves out, and how to say so."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from treedump.comparison.shared_grid import SharedGrid
from treedump.schema import Floats
from treedump.schema.thresholds import widen
from treedump.space.axes import Axis, wraps
from treedump.text import quoted

Which: TypeAlias = Literal["first", "second"]
_WHICH: tuple[Which, Which] = ("first", "second")


@dataclass(frozen=True)
class Exclusion:
    """A kind of input that at least one model takes, and of which the verdict says nothing."""

    inputs: str
    """The kind, such as "missing values"."""
    model: Which | None = None
    """The model that is the cause, if one is."""
    cause: str = "refuses"
    """What that model does with such an input."""
    features: tuple[str, ...] = ()
    """The features that it holds for; empty for all."""

    def text(self, first: str, second: str) -> str:
        """The exclusion in words, given what to call the two models."""
        where = f" in {quoted(self.features)}" if self.features else ""
        why = f", which {first if self.model == 'first' else second} {self.cause}" if self.model else ""
        return self.inputs + where + why


def exclusions(shared: SharedGrid) -> tuple[Exclusion, ...]:
    """Each exclusion once, with the features that have it."""
    names: dict[Exclusion, list[str]] = {}
    for slot, name in shared.names.items():
        axis = shared.grid.axes[slot]
        for exclusion in dict.fromkeys([*_unlike_numbers(axis), *_refusals(axis)]):
            names.setdefault(exclusion, []).append(name)
    return tuple(
        one if len(some) == len(shared.names) else replace(one, features=tuple(some))
        for one, some in names.items()
    )


def _unlike_numbers(axis: Axis) -> Iterator[Exclusion]:
    """Numbers that the grid puts in one cell, though a library may treat them differently."""
    features = {side: one.model.features for side, one in axis.readings.items()}
    if axis.cuts is None:
        if axis.labels is None:
            span = " from -1 to 255" if wraps(list(axis.readings.values())) else ""
            yield Exclusion(f"category codes that are not whole numbers{span}")
        return
    # A scaler is folded into the thresholds as it works on float64 rows.
    scalings = {side: features[side].scalings.get(one.feature) for side, one in axis.readings.items()}
    if scalings[min(scalings)] != scalings[max(scalings)]:
        which = _WHICH[0 if scalings[0] else 1]
        yield Exclusion("float32 columns within rounding of a threshold", which, "scales in float32")
    narrowing = [side for side in features if features[side].narrows_integers]
    if len(narrowing) == 1 and axis.inputs != "float32" and _has_large_cut(axis.cuts):
        cuts = np.concatenate([one.cuts() for one in axis.readings.values()])
        large = cuts[(abs(cuts) >= 2**24) & (abs(cuts) < 2.0**64)]
        if len(large) and (widen(large) != large).any():
            yield Exclusion(
                "integer arrays with values above 2**24", _WHICH[narrowing[0]], "rounds to float32"
            )
    coarser = max(features, key=lambda side: features[side].zero_band)
    if (band := features[coarser].zero_band) and _has_cut_in(axis.cuts, -band, band):
        yield Exclusion(f"nonzero numbers within {band:.0e} of 0", _WHICH[coarser], "reads as 0")


def _has_cut_in(cuts: Floats, low: float, high: float) -> bool:
    """Whether an axis's cuts, which rise to infinity, have one from `low` up to but not including `high`."""
    return bool(cuts[bisect_left(cuts, low)] < high)


def _has_large_cut(cuts: Floats) -> bool:
    """A quick test for cuts among the integers that float32 may not hold. Most features have none."""
    return _has_cut_in(cuts, 2.0**24, 2.0**64) or _has_cut_in(cuts, -(2.0**64), 1 - 2.0**24)


def _refusals(axis: Axis) -> Iterator[Exclusion]:
    """Values that one model refuses and the other takes. A label that the other model knows is named."""
    if not any(axis.refused.values()):
        return
    known = {label for one in axis.readings.values() for label in one.domain.labels or ()}
    for side, values in axis.refused.items():
        others = [value for value in values if not (isinstance(value, float) and np.isnan(value))]
        if others:
            kind = "infinite values" if axis.readings[side].domain.labels is None else "unseen labels"
            yield Exclusion(
                next((f"labels such as {one!r}" for one in others if one in known), kind), _WHICH[side]
            )
        if len(others) < len(values):
            yield Exclusion("missing values", _WHICH[side])
