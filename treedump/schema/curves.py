"""The functions of one number that a `Curve` can name.

Each does its library's operations in the library's order, so that the last bit agrees.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from treedump.schema.arrays import Floats

_EPSILON = float(np.finfo(np.float64).eps)
QUANTILE_MARGIN = 1e-7
"""How near to the first or last quantile scikit-learn takes a value to be at it."""


class Function(NamedTuple):
    """`forward` and `inverse` take the values, and then a `Curve`'s parameters."""

    forward: Callable[..., Floats]
    inverse: Callable[..., Floats] | None
    """None unless the function never falls. It need not be exact, since a search starts from it."""
    lowest: float = -math.inf
    """Where the function's domain starts."""
    n_parameters: int | None = 0
    """None for one or more."""


def _special(name: str) -> Callable[..., Floats]:
    """One of SciPy's special functions, which is imported only when it is called."""

    def function(*arguments: Floats | float) -> Floats:
        from scipy import special

        return np.asarray(getattr(special, name)(*arguments))

    return function


def _yeo_johnson(half: Callable[[Floats, float], Floats], values: Floats, power: float) -> Floats:
    """`half` is the function, or its inverse, for values of 0 or more. The others mirror it."""
    size = np.abs(values)
    return np.where(values >= 0, half(size, power), -half(size, 2 - power))


def _by_power(size: Floats, power: float) -> Floats:
    return np.log1p(size) if abs(power) < _EPSILON else (np.power(size + 1, power) - 1) / power


def _by_expm1(size: Floats, power: float) -> Floats:
    return np.log1p(size) if abs(power) < _EPSILON else np.expm1(power * np.log1p(size)) / power


def _undo_power(size: Floats, power: float) -> Floats:
    return np.expm1(size if abs(power) < _EPSILON else np.log1p(size * power) / power)


def _rank(margin: float, values: Floats, *quantiles: float) -> Floats:
    """A value's place, from 0 to 1, among evenly spaced quantiles. Equal ones give the middle of theirs."""
    points, ranks = np.array(quantiles), np.linspace(0, 1, len(quantiles))
    # NumPy starts each search where the last one ended, so sorting more than pays for itself.
    order = values.argsort(axis=None)
    rising, found = values.take(order), np.empty(values.shape)
    found.put(
        order, 0.5 * (np.interp(rising, points, ranks) - np.interp(-rising, -points[::-1], -ranks[::-1]))
    )
    is_last = values + margin > points[-1] if margin else values >= points[-1]
    is_first = values - margin < points[0] if margin else values <= points[0]
    return np.select([np.isnan(values), is_first, is_last], [np.nan, 0.0, 1.0], found)


def _undo_rank(ranks: Floats, *quantiles: float) -> Floats:
    return np.asarray(np.interp(ranks, np.linspace(0, 1, len(quantiles)), quantiles))


def _nudged(values: Floats) -> Floats:
    """What an old KBinsDiscretizer adds to a value before it looks for its bin."""
    return np.where(np.isinf(values), values, values + (1e-8 + 1e-5 * np.abs(values)))


CURVES = {
    "log": Function(np.log, np.exp, 0.0),
    "log1p": Function(np.log1p, np.expm1, -1.0),
    "log2": Function(np.log2, np.exp2, 0.0),
    "log10": Function(np.log10, partial(np.power, 10.0), 0.0),
    "sqrt": Function(np.sqrt, np.square, 0.0),
    "exp": Function(np.exp, np.log),
    "expm1": Function(np.expm1, np.log1p),
    "cbrt": Function(np.cbrt, lambda values: values**3),
    "tanh": Function(np.tanh, np.arctanh),
    "arcsinh": Function(np.arcsinh, np.sinh),
    "arcsin": Function(lambda values: np.arcsin(np.minimum(values, 1)), np.sin, -1.0),
    "floor": Function(np.floor, lambda values: np.floor(values) + 1),
    "ceil": Function(np.ceil, np.floor),
    "absolute": Function(np.absolute, None),
    "square": Function(np.square, None),
    "reciprocal": Function(np.reciprocal, None),
    "sin": Function(np.sin, None),
    "cos": Function(np.cos, None),
    "power": Function(np.power, None, n_parameters=1),
    "rising_power": Function(np.power, lambda values, power: np.power(values, np.reciprocal(power)), 0.0, 1),
    "box_cox": Function(_special("boxcox"), _special("inv_boxcox"), 0.0, 1),
    "yeo_johnson": Function(
        partial(_yeo_johnson, _by_expm1), partial(_yeo_johnson, _undo_power), n_parameters=1
    ),
    "yeo_johnson_by_power": Function(
        partial(_yeo_johnson, _by_power), partial(_yeo_johnson, _undo_power), n_parameters=1
    ),
    "rank": Function(partial(_rank, 0.0), _undo_rank, n_parameters=None),
    "rank_with_margin": Function(partial(_rank, QUANTILE_MARGIN), _undo_rank, n_parameters=None),
    "probit": Function(_special("ndtri"), _special("ndtr"), 0.0),
    "nudge": Function(_nudged, lambda values: values - 1e-8 - 1e-5 * np.abs(values)),
}
