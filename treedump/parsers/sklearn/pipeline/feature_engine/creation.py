"""Replay feature-engine's steps that add columns computed from others. Those become derived features."""

import math
from collections.abc import Collection
from typing import Any

from treedump.parsers.sklearn.pipeline.feature_engine.numeric import FINITE
from treedump.parsers.sklearn.pipeline.flow import UnreplayableError, is_word, phrase, rounded
from treedump.parsers.sklearn.pipeline.frame_steps import Frame, keys_of, numbers_of
from treedump.schema import Label
from treedump.schema.formulas import Formula
from treedump.schema.transforms import Arithmetic, Curve, EncodedColumn, Lookup, Mixing, Reject, Replace

_RELATIONS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide"}
# By function: its operation, and the neutral value that stands for a missing one, which pandas skips.
_AGGREGATES = {
    "sum": ("add", 0.0),
    "mean": ("add", 0.0),
    "prod": ("multiply", 1.0),
    "min": ("fmin", math.nan),
    "max": ("fmax", math.nan),
}


def _operands(frame: Frame, names: list[Label]) -> list[EncodedColumn]:
    check = FINITE if frame.step.text("missing_values", "raise") == "raise" else Reject()
    return [rounded(frame[name].then(check), frame.step) for name in names]


def _combined(frame: Frame, name: str, operation: Any, columns: list[EncodedColumn]) -> EncodedColumn:
    formula = Formula(sources=(), names=(name,), operation=operation, terms=(tuple(range(len(columns))),))
    return frame.given.replay.derive(Mixing(columns, formula))[0]


def _functions(frame: Frame, known: Collection[str]) -> list[str]:
    given = frame.step["func"]
    functions = given if isinstance(given, list) else [given]
    if not all(is_word(function, *known) for function in functions):
        raise UnreplayableError(phrase(frame.step, f"with a function other than {', '.join(known)}"))
    return functions


def _drop_originals(frame: Frame, names: list[Label]) -> None:
    frame.drop(names if frame.step.flag("drop_original") else ())


def relatives(frame: Frame, variables: list[Label]) -> None:
    """Replay RelativeFeatures: each variable plus, minus, times or over each reference column."""
    step = frame.step
    references = keys_of(step, step.sequence("reference", object))
    for function in _functions(frame, _RELATIONS):
        operation = _RELATIONS[function]
        for reference, second in zip(references, _operands(frame, references), strict=True):
            frame.given.replay.spend(len(variables), step)
            for variable, first in zip(variables, _operands(frame, variables), strict=True):
                name = f"{variable}_{function}_{reference}"
                is_ratio = operation == "divide"
                made = (
                    _ratio(frame, name, first, second)
                    if is_ratio
                    else _combined(frame, name, operation, [first, second])
                )
                frame.append(made, name)
    _drop_originals(frame, variables + references)


def _ratio(frame: Frame, name: str, top: EncodedColumn, bottom: EncodedColumn) -> EncodedColumn:
    """A divisor of 0 gives the step's `fill_value`, or else an error."""
    if (fill := frame.step.number("fill_value", None)) is None:
        return _combined(frame, name, "divide", [top, bottom.then(Reject(ranges=((0.0, 0.0),)))])
    # One of these two is always missing, and `fmax` takes the other.
    ratio = _combined(frame, name, "divide", [top, bottom.then(Replace(0.0, math.nan))])
    filled = bottom.then(Lookup(values={0.0: fill}, default=math.nan, missing=math.nan))
    return _combined(frame, name, "fmax", [ratio, filled])


def aggregates(frame: Frame, variables: list[Label]) -> None:
    """Replay MathFeatures: the sum, mean, product, minimum or maximum of the variables."""
    step, functions = frame.step, _functions(frame, _AGGREGATES)
    if "mean" in functions and step.text("missing_values", "raise") != "raise":
        raise UnreplayableError(phrase(step, "with a mean that skips missing values"))
    stem = "_".join(map(str, variables))
    names = step.sequence("new_variables_names", str, [f"{function}_{stem}" for function in functions])
    if len(names) != len(functions) or not variables:
        raise frame.given.misfit(step, "new_variables_names")
    for function, name in zip(functions, names, strict=True):
        operation, neutral = _AGGREGATES[function]
        columns = [column.then(Replace(math.nan, neutral)) for column in _operands(frame, variables)]
        made = _combined(frame, name, operation, columns)
        frame.append(made.then(Arithmetic("divide", len(columns))) if function == "mean" else made, name)
    _drop_originals(frame, variables)


def cyclical(frame: Frame, variables: list[Label]) -> None:
    """Replay CyclicalFeatures: a sine and a cosine of each variable."""
    periods = numbers_of(frame.step, frame.step["max_values_"])
    for name, column in zip(variables, _operands(frame, variables), strict=True):
        if not periods.get(name):
            raise UnreplayableError(phrase(frame.step, f"with no period for {name!r}"))
        angle = column.then(Arithmetic("multiply", 2.0 * math.pi / periods[name]))
        for function in ("sin", "cos"):
            frame.append(angle.then(Curve(function)), f"{name}_{function}")
    _drop_originals(frame, variables)
