"""Goals for the search: a score's level, or its change from one side of the grid to the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from treedump.solver.sums import TreeSum, leaf_terms, output_sum, sum_of
from treedump.space.grid import Grid

Subtraction: TypeAlias = Callable[[Floats, Floats, float], TreeSum]
"""From the leaf terms of the two sides, and a constant, the second side's sum less the first's."""


@dataclass(frozen=True, eq=False)
class Score:
    """`weights @ outputs.scores(raw)`, for one model. Mostly that is one column, or its negation."""

    model: Model
    outputs: Outputs
    """The model's own or, for a question about raw outputs, those without any steps."""
    weights: Floats

    def __neg__(self) -> "Score":
        return replace(self, weights=-self.weights)

    def at(self, grid: Grid, cells: Ints, side: int = 0) -> Floats:
        """By real prediction, for rows of cells."""
        return self.of_raw(grid.raw(cells, side))

    def of_raw(self, raw: Floats) -> Floats:
        return np.asarray(self.outputs.scores(raw)[:, self._read] @ self.weights[self._read])

    @cached_property
    def _read(self) -> Ints:
        return np.flatnonzero(self.weights)

    def highest(self, low: Floats, high: Floats) -> float:
        """A bound, while each raw output stays between its two ends."""
        return _highest(self.weights, *self.outputs.bounds(low, high))

    @cached_property
    def follows(self) -> tuple[Flags, Flags]:
        """Per raw output: whether the score can rise with it, and whether it can fall."""
        slopes = self.outputs.slopes()[:, self._read] * self.weights[self._read]
        return np.asarray(~(slopes <= 0).all(axis=1)), np.asarray(~(slopes >= 0).all(axis=1))

    @cached_property
    def form(self) -> Form | None:
        """Its formula, if it has one in which only sums of constant leaves count."""
        form = form_of(self.outputs, self.weights)
        return form if form and is_sum(self.model)[form.weights != 0].all() else None

    @cached_property
    def rising(self) -> tuple[Floats, Callable[[Floats], Floats]] | None:
        """Weights of the raw outputs, and the score as a function of their sum, if that never falls."""
        if form := self.form:
            return form.weights, lambda total: form.apply(total + form.shift)
        weights = self.follows[0].astype(np.float64) - self.follows[1]
        if np.sum(self.follows) != 1 or not is_sum(self.model)[weights != 0].all():
            return None
        return weights, lambda total: self.of_raw(total[:, None] * weights)


def _highest(weights: Floats, low: Floats, high: Floats) -> float:
    return float(weights[weights > 0] @ high[weights > 0] + weights[weights < 0] @ low[weights < 0])


def score_of(model: Model, column: int, *, is_raw: bool = False) -> Score:
    outputs = (
        Outputs(base=model.outputs.base, aggregation=model.outputs.aggregation) if is_raw else model.outputs
    )
    return Score(
        model,
        outputs,
        (np.arange(len(outputs.score_names)) == column % len(outputs.score_names)).astype(np.float64),
    )


def _by_output(model: Model, flag: Callable[[Model], bool]) -> Flags:
    members = model.member_models
    return np.repeat([flag(one) for one in members], [one.outputs.count for one in members])


def is_linear(model: Model) -> Flags:
    """Per raw output: linear leaves feed it, so no bound holds."""
    return _by_output(model, lambda member: member.trees.linear is not None)


def is_sum(model: Model) -> Flags:
    """Per raw output: it is a weighted sum of constant leaves."""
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


class _Ends:
    """Bounds on raw outputs or on their changes, each of which some sum of trees keeps up to date."""

    def __init__(
        self,
        loose: Floats,
        follows: tuple[Flags, Flags],
        can_bound: Flags,
        make: Callable[[int, int], TreeSum],
    ) -> None:
        self._loose, (rises, falls) = loose, follows
        self._highs, self._lows = np.flatnonzero(rises & can_bound), np.flatnonzero(falls & can_bound)
        self.sums = [make(one, 1) for one in self._highs.tolist()] + [
            make(one, -1) for one in self._lows.tolist()
        ]

    def given(self, maxima: Sequence[float]) -> Floats:
        ends = self._loose.copy()
        ends[1, self._highs], ends[0, self._lows] = (
            maxima[: len(self._highs)],
            np.negative(maxima[len(self._highs) :]),
        )
        return ends


def _level_ends(grid: Grid, trees: CellTrees, score: Score, side: int) -> _Ends:
    def make(output: int, sign: int) -> TreeSum:
        return output_sum(grid, trees, side, output, sign)

    return _Ends(raw_range(score.model), score.follows, ~is_linear(score.model), make)


def _one_side(grid: Grid, trees: CellTrees, side: int, weights: Floats, shift: float = 0.0) -> TreeSum:
    model = grid.models[side]
    values = [leaf_terms(model, weights) if one == side else None for one in range(len(grid.models))]
    return sum_of(grid, trees, values, float(weights @ model.outputs.base + shift))


def level_goal(grid: Grid, trees: CellTrees, score: Score) -> Goal:
    if score.rising:
        return Rising(_one_side(grid, trees, 0, score.rising[0]), score.rising[1])
    ends = _level_ends(grid, trees, score, 0)
    return Mixed(ends.sums, lambda maxima: score.highest(*ends.given(maxima)))


def raw_change(
    subtract: Subtraction, scores: Sequence[Score], weights: Sequence[Floats], shift: float = 0.0
) -> TreeSum:
    """`weights[1] @ raw` of the second side, less `weights[0] @ raw` of the first."""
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
    """The second side's score less the first's. `loose_change` bounds the raw outputs' changes."""
    first, second, scores = before.form, after.form, (before, after)
    if (
        first
        and second
        and (first.is_linear, first.scale, first.offset) == (second.is_linear, second.scale, second.offset)
    ):
        change = raw_change(subtract, scores, (first.weights, second.weights), second.shift - first.shift)
        if first.is_linear:
            return Rising(change)
        after_sum = _one_side(grid, trees, 1, second.weights, second.shift)
        return SigmoidChange(
            [change, after_sum, _one_side(grid, trees, 0, -first.weights, -first.shift)], first.scale
        )

    levels, count = (
        [_level_ends(grid, trees, -before, 0), _level_ends(grid, trees, after, 1)],
        after.outputs.count,
    )
    is_alike = are_equal(
        (before.outputs.count, before.outputs.steps, before.weights),
        (count, after.outputs.steps, after.weights),
    )

    def make(output: int, sign: int) -> TreeSum:
        return raw_change(subtract, scores, [sign * (np.arange(count) == output).astype(np.float64)] * 2)

    loose = np.tile([[-np.inf], [np.inf]], count) if loose_change is None else loose_change
    can_bound = is_sum(before.model) & is_sum(after.model) if is_alike else np.zeros(count, dtype=bool)
    parts = [_Ends(loose, after.follows, can_bound, make), *levels]
    starts = np.cumsum([0, *(len(part.sums) for part in parts)]).tolist()

    def bounding(maxima: Sequence[float]) -> float:
        by, low, high = (
            part.given(maxima[start:stop])
            for part, start, stop in zip(parts, starts, starts[1:], strict=False)
        )
        if is_alike:
            return most_change([after], Change(low, high, by))
        return after.highest(*high) + (-before).highest(*low)

    return Mixed([one for part in parts for one in part.sums], bounding)


def most_change(scores: Sequence[Score], change: Change) -> float:
    """How far any of one model's scores can rise, given bounds on its raw outputs."""
    by = change_through(scores[0].outputs.steps, change).by
    return max(_highest(step_weights(score.outputs, score.weights)[0], *by) for score in scores)
