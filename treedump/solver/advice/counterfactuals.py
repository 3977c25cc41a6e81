"""The answers of `counterfactual`: from each of the caller's rows to a question for the search, and back."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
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
from treedump.solver.advice.answers import Counterfactuals
from treedump.solver.advice.costs import Rules, choices_for, is_stand_in, step_for_few
from treedump.solver.advice.crossing import Crossing
from treedump.solver.advice.decisions import Boundary
from treedump.solver.advice.editing import Editable, editable, unlisted_labels_in, values_in
from treedump.solver.advice.nearest import Nearest, nearest, with_derived_held
from treedump.solver.advice.trial import by_trial, drawn_back
from treedump.solver.bounds import budget_of
from treedump.solver.cell_trees import cell_trees
from treedump.solver.scores import Score, level_goal
from treedump.solver.search import Budget, Goal
from treedump.space.grid import formula_inputs, gridded_features, raw_or_nan
from treedump.space.readings import Reading

_BELOW_A_TIE = 1e-9
"""A goal must exceed its level, but a tie may change a decision. So the level is lowered by this share."""
_FEWEST_USUAL_ROWS = 100
"""Fewer rows than this do not say which values are usual."""


class _Answer(NamedTuple):
    values: Floats
    """One for each input feature of the grid."""
    cost: float
    proved: bool


class Adviser:
    """Finds counterfactuals for batches of rows. The arguments are those of `treedump.counterfactual`.

    The grid and the leaf tables are made once, at the first batch, whose columns may say where labels belong.
    """

    def __init__(
        self,
        boundary: Boundary,
        rules: Rules,
        data: Dataset | None,
        *,
        cost: Literal["distance", "count"],
        answers: int,
        seconds: float,
        from_class: Label | None = None,
    ) -> None:
        check_choice("cost", cost, ("distance", "count"))
        check_count("answers", answers)
        self.boundary, self._rules, self._data = boundary, rules, data
        self._is_count, self._n_answers, self._seconds = cost == "count", answers, budget_of(seconds).seconds
        self._model, self._goals = boundary.model, dict[int, list[tuple[Goal, float]]]()
        for name in rules.steps if isinstance(rules.steps, Mapping) else ():
            feature = feature_position(name, self._model.feature_names, self._model.provenance.source)
            if self._model.features.labels(feature) is not None:
                raise UsageError(
                    f"{self._model.feature_names[feature]!r} has labels, not numbers, so it takes no step."
                )
        features = gridded_features(self._model)
        self._inputs = features[features < self._model.features.count]
        self._only_side = None if from_class is None else boundary.side_named(from_class)
        self._is_ready, self.has_few_rows, self.n_rows_in_batch = False, False, 0

    def _prepare(self, model: Model) -> None:
        rules, values = self._rules, values_in(model, self._data, self._inputs) if self._data else {}
        self.has_few_rows = rules.may_be_few and any(len(one) < _FEWEST_USUAL_ROWS for one in values.values())
        if self.has_few_rows:
            steps = {feature: step_for_few(Reading(model, feature), own) for feature, own in values.items()}
            rules, values = replace(rules, steps={**steps, **rules.steps}), {}
        unlisted = unlisted_labels_in(model, self._data, self._inputs) if self._data else {}
        self._grid, self._choices = choices_for(model, rules, values, unlisted)
        self._model, self._trees, self._is_ready = model, cell_trees(self._grid), True
        self._is_in_formula = np.isin(self._grid.features(), formula_inputs(model)).repeat(self._grid.n_cells)

    def advise_in_parts(self, batch: Dataset, n_rows: int) -> Iterator[Counterfactuals]:
        """The answers for a batch, `n_rows` of its rows at a time. There is at least one part."""
        self._model.read_rows(batch)  # Refuses what the library would.
        self._table = table = editable(self._model, batch)
        if not self._is_ready:
            self._prepare(table.model)
        given = table.values(self._inputs)
        chosen, self.n_rows_in_batch = np.arange(len(given)), len(given)
        if self._only_side is not None:
            chosen = chosen[
                self.boundary.sides(raw_or_nan(self._model, self._seen(given))) == self._only_side
            ]
        starts = range(0, max(len(chosen), 1), n_rows)
        for start in track(starts, "Searching", len(starts)):
            yield self._advise(table, given, chosen[start:][:n_rows].tolist())

    def columns_of(self, found: Counterfactuals) -> dict[str, NDArray[Any]]:
        """The feature columns of answers to the last batch, as floats or text, so that all batches' types
        agree.
        """
        features, columns = self._model.features, {}
        for feature, position in sorted(self._table.columns.items()):
            column = found.rows.iloc[:, position]
            is_number = feature in self._inputs and features.labels(feature) is None
            texts = np.array([None if pd.isna(one) else cell_text(one) for one in column], dtype=object)
            columns[features.name(feature)] = (
                column.to_numpy(np.float64, na_value=np.nan) if is_number else texts
            )
        return columns

    def _advise(self, table: Editable, given: Floats, chosen: list[int]) -> Counterfactuals:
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
        """The rows at `positions` with their changed `values` written in, and each row's `changes`."""
        rows, changes = table.frame.iloc[positions].copy(), [dict[str, tuple[Any, Any]]() for _ in positions]
        for slot in np.flatnonzero(is_changed.any(axis=0)).tolist():
            axis, feature = self._grid.axes[slot], int(self._inputs[slot])
            which = np.flatnonzero(is_changed[:, slot])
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
        """The rows as the splits see them, from the values of the grid's input features."""
        seen = given.copy()
        for slot, axis in enumerate(self._grid.axes[: len(self._inputs)]):
            domain = axis.readings[0].domain
            if domain.categories or domain.marker or domain.fill is not None:
                seen[:, slot] = axis.readings[0].read(given[:, slot])
        return Rows(in_precision(seen, self._model.trees.precision), self._inputs)

    def _answers(self, given: Floats) -> Iterator[_Answer]:
        """One row's answers, of which there is at least one. None changes all the features that an earlier
        one does.
        """
        question, values = self._question(given)
        budget, n_inputs, grid = Budget(self._seconds), len(self._inputs), self._grid
        pairs = zip(self._choices, given, strict=False)
        unlisted = min((choices.unlisted for choices, value in pairs if not np.isnan(value)), default=np.inf)
        for number in range(self._n_answers):
            row, proved = self._cheapest(question, unlisted, budget)
            if row is None:
                if number == 0:
                    yield _Answer(given, np.inf, proved)
                return
            is_changed = row != question.own
            cost = is_changed.sum() if self._is_count else question.cost_of(row)
            yield _Answer(values[grid.first_cell + row][:n_inputs], float(cost), proved)
            question = replace(question, avoided=(*question.avoided, is_changed))

    def _cheapest(self, question: Crossing, unlisted: float, budget: Budget) -> Nearest:
        """The cheapest row that crosses.

        The exact search cannot move a feature that a formula reads, so it holds those still, and they are
        moved only by trial. An answer is then proved only if it costs no more than the cheapest such move,
        nor than the cheapest change that no cell stands for, which costs `unlisted`.
        """
        distance, is_linear = question.cost, self._model.trees.linear is not None
        is_held = self._is_in_formula & (distance > 0)
        unsearched = min(unlisted, distance[is_held].min(initial=np.inf))
        if self._is_count:
            question = replace(question, cost=np.where(np.isfinite(distance), np.sign(distance), np.inf))
            unsearched = 1.0 if unsearched < np.inf else np.inf
        needs_trial = is_linear or np.isfinite(distance[is_held]).any()
        row, proved = by_trial(question) if needs_trial else None, False
        if needs_trial and not is_linear:
            row = with_derived_held(question, row, budget.share(0.5))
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
        """One row's question, and the value that the row would take in each cell of the grid."""
        grid, boundary = self._grid, self.boundary
        row, derived = self._with_derived(given)
        own, values, costs = np.empty(len(grid), np.int64), *np.empty((2, len(grid.oddness)))
        for slot, value in enumerate(np.append(given, derived)[:, None]):
            axis, first = grid.axes[slot], grid.first_cell[slot]
            own[slot], cells = axis.cells_of(value)[0], slice(first, first + len(axis))
            values[cells], costs[cells] = self._choices[slot].from_value(float(value[0]), int(own[slot]))
            if is_stand_in(axis.readings[0], value)[0]:  # A value that is not known cannot be changed.
                costs[cells] = np.where(costs[cells] > 0, np.inf, 0)
        side = int(boundary.sides(self._model.predictor.raw(row))[0])
        ways = boundary.ways_out(side)

        def margins(rows: Ints) -> tuple[Floats, Flags]:
            seen = self._seen(values[grid.first_cell + rows][:, : len(given)])
            return boundary.margins(raw_or_nan(self._model, seen), side, ways)

        def derive(cells: Ints) -> Ints:
            _, numbers = self._with_derived(values[grid.first_cell + cells][: len(given)])
            pairs = zip(grid.axes[len(given) :], numbers[:, None], strict=True)
            return np.concatenate([cells[: len(given)], *(axis.cells_of(number) for axis, number in pairs)])

        return Crossing(grid, own, costs, self._goals_of(side, ways), margins, derive), values

    def _with_derived(self, given: Floats) -> tuple[Rows, Floats]:
        """One row as the splits see it, and the values of the grid's derived features in it."""
        row = with_derived(self._seen(given[None]), self._model.features)
        return row, row.values[0, row.positions(self._grid.features()[len(given) :])]

    def _goals_of(self, side: int, ways: list[tuple[Score, float]]) -> list[tuple[Goal, float]]:
        """The goals and levels for leaving a side. They are laid out once, for all the rows on that side."""
        if side not in self._goals:
            self._goals[side] = [
                (level_goal(self._grid, self._trees, score), level - _BELOW_A_TIE * abs(level or 1))
                for score, level in ways
            ]
        return self._goals[side]


def _cost(question: Crossing, row: Ints | None) -> float:
    return np.inf if row is None else float(question.cost_of(row))


def counterfactuals(adviser: Adviser, rows: Dataset) -> Counterfactuals:
    """The answers for all the rows, in one result."""
    parts, n_before = [], 0
    for batch in batches_of(adviser.boundary.model, rows):
        (part,) = adviser.advise_in_parts(batch, sys.maxsize)
        parts.append(replace(part, positions=part.positions + n_before))
        n_before += adviser.n_rows_in_batch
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
    """The rows in batches, to be answered in turn by one thread, as an adviser serves one search at
    a time."""
    return model.map_batches(lambda batch: batch, rows)
