"""The functions of `schema.curves` as expressions. They agree to rounding, and not to the last bit."""

from collections.abc import Callable

import numpy as np

from treedump.errors import UnsupportedError
from treedump.schema.curves import CURVES
from treedump.schema.transforms import Curve
from treedump.writers.expressions.language import Expression, at_least, where

_NEGLIGIBLE_POWER = float(np.spacing(1.0))


def curve(value: Expression, step: Curve) -> Expression:
    """The expression for one of `CURVES`. Refuses one that SQL and ONNX cannot compute."""
    if step.name not in _CURVES:
        raise UnsupportedError(f"the format cannot compute the function {step.name!r} of a feature")
    lowest = CURVES[step.name].lowest
    return _CURVES[step.name](at_least(value, lowest) if lowest > -np.inf else value, *step.parameters)


def _box_cox(value: Expression, power: float) -> Expression:
    logarithm = value.to("log")
    return logarithm if abs(power) < _NEGLIGIBLE_POWER else ((logarithm * power).to("exp") - 1.0) / power


def _yeo_johnson(value: Expression, power: float) -> Expression:
    shifted = value.to("abs") + 1.0
    return where(value >= 0, _box_cox(shifted, power), 0.0 - _box_cox(shifted, 2 - power))


def inverse_box_cox(value: Expression, power: float) -> Expression:
    """The expression that undoes a Box-Cox transform."""
    is_plain = abs(power) < _NEGLIGIBLE_POWER
    return (value if is_plain else (value * power + 1.0).to("log") / power).to("exp")


def inverse_yeo_johnson(value: Expression, power: float) -> Expression:
    """The expression that undoes a Yeo-Johnson transform."""
    size = value.to("abs")
    return where(value >= 0, inverse_box_cox(size, power) - 1.0, 1.0 - inverse_box_cox(size, 2 - power))


_CURVES: dict[str, Callable[..., Expression]] = {
    "log": lambda value: value.to("log"),
    "log1p": lambda value: (value + 1.0).to("log"),
    "log2": lambda value: value.to("log") / float(np.log(2)),
    "log10": lambda value: value.to("log") / float(np.log(10)),
    "sqrt": lambda value: value.to("sqrt"),
    "exp": lambda value: value.to("exp"),
    "expm1": lambda value: value.to("exp") - 1.0,
    "tanh": lambda value: (value * 2.0).to("sigmoid") * 2.0 - 1.0,
    "floor": lambda value: value.to("floor"),
    "ceil": lambda value: 0.0 - (0.0 - value).to("floor"),
    "absolute": lambda value: value.to("abs"),
    "square": lambda value: value * value,
    "sin": lambda value: value.to("sin"),
    "cos": lambda value: value.to("cos"),
    "rising_power": lambda value, power: (value.to("log") * power).to("exp"),
    "box_cox": _box_cox,
    "yeo_johnson": _yeo_johnson,
    "yeo_johnson_by_power": _yeo_johnson,
    "nudge": lambda value: where(value.to("abs") < np.inf, value + (value.to("abs") * 1e-5 + 1e-8), value),
}
