"""Exact translations between ways of comparing with a threshold. All take and give float64 arrays."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from treedump.schema.arrays import Floats
from treedump.schema.trees import Precision

Inputs: TypeAlias = Literal["float32", "decimal"]
"""Inputs on which a float32 threshold can equal a float64 one: float32 values, or six-digit numbers."""

_FLOAT32_OVERFLOW = 2.0**128


def cast(values: ArrayLike, precision: Precision) -> Floats:
    """The nearest values of `precision`."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values).astype(precision, copy=False).astype(np.float64, copy=False)


def step(values: ArrayLike, precision: Precision, toward: float) -> Floats:
    """The neighbouring values of `precision`, toward -inf or inf."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        narrow = np.asarray(values).astype(precision)
        return np.asarray(np.nextafter(narrow, narrow.dtype.type(toward)), dtype=np.float64)


def round_down(thresholds: ArrayLike) -> Floats:
    """The largest float32 that is not above each threshold, which splits float32 inputs alike."""
    rounded = np.array(cast(thresholds, "float32"))
    went_up = rounded > np.asarray(thresholds)
    rounded[went_up] = step(rounded[went_up], "float32", -np.inf)
    return rounded


def widen(thresholds: ArrayLike) -> Floats:
    """The float64 T for which `x <= T` iff `float32(x) <= threshold`, for every float64 x."""
    low = round_down(thresholds)
    ends = np.clip([low, step(low, "float32", np.inf)], -_FLOAT32_OVERFLOW, _FLOAT32_OVERFLOW)
    middle = ends.mean(axis=0)
    widened = np.where(cast(middle, "float32") == low, middle, step(middle, "float64", -np.inf))
    return np.where(low == np.inf, low, widened)


def shortest(value: float, precision: Precision) -> str:
    """The shortest decimal that reads back as this value of `precision`."""
    return str(np.dtype(precision).type(value)).removesuffix(".0")
