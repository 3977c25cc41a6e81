"""SHAP values: each feature's part in the distance from a model's mean raw output to a row's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.engine.shap import Explainer
from treedump.engine.threads import tracked_blocks
from treedump.errors import DataError, UnsupportedError
from treedump.metrics.credit import Credit
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.statistics import require_constant_sums, with_statistics
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.node_values import expected_raw

_PLANNED: WeakKeyDictionary[Model, dict[bool, tuple[Explainer, Floats]]] = WeakKeyDictionary()
"""Kept as long as the model is, for the next batch or call."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """SHAP values. For each row, `base_values + values[row].sum(axis=0)` is the model's raw output."""

    values: Floats
    """Shape (rows, features, raw outputs). Derived features that stand under their own names come last."""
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


def explain_rows(model: Model, data: Dataset) -> Explanation:
    """The SHAP values of all the rows, for an `explainable` model."""
    parts = list(explain_batches(model, data))
    if len(parts) == 1:
        return parts[0]
    return replace(parts[0], values=np.concatenate([part.values for part in parts]))


def explain_batches(model: Model, data: Dataset) -> Iterator[Explanation]:
    """`explain_rows`, for one batch of a file, folder or Dask frame after another."""
    return model.map_batches(partial(_explain, model), data, model.features.total * model.outputs.count)


def mean_abs_shap(splits: SplitTotals, data: Dataset) -> Floats:
    """For each of `splits.used`, the mean size of its SHAP values over rows and raw outputs."""
    model, total, n_rows = explainable(splits.model, data), np.zeros(len(splits.used)), 0
    credit = replace(splits.credit, as_players=True)
    for sums, count in model.map_batches(partial(_sum_sizes, model, splits.encoded, credit), data):
        total, n_rows = total + sums, n_rows + count
    if not n_rows:
        raise DataError("mean SHAP values need at least one row.")
    return total / (n_rows * model.outputs.count)


def explainable(model: Model, data: Dataset) -> Model:
    """The model with covers, from `data` if need be. Refuses one that has no exact SHAP values."""
    require_constant_sums(model, "SHAP values")
    model.require("raw")
    model = with_statistics(model, ["cover"], data, "SHAP values")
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


def _planned(model: Model, encoded: bool = False) -> tuple[Explainer, Floats]:
    """The explainer and the base values. Encoded columns play, as they do for a pipeline's estimator."""
    trees, planned = model.trees, _PLANNED.setdefault(model, {})
    if encoded not in planned:
        assert trees.cover is not None
        player = trees.feature if trees.encoded_column is None else trees.encoded_column
        owner = player if encoded else trees.feature
        if model.features.derived:
            team = model.features.teams()[trees.feature]
            player = np.where(team < 0, player, player.max() + team)
        explainer = Explainer(model.predictor, trees.cover, player, owner)
        planned[encoded] = explainer, expected_raw(trees, model.outputs, trees.cover)
    return planned[encoded]


def _explain(model: Model, batch: Dataset) -> Explanation:
    rows, (explainer, base_values) = model.read_rows(batch), _planned(model)
    features, credit = model.features, Credit(model.features, model.trees.used_features, as_players=True)
    inputs, derived = np.split(credit.reported, [credit.reported.searchsorted(features.count)])
    shape = (len(rows), features.count + len(derived), model.outputs.count)
    try:
        values = np.zeros(shape)
    except MemoryError:
        raise DataError(f"SHAP values of shape {shape} do not fit in memory; explain fewer rows.") from None

    def write(start: int, stop: int) -> None:
        block = values[start:stop]
        if credit.of_derived:
            columns = np.append(inputs, np.arange(features.count, shape[1]))
            block[:, columns] = _credited(explainer, credit, rows[start:stop], shape[2]).swapaxes(1, 2)
        else:
            explainer.write(rows[start:stop], block.reshape(len(block), -1), explainer.places)

    list(tracked_blocks(write, len(rows), explainer.task_rows, "Explaining"))
    notes = credit.notes
    if model.trees.cover is not None and "cover" in model.training.recomputed:
        notes.append(f"The file has no covers; they are recomputed from {model.trees.cover[0]:,.0f} rows.")
    return Explanation(
        values=values,
        base_values=base_values,
        feature_names=[*model.feature_names, *map(features.name, derived)],
        output_names=model.outputs.raw_names,
        notes=tuple(notes),
    )


def _credited(explainer: Explainer, credit: Credit, rows: Rows, n_outputs: int) -> Floats:
    """SHAP values of shape (rows, raw outputs, `credit.reported`)."""
    owner, output = np.divmod(explainer.places, n_outputs)
    values = np.zeros((len(rows), n_outputs, len(credit.read)))
    columns = output * len(credit.read) + credit.read.searchsorted(owner)
    explainer.write(rows, values.reshape(len(rows), -1), columns)
    return credit.share_out(values)


def _sum_sizes(model: Model, encoded: bool, credit: Credit, batch: Dataset) -> tuple[Floats, int]:
    rows, (explainer, _), n_outputs = model.read_rows(batch), _planned(model, encoded), model.outputs.count
    slots = credit.read.searchsorted(explainer.places // n_outputs)

    def sum_sizes(start: int, stop: int) -> Floats:
        if credit.of_derived:  # A feature's own part and its shares of others may cancel out.
            return np.asarray(abs(_credited(explainer, credit, rows[start:stop], n_outputs)).sum(axis=(0, 1)))
        values = np.empty((stop - start, len(slots)))
        explainer.write(rows[start:stop], values, np.arange(len(slots)))
        return np.bincount(slots, np.abs(values, out=values).sum(axis=0), len(credit.read)).astype(np.float64)

    blocks = tracked_blocks(sum_sizes, len(rows), explainer.task_rows, "Explaining")
    return sum(blocks, np.zeros(len(credit.reported))), len(rows)
