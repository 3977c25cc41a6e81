"""Importance for each class, with no retraining."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.data.batches import map_batches, set_aside, whole
from treedump.errors import NotRecordedError, UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.split_totals import SplitTotals, ratio
from treedump.metrics.statistics import ModelSource, listed, model_notes, recomputed_notes, supplied
from treedump.model import Model
from treedump.parsers.load import load
from treedump.schema import Floats, Outputs
from treedump.schema.arrays import offsets_of

if TYPE_CHECKING:
    import pandas as pd

METHODS = {
    "node_shares": "Each split's gain is shared among the classes as the training rows in its node were.",
    "class_trees": "Each class has trees of its own, and this is their gain.",
    "data_shares": "Each split's gain is shared among the classes as the given rows in its node are.",
}


def class_importance(
    model: ModelSource, *, data: Any = None, target: Any = None, encoded: bool = False
) -> pd.DataFrame:
    """Features by class labels; each column sums to 1.

    A split's gain is divided among the classes, summed by feature over all trees, and scaled.
    `.attrs["method"]` says how it was divided: "node_shares", by the class shares that the file stores
    for the node; "class_trees", to the class that the tree scores; or, for a file with neither,
    "data_shares", by the classes in `target` of the rows of `data` that reach the node.
    """
    model = load(model)
    table = measure_by_class(model, data=data, target=target, encoded=encoded)
    return replace(table, notes=(*model_notes(model), *table.notes)).to_frame()


def measure_by_class(model: Model, *, data: Any, target: Any, encoded: bool) -> FeatureTable:
    method = _method(model, has_answers=data is not None and target is not None)
    data = set_aside(data, target)
    model = supplied(model, ["gain"], data, "importance by class")
    splits, labels = SplitTotals(model, encoded), _labels(model.outputs, method)
    gains = splits.statistic("gain")
    if method == "class_trees":
        cells = splits.slot.astype(np.intp) * len(labels) + model.trees.output[splits.tree]
        totals = np.bincount(cells, gains, len(splits.used) * len(labels)).reshape(-1, len(labels))
    else:
        shares = _shares_in_data(model, data, target) if method == "data_shares" else model.trees.class_shares
        assert shares is not None
        totals = np.column_stack([splits.total(gains * column[splits.nodes]) for column in shares.T])

    notes = [METHODS[method], *recomputed_notes(model, ["gain"])]
    if data is not None and method != "data_shares" and "gain" not in model.training.recomputed:
        notes.append("The file holds all that this needs, so the given rows are not used.")
    if empty := [str(label) for label, total in zip(labels, totals.sum(axis=0), strict=True) if total <= 0]:
        notes.append(f"No gain falls to {listed(empty)}, so all features score 0 there.")
    return FeatureTable(
        features=splits.features,
        used=splits.used,
        columns=dict(zip(labels, ratio(totals, totals.sum(axis=0)).T, strict=True)),
        notes=tuple(notes),
        facts={"method": method},
    )


def _method(model: Model, *, has_answers: bool) -> str:
    source = model.provenance.source
    if not model.outputs.classes:
        if blocker := model.blocker():
            raise UnsupportedError(f"{source}: its classes, if it has any, are not known: {blocker.reason}")
        raise UsageError(f"{source}: it is not a classifier, so it has no importance by class.")
    if model.trees.class_shares is not None:
        return "node_shares"
    if model.trees.width == 1 and len(np.unique(model.trees.output)) > 1:
        return "class_trees"
    if not has_answers:
        raise NotRecordedError(
            f"{source}: the file does not say which classes pass through its nodes. "
            "Give labelled rows with --data and --target (data= and target= in Python)."
        )
    return "data_shares"


def _labels(outputs: Outputs, method: str) -> list[Hashable]:
    if len(outputs.classes) == 1:
        return list(outputs.classes[0])
    if method == "class_trees":
        return list(outputs.score_names)
    return [f"{target}:{label}" for target, labels in enumerate(outputs.classes) for label in labels]


def _shares_in_data(model: Model, data: Any, target: Any) -> Floats:
    """Shape (nodes, classes): each class's share of the rows that reach the node; 0 where none does."""
    from treedump.metrics.recompute import summed_up

    count = partial(_leaf_counts, model, target)
    counts = np.asarray(sum(map_batches(count, data)) if isinstance(target, str) else count(whole(data)))
    counts = summed_up(model.trees, counts)
    return ratio(counts, counts.sum(axis=1, keepdims=True) / len(model.outputs.classes))


def _leaf_counts(model: Model, target: Any, batch: Any) -> Floats:
    from treedump.data.targets import read_target
    from treedump.metrics.recompute import routed

    starts = offsets_of([len(labels) for labels in model.outputs.classes])
    rows, classes = model.read_rows(batch), read_target(batch, target, model.outputs) + starts[:-1]
    counts = np.zeros((model.trees.n_nodes, starts[-1]))
    for stretch, leaves in routed(model, rows):
        cells = leaves.astype(np.intp)[:, :, None] * starts[-1] + classes[stretch, None, :]
        np.add.at(counts.ravel(), cells.ravel(), 1.0)
    return counts
