"""The answers of `score_range` and `largest_move`, in the caller's terms."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from treedump.arguments import check_choice, feature_position, suggestion
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Ints, Label
from treedump.solver.cell_trees import cell_trees
from treedump.solver.extremes import MEETS, Optimum, highest, largest_change
from treedump.solver.scores import Score, score_of
from treedump.solver.search import Budget
from treedump.solver.two_sides import loose_moves, move_sides
from treedump.space.examples import example_rows, filler_row
from treedump.space.grid import Grid
from treedump.space.readings import Hash
from treedump.space.within import Within, grid_within, limits_of


@dataclass(frozen=True, kw_only=True)
class Extreme:
    """The most extreme value that a search found, and how far beyond it the truth could lie."""

    found: float
    bound: float
    """No input goes beyond it."""
    proved: bool
    """`found` and `bound` meet, to 1e-4."""
    rows: list[dict[str, Any]]
    """Inputs that give `found`: one for a score or a gap, and for a move the lower and then the higher."""

    @staticmethod
    def of(found: float, bound: float, rows: list[dict[str, Any]]) -> "Extreme":
        found, bound = float(found), float(bound)
        return Extreme(found=found + 0.0, bound=bound + 0.0, proved=abs(bound - found) <= MEETS, rows=rows)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class ScoreRange:
    low: Extreme
    high: Extreme


def budget_of(seconds: object) -> Budget:
    if not isinstance(seconds, Real) or not float(seconds) >= 0:
        raise UsageError(f"seconds must be a number that is at least 0, not {seconds!r}.")
    return Budget(float(seconds))


def chosen_score(model: Model, output: str, label: Label | None) -> Score:
    """The last score or raw output, or else the one that `label` names."""
    check_choice("a kind of output", output, ("score", "raw"))
    is_raw = output == "raw"
    model.require("raw" if is_raw else "score")
    names = model.output_names("raw" if is_raw else "score")
    if label is not None and str(label) not in names:
        kind = "raw output" if is_raw else "score"
        raise UsageError(
            f"{model.provenance.source}: there is no {kind} for {label!r}.{suggestion(label, names)}"
        )
    return score_of(model, -1 if label is None else names.index(str(label)), is_raw=is_raw)


def find_score_range(score: Score, within: Within | None, seconds: float) -> ScoreRange:
    budget, whole = budget_of(seconds), grid_within(score.model, limits_of(score.model, within))

    def top(signed: Score, grid: Grid, budget: Budget) -> Optimum:
        best = highest(grid, cell_trees(grid), signed, budget)
        return replace(best, row=best.row[None])

    low, high = (
        _answer(whole, partial(top, -score), budget.share(0.5)),
        _answer(whole, partial(top, score), budget),
    )
    return ScoreRange(Extreme.of(-low.found, -low.bound, low.rows), high)


def find_largest_move(score: Score, feature: str | int, within: Within | None, seconds: float) -> Extreme:
    model, budget = score.model, budget_of(seconds)
    position = feature_position(feature, model.feature_names, model.provenance.source)

    def move(grid: Grid, budget: Budget) -> Optimum:
        sides = move_sides(grid, slot := int(grid.features().searchsorted(position)))
        best = largest_change(sides, [score], loose_moves(grid)[slot], budget)
        return replace(best, row=sides.pair(best.row))

    return _answer(grid_within(model, limits_of(model, within), also=[position]), move, budget)


def _answer(grid: Grid, solve: Callable[[Grid, Budget], Optimum], budget: Budget) -> Extreme:
    """A label of which the file keeps only the hash counts for the bound, but no row could show it."""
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
    features, held = grid.models[0].features, grid.features().tolist()
    names = {slot: features.name(feature) for slot, feature in enumerate(held) if feature < features.count}
    filler = filler_row(features, features.all_names())
    return [filler | row for row in example_rows(grid, cells, names)]
