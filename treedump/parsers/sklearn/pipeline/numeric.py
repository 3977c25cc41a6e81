"""Scalers, imputers and other steps that work on each column's numbers."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treedump.parsers.record import Record, checked_array
from treedump.parsers.sklearn.pipeline.flow import (
    Flow,
    UnreplayableError,
    finite_only,
    is_label,
    is_narrow,
    is_word,
    output_type,
    phrase,
)
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Floats, Label
from treedump.schema.transforms import (
    CURVES,
    Arithmetic,
    Bins,
    Curve,
    EncodedColumn,
    Lookup,
    Operation,
    Reject,
    Replace,
    indicator,
    is_missing,
)

# NumPy's other functions of one value. They are not monotone, or not in every float.
_ELEMENTWISE = {"exp", "expm1", "cbrt", "square", "absolute", "tanh", "sin", "cos"}


def scaler(step: Record, flow: Flow) -> Flow:
    if flow.narrow:
        return flow.opaque(step, "on float32 columns")
    rounds_operands = step.name == "StandardScaler" and version_of(step) >= (1, 8, 0) and not flow.sparse
    columns = flow.then(finite_only(step, missing_allowed_from=(0, 20))).columns
    group = flow.narrow_group()
    for operation, operands in _scaling(step, flow):
        narrow = np.asarray(operands, np.float32 if rounds_operands else np.float64).tolist()
        columns = [
            column.then(
                Arithmetic(operation, float(operand), narrow=None if group is None else (group, other))
            )
            for column, operand, other in zip(columns, operands, narrow, strict=True)
        ]
    return replace(flow, columns=columns)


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


def binarizer(step: Record, flow: Flow) -> Flow:
    if flow.narrow:
        return flow.opaque(step, "on float32 columns")
    return flow.then(finite_only(step), Arithmetic("above", step.number("threshold")))


def discretizer(step: Record, flow: Flow) -> Flow:
    # Earlier versions nudge each value before they look for its bin.
    is_exact = version_of(step) >= (1, 2, 0) and not flow.narrow and not is_narrow(output_type(step))
    checked = flow.then(finite_only(step)) if is_exact else flow.opaque(step)
    edges = [
        checked_array(one, "numbers", (None,), step.naming("bin_edges_")).astype(np.float64)
        for one in flow.per_column(step, "bin_edges_")
    ]
    if not all((one[:-1] <= one[1:]).all() for one in edges):
        raise UnreplayableError(phrase(step, "with edges out of order"))
    columns = [column.then(Bins(one[1:-1])) for column, one in zip(checked.columns, edges, strict=True)]
    if step.text("encode") != "ordinal":
        columns = [
            column.then(Lookup(values={number: 1}, default=0, missing=None), name=f"{column.name}_{number}")
            for column, one in zip(columns, edges, strict=True)
            for number in range(len(one) - 1)
        ]
    return Flow(columns, sparse=step.text("encode") == "onehot")


def imputer(step: Record, flow: Flow) -> Flow:
    """SimpleImputer, and the Imputer that came before it."""
    if step.integer("axis", 0) != 0:
        return flow.opaque(step, "along rows")
    marker, fills = _marker(step), flow.per_column(step, "statistics_")
    if not all(fill is None or is_label(fill) for fill in fills):
        raise UnreplayableError(phrase(step, "filling with values that are neither text nor numbers"))
    checked = flow.then(Reject(missing=not is_missing(marker), infinity=True))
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


def _marker(step: Record) -> Label:
    """Every way of saying NaN is NaN here, None and pandas' NA included."""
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
    marker = _marker(step)
    checked = flow.then(Reject(missing=not is_missing(marker), infinity=True))
    if step.get("sparse") is True:
        flow = replace(flow, sparse=True)
    return replace(flow, columns=_indicators(checked, step, marker), narrow=False)


def _indicators(flow: Flow, flags: Record, marker: Label) -> list[EncodedColumn]:
    flagged = flow.picked(flags, "features_").columns
    return [column.then(indicator(marker), name=f"missingindicator_{column.name}") for column in flagged]


def model_imputer(step: Record, flow: Flow) -> Flow:
    """KNNImputer and IterativeImputer keep their columns, unless one was empty or they add indicators."""
    if first := step.record("initial_imputer_", None):
        is_kept = ~np.isnan(first.array("statistics_"))
    else:
        is_kept = step.array("_valid_mask", "flags", default=np.array([False]))
    if step.get("indicator_") is not None or not np.all(is_kept):
        raise UnreplayableError(phrase(step))
    return flow.opaque(step)


def function_transformer(step: Record, flow: Flow) -> Flow:
    function = step.get("func")
    # Until 0.22, None meant True.
    if step.flag("validate", version_of(step) < (0, 22, 0)):
        flow = flow.then(finite_only(step))
    if function is None:
        return flow
    name = str((function.args or [function.name])[-1])[:40] if isinstance(function, Record) else "a function"
    is_numpy = (
        isinstance(function, Record) and function.package == "numpy" and not step.mapping("kw_args", {})
    )
    if is_numpy and name in CURVES and not flow.narrow and not flow.sparse:
        below = float(np.nextafter(CURVES[name].lowest, -math.inf))
        return flow.then(Replace(-math.inf, math.nan, up_to=below), Curve(name))
    is_ufunc = is_numpy and name in (*CURVES, *_ELEMENTWISE)
    detail = f"({name})" if is_ufunc else ""
    if is_ufunc or is_word(step.get("feature_names_out"), "one-to-one"):
        return flow.opaque(step, detail)
    raise UnreplayableError(phrase(step))


def columnwise(step: Record, flow: Flow) -> Flow:
    """A step that is not replayed, but is known to leave each column in its place."""
    return flow.opaque(step)
