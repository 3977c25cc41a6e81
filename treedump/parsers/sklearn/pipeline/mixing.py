"""Steps that compute each new column from several. They become derived features."""

import numpy as np

from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.fitted_columns import output_names
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, finite_only, is_narrow, phrase
from treedump.schema import Flags, Floats
from treedump.schema.projection import Projection
from treedump.schema.transforms import Arithmetic, Mixing

_NOISE = 1e-13
"""A component is rounding error if its variance is below this share of the squared size of its terms."""


def pca(step: Record, flow: Flow) -> Mixing:
    stored = step.array("components_", shape=(None, len(flow.columns)))
    weights = stored.astype(np.float64)
    mean = flow.numbers(step, "mean_").astype(np.float64)
    variance = step.array("explained_variance_", shape=(len(weights),)).astype(np.float64)
    noise = np.flatnonzero(_is_noise(weights, mean, variance)).tolist()
    if step.flag("whiten"):
        floor = np.finfo(np.result_type(stored, np.float32)).eps
        weights /= np.maximum(np.sqrt(variance), floor)[:, None]
    names = tuple(output_names(step, len(weights)))
    return Mixing(
        _product_inputs(step, flow, is_narrow(stored.dtype)).columns,
        Projection(sources=(), names=names, weights=weights, shift=-(weights * mean).sum(axis=1)),
        {at: f"the column {names[at]!r}, which holds only rounding error" for at in noise},
    )


def _product_inputs(step: Record, flow: Flow, has_narrow_weights: bool) -> Flow:
    """The columns that enter a matrix product. One in float32 rounds too coarsely to be replayed."""
    if has_narrow_weights and flow.narrow:
        raise UnreplayableError(phrase(step, "on float32 columns"))
    if has_narrow_weights and (group := flow.narrow_group()) is not None:
        flow = flow.then(Arithmetic("cast", narrow=(group, 0.0)))
    return flow.then(finite_only(step))


def _is_noise(weights: Floats, mean: Floats, variance: Floats) -> Flags:
    """The components in which the terms cancel, as those of a feature's one-hot columns do."""
    sizes = np.sqrt(mean**2 + variance @ weights**2)
    return np.asarray(variance <= _NOISE * (np.abs(weights) @ sizes) ** 2)
