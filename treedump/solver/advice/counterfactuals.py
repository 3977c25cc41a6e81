"""The answers of `counterfactual`: from the caller's rows to questions for the search, and back."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.arguments import check_choice, check_count, feature_position
from treedump.data.dataset import Dataset
from treedump.data.numbers import cell_text
from treedump.engine.rows import Rows, in_precision, with_derived
from treedump.errors import UsageError
from treedump.model import Model
from treedump.progress import track
from treedump.schema import Flags, Floats, Ints, Label
from treedump.solver.advice.costs import Rules, choices_for, is_stand_in, step_for_few
from treedump.solver.advice.decisions import Boundary
from treedump.solver.advice.editing import Editable, editable, given_values
from treedump.solver.advice.nearest import Crossing, Nearest, by_trial, drawn_back, nearest
from treedump.solver.bounds import budget_of
from treedump.solver.cell_trees import cell_trees
from treedump.solver.scores import Score, level_goal
from treedump.solver.search import Budget, Goal
from treedump.space.grid import formula_inputs, gridded_features, raw_or_nan
from treedump.space.readings import Reading

_BELOW_A_TIE = 1e-9
_FEWEST_USUAL_ROWS = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Counterfactuals:
    """The result of `counterfactual`. Each array and list has an entry for each of `rows`."""

    rows: pd.DataFrame
    """The changed rows, under the index of those that were given. One without an answer is as it was."""
    cost: Floats
    """Infinite where no answer was found."""
    proved: Flags
    """No allowed change is cheaper or, where there is no answer, none crosses."""
    changes: list[dict[str, tuple[Any, Any]]]
    """For each changed feature, its old and new value."""
    scores: Floats
    """Shape (rows, 2): the score before and after. Of several classes, that of the one which now wins."""
    winners: list[Label | None]
    """That class, where three or more compete and an answer was found. Otherwise None."""
    positions: Ints
    """Which of the given rows each one answers."""

    def __repr__(self) -> str:
        n_found = np.isfinite(self.cost).sum()
        return f"<counterfactuals: {n_found:,} of {len(self.cost):,} found, {self.proved.sum():,} proved>"


class _Answer(NamedTuple):
    values: Floats
    """One for each input feature of the grid."""
    cost: float
    proved: bool


class Adviser:
    """Answers batches of rows. What the search needs of the model is worked out once, at the first."""

    def __init__(
        self,
        boundary: Boundary,
        rules: Rules,
        data: Dataset | None,
        *,
        cost: Literal["distance", "count"],
        answers: int,
        seconds: float,
    ) -> None:
        check_choice("cost", cost, ("distance", "count"))
        check_count("answers", answers)
        self.boundary, self._rules, self._data = boundary, rules, data
        self._is_count, self._n_answers, self._seconds = cost == "count", answers, budget_of(seconds).seconds
        self._model, self._goals = boundary.model, dict[int, list[tuple[Goal, float]]]()
        for name in rules.steps if isinstance(rules.steps, Mapping) else ():
            feature = feature_position(name, self._model.feature_names, self._model.provenance.source)
            if self._model.features.labels(feature) is not None:
                raise UsageError(f"{self._model.feature_names[feature]!r} has labels, so it takes no step.")
        features = gridded_features(self._model)
        self._inputs = features[features < self._model.features.count]
        self._is_ready, self.has_few_rows = False, False

    def _prepare(self, model: Model) -> None:
        rules, values = self._rules, given_values(model, self._data, self._inputs) if self._data else {}
        self.has_few_rows = rules.may_be_few and any(len(one) < _FEWEST_USUAL_ROWS for one in values.values())
        if self.has_few_rows:
            steps = {feature: step_for_few(Reading(model, feature), own) for feature, own in values.items()}
            rules, values = replace(rules, steps={**steps, **rules.steps}), {}
        self._grid, self._choices = choices_for(model, rules, values)
        self._model, self._trees, self._is_ready = model, cell_trees(self._grid), True
        self._is_in_formula = np.isin(self._grid.features(), formula_inputs(model)).repeat(self._grid.n_cells)

    def advise_in_parts(self, batch: Dataset, n_rows: int) -> Iterator[Counterfactuals]:
        """The answers for a batch, so many rows at a time. There is at least one part."""
        self._model.read_rows(batch)  # Refuses what the library would.
        self._table = table = editable(self._model, batch)
        if not self._is_ready:
            self._prepare(table.model)
        given = table.values(self._inputs)
        starts = range(0, max(len(given), 1), n_rows)
        for start in track(starts, "Searching", len(starts)):
            yield self._advise(table, given, range(len(given))[start : start + n_rows])

    def columns_of(self, found: Counterfactuals) -> dict[str, NDArray[Any]]:
        """The features in the last batch's changed rows, each with one type whatever the batch holds."""
        features, columns = self._model.features, {}
        for feature, position in sorted(self._table.columns.items()):
            column = found.rows.iloc[:, position]
            is_number = feature in self._inputs and features.labels(feature) is None
            texts = np.array([None if pd.isna(one) else cell_text(one) for one in column], dtype=object)
            columns[features.name(feature)] = (
                column.to_numpy(np.float64, na_value=np.nan) if is_number else texts
            )
        return columns

    def _advise(self, table: Editable, given: Floats, chosen: range) -> Counterfactuals:
        found = [(position, answer) for position in chosen for answer in self._answers(given[position])]
        positions = np.array([position for position, _ in found], dtype=np.intp)
        before = given[positions]
        after = np.array([answer.values for _, answer in found]).reshape(before.shape)
        is_changed = (after != before) & ~np.isnan(after)
        rows, changes = self._edited(table, positions, after, is_changed)
        raw_before, raw_after = (raw_or_nan(self._model, self._seen(one)) for one in (before, after))
        winners = zip(self.boundary.winners(raw_after), is_changed.any(axis=1), strict=True)
        return Counterfactuals(
            rows=rows,
            cost=np.array([answer.cost for _, answer in found]),
            proved=np.array([answer.proved for _, answer in found], dtype=bool),
            changes=changes,
            scores=self.boundary.shown(raw_before, raw_after),
            winners=[winner if is_found else None for winner, is_found in winners],
            positions=positions,
        )

    def _edited(
        self, table: Editable, positions: Ints, values: Floats, is_changed: Flags
    ) -> tuple[pd.DataFrame, list[dict[str, tuple[Any, Any]]]]:
        rows, changes = table.frame.iloc[positions].copy(), [dict[str, tuple[Any, Any]]() for _ in positions]
        for slot in np.flatnonzero(is_changed.any(axis=0)).tolist():
            which, axis, feature = (
                np.flatnonzero(is_changed[:, slot]),
                self._grid.axes[slot],
                int(self._inputs[slot]),
            )
            numbers = values[which, slot]
            new = (
                numbers.tolist()
                if axis.labels is None
                else [axis.labels[cell] for cell in axis.cells_of(numbers)]
            )
            for row, change in zip(which.tolist(), table.assign(rows, feature, which, new), strict=True):
                changes[row][self._model.features.name(feature)] = change
        return rows, changes

    def _seen(self, given: Floats) -> Rows:
        """As the splits see them, from the values of the grid's input features."""
        seen = given.copy()
        for slot, axis in enumerate(self._grid.axes[: len(self._inputs)]):
            domain = axis.readings[0].domain
            if domain.categories or domain.marker or domain.fill is not None:
                seen[:, slot] = axis.readings[0].read(given[:, slot])
        return Rows(in_precision(seen, self._model.trees.precision), self._inputs)

    def _answers(self, given: Floats) -> Iterator[_Answer]:
        """At least one. No later one changes all the features that an earlier one does."""
        question, values = self._question(given)
        budget, n_inputs, grid = Budget(self._seconds), len(self._inputs), self._grid
        unlisted = min(
            (one.unlisted for one, value in zip(self._choices, given, strict=False) if not np.isnan(value)),
            default=np.inf,
        )
        for number in range(self._n_answers):
            row, proved = self._cheapest(question, unlisted, budget)
            if row is None:
                yield from [] if number else [_Answer(given, np.inf, proved)]
                return
            is_changed = row != question.own
            cost = is_changed.sum() if self._is_count else question.cost_of(row)
            yield _Answer(values[grid.first_cell + row][:n_inputs], float(cost), proved)
            question = replace(question, avoided=(*question.avoided, is_changed))

    def _cheapest(self, question: Crossing, unlisted: float, budget: Budget) -> Nearest:
        """What a formula reads is held still in the exact search, and moved only by trial.

        So an answer is proved only if it costs no more than any such move, or any `unlisted` one.
        """
        distance, is_linear = question.cost, self._model.trees.linear is not None
        is_held = self._is_in_formula & (distance > 0)
        unsearched = min(unlisted, distance[is_held].min(initial=np.inf))
        if self._is_count:
            question = replace(question, cost=np.where(np.isfinite(distance), np.sign(distance), np.inf))
            unsearched = 1.0 if unsearched < np.inf else np.inf
        needs_trial = is_linear or np.isfinite(distance[is_held]).any()
        row, proved = by_trial(question) if needs_trial else None, False
        if not is_linear:
            row, proved = nearest(question.without(is_held), budget, row, _cost(question, row))
        if self._is_count and row is not None:  # Of those features' changes, take the smallest.
            is_unchanged = (row == question.own).repeat(self._grid.n_cells)
            smallest = replace(question, cost=distance).without(is_unchanged & (distance > 0))
            row = drawn_back(smallest, row) if needs_trial else row
            if not is_linear:
                row = nearest(smallest.without(is_held), budget.share(0.1), row, _cost(smallest, row)).row
        return Nearest(row, proved and bool(_cost(question, row) <= unsearched))

    def _question(self, given: Floats) -> tuple[Crossing, Floats]:
        """One row's question, and the value that it would take in each cell of the grid."""
        grid, boundary, own_row = (
            self._grid,
            self.boundary,
            with_derived(self._seen(given[None]), self._model.features),
        )
        derived = own_row.values[0, own_row.positions(grid.features()[len(given) :])]
        own, values, costs = [], list[Floats]([np.empty(0)]), list[Floats]([np.empty(0)])
        for axis, choices, value in zip(
            grid.axes, self._choices, np.append(given, derived)[:, None], strict=True
        ):
            own.append(int(axis.cells_of(value)[0]))
            nearest_values, distances = choices.from_value(float(value[0]), own[-1])
            values.append(nearest_values)
            costs.append(
                np.where(distances > 0, np.inf, 0) if is_stand_in(axis.readings[0], value)[0] else distances
            )
        by_cell, side = np.concatenate(values), int(boundary.sides(self._model.predictor.raw(own_row))[0])
        ways = boundary.ways_out(side)

        def margins(rows: Ints) -> tuple[Floats, Flags]:
            seen = self._seen(by_cell[grid.first_cell + rows][:, : len(given)])
            return boundary.margins(raw_or_nan(self._model, seen), side, ways)

        return Crossing(
            grid, np.array(own, dtype=np.int64), np.concatenate(costs), self._goals_of(side, ways), margins
        ), by_cell

    def _goals_of(self, side: int, ways: list[tuple[Score, float]]) -> list[tuple[Goal, float]]:
        if side not in self._goals:
            self._goals[side] = [
                (level_goal(self._grid, self._trees, score), level - _BELOW_A_TIE * abs(level or 1))
                for score, level in ways
            ]
        return self._goals[side]


def _cost(question: Crossing, row: Ints | None) -> float:
    return np.inf if row is None else float(question.cost_of(row))


def counterfactuals(adviser: Adviser, rows: Dataset) -> Counterfactuals:
    """The answers for all the rows, as one."""
    parts, n_before = [], 0
    for batch in batches_of(adviser.boundary.model, rows):
        (part,) = adviser.advise_in_parts(batch, sys.maxsize)
        parts.append(replace(part, positions=part.positions + n_before))
        n_before += part.positions.max(initial=-1) + 1
    if len(parts) == 1:
        return parts[0]
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("cost", "proved", "scores", "positions")
    }
    frame = pd.concat([part.rows for part in parts])
    frame = frame.set_axis(pd.Index(arrays["positions"])) if rows.is_path else frame
    return Counterfactuals(
        rows=frame,
        changes=[change for part in parts for change in part.changes],
        winners=[one for part in parts for one in part.winners],
        **arrays,
    )


def batches_of(model: Model, rows: Dataset) -> Iterator[Dataset]:
    """To be answered in turn by one thread, as an adviser's scratch space serves one search at a time."""
    return model.map_batches(lambda batch: batch, rows)
