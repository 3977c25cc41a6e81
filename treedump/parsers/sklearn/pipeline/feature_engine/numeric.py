"""Replay feature-engine's cappers, discretisers and transformers."""

import math
from dataclasses import replace

import numpy as np

from treedump.parsers.options import Options
from treedump.parsers.record import Record, checked_array, damaged
from treedump.parsers.sklearn import parse_record, recognises_record
from treedump.parsers.sklearn.pipeline.flow import (
    NOT_POSITIVE,
    UnreplayableError,
    above,
    below,
    phrase,
    rounded,
)
from treedump.parsers.sklearn.pipeline.frame_steps import Frame, numbers_of
from treedump.schema import Floats, Label
from treedump.schema.transforms import (
    TO_FLOAT32,
    Arithmetic,
    Bins,
    Curve,
    Lookup,
    Reject,
    Relabel,
    Replace,
    Transform,
    function_of,
)

FINITE = Reject(missing=True, infinity=True)


def caps_of(frame: Frame, side: str) -> dict[Label, float]:
    """Return a step's limit for each column that has one, on the "left" or the "right"."""
    caps = numbers_of(frame.step, frame.step[f"{side}_tail_caps_"])
    return {name: cap for name, cap in caps.items() if not math.isnan(cap)}


def cap(frame: Frame, variables: list[Label]) -> None:
    """Replay a Winsorizer or an ArbitraryOutlierCapper, with any indicator columns."""
    step, lows, highs = frame.step, caps_of(frame, "left"), caps_of(frame, "right")
    tails = ["left", "right"] if step.text("tail", "both") == "both" else [step.text("tail")]
    for name in variables:
        column = frame[name].then(FINITE) if step.text("missing_values", "raise") == "raise" else frame[name]
        low, high = lows.get(name, -math.inf), highs.get(name, math.inf)
        capped = column.then(Arithmetic("at_most", high), Arithmetic("at_least", low))
        frame.columns[name] = capped.of_unknown_type()
        for tail in tails if step.flag("add_indicators") else ():
            sign, limit = (-1, low) if tail == "left" else (1, high)
            flag = rounded(column, step).then(Arithmetic("multiply", sign), Arithmetic("above", sign * limit))
            frame.append(replace(flag, held_in="float64"), f"{name}_{tail}")


def _edges(frame: Frame, name: Label) -> Floats:
    what = frame.step.naming("binner_dict_")
    edges = checked_array(frame.step.mapping("binner_dict_").get(name), "numbers", (None,), what)
    if len(edges) < 2 or not (edges[:-1] < edges[1:]).all():
        raise UnreplayableError(phrase(frame.step, "with edges out of order"))
    return edges.astype(np.float64)


def discretise(frame: Frame, variables: list[Label]) -> None:
    """Replay a discretiser as `pandas.cut`: a bin includes its upper edge, and other values are missing."""
    step = frame.step
    # From 1.6, which has `precision`, the first bin includes its lower edge too.
    includes_lowest = step.get("precision") is not None
    for name in variables:
        edges = _edges(frame, name)
        first, last = float(edges[0]), float(edges[-1])
        outside = [below(first) if includes_lowest else (-math.inf, first), above(last)]
        finite = [ends for ends, edge in zip(outside, (first, last), strict=True) if math.isfinite(edge)]
        if step.text("errors", "ignore") == "raise" or _names_bins(frame):
            frame.then(name, FINITE, Reject(ranges=tuple(finite)))
        else:
            frame.then(name, FINITE, *(Replace(low, math.nan, up_to=high) for low, high in finite))
        binned = frame[name].then(Bins(np.nextafter(edges[1:-1], math.inf)))
        if _names_bins(frame):
            binned = binned.then(_intervals(edges, step.integer("precision", 3), includes_lowest))
        frame.columns[name] = replace(binned, held_in="float64")


def _names_bins(frame: Frame) -> bool:
    return frame.step.flag("return_boundaries") or frame.step.text("bin_output", "") == "boundaries"


def _intervals(edges: Floats, precision: int, includes_lowest: bool) -> Relabel:
    """From a bin's number to the text that pandas gives it."""
    import pandas as pd

    digits = min(max(precision, 0), 19)
    bins = pd.cut(edges[1:], edges.tolist(), precision=digits, include_lowest=includes_lowest)
    return Relabel(dict(enumerate(map(str, bins.categories))), math.nan)


def discretise_by_tree(frame: Frame, variables: list[Label]) -> None:
    """Replay a DecisionTreeDiscretiser: each value becomes the prediction of a tree on that column."""
    step = frame.step
    if step.text("bin_output", "prediction") != "prediction":
        return discretise(frame, variables)
    for name in variables:
        search = step.mapping("binner_dict_").get(name)
        tree = search.get("best_estimator_") if isinstance(search, Record) else None
        if not isinstance(tree, Record) or not recognises_record(tree):
            raise damaged(step.naming("binner_dict_"), "a mapping of fitted searches")
        model = parse_record(tree, Options())
        thresholds = np.unique(model.trees.threshold[model.trees.splits])
        one_of_each_bin = np.append(thresholds, np.finfo(np.float32).max)[:, None]
        scores = model.predict(one_of_each_bin)
        predictions = scores[:, min(1, scores.shape[1] - 1)]
        if (precision := step.integer("precision", None)) is not None:
            predictions = np.round(predictions, min(max(precision, -99), 99))
        lookup = Lookup(values=dict(enumerate(predictions.tolist())), default=math.nan, missing=None)
        binned = frame[name].then(FINITE, TO_FLOAT32, Bins(np.nextafter(thresholds, math.inf)), lookup)
        frame.columns[name] = replace(binned, held_in="float64")
    return None


def _compute(frame: Frame, name: Label, *steps: Transform) -> None:
    """Transform one column, in float64 only: releases differ in whether they widen a float32 column first."""
    frame.columns[name] = rounded(frame[name].then(FINITE), frame.step).then(*steps)


def _parameter(frame: Frame, attribute: str, name: Label) -> float:
    """A column's value of a setting, which is one number for all columns or a mapping with one for each."""
    if isinstance(frame.step[attribute], int | float):
        return frame.step.number(attribute)
    if name not in (numbers := numbers_of(frame.step, frame.step[attribute])):
        raise frame.given.misfit(frame.step, attribute)
    return numbers[name]


def logarithm(frame: Frame, variables: list[Label]) -> None:
    """Replay a LogTransformer or a LogCpTransformer."""
    curve = Curve("log" if frame.step.text("base") == "e" else "log10")
    for name in variables:
        shift = _parameter(frame, "C_", name) if frame.step.name == "LogCpTransformer" else 0
        _compute(frame, name, Arithmetic("add", shift), NOT_POSITIVE, curve)


def box_cox(frame: Frame, variables: list[Label]) -> None:
    """Replay a BoxCoxTransformer."""
    for name in variables:
        _compute(frame, name, NOT_POSITIVE, Curve("box_cox", (_parameter(frame, "lambda_dict_", name),)))


def yeo_johnson(frame: Frame, variables: list[Label]) -> None:
    """Replay a YeoJohnsonTransformer."""
    for name in variables:
        _compute(frame, name, Curve("yeo_johnson", (_parameter(frame, "lambda_dict_", name),)))


def power(frame: Frame, variables: list[Label]) -> None:
    """Replay a PowerTransformer, which raises each value to one exponent."""
    exponent = frame.step.number("exp")
    is_rising = exponent > 0 and not exponent.is_integer()
    steps = function_of("rising_power" if is_rising else "power", exponent)
    for name in variables:
        _compute(frame, name, *(function_of("sqrt") if exponent == 0.5 else steps))  # As pandas does.


def reciprocal(frame: Frame, variables: list[Label]) -> None:
    """Replay a ReciprocalTransformer, which refuses 0."""
    for name in variables:
        _compute(frame, name, Reject(ranges=((0.0, 0.0),)), Curve("reciprocal"))


def arcsin(frame: Frame, variables: list[Label]) -> None:
    """Replay an ArcsinTransformer: the arcsine of the square root, for values from 0 to 1."""
    for name in variables:
        _compute(frame, name, Reject(ranges=(below(0), above(1))), Curve("sqrt"), Curve("arcsin"))


def arcsinh(frame: Frame, variables: list[Label]) -> None:
    """Replay an ArcSinhTransformer."""
    centre, scale = frame.step.number("loc"), frame.step.number("scale")
    for name in variables:
        _compute(frame, name, Arithmetic("add", -centre), Arithmetic("divide", scale), Curve("arcsinh"))


def normalise(frame: Frame, variables: list[Label]) -> None:
    """Replay a MeanNormalizationScaler."""
    for name in variables:
        mean, size = _parameter(frame, "mean_", name), _parameter(frame, "range_", name)
        _compute(frame, name, Arithmetic("add", -mean), Arithmetic("divide", size))
