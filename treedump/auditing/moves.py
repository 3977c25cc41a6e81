"""How far one feature alone can move the score, for the checks that say so."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treedump.auditing.findings import Row
from treedump.auditing.real_rows import RealRows
from treedump.auditing.subject import Subject, most_moved
from treedump.schema import Floats, Ints
from treedump.solver.extremes import MEETS, largest_change, loose_move
from treedump.solver.random_search import largest_moves
from treedump.solver.scores import raw_range
from treedump.solver.search import Budget
from treedump.solver.two_sides import loose_moves, move_sides

_MOST_BOUNDED_ALONE = 100
_MOST_SEARCHED_SCORES = 4
_TELLING_SHARE = 0.99
_REAL_ROWS, _REAL_VALUES = 200, 12


@dataclass(frozen=True, eq=False)
class Move:
    found: float
    bound: float
    pair: Ints
    """Two rows of cells that give `found`."""

    @property
    def is_proved(self) -> bool:
        return self.bound - self.found <= MEETS


@dataclass(frozen=True, eq=False)
class Shown:
    """A move as a finding tells it."""

    size: float
    rows: tuple[Row, ...]
    words: str
    """Such as "the score by 0.2, from 0.1 to 0.3"."""


@dataclass(frozen=True, eq=False)
class MoveFinder:
    subject: Subject

    @cached_property
    def _raw(self) -> Floats:
        return loose_moves(self.subject.grid)

    @cached_property
    def by_reach(self) -> Ints:
        """The slots of the input features that are read, those that could move the raw outputs most first."""
        slots, subject = np.argsort(-self._raw.max(axis=1), kind="stable"), self.subject
        return slots[subject.is_read[slots] & (subject.features[slots] < subject.model.features.count)]

    @cached_property
    def loose_bounds(self) -> Floats:
        """Per slot. Of very many features, the lesser ones share a bound unless the score has a formula."""
        scores, ends = self.subject.scores, raw_range(self.subject.model)
        alone, others = np.split(self.by_reach, [_MOST_BOUNDED_ALONE])
        bounds = np.full(len(self._raw), loose_move(scores, ends, self._raw[others].max(axis=0, initial=0)))
        bounds[alone] = [loose_move(scores, ends, self._raw[slot]) for slot in alone]
        if len(scores) == 1 and (form := scores[0].form):
            by = self._raw[others][:, form.weights != 0] @ abs(form.weights[form.weights != 0])
            bounds[others] = np.minimum(bounds[others], form.apply(by / 2) - form.apply(-by / 2))
        return bounds

    def climbed(self, slots: Ints) -> list[Move]:
        """What hill climbing finds, under the loose bounds."""
        pairs, found = largest_moves(self.subject.boxes, slots, self.subject.distance)
        return [
            Move(float(size), max(size, self.loose_bounds[slot]), pair)
            for slot, size, pair in zip(slots, found, pairs, strict=True)
        ]

    @property
    def can_search(self) -> bool:
        return len(self.subject.scores) <= _MOST_SEARCHED_SCORES

    def searched(self, slot: int, budget: Budget, start: Move | None = None) -> Move:
        subject = self.subject
        sides = move_sides(subject.grid, slot, subject.boxes.left_cells)
        row = None
        if start is not None:  # The search wants the lower score first.
            scores = subject.score(subject.grid.rows(start.pair))
            column = most_moved(np.ptp(scores, axis=0))
            row = sides.joined(start.pair[np.argsort(scores[:, column], kind="stable")])
        best = largest_change(sides, subject.scores, self._raw[slot], budget, row)
        return Move(best.found, best.bound, sides.pair(best.row))

    def shown(self, slot: int, move: Move, real: RealRows | None) -> Shown:
        """The largest move of a real row to another real value, if there is one; else the move itself."""
        subject = self.subject
        rows, scores = None, subject.score(subject.grid.rows(move.pair))
        if real is not None:
            held = real.held_cells(slot)
            sweep = real.sweep(
                slot, held[np.unique(np.linspace(0, len(held) - 1, _REAL_VALUES).astype(int))], _REAL_ROWS
            )
            swept = subject.linked(sweep.raw.reshape(-1, sweep.raw.shape[2])).reshape(
                *sweep.raw.shape[:2], -1
            )
            sizes = np.nan_to_num(abs(swept[:, 1:] - swept[:, :1]).max(axis=2))
            row, at = divmod(int(sizes.argmax()), len(sweep.cells))
            if sizes[row, at] > 0:
                rows, scores = real.changed(row, slot, int(sweep.cells[at])), swept[row, [0, 1 + at]]
        column = most_moved(np.ptp(scores, axis=0))
        before, after = scores[:, column].tolist()
        whose = "" if rows is None else " in one of these rows"
        words = f"{subject.score_names[column]} by {abs(after - before):.4g}{whose}"
        words += f", from {before:.4g} to {after:.4g}"
        return Shown(abs(after - before), subject.examples(move.pair) if rows is None else rows, words)

    def limit_text(self, move: Move, shown: Shown) -> str:
        """A sentence on how much further any input could go, unless that is about the score's whole span."""
        if move.is_proved:
            is_shown = move.found - shown.size <= MEETS
            return (
                " No input moves it further." if is_shown else f" The most for any input is {move.found:.4g}."
            )
        anything = np.full(self._raw.shape[1], np.inf)
        span = max(
            one.highest(-anything, anything) + (-one).highest(-anything, anything)
            for one in self.subject.scores
        )
        return (
            f" It provably cannot move it by more than {move.bound:.4g}."
            if move.bound < _TELLING_SHARE * span
            else ""
        )
