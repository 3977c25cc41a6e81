"""Replay the steps that reshape each column's distribution. Those that never fall are folded into splits."""

from dataclasses import replace

import numpy as np

from treedump.parsers.record import Record, checked_array
from treedump.parsers.sklearn.pipeline.flow import (
    NOT_POSITIVE,
    Flow,
    UnreplayableError,
    finite_only,
    is_word,
    output_type,
    phrase,
    rounded,
)
from treedump.parsers.sklearn.release import version_of
from treedump.schema.curves import QUANTILE_MARGIN
from treedump.schema.transformed import Transformed
from treedump.schema.transforms import (
    TO_FLOAT32,
    Arithmetic,
    Bins,
    Curve,
    Matrix,
    Mixing,
    Opaque,
    Transform,
    function_of,
    indicator,
)

_NUMPY_FUNCTIONS = (
    *("log", "log1p", "log2", "log10", "sqrt", "exp", "expm1", "cbrt", "tanh", "arcsinh", "floor", "ceil"),
    *("absolute", "square", "sin", "cos"),
)
_NUMPY_CONVERSIONS = ("array", "asarray")


def power(step: Record, flow: Flow) -> Flow:
    """Replay a PowerTransformer: Box-Cox or Yeo-Johnson, and then any standardising."""
    flow = flow.as_floats().then(finite_only(step, missing_allowed_from=(0, 20))).rounded(step)
    # Until 1.8 scikit-learn had a formula of its own, which rounds differently from SciPy's.
    name = "yeo_johnson" if version_of(step) >= (1, 8, 0) else "yeo_johnson_by_power"
    if step.text("method") == "box-cox":
        name, flow = "box_cox", flow.then(NOT_POSITIVE)
    flow = flow.then_each([Curve(name, (power,))] for power in flow.numbers(step, "lambdas_").tolist())
    return flow.replay.through(step.record("_scaler"), flow) if step.flag("standardize") else flow


def quantiles(step: Record, flow: Flow) -> Flow:
    """Replay a QuantileTransformer, to a uniform or a normal distribution."""
    table = step.array("quantiles_", shape=(None, len(flow.columns))).astype(np.float64)
    is_even = len(table) and np.array_equal(step.array("references_"), np.linspace(0, 1, len(table)))
    if not is_even:
        return flow.opaque(step, "with quantiles that are not evenly spaced")
    is_normal, is_old = step.text("output_distribution") == "normal", version_of(step) < (0, 21, 0)
    after: list[Transform] = []
    if is_normal or is_old:
        least = QUANTILE_MARGIN - float(np.spacing(1))
        after = [Arithmetic("at_least", least), Arithmetic("at_most", 1 - least)]
    if is_normal:
        after.append(Curve("probit"))

    def chain(column: list[float]) -> list[Transform]:
        if column != sorted(column) or not np.isfinite(column).all():
            return [Opaque(phrase(step, "with quantiles out of order"), only_if_read=True)]
        return [Curve("rank_with_margin" if after else "rank", tuple(column)), *after]

    if flow.sparse:  # It leaves the absent entries alone, which a table cannot tell from zeros.
        return flow.opaque(step, "on a sparse matrix")
    flow.replay.needs_dense |= flow.sparse is None
    flow = flow.as_floats().then(finite_only(step, missing_allowed_from=(0, 20))).rounded(step)
    return flow.then_each(map(chain, table.T.tolist()))


def discretizer(step: Record, flow: Flow) -> Flow:
    """Replay a KBinsDiscretizer. One-hot bins read a derived feature that holds the bin's number."""
    flow = flow.as_floats().then(finite_only(step))
    if step.get("dtype") is not None:
        flow = (
            flow.then(TO_FLOAT32).held_in("float32") if output_type(step) == "f4" else flow.held_in("float64")
        )
    if version_of(step) < (1, 1, 0):
        flow = flow.rounded(step).then(Curve("nudge"))
    edges = [
        checked_array(one, "numbers", (None,), step.naming("bin_edges_")).astype(np.float64)
        for one in flow.per_column(step, "bin_edges_")
    ]
    if not all((one[:-1] <= one[1:]).all() for one in edges):
        raise UnreplayableError(phrase(step, "with edges out of order"))
    columns = flow.then_each([Bins(one[1:-1])] for one in edges).columns
    if step.text("encode") != "ordinal":
        # No one split can test for a range. So the bin's number is computed, and the splits test that.
        names = tuple(f"{column.name} bin" for column in columns)
        bins = flow.replay.derive(
            Mixing(columns, Transformed(sources=(), names=names, chains=((),) * len(names)))
        )
        columns = [
            replace(derived, held_in=column.held_in).then(indicator(number), name=f"{column.name}_{number}")
            for column, derived, one in zip(columns, bins, edges, strict=True)
            for number in range(len(one) - 1)
        ]
    return flow.giving(columns, sparse=step.text("encode") == "onehot")


def function_transformer(step: Record, flow: Flow) -> Flow:
    """Replay a FunctionTransformer, if its function is the identity or one of `_NUMPY_FUNCTIONS`."""
    function = step.get("func")
    # Until 0.22, None meant True.
    if step.flag("validate", version_of(step) < (0, 22, 0)):
        flow = flow.as_matrix().then(finite_only(step))
    if function is None:
        return flow
    is_numpy = (
        isinstance(function, Record) and function.package == "numpy" and not step.mapping("kw_args", {})
    )
    # Old NumPy pickles a function as a call that is given its name.
    name = str((function.args or [function.name])[-1])[:40] if is_numpy else ""
    if name in _NUMPY_CONVERSIONS and not flow.sparse:
        return flow.as_matrix()
    if name in _NUMPY_FUNCTIONS:
        return _through_numpy(step, flow, name)
    is_named = isinstance(function, Record) and function.state is None
    detail = f"({function.name[:40]}), which is custom code" if is_named else "(custom code)"
    if is_word(step.get("feature_names_out"), "one-to-one"):
        return flow.opaque(step, detail)
    raise UnreplayableError(phrase(step, detail))


def _through_numpy(step: Record, flow: Flow, name: str) -> Flow:
    """Apply a NumPy function.

    On small integers, such as indicators, it works in float16 and is not replayed.
    """
    if flow.sparse and name not in ("log1p", "sqrt", "expm1", "tanh", "arcsinh", "absolute", "sin"):
        return flow.opaque(step, f"({name}) on a sparse matrix")
    small = Opaque(phrase(step, f"({name}) on small integers"))
    columns = [
        column.then(small)
        if isinstance(column.held_in, Matrix) and not column.held_in.features
        else rounded(column, step).then(*function_of(name))
        for column in flow.columns
    ]
    return replace(flow, columns=columns)
