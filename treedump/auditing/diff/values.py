"""Choose a number from each stretch of a feature's values that no split of either model divides."""

from typing import Literal, TypeAlias

import numpy as np

from treedump.schema import Floats, Ints
from treedump.schema.thresholds import cast, round_down

Inputs: TypeAlias = Literal["float32", "decimal"]

_DECIMAL_DIGITS = 6
_FLOAT32 = np.finfo(np.float32)


def representatives(cuts: Floats, inputs: Inputs | None, is_whole: bool) -> Floats:
    """One allowed input from each stretch `(cuts[i - 1], cuts[i]]` that has any, in rising order.

    Each is as easy to read as its stretch permits, since it may end up in a row that a person checks.
    """
    cuts = np.unique(cuts)
    chosen = _floor(np.floor(cuts) if is_whole else cuts, inputs)
    below = np.concatenate([[-np.inf], cuts[:-1]])
    is_inside = (chosen > below) | (cuts == -np.inf)
    if not is_whole:
        for digits in (None, _DECIMAL_DIGITS, 3):
            simpler = round_down(cuts) if digits is None else _floor_decimal(cuts, digits)
            fits = (simpler > below) & (simpler <= cuts) & (_floor(simpler, inputs) == simpler)
            # A decimal is better only if it stays in the stretch when a reader rounds it to float32.
            rounded = cast(simpler, "float32")
            chosen = np.where(fits & (rounded > below) & (rounded <= cuts), simpler, chosen)
    return np.asarray(chosen[is_inside & ~np.isnan(chosen)] + 0.0)


def _floor(values: Floats, inputs: Inputs | None) -> Floats:
    """The largest allowed input that is not above each value; NaN if there is none."""
    if inputs is None:
        return values
    if inputs == "float32":
        return round_down(values)
    smallest, largest = np.float64(_FLOAT32.smallest_normal), np.float64(_FLOAT32.max)
    floors = _floor_decimal(
        np.where((-smallest < values) & (values < 0), -smallest, values.clip(max=largest))
    )
    return np.where(floors < -largest, np.nan, np.where(abs(floors) < smallest, 0.0, floors))


def _floor_decimal(values: Floats, digits: int = _DECIMAL_DIGITS) -> Floats:
    """The largest decimals of so many significant digits that, read as float64, are not above `values`."""
    floors = values.copy()
    is_ordinary = (abs(values) > 1e-290) & (abs(values) < 1e290)
    ordinary = values[is_ordinary]
    exponent = np.floor(np.log10(abs(ordinary))).astype(np.int64) + 1 - digits
    # Just below a power of ten, the logarithm may round up to it.
    exponent -= abs(ordinary) < _decimal(np.full(len(ordinary), 10.0 ** (digits - 1)), exponent)
    nearest = np.rint(ordinary / 10.0**exponent)
    floors[is_ordinary] = _decimal(nearest - (_decimal(nearest, exponent) > ordinary), exponent)
    return floors


def _decimal(mantissa: Floats, exponent: Ints) -> Floats:
    """What the text "<mantissa>e<exponent>" reads as."""
    power = 10.0 ** abs(exponent)
    numbers = np.where(exponent < 0, mantissa / power, mantissa * power)
    # Beyond 1e22 a power of ten is itself rounded, which could put the result one step off.
    for at in np.flatnonzero(abs(exponent) > 22):
        numbers[at] = float(f"{mantissa[at]:.0f}e{exponent[at]}")
    return numbers
