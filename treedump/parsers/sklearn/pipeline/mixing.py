"""Replay the steps that compute each new column from several. Their columns become derived features."""

import math
from collections import Counter
from dataclasses import replace
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.fitted_columns import output_names
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, finite_only, phrase
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Flags, Floats
from treedump.schema.formulas import Formula, UnitRows
from treedump.schema.projection import Projection
from treedump.schema.transforms import Mixing

_MAX_DEGREE = 100
_NOISE = 1e-13
"""A component is rounding error if its variance is below this share of the squared size of its terms."""


def pca(step: Record, flow: Flow) -> Flow:
    """Replay PCA or IncrementalPCA, with any whitening."""
    stored = step.array("components_", shape=(None, len(flow.columns)))
    weights = stored.astype(np.float64)
    mean = flow.numbers(step, "mean_").astype(np.float64)
    variance = step.array("explained_variance_", shape=(len(weights),)).astype(np.float64)
    is_noise = _is_noise(weights, mean, variance)
    if step.flag("whiten"):
        floor = np.finfo(np.result_type(stored, np.float32)).eps
        weights /= np.maximum(np.sqrt(variance), floor)[:, None]
    return _projected(step, flow, weights, -(weights * mean).sum(axis=1), is_noise)


def projection(step: Record, flow: Flow) -> Flow:
    """Replay TruncatedSVD or GaussianRandomProjection, which do not centre."""
    weights = step.array("components_", shape=(None, len(flow.columns))).astype(np.float64)
    sizes = step.array("singular_values_", shape=(len(weights),), default=np.ones(len(weights)))
    is_noise = sizes <= _NOISE * sizes.max(initial=0)
    return _projected(step, flow, weights, np.zeros(len(weights)), is_noise)


def _projected(step: Record, flow: Flow, weights: Floats, shift: Floats, is_noise: Flags) -> Flow:
    """The columns of a matrix product.

    If both factors are float32 it rounds too coarsely to be replayed, so float32 rows are then refused.
    """
    flow = flow.as_floats().then(finite_only(step))
    if step.array("components_", shape=None).dtype == np.float32:
        flow = flow.rounded(step)
    names = tuple(output_names(step, len(weights)))
    noise = np.flatnonzero(is_noise).tolist()
    mixing = Mixing(
        flow.columns,
        Projection(sources=(), names=names, weights=weights, shift=shift),
        {at: f"the column {names[at]!r}, which holds only rounding error" for at in noise},
    )
    return flow.giving(flow.replay.derive(mixing), sparse=False)


def _is_noise(weights: Floats, mean: Floats, variance: Floats) -> Flags:
    """The components in which the terms cancel, as those of a feature's one-hot columns do."""
    sizes = np.sqrt(mean**2 + variance @ weights**2)
    return np.asarray(variance <= _NOISE * (np.abs(weights) @ sizes) ** 2)


def _entering(step: Record, flow: Flow) -> Flow:
    """The input of a step that computes in its type, and that keeps a sparse matrix sparse."""
    if flow.sparse and any(column.stores_zeros for column in flow.columns):
        flow = flow.opaque(step, "on a sparse matrix that stores zeros")
    return flow.as_floats().then(finite_only(step)).rounded(step)


def normalizer(step: Record, flow: Flow) -> Flow:
    """Replay a Normalizer, which scales each row to a norm of 1."""
    norm: Any = step.text("norm")
    if norm not in ("l1", "l2", "max"):
        raise UnreplayableError(phrase(step, f"with the norm {norm[:40]!r}"))
    version = version_of(step)
    unit_rows = UnitRows(
        sources=(),
        names=tuple(f"{column.name} (normalized)" for column in flow.columns),
        norm="signed_max" if norm == "max" and version < (0, 23, 0) else norm,
        smallest=10 * float(np.finfo(np.float64).eps) if version >= (1, 0, 0) and not flow.sparse else 0.0,
    )
    return flow.giving(flow.replay.derive(Mixing(_entering(step, flow).columns, unit_rows)), flow.sparse)


def polynomial(step: Record, flow: Flow) -> Flow:
    """Replay PolynomialFeatures. The terms of the first degree stay plain columns, whose splits fold."""
    given = _entering(step, flow)
    highest = step.integer("degree" if step.get("_max_degree") is None else "_max_degree")
    lowest, count = step.integer("_min_degree", 0), len(flow.columns)
    if not 0 <= highest <= _MAX_DEGREE or not count:
        raise UnreplayableError(phrase(step, f"of degree {highest:,}"))
    choose = combinations if step.flag("interaction_only") else combinations_with_replacement
    terms: list[tuple[int, ...]] = []
    for degree in range(max(lowest, 2), highest + 1):
        flow.replay.spend(math.comb(count if choose is combinations else count + degree - 1, degree), step)
        terms += choose(range(count), degree)
    # A dense matrix is multiplied from the last factor back, since 0.21. That decides the last bit.
    is_backwards = version_of(step) >= (0, 21, 0) and not (flow.sparse and highest <= 3)
    products = Formula(
        sources=(),
        names=tuple(_product_name(flow, factors) for factors in terms),
        operation="multiply",
        terms=tuple(factors[::-1] if is_backwards else factors for factors in terms),
    )
    bias = [given.constant(1, "1")] if step.flag("include_bias") else []
    linear = given.columns if lowest <= 1 <= highest else []
    return replace(given, columns=[*bias, *linear, *flow.replay.derive(Mixing(given.columns, products))])


def _product_name(flow: Flow, factors: tuple[int, ...]) -> str:
    powers = Counter(factors).items()
    return " ".join(flow.columns[at].name + (f"^{power}" if power > 1 else "") for at, power in powers)
