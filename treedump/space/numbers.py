"""Choose a number from each stretch of a feature's values. A stretch runs from just above one cut to the
next.
"""

import numpy as np

from treedump.schema import Floats, Ints
from treedump.schema.thresholds import Inputs, cast, round_down

STANDS_FOR_INFINITY = 3.4e38
"""Formats that cannot write an infinite threshold write one beyond this."""
_DECIMAL_DIGITS = 6
_MOST_DECIMALS = 12
_FLOAT32 = np.finfo(np.float32)


def representatives(cuts: Floats, inputs: Inputs | None) -> Floats:
    """The `numbers_in_stretches`, without the NaN of those stretches that hold no allowed input."""
    numbers = numbers_in_stretches(cuts, inputs)
    return numbers[~np.isnan(numbers)]


def numbers_in_stretches(cuts: Floats, inputs: Inputs | None) -> Floats:
    """An allowed input from each stretch `(cuts[i - 1], cuts[i]]`, or NaN if it has none.

    The cuts rise, or start anew at minus infinity for another feature. The number is a float32 where the
    stretch has one, so that a row means the same in an array of either type.
    """
    below = np.concatenate([[-np.inf], cuts[:-1]])
    chosen = _floor_decimal_input(cuts) if inputs == "decimal" else round_down(cuts)
    if inputs is None:
        chosen = np.where(chosen > below, chosen, cuts)
    return np.where((chosen > below) | ((chosen == -np.inf) & (cuts == -np.inf)), chosen + 0.0, np.nan)


def readable(numbers: Floats, cuts: Floats, inputs: Inputs | None) -> Floats:
    """For each number, one with few decimals that lies in the same stretch, both before and after a cast to
    float32.

    So in the stretch from 2.45 to 4.75, the number 4.75 becomes 4.
    """
    stretch = cuts.searchsorted(numbers)
    low, high, powers = np.append(-np.inf, cuts)[stretch], cuts[stretch], 10.0 ** np.arange(_MOST_DECIMALS)
    with np.errstate(over="ignore"):
        choices = np.floor(high * powers[:, None]) / powers[:, None]
    narrow = cast(choices, "float32")
    fits = (np.minimum(choices, narrow) > low) & (np.maximum(choices, narrow) <= high) & (numbers != 0)
    if inputs is not None:
        fits &= choices == (narrow if inputs == "float32" else _floor_decimal_input(choices))
    return np.where(fits.any(axis=0), choices[fits.argmax(axis=0), np.arange(len(numbers))], numbers) + 0.0


def _floor_decimal_input(values: Floats) -> Floats:
    """The largest short decimal in float32's normal range, or 0, that is not above each value; else NaN."""
    smallest, largest = np.float64(_FLOAT32.smallest_normal), np.float64(_FLOAT32.max)
    floors = _floor_decimal(
        np.where((-smallest < values) & (values < 0), -smallest, values.clip(max=largest))
    )
    return np.where(floors < -largest, np.nan, np.where(abs(floors) < smallest, 0.0, floors))


def _floor_decimal(values: Floats) -> Floats:
    """The largest decimals of six significant digits that, read as float64, are not above `values`."""
    floors = values.copy()
    is_ordinary = (abs(values) > 1e-290) & (abs(values) < 1e290)
    ordinary = values[is_ordinary]
    exponent = np.floor(np.log10(abs(ordinary))).astype(np.int64) + 1 - _DECIMAL_DIGITS
    # Just below a power of ten, the logarithm may round up to it.
    exponent -= abs(ordinary) < _decimal(np.full(len(ordinary), 10.0 ** (_DECIMAL_DIGITS - 1)), exponent)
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
