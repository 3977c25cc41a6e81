"""Replay scalers, imputers and the other steps that work on each column's numbers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treedump.parsers.record import Record, checked_array
from treedump.parsers.sklearn.pipeline.flow import (
    FOLLOWS_OTHERS,
    Flow,
    UnreplayableError,
    finite_only,
    is_label,
    is_word,
    phrase,
)
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Floats, Label
from treedump.schema.transforms import (
    Arithmetic,
    EncodedColumn,
    Operation,
    Reject,
    Replace,
    indicator,
    is_missing,
)


def scaler(step: Record, flow: Flow) -> Flow:
    """Replay a StandardScaler, MinMaxScaler, MaxAbsScaler or RobustScaler."""
    rounds_operands = step.name == "StandardScaler" and version_of(step) >= (1, 8, 0) and not flow.sparse
    scaled = flow.as_floats().then(finite_only(step, missing_allowed_from=(0, 20)))
    for operation, operands in _scaling(step, flow):
        scaled = scaled.computing(operation, operands, rounds_operands=rounds_operands)
    return scaled


def _scaling(step: Record, flow: Flow) -> Iterator[tuple[Operation, Floats]]:
    """A scaler's operations in their order, each with an operand for every column."""
    if step.name == "MinMaxScaler":
        yield "multiply", flow.numbers(step, "scale_")
        yield "add", flow.numbers(step, "min_")
    else:
        for switch, centres in (("with_mean", "mean_"), ("with_centering", "center_")):
            if step.flag(switch):
                yield "add", -flow.numbers(step, centres)
        if step.flag("with_std", True) and step.flag("with_scaling", True):
            scales = flow.numbers(step, "scale_")
            # A sparse matrix is multiplied by the reciprocal, which rounds differently.
            yield ("multiply", 1 / scales) if flow.sparse else ("divide", scales)
    if step.flag("clip"):
        low, high = step.array("feature_range", shape=(2,), default=(-1, 1))
        yield "at_least", np.full(len(flow.columns), float(low))
        yield "at_most", np.full(len(flow.columns), float(high))


def _comparing(step: Record, flow: Flow, constant: Label) -> Flow:
    """NumPy compares a float32 matrix with a constant in float32, which matters if that rounds it."""
    is_rounded = isinstance(constant, int | float) and float(np.float32(float(constant))) != constant
    return flow.rounded(step) if is_rounded and not is_missing(constant) else flow


def binarizer(step: Record, flow: Flow) -> Flow:
    """Replay a Binarizer."""
    threshold = step.number("threshold")
    flow = _comparing(step, flow.as_matrix(), threshold).then(
        finite_only(step), Arithmetic("above", threshold)
    )
    return replace(flow, columns=[replace(column, stores_zeros=False) for column in flow.columns])


def imputer(step: Record, flow: Flow) -> Flow:
    """Replay a SimpleImputer, or the Imputer that came before it, with any indicator columns."""
    if step.integer("axis", 0) != 0:
        return flow.opaque(step, "along rows")
    marker, fills = _marker(step), flow.per_column(step, "statistics_")
    if not all(fill is None or is_label(fill) for fill in fills):
        raise UnreplayableError(phrase(step, "filling with values that are neither text nor numbers"))
    if isinstance(fitted_on := step.get("_fit_dtype"), np.dtype) and fitted_on.kind == "O":
        flow = flow.held_in("float64")
    else:
        flow = flow.as_floats() if is_word(step.get("strategy"), "mean", "median") else flow.as_matrix()
    checked = _looking_for(step, flow, marker)
    keeps_empty = step.flag("keep_empty_features") or (
        is_word(step.get("strategy"), "constant") and version_of(step) < (1, 8, 0)
    )
    if flow.sparse and 0 in fills:
        checked = checked.opaque(step, "writing zeros into a sparse matrix")
    columns = [
        column.then(Replace(marker, _stored_fill(step, fill)))
        for column, fill in zip(checked.columns, fills, strict=True)
        if keeps_empty or not is_missing(fill)
    ]
    if (flags := step.record("indicator_", None)) is not None:
        columns += _indicators(checked, flags, marker)
    return replace(flow, columns=columns)


def _looking_for(step: Record, flow: Flow, marker: Label) -> Flow:
    """Apply an imputer's input check. Among labels, a NaN marker does not match None, so None is refused."""
    none = isinstance(step["missing_values"], float) and is_missing(marker)
    return _comparing(step, flow, marker).then(
        Reject(missing=not is_missing(marker), infinity=True, none=none)
    )


def _marker(step: Record) -> Label:
    """The value that the step takes for missing. None, pandas' NA and the old "NaN" all become NaN."""
    marker = step["missing_values"]
    return marker if is_label(marker) and (step.name, marker) != ("Imputer", "NaN") else math.nan


def _stored_fill(step: Record, fill: Label | None) -> Label:
    """New versions cast a statistic to the type of the training data before they fill with it."""
    if fill is None:
        return math.nan
    dtype = step.get("_fill_dtype")
    if (
        isinstance(dtype, np.dtype)
        and dtype.kind in "fiu"
        and not (is_missing(fill) or isinstance(fill, str))
    ):
        return float(checked_array(fill, "numbers", (), step.naming("statistics_")).astype(dtype))
    return fill


def missing_indicator(step: Record, flow: Flow) -> Flow:
    """Replay a MissingIndicator."""
    marker = _marker(step)
    flags = _indicators(_looking_for(step, flow.as_matrix(), marker), step, marker)
    sparse = step.get("sparse") if isinstance(step.get("sparse"), bool) else flow.sparse
    return flow.giving(flags, sparse).held_in(FOLLOWS_OTHERS)


def _indicators(flow: Flow, flags: Record, marker: Label) -> list[EncodedColumn]:
    flagged = flow.picked(flags, "features_").columns
    return [
        replace(column.then(indicator(marker), name=f"missingindicator_{column.name}"), stores_zeros=False)
        for column in flagged
    ]


def model_imputer(step: Record, flow: Flow) -> Flow:
    """Follow the columns through a KNNImputer or an IterativeImputer, whose fills are not replayed.

    Each column keeps its place, unless one was empty in training or the step adds indicators.
    """
    if first := step.record("initial_imputer_", None):
        is_kept = ~np.isnan(first.array("statistics_"))
    else:
        is_kept = step.array("_valid_mask", "flags", default=np.array([False]))
    if step.get("indicator_") is not None or not np.all(is_kept):
        raise UnreplayableError(phrase(step))
    return flow.opaque(step)
