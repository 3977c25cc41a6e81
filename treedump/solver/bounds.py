"""The answers of `score_range` and `largest_move`: from the caller's arguments to the search, and back."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from treedump.arguments import check_choice, feature_position
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Ints, Label
from treedump.solver.cell_trees import cell_trees
from treedump.solver.extremes import PROOF_TOLERANCE, Optimum, highest, largest_change
from treedump.solver.scores import Score, score_of
from treedump.solver.search import Budget
from treedump.solver.two_sides import loose_moves, move_sides
from treedump.space.examples import example_rows, filler_row
from treedump.space.grid import Grid
from treedump.space.readings import Hash
from treedump.space.within import Within, grid_within, limits_of
from treedump.text import quoted


@dataclass(frozen=True, kw_only=True)
class Extreme:
    """The most extreme value that a search found, and how far beyond it the truth could lie."""

    found: float
    """The value that `rows` give."""
    bound: float
    """No input goes beyond this."""
    proved: bool
    """Whether `found` and `bound` are within 1e-4 of each other."""
    rows: list[dict[str, Any]]
    """Inputs, as dicts by feature: one for a score or a gap, and for a move the lower and then the higher."""

    @staticmethod
    def of(found: float, bound: float, rows: list[dict[str, Any]]) -> "Extreme":
        """An `Extreme` of plain floats, which is proved if the two are close enough."""
        found, bound = float(found) + 0.0, float(bound) + 0.0  # Adding 0 turns -0.0 into 0.0.
        return Extreme(found=found, bound=bound, proved=abs(bound - found) <= PROOF_TOLERANCE, rows=rows)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as a dict."""
        return asdict(self)


@dataclass(frozen=True)
class ScoreRange:
    """The range of a score over all inputs."""

    low: Extreme
    """The lowest score, as an `Extreme`."""
    high: Extreme
    """The highest score."""


def budget_of(seconds: object) -> Budget:
    """The budget for a caller's `seconds`, which is checked."""
    if not isinstance(seconds, Real) or not float(seconds) >= 0:
        raise UsageError(f"seconds must be a number that is at least 0, not {seconds!r}.")
    return Budget(float(seconds))


def chosen_score(model: Model, output: str, label: Label | None) -> Score:
    """The score or raw output that `label` names, or else the last one."""
    check_choice("a kind of output", output, ("score", "raw"))
    is_raw = output == "raw"
    model.require("raw" if is_raw else "score")
    names = model.output_names("raw" if is_raw else "score")
    if label is not None and str(label) not in names:
        kind = "raw output" if is_raw else "score"
        raise UsageError(
            f"{model.provenance.source}: the model has no {kind} for {label!r}. It has {quoted(names)}."
        )
    return score_of(model, -1 if label is None else names.index(str(label)), is_raw=is_raw)


def find_score_range(score: Score, within: Within | None, seconds: float) -> ScoreRange:
    """What `treedump.score_range` returns.

    The lowest score gets half of the time, and the highest the rest.
    """
    budget, whole = budget_of(seconds), grid_within(score.model, limits_of(score.model, within))

    def top(signed: Score, grid: Grid, budget: Budget) -> Optimum:
        best = highest(grid, cell_trees(grid), signed, budget)
        return replace(best, row=best.row[None])

    negated = _answer(whole, partial(top, -score), budget.share(0.5))
    high = _answer(whole, partial(top, score), budget)
    return ScoreRange(Extreme.of(-negated.found, -negated.bound, negated.rows), high)


def find_largest_move(score: Score, feature: str | int, within: Within | None, seconds: float) -> Extreme:
    """What `treedump.largest_move` returns."""
    model, budget = score.model, budget_of(seconds)
    position = feature_position(feature, model.feature_names, model.provenance.source)

    def move(grid: Grid, budget: Budget) -> Optimum:
        sides = move_sides(grid, slot := int(grid.features().searchsorted(position)))
        best = largest_change(sides, [score], loose_moves(grid)[slot], budget)
        return replace(best, row=sides.pair(best.row))

    return _answer(grid_within(model, limits_of(model, within), also=[position]), move, budget)


def _answer(grid: Grid, solve: Callable[[Grid, Budget], Optimum], budget: Budget) -> Extreme:
    """Solve a question on a grid, and put the answer in the caller's terms.

    A label of which the file keeps only the hash counts for the bound, but no row could show it. So the rows
    come from a second search, without such labels.
    """
    is_hash = [np.array([isinstance(label, Hash) for label in axis.labels or ()]) for axis in grid.axes]
    has_hashes = any(flags.any() for flags in is_hash)
    best = solve(grid, budget.share(0.5) if has_hashes else budget)
    if has_hashes:
        axes = (
            axis.keeping(~flags) if flags.any() else axis
            for axis, flags in zip(grid.axes, is_hash, strict=True)
        )
        shown = solve(grid := Grid(grid.models, axes), budget)
        best = replace(shown, bound=max(best.bound, shown.found))
    return Extreme.of(best.found, best.bound, _spelled(grid, best.row))


def _spelled(grid: Grid, cells: Ints) -> list[dict[str, Any]]:
    """A whole input row for each row of cells."""
    features, held = grid.models[0].features, grid.features().tolist()
    names = {slot: features.name(feature) for slot, feature in enumerate(held) if feature < features.count}
    filler = filler_row(features, features.all_names())
    return [filler | row for row in example_rows(grid, cells, names)]
