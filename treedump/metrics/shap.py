"""SHAP values: each feature's part in the distance from a model's mean raw output to a row's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from treedump.data.batches import map_batches
from treedump.engine.shap import Explainer
from treedump.errors import DataError, UnsupportedError
from treedump.metrics.additive import require_constant_sums
from treedump.metrics.long_work import tracked_blocks
from treedump.metrics.recompute import with_covers
from treedump.model import Model
from treedump.parsers.load import load
from treedump.schema import Floats

_PLANNED: WeakKeyDictionary[Model, dict[bool, Explainer]] = WeakKeyDictionary()
"""Kept as long as the model is, for the next batch or call."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """SHAP values. For each row, `base_values + values[row].sum(axis=0)` is the model's raw output."""

    values: Floats
    """Shape (rows, features, raw outputs)."""
    base_values: Floats
    """For each raw output, its cover-weighted mean."""
    feature_names: list[str]
    output_names: list[str]
    notes: tuple[str, ...] = ()

    def to_frame(self, first_row: int = 0) -> pd.DataFrame:
        """A line for each row and raw output: `row`, `output`, a column for each feature, and `base_value`.

        One of those three names gets an underscore after it if a feature has it too.
        """
        n_rows, n_features, n_outputs = self.values.shape
        frame = pd.DataFrame(self.values.swapaxes(1, 2).reshape(-1, n_features), columns=self.feature_names)
        for position, name, column in (
            (n_features, "base_value", np.tile(self.base_values, n_rows)),
            (0, "output", np.tile(np.array(self.output_names, dtype=object), n_rows)),
            (0, "row", np.arange(first_row, first_row + n_rows).repeat(n_outputs)),
        ):
            while name in frame.columns:
                name += "_"
            frame.insert(position, name, column)
        return frame


def explain(model: Model, rows: Any, *, data: Any = None) -> Explanation:
    """Exact path-dependent SHAP values of the raw outputs, as XGBoost's `pred_contribs` and shap's.

    A feature that is left out is averaged over by the nodes' covers. A file that has none gets them from
    `data`, or else from `rows`, and the result's notes say so.
    """
    parts = list(explain_batches(model, rows, data=data))
    if len(parts) == 1:
        return parts[0]
    return replace(parts[0], values=np.concatenate([part.values for part in parts]))


def explain_batches(model: Model, rows: Any, *, data: Any = None) -> Iterator[Explanation]:
    """`explain`, for one batch of a file, folder or Dask frame after another."""
    return map_batches(partial(_explain, explainable(model, rows if data is None else data)), rows)


def mean_abs_shap(model: Model, data: Any, encoded: bool = False) -> Floats:
    """For each feature, or `encoded` column, the mean size of its SHAP values over rows and raw outputs."""
    total, n_rows = np.zeros(1), 0
    for sums, count in map_batches(partial(_sum_sizes, explainable(model, data), encoded), data):
        total, n_rows = total + sums, n_rows + count
    if not n_rows:
        raise DataError("mean SHAP values need at least one row.")
    return total / (n_rows * model.outputs.count)


def explainable(model: Model, data: Any) -> Model:
    """The model with covers, from `data` if need be. Refuses one that has no exact SHAP values."""
    model = model if isinstance(model, Model) else load(model)
    require_constant_sums(model, "SHAP values")
    model.require("raw")
    model = with_covers(model, data)
    cover, source = model.trees.cover, model.provenance.source
    assert cover is not None
    if cover.min() < 0:
        raise UnsupportedError(f"{source}: SHAP values weigh nodes by their covers, and some are negative.")
    if "cover" in model.training.recomputed and cover[0] < 2:
        raise DataError(
            f"{source}: the file has no covers, and one row cannot stand in for them. "
            "Give rows like the training data as data."
        )
    return model


def _explainer(model: Model, encoded: bool = False) -> Explainer:
    """A pipeline's players are its encoded columns, as they are for the estimator inside it."""
    trees, planned = model.trees, _PLANNED.setdefault(model, {})
    if encoded not in planned:
        assert trees.cover is not None
        player = trees.feature if trees.encoded_column is None else trees.encoded_column
        planned[encoded] = Explainer(
            trees, model.outputs, trees.cover, player, player if encoded else trees.feature
        )
    return planned[encoded]


def _explain(model: Model, batch: Any) -> Explanation:
    rows, explainer = model.read_rows(batch), _explainer(model)
    shape = (len(rows), model.features.count, model.outputs.count)
    try:
        values = np.zeros((shape[0], shape[1] * shape[2]))
    except MemoryError:
        raise DataError(f"SHAP values of shape {shape} do not fit in memory; explain fewer rows.") from None

    def write(start: int, stop: int) -> None:
        explainer.write(rows[start:stop], values[start:stop], explainer.places)

    list(tracked_blocks(write, len(rows), explainer.task_rows, "Explaining"))
    notes: tuple[str, ...] = ()
    if model.trees.cover is not None and "cover" in model.training.recomputed:
        notes = (f"The file has no covers; they are recomputed from {model.trees.cover[0]:,.0f} rows.",)
    return Explanation(
        values=values.reshape(shape),
        base_values=explainer.expected,
        feature_names=model.feature_names,
        output_names=model.outputs.raw_names,
        notes=notes,
    )


def _sum_sizes(model: Model, encoded: bool, batch: Any) -> tuple[Floats, int]:
    rows, explainer = model.read_rows(batch), _explainer(model, encoded)
    cells = np.arange(len(explainer.places))

    def sum_sizes(start: int, stop: int) -> Floats:
        values = np.empty((stop - start, len(cells)))
        explainer.write(rows[start:stop], values, cells)
        return np.asarray(np.abs(values, out=values).sum(axis=0))

    sums = sum(tracked_blocks(sum_sizes, len(rows), explainer.task_rows, "Explaining"), np.zeros(len(cells)))
    encoding = model.features.encoding
    n_owners = len(encoding.names) if encoded and encoding is not None else model.features.count
    totals = np.bincount(explainer.places // model.outputs.count, sums, minlength=n_owners)
    return totals.astype(np.float64), len(rows)
