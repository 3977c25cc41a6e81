"""Combine the importances of a vote's or a stack's members, where their gains or covers have different units.

A forest's gain and a booster's cannot be added. So each member's values are scaled to sum to 1, and the
result is the mean of those shares, weighted as the members are.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.final_trees import final_shares, passed_columns
from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.proportions import ratio
from treedump.text import quoted


def tree_members(model: Model) -> tuple[list[Model], list[float]]:
    """The members that have splits and a weight above 0 in the whole model, and those weights."""
    final = final_shares(model)
    weights = final.of_members if final else [abs(member.weight) for member in model.members]
    pairs = zip(model.member_models, weights, strict=False)
    kept = [(one, weight) for one, weight in pairs if weight and len(one.trees.splits)]
    if not kept and final:  # Its members' trees still say which types there are.
        kept = [(one, 0.0) for one in model.member_models if len(one.trees.splits)]
    return [one for one, _ in kept], [weight for _, weight in kept]


def differ(model: Model) -> bool:
    """Whether the model has members whose trees cannot simply be taken together."""

    def kind(one: Model, weight: float) -> Hashable:
        training, outputs = one.training, one.outputs
        units = training.gain_unit, training.cover_unit, training.impurity_rule, one.provenance.objective
        return units, outputs.plain_link, outputs.count, outputs.aggregation, np.float32(weight)

    members, weights = tree_members(model)
    return bool(members) and (len(members) < len(model.members) or len(set(map(kind, members, weights))) > 1)


def mean_shares(
    model: Model, whole: FeatureTable, tables: Sequence[FeatureTable], weights: Sequence[float]
) -> FeatureTable:
    """The table `whole`, with a column of mean shares for each column that all the members' `tables` have."""
    passed, final_notes = _passed_shares(model, whole)
    position = {name: at for at, name in enumerate(whole.names())}
    places = [[position[name] for name in table.names()] for table in tables]
    columns: dict[Hashable, Floats] = {}
    for column in [name for name in tables[0].columns if all(name in table.columns for table in tables)]:
        total = passed.copy()
        for table, place, weight in zip(tables, places, weights, strict=True):
            total[place] += weight * ratio(table.columns[column], float(table.columns[column].sum()))
        columns[column] = ratio(total, float(total.sum()))
    notes = dict.fromkeys([*whole.notes, *final_notes, *(note for table in tables for note in table.notes)])
    return replace(whole, columns={**whole.columns, **columns}, notes=tuple(notes))


def _passed_shares(model: Model, whole: FeatureTable) -> tuple[Floats, list[str]]:
    """For each row of the table, the share that a stack's final trees give it directly; and a note."""
    shares = np.zeros(len(whole.used))
    if (final := final_shares(model)) is None:
        return shares, []
    note = f"{model.provenance.source}: each member weighs as much as it does in the final trees."
    if not final.of_features:
        return shares, [note]
    if whole.features is not model.features:
        return shares, [
            f"{note} The columns that are passed through to them are left out of encoded columns."
        ]
    shares[whole.used.searchsorted(list(final.of_features))] = list(final.of_features.values())
    return shares, [f"{note} So does each column that is passed through to them."]


def left_out_notes(model: Model) -> list[str]:
    """A note that names the linear members, which no measure of splits can see; or no note."""
    has_final_trees = final_shares(model) is not None
    linear = [
        f"{member.name} ({member.provenance.estimator})"
        if member.provenance.estimator != member.name
        else member.name
        for member in model.members
        if not len(member.trees.splits)
        and len(member.trees.used_features)
        and not (has_final_trees and passed_columns(member))
    ]
    if not linear:
        return []
    origin = model.provenance
    return [
        f"{origin.source}: only permutation covers the whole {origin.estimator or 'model'}. "
        f"The other types leave out its linear members: {quoted(linear)}."
    ]
