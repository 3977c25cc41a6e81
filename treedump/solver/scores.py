"""Make the search's goal from a model's score: its level, or its change from one side of a grid to
the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from treedump.model import Model
from treedump.schema import Flags, Floats, Ints, Outputs
from treedump.schema.node_values import tree_scales
from treedump.solver.cell_trees import CellTrees
from treedump.solver.forms import Change, Form, change_through, form_of, step_weights
from treedump.solver.goals import Mixed, Rising, SigmoidChange
from treedump.solver.normal_form import are_equal
from treedump.solver.search import Goal
from treedump.solver.summing import leaf_terms, one_side_sum, output_sum
from treedump.solver.sums import TreeSum
from treedump.space.grid import Grid

Subtraction: TypeAlias = Callable[[Floats, Floats, float], TreeSum]
"""Makes the second side's sum less the first's, from the `leaf_terms` of the two sides and a constant."""


@dataclass(frozen=True, eq=False)
class Score:
    """One number that a model gives a row: `weights @ outputs.scores(raw)`.

    Mostly the weights pick one column, or its negation, since the search only maximises.
    """

    model: Model
    outputs: Outputs
    """The model's own or, for a question about raw outputs, those without any steps."""
    weights: Floats

    def __neg__(self) -> "Score":
        return replace(self, weights=-self.weights)

    def at(self, grid: Grid, cells: Ints, side: int = 0) -> Floats:
        """The score of each row of cells, by real prediction."""
        return self.of_raw(grid.raw(cells, side))

    def of_raw(self, raw: Floats) -> Floats:
        """The score of each row, from raw outputs of shape (rows, raw outputs)."""
        return np.asarray(self.outputs.scores(raw)[:, self._read] @ self.weights[self._read])

    @cached_property
    def _read(self) -> Ints:
        return np.flatnonzero(self.weights)

    def highest(self, low: Floats, high: Floats) -> float:
        """A bound on the score, while each raw output stays between its `low` and its `high`."""
        return _highest(self.weights, *self.outputs.bounds(low, high))

    @cached_property
    def follows(self) -> tuple[Flags, Flags]:
        """Two flags per raw output: whether the score can rise as that rises, and whether it can fall."""
        slopes = self.outputs.slopes()[:, self._read] * self.weights[self._read]
        return np.asarray(~(slopes <= 0).all(axis=1)), np.asarray(~(slopes >= 0).all(axis=1))

    @cached_property
    def form(self) -> Form | None:
        """The score's formula, if it has one and reads only raw outputs that are sums of constant leaves."""
        form = form_of(self.outputs, self.weights)
        return form if form and is_sum(self.model)[form.weights != 0].all() else None

    @cached_property
    def rising(self) -> tuple[Floats, Callable[[Floats], Floats]] | None:
        """If the score is a rising function of one weighted sum of raw outputs: those weights, and the
        function.
        """
        if form := self.form:
            return form.weights, lambda total: form.apply(total + form.shift)
        weights = self.follows[0].astype(np.float64) - self.follows[1]
        if np.sum(self.follows) != 1 or not is_sum(self.model)[weights != 0].all():
            return None
        return weights, lambda total: self.of_raw(total[:, None] * weights)


def _highest(weights: Floats, low: Floats, high: Floats) -> float:
    """The most that `weights @ values` can be, for values between `low` and `high`."""
    return float(weights[weights > 0] @ high[weights > 0] + weights[weights < 0] @ low[weights < 0])


def score_of(model: Model, column: int, *, is_raw: bool = False) -> Score:
    """One column of a model's scores or raw outputs. -1 is the last."""
    outputs = model.outputs
    if is_raw:
        outputs = Outputs(base=outputs.base, aggregation=outputs.aggregation)
    weights = np.zeros(len(outputs.score_names))
    weights[column] = 1.0
    return Score(model, outputs, weights)


def _by_output(model: Model, flag: Callable[[Model], bool]) -> Flags:
    members = model.member_models
    return np.repeat([flag(one) for one in members], [one.outputs.count for one in members])


def is_linear(model: Model) -> Flags:
    """Per raw output: whether linear leaves feed it, so that no bound holds."""
    return _by_output(model, lambda member: member.trees.linear is not None)


def is_sum(model: Model) -> Flags:
    """Per raw output: whether it is a weighted sum of constant leaves."""
    return _by_output(model, lambda member: member.outputs.is_additive) & ~is_linear(model)


def raw_range(model: Model) -> Floats:
    """Shape (2, raw outputs): loose bounds, from each tree's lowest and highest leaf."""
    parts = []
    for member in model.member_models:
        trees, outputs = member.trees, member.outputs
        values = trees.value[trees.leaves] * tree_scales(trees, outputs)[trees.tree[trees.leaves]]
        ends = np.full((2, outputs.count), 0.0 if outputs.is_additive else np.nan)
        for end, extreme in zip(ends, (np.fmin, np.fmax), strict=True):
            by_tree = extreme.reduceat(values, trees.leaves.searchsorted(trees.roots))
            (np.add if outputs.is_additive else extreme).at(end, trees.fed_outputs, by_tree)
        parts.append(np.nan_to_num(ends))
    return np.where(is_linear(model), [[-np.inf], [np.inf]], np.hstack(parts) + model.outputs.base)


class _RawBounds:
    """Bounds on the raw outputs, or on their changes, and the sums of trees that tighten them.

    A score needs only the upper bound of an output that it rises with, and only the lower bound of one that
    it falls with. So a sum is made for just those, by `make(output, sign)`, and the other bounds stay
    `loose`.
    """

    def __init__(
        self,
        loose: Floats,
        follows: tuple[Flags, Flags],
        can_bound: Flags,
        make: Callable[[int, int], TreeSum],
    ) -> None:
        rises, falls = follows
        self._loose = loose
        self._highs, self._lows = np.flatnonzero(rises & can_bound), np.flatnonzero(falls & can_bound)
        self.sums = [make(output, 1) for output in self._highs.tolist()]
        self.sums += [make(output, -1) for output in self._lows.tolist()]

    def given(self, maxima: Sequence[float]) -> Floats:
        """Shape (2, raw outputs): the lowest and the highest values, from a bound on each of `sums`."""
        ends = self._loose.copy()
        ends[1, self._highs] = maxima[: len(self._highs)]
        ends[0, self._lows] = np.negative(maxima[len(self._highs) :])
        return ends


def _level_bounds(grid: Grid, trees: CellTrees, score: Score, side: int) -> _RawBounds:
    make = partial(output_sum, grid, trees, side)
    return _RawBounds(raw_range(score.model), score.follows, ~is_linear(score.model), make)


def level_goal(grid: Grid, trees: CellTrees, score: Score) -> Goal:
    """The goal whose value is the score of the grid's first model."""
    if score.rising:
        return Rising(one_side_sum(grid, trees, 0, score.rising[0]), score.rising[1])
    raw = _level_bounds(grid, trees, score, 0)
    return Mixed(raw.sums, lambda maxima: score.highest(*raw.given(maxima)))


def _raw_change(
    subtract: Subtraction, scores: Sequence[Score], weights: Sequence[Floats], shift: float = 0.0
) -> TreeSum:
    """The sum that is `weights[1] @ raw` of the second side, less `weights[0] @ raw` of the first, plus
    `shift`.
    """
    before, after = (leaf_terms(one.model, own) for one, own in zip(scores, weights, strict=True))
    bases = [own @ one.outputs.base for one, own in zip(scores, weights, strict=True)]
    return subtract(before, after, float(bases[1] - bases[0] + shift))


def change_goal(
    grid: Grid,
    trees: CellTrees,
    before: Score,
    after: Score,
    subtract: Subtraction,
    loose_change: Floats | None = None,
) -> Goal:
    """The goal whose value is the second side's score, `after`, less the first side's, `before`.

    `loose_change`, of shape (2, raw outputs), has any bounds that are known on the raw outputs' changes.
    """
    first, second = before.form, after.form
    if not (first and second and first.outer == second.outer):
        return _mixed_change(grid, trees, before, after, subtract, loose_change)
    change = _raw_change(
        subtract, (before, after), (first.weights, second.weights), second.shift - first.shift
    )
    if first.is_linear:
        return Rising(change)
    after_sum = one_side_sum(grid, trees, 1, second.weights, second.shift)
    negated_before_sum = one_side_sum(grid, trees, 0, -first.weights, -first.shift)
    return SigmoidChange([change, after_sum, negated_before_sum], first.scale)


def _mixed_change(
    grid: Grid, trees: CellTrees, before: Score, after: Score, subtract: Subtraction, loose: Floats | None
) -> Mixed:
    """Bound each side's raw outputs and, if both sides score them alike, their changes too."""
    count = after.outputs.count
    is_alike = are_equal(
        (before.outputs.count, before.outputs.steps, before.weights),
        (count, after.outputs.steps, after.weights),
    )

    def change_of(output: int, sign: int) -> TreeSum:
        weights = np.where(np.arange(count) == output, sign, 0.0)
        return _raw_change(subtract, (before, after), (weights, weights))

    loose = np.tile([[-np.inf], [np.inf]], count) if loose is None else loose
    can_bound = is_sum(before.model) & is_sum(after.model) if is_alike else np.zeros(count, dtype=bool)
    changes = _RawBounds(loose, after.follows, can_bound, change_of)
    first, second = _level_bounds(grid, trees, -before, 0), _level_bounds(grid, trees, after, 1)
    first_start, second_start = len(changes.sums), len(changes.sums) + len(first.sums)

    def bounding(maxima: Sequence[float]) -> float:
        raw_before, raw_after = (
            first.given(maxima[first_start:second_start]),
            second.given(maxima[second_start:]),
        )
        if is_alike:
            return most_change([after], Change(raw_before, raw_after, changes.given(maxima[:first_start])))
        return after.highest(*raw_after) + (-before).highest(*raw_before)

    return Mixed([*changes.sums, *first.sums, *second.sums], bounding)


def most_change(scores: Sequence[Score], change: Change) -> float:
    """A bound on how far any of one model's scores can rise, from bounds on its raw outputs and
    their change."""
    by = change_through(scores[0].outputs.steps, change).by
    return max(_highest(step_weights(score.outputs, score.weights)[0], *by) for score in scores)
