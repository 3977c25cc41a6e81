"""The SHAP values of one ensemble: a whole model, or one member of a vote, a stack or a calibration."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from treedump.engine.rows import Rows, in_precision
from treedump.engine.shap import CoverExplainer
from treedump.engine.shap_background import BackgroundExplainer
from treedump.engine.shap_pairs import write_with_pairs
from treedump.engine.shap_plan import Plan
from treedump.metrics.linear_terms import LinearTerms
from treedump.model import Model
from treedump.schema import Floats, Ints

Players: TypeAlias = Literal["columns", "encoded", "inputs"]
"""What the players of the Shapley game are, and what is credited with their values.

- "columns": the columns that the trees were trained on, as in their library. An encoded column's value goes
  to its input feature.
- "encoded": the same players, but each encoded column keeps its own value.
- "inputs": the input features, each together with all that is derived from it alone.
"""

# These are kept as long as the model is, for the next batch or call.
_PLANS: WeakKeyDictionary[Model, dict[Players, Plan]] = WeakKeyDictionary()
_EXPLAINERS: WeakKeyDictionary[Model, dict[Players, CoverExplainer]] = WeakKeyDictionary()


def owners_of(model: Model, players: Players) -> Ints:
    """For each used feature, by its number, the feature that is credited with its splits.

    Derived features that form one player are all owned by the first of them.
    """
    features, used = model.features, model.trees.used_features
    owners = np.arange(used.max(initial=0) + 1, dtype=np.int32)
    if not features.derived:
        return owners
    teams, first_of = features.teams(), dict[object, int]()
    for feature in used[used >= features.count].tolist():
        if players != "inputs":
            if teams[feature] >= 0:
                owners[feature] = first_of.setdefault(teams[feature], feature)
        elif len(inputs := features.inputs_of(np.array([feature]))) == 1:
            owners[feature] = inputs[0]
        elif feature not in features.credited(feature):
            owners[feature] = first_of.setdefault(tuple(inputs), feature)
    return owners


@dataclass(frozen=True, eq=False, kw_only=True)
class MemberShap:
    """Writes an ensemble's values into the arrays of the whole model, which are by row, owner and output."""

    model: Model
    """With covers, unless there is a background."""
    first_output: int
    players: Players
    with_pairs: bool
    background: Rows | None
    linear: LinearTerms | None

    @cached_property
    def base_values(self) -> Floats:
        """The mean of each of the ensemble's raw outputs, by the covers or over the background."""
        if self.background is not None:
            return np.asarray(self.model.predictor.raw(self._cast(self.background)).mean(axis=0))
        return self._plan.means if self.linear is None else self._plan.means + self.linear.mean_shift

    @property
    def pairs(self) -> Ints:
        """Shape (pairs, 2): the two owners of each pair that meets on some path, for each output."""
        return self._plan.owners[self._plan.pairs]

    def write(self, rows: Rows, owners: Ints, values: Floats, pair_positions: Ints, halves: Floats) -> None:
        """Fill in this ensemble's outputs of `values` and `halves`.

        `owners` lists the second axis of `values`. `pair_positions` places each of `pairs` in `halves`.
        """
        plan, rows, n_outputs = self._plan, self._cast(rows), values.shape[2]
        outputs, flat = self.first_output + plan.outputs, _flat(values)
        columns = owners.searchsorted(plan.owners) * n_outputs + outputs
        if self.with_pairs:
            pair_columns = pair_positions * n_outputs + outputs[plan.pairs[:, 0]]
        if self.background is not None:
            sums, pair_sums = self._against_background.sums(rows, self._cast(self.background))
            flat[:, columns] = sums.T
            if self.with_pairs:
                _flat(halves)[:, pair_columns] = pair_sums.T
        elif self.with_pairs:
            write_with_pairs(self._against_covers, rows, flat, columns, _flat(halves), pair_columns)
        else:
            self._against_covers.write(rows, flat, columns)
        if plan.is_mirrored:
            for results in (values, halves):  # Negating would turn 0 into -0.
                results[:, :, self.first_output] = 0 - results[:, :, self.first_output + 1]
        if self.linear is not None:
            positions = owners.searchsorted(owners_of(self.model, self.players)[self.linear.features])
            places = positions * n_outputs + self.first_output + self.linear.outputs
            np.add.at(flat.T, places, self.linear.deviations(rows).T)

    def against(self, background: Rows) -> "MemberShap":
        """The same ensemble against other background rows."""
        linear = self.linear
        if linear is not None:
            linear = replace(linear, means=linear.of_rows(self._cast(background)).mean(axis=0))
        other = replace(self, background=background, linear=linear)
        # The explainer does not depend on the background, and for large trees it is large.
        vars(other)["_against_background"] = self._against_background
        return other

    def _cast(self, rows: Rows) -> Rows:
        return Rows(in_precision(rows.values, self.model.trees.precision), rows.features)

    @cached_property
    def _plan(self) -> Plan:
        trees, plans = self.model.trees, _PLANS.setdefault(self.model, {})
        if self.players not in plans:
            player = owner = owners_of(self.model, self.players)[trees.feature]
            if self.players != "inputs" and trees.encoded_column is not None:
                is_in_team = self.model.features.teams()[trees.feature] >= 0
                player = np.where(is_in_team, trees.encoded_column.max() + owner, trees.encoded_column)
                owner = trees.encoded_column if self.players == "encoded" else owner
            cover = np.ones(trees.n_nodes) if trees.cover is None or self.players == "inputs" else trees.cover
            plans[self.players] = Plan(self.model.predictor, cover, player, owner)
        return plans[self.players]

    @cached_property
    def _against_covers(self) -> CoverExplainer:
        explainers = _EXPLAINERS.setdefault(self.model, {})
        if self.players not in explainers:
            explainers[self.players] = CoverExplainer(self._plan)
        return explainers[self.players]

    @cached_property
    def _against_background(self) -> BackgroundExplainer:
        return BackgroundExplainer(self._plan, with_pairs=self.with_pairs)


def _flat(values: Floats) -> Floats:
    return values.reshape(len(values), values.shape[1] * values.shape[2])
