"""Measure each feature's importance for each class, with no retraining.

By gain, a split's gain is divided among the classes by one of `METHODS`. It is summed by feature over all the
trees, with no scaling by tree, and each class's column is then scaled to sum to 1. In scikit-learn's trees,
the gain is `w * impurity - w_left * impurity_left - w_right * impurity_right`, with weighted counts of rows.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treedump.arguments import check_choice
from treedump.data.dataset import Dataset
from treedump.errors import NotRecordedError, UnsupportedError, UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.averaging import averaged_by_class
from treedump.metrics.importance.by_member import left_out_notes, mean_shares, tree_members
from treedump.metrics.importance.split_totals import SplitTotals
from treedump.metrics.permutation.options import Shuffling
from treedump.metrics.statistics import recomputed_notes, routed, with_statistics
from treedump.model import Fold, Model
from treedump.schema import Floats, Outputs
from treedump.schema.arrays import offsets_of
from treedump.schema.proportions import ratio
from treedump.text import listed

METHODS = {
    "node_shares": "Each split's gain is shared among the classes as the training rows in its node were.",
    "class_trees": "Each class has trees of its own, and this is their gain.",
    "data_shares": "Each split's gain is shared among the classes as the given rows in its node are.",
}


def measure_by_class(
    models: Sequence[Model | Fold],
    by: str = "gain",
    *,
    data: Dataset | None,
    encoded: bool,
    seed: int = 0,
    **permutation: Any,
) -> FeatureTable:
    """The table of `treedump.class_importance`, in plain arrays: one model's, or the mean of several."""
    check_choice("a kind of importance by class", by, ("gain", "shap", "permutation"))
    shuffling = Shuffling.of(permutation | {"seed": seed})
    if permutation and by != "permutation":
        raise UsageError(f"{listed(list(permutation))} can be set for importance by permutation only.")
    folds = [one if isinstance(one, Fold) else Fold(one) for one in models]
    rows: Sequence[Dataset | None] = [data] * len(folds)
    notes: list[str] = []
    if data is not None and any(one.is_of_several or one.test is not None for one in folds):
        from treedump.metrics.importance.folds import own_rows

        pairs, notes = own_rows(folds, data)
        # Gains arose on the training rows, and those are also the rows that can be out of bag.
        is_of_training = by == "gain" or shuffling.oob
        rows = [train if is_of_training else test for test, train in pairs]
        notes = [] if is_of_training else notes
    tables = [
        _measure_model(fold.model, by, own, encoded, shuffling) for fold, own in zip(folds, rows, strict=True)
    ]
    table = tables[0] if len(tables) == 1 else averaged_by_class(tables, [fold.model for fold in folds])
    return replace(table, notes=(*table.notes, *notes))


def _measure_model(
    model: Model, by: str, data: Dataset | None, encoded: bool, shuffling: Shuffling
) -> FeatureTable:
    source = model.provenance.source
    if not model.outputs.classes:
        if blocker := model.blocker():
            raise UnsupportedError(f"{source}: its classes, if it has any, are not known: {blocker.reason}")
        raise UsageError(f"{source}: it is not a classifier, so it has no importance by class.")
    if by == "gain":
        return _gain_by_class(model, data, encoded)
    if by == "shap":
        from treedump.metrics.shap.rankings import shap_by_class

        if data is None:
            raise UsageError("shap needs --data (data= in Python).")
        return shap_by_class(model, data, encoded)
    from treedump.metrics.permutation.measure import measure_permutation_by_class

    if data is None or data.target is None:
        raise UsageError("permutation needs --data and --target (data= and target= in Python).")
    if encoded and model.features.encoding is not None:
        raise UnsupportedError("permutation is measured on a pipeline's inputs, not its encoded columns.")
    return measure_permutation_by_class(model, data, shuffling)


def _gain_by_class(model: Model, data: Dataset | None, encoded: bool) -> FeatureTable:
    members, weights = tree_members(model)
    shape = list(map(len, model.outputs.classes))
    if members and all(list(map(len, one.outputs.classes)) == shape for one in members):
        return _gain_by_member(model, members, weights, data, encoded)
    method = _method(model, has_answers=data is not None and data.target is not None)
    model = with_statistics(model, ["gain"], data, "importance by class")
    splits, labels = SplitTotals(model, encoded), _labels(model.outputs, method)
    gains = splits.statistic("gain")
    if method == "class_trees":
        n_read = len(splits.credit.read)
        places = model.trees.output[splits.tree].astype(np.intp) * n_read + splits.slot
        by_class = np.bincount(places, gains, len(labels) * n_read).reshape(len(labels), n_read)
        totals = splits.credit.share_out(by_class.astype(np.float64)).T
    else:
        shares = (
            _shares_in_data(model, data) if data and method == "data_shares" else model.trees.class_shares
        )
        assert shares is not None
        totals = np.column_stack([splits.total(gains * column[splits.nodes]) for column in shares.T])

    notes = [METHODS[method], *recomputed_notes(model, ["gain"]), *splits.credit.notes]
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


def _gain_by_member(
    model: Model, members: list[Model], weights: list[float], data: Dataset | None, encoded: bool
) -> FeatureTable:
    """The weighted mean of the members' tables. They get the whole model's labels, as they may have only
    positions.
    """
    labels: dict[str, Any] = {
        "classes": model.outputs.classes,
        "placeholder_classes": model.outputs.placeholder_classes,
    }
    labelled = (replace(one, outputs=replace(one.outputs, **labels)) for one in members)
    tables = [_gain_by_class(one, data, encoded) for one in labelled]
    splits, methods = SplitTotals(model, encoded), dict.fromkeys(table.facts["method"] for table in tables)
    notes = ("This is the weighted mean over the members that have splits.", *left_out_notes(model))
    whole = FeatureTable(
        features=splits.features,
        used=splits.used,
        columns={},
        notes=notes,
        facts={"method": ", ".join(methods)},
    )
    return mean_shares(model, whole, tables, weights)


def _method(model: Model, *, has_answers: bool) -> str:
    if model.trees.class_shares is not None:
        return "node_shares"
    if not model.members and model.trees.width == 1 and len(np.unique(model.trees.output)) > 1:
        return "class_trees"
    if not has_answers:
        raise NotRecordedError(
            f"{model.provenance.source}: the file does not say which classes pass through its nodes. "
            "Give labelled rows with --data and --target (data= and target= in Python)."
        )
    return "data_shares"


def _labels(outputs: Outputs, method: str) -> list[Hashable]:
    if len(outputs.classes) == 1:
        return list(outputs.classes[0])
    if method == "class_trees":
        return list(outputs.score_names)
    return [f"{target}:{label}" for target, labels in enumerate(outputs.classes) for label in labels]


def _shares_in_data(model: Model, data: Dataset) -> Floats:
    """Shape (nodes, classes): each class's share of the rows that reach the node; 0 where none does."""
    from treedump.metrics.samples import read_with_target, rows_with_target

    if data.target_names:
        batches: Iterable[Any] = model.map_batches(partial(read_with_target, model), data)
    else:
        batches = [rows_with_target(model, data)[:2]]
    starts = offsets_of([len(labels) for labels in model.outputs.classes])
    counts = np.zeros((model.trees.n_nodes, starts[-1]))
    for rows, target in batches:
        for stretch, leaves in routed(model, rows):
            places = (
                leaves.astype(np.intp)[:, :, None] * starts[-1] + (target[stretch] + starts[:-1])[:, None]
            )
            np.add.at(counts.ravel(), places.ravel(), 1.0)
    counts = model.trees.sum_up(counts)
    return ratio(counts, counts.sum(axis=1, keepdims=True) / len(model.outputs.classes))
