"""A claim that the score moves one way with a feature, and the search for two rows that refute it.

Three searches look for such a reversal, the most convincing first: among the user's own rows, by hill
climbing, and by the solver's exact search (solver/monotonicity.py), which can also prove that there is none.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from treedump.auditing.findings import Row
from treedump.auditing.real_rows import RealRows, evenly_picked
from treedump.auditing.subject import Subject
from treedump.errors import UsageError
from treedump.schema import Floats, Ints
from treedump.schema.node_values import tree_scales
from treedump.solver.constancy import ROUNDING
from treedump.solver.monotonicity import Reversals
from treedump.solver.random_search import largest_moves
from treedump.solver.scores import Score, score_of
from treedump.solver.search import Budget
from treedump.space.axes import NARROW
from treedump.space.grid import Grid
from treedump.space.readings import is_text

_WORK = 3e8
"""What the exact search may spend on one feature: a few seconds."""
_QUICK_ROWS, _QUICK_VALUES = 200, 32
"""The first look among the user's rows tries this many of them, each with this many values."""
_ROWS_TIMES_TREES, _MOST_VALUES = 1e7, 64
"""A thorough look may take this much scoring, with this many values for each row."""


@dataclass(frozen=True, eq=False)
class Claim:
    """That the score never falls (`sign` is 1) or never rises (-1) as one feature grows."""

    subject: Subject
    feature: int
    sign: int
    source: Literal["policy", "file"]
    """Where it comes from: a rule of the policy, or a monotone constraint that the file records."""

    @property
    def name(self) -> str:
        """The feature's name."""
        return self.subject.model.features.name(self.feature)

    @property
    def slot(self) -> int:
        """The feature's slot. It has one only if the model reads it."""
        return int(self.subject.features.searchsorted(self.feature))

    @property
    def is_about_raw_outputs(self) -> bool:
        """Three or more probabilities cannot all rise, so libraries constrain each class's raw output."""
        return any(len(labels) > 2 for labels in self.subject.model.outputs.classes)

    @cached_property
    def order(self) -> Ints:
        """The feature's cells by rising value. A blank, an unseen label and a code for missing have no place.

        Zero has one even where the trees take it for missing, as behind a sparse matrix: callers mean the
        number.
        """
        subject, model = self.subject, self.subject.model
        if subject.slot_of(self.feature) is None:
            return np.arange(0)
        axis = subject.grid.axes[self.slot]
        if axis.labels is None:
            return np.flatnonzero((axis.oddness <= NARROW) & ~(axis.is_marker & (axis.named_values != 0)))
        known = np.flatnonzero(~np.isnan(axis.named_values))
        if self.source == "policy" and not is_text(model.features.categories[self.feature]):
            return known[np.argsort([axis.labels[cell] for cell in known])]
        if self.source == "policy" and model.training.monotone.get(self.feature) is None:
            raise UsageError(
                f"{model.provenance.source}: {subject.policy.source} gives "
                f"{self.name!r} a direction, but its categories have no order."
            )
        return known[np.argsort(axis.named_values[known])]

    @cached_property
    def scores(self) -> list[Score]:
        """The scores, with signs turned so that none may rise. Of two classes, the positive one counts."""
        model, is_raw = self.subject.model, self.is_about_raw_outputs or not self.subject.has_scores
        count = model.outputs.count if is_raw else len(model.outputs.score_names)
        has_pairs = count == 2 * len(model.outputs.classes) and not self.is_about_raw_outputs
        columns = list(range(1, count, 2) if has_pairs else range(count))
        if has_pairs and count == 2:
            columns = [self.subject.main_column]
        scores = [score_of(model, column, is_raw=is_raw) for column in columns]
        return [-score for score in scores] if self.sign > 0 else scores

    def reversals(self, before: Floats, after: Floats) -> Floats:
        """How far each score goes the wrong way between two sets of raw outputs, in the shape (rows, scores).

        It is 0 for a row whose raw outputs differ only by rounding.
        """
        sizes = np.column_stack([score.of_raw(after) - score.of_raw(before) for score in self.scores])
        return np.where(abs(after - before).max(axis=1, keepdims=True) > self._rounding, sizes, 0)

    def reversal(self, before: Floats, after: Floats) -> Floats:
        """The largest of `reversals` in each row."""
        return np.asarray(self.reversals(before, after).max(axis=1))

    def is_refuted_by(self, grid: Grid, pair: Ints) -> bool:
        """Whether a score goes the wrong way from the first of two rows of cells to the second."""
        raw = self.subject.raw(grid.rows(pair))
        return bool(self.reversal(raw[:1], raw[1:])[0] > 0)

    @cached_property
    def _rounding(self) -> float:
        """What rounding the two largest leaves to float32 could add to a difference."""
        trees, outputs = self.subject.model.trees, self.subject.model.outputs
        largest_leaf = abs(trees.value[trees.leaves]).max() * abs(tree_scales(trees, outputs)).max()
        return float(2 * ROUNDING * largest_leaf)


class Witness(NamedTuple):
    """Two rows that differ in the claim's feature alone and refute it, the lower value first."""

    raw: Floats
    """Shape (2, raw outputs)."""
    rows: tuple[Row, ...]
    values: list[object]
    """The feature's two values."""


def _witness(claim: Claim, grid: Grid, pair: Ints) -> Witness | None:
    if not claim.is_refuted_by(grid, pair):
        return None
    values = [grid.axes[claim.slot].value(cell) for cell in pair[:, claim.slot]]
    return Witness(claim.subject.raw(grid.rows(pair)), claim.subject.examples(pair, grid), values)


def _by_climbing(claim: Claim, seeds: Ints | None = None) -> Witness | None:
    """The largest reversal that hill climbing finds, from random rows or from these pairs of rows."""
    pairs, _ = largest_moves(claim.subject.boxes, np.array([claim.slot]), claim.reversal, claim.order, seeds)
    return _witness(claim, claim.subject.grid, pairs[0])


def reversal_in_real_rows(claim: Claim, real: RealRows, *, is_thorough: bool) -> tuple[Witness | None, float]:
    """The largest reversal from a real row's value to another row's, and the share of rows with one."""
    cells = claim.order[np.isin(claim.order, real.held_cells(claim.slot))]
    if len(cells) < 2:
        return None, 0.0
    cells, n_rows = evenly_picked(cells, _MOST_VALUES if is_thorough else _QUICK_VALUES), _QUICK_ROWS
    if is_thorough:
        n_rows = max(int(_ROWS_TIMES_TREES / len(cells) / len(claim.subject.model.trees)), n_rows)
    sweep, axis = real.sweep(claim.slot, cells, n_rows), claim.subject.grid.axes[claim.slot]
    rank = np.full(len(axis), np.nan)
    rank[claim.order] = np.arange(len(claim.order))
    # Shape (rows, cells): 1 where the tried value is above the row's own, -1 below, and NaN for a blank.
    direction = np.sign(rank[cells] - rank[sweep.own, None])
    is_up = (direction > 0)[:, :, None]
    as_given, as_changed = sweep.raw[:, :1], sweep.raw[:, 1:]
    lower, upper = np.where(is_up, as_given, as_changed), np.where(is_up, as_changed, as_given)
    sizes = claim.reversal(lower.reshape(direction.size, -1), upper.reshape(direction.size, -1))
    sizes = np.where(abs(direction) == 1, np.nan_to_num(sizes.reshape(direction.shape)), 0)
    row, at = divmod(int(sizes.argmax()), len(cells))
    if sizes[row, at] <= 0:
        return None, 0.0
    rows, ends = real.changed(row, claim.slot, int(cells[at])), [sweep.own[row], cells[at]]
    if direction[row, at] < 0:
        rows, ends = rows[::-1], ends[::-1]
    values: list[object] = [one[claim.name] for one in rows] or [axis.value(cell) for cell in ends]
    witness = Witness(np.array([lower[row, at], upper[row, at]]), rows, values)
    return witness, float((sizes > 0).any(axis=1).mean())


def reversal_anywhere(
    claim: Claim, reversals: Reversals, real: RealRows | None
) -> tuple[Witness | None, bool]:
    """A reversal among all inputs, and whether the question is settled: by that, or by a proof of none."""
    budget, is_settled = Budget(work=_WORK), True
    if (witness := _by_climbing(claim)) is None:
        pair, is_settled = reversals.search(budget)
        witness = None if pair is None else _by_climbing(claim, pair[None])
    if witness and real:
        witness = _near_real_rows(claim, real, budget.share(0.1)) or witness
    return witness, is_settled


def _near_real_rows(claim: Claim, real: RealRows, budget: Budget) -> Witness | None:
    """A reversal among values that real rows have, as close to one of those rows as it can be brought."""
    held = real.held_cells(claim.slot)
    order = held.searchsorted(claim.order[np.isin(claim.order, held)])
    pair = Reversals(real.grid, claim.slot, order, claim.scores).search(budget)[0] if len(order) > 1 else None
    if pair is None:
        return None
    return _witness(
        claim, real.grid, real.drawn_near(pair, claim.slot, partial(claim.is_refuted_by, real.grid))
    )
