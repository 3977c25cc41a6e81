"""How far one feature alone can move the score, for the checks `sensitivity` and `forbidden-feature`.

Hill climbing finds a large move, over all inputs, realistic or not. A quick bound comes from the trees: the
sum, over them, of the widest gap between leaves on the two sides of a split on the feature. That is often
several times too large, and linear leaves have none. The exact search closes the gap, in a tiny model or when
it is given time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treedump.auditing.findings import Row
from treedump.auditing.real_rows import RealRows, evenly_picked
from treedump.auditing.subject import Subject
from treedump.schema import Floats, Ints
from treedump.solver.extremes import PROOF_TOLERANCE, largest_change, loose_move
from treedump.solver.random_search import largest_moves
from treedump.solver.scores import raw_range
from treedump.solver.search import Budget
from treedump.solver.two_sides import loose_moves, move_sides
from treedump.text import bound_text, distinct_texts, number_text

_MOST_BOUNDED_ALONE = 100
_MOST_SEARCHED_SCORES = 4
"""The exact search takes each score in turn, so a model with more classes does not get it."""
_TINY_MODEL, _WORK_FOR_A_TINY_MODEL = 300, 1e6
"""Up to this many nodes the exact search costs next to nothing, even before its kernels are compiled."""
_WORK_PER_SECOND = 1.2e8
"""Time is given to the search as work, so that an audit finds the same on every machine."""
_WORTH_TELLING = 0.99
"""A bound above this share of the score's whole span says nothing."""
_REAL_ROWS, _REAL_VALUES = 200, 12
"""A move among the user's rows is looked for in this many rows, with this many values each."""


@dataclass(frozen=True, eq=False)
class Move:
    """The largest move of the score that was found for one feature, and a bound that no move passes."""

    found: float
    bound: float
    pair: Ints
    """Two rows of cells that give `found`."""

    @property
    def is_proved(self) -> bool:
        """Whether no input moves the score further than `found`."""
        return self.bound - self.found <= PROOF_TOLERANCE


@dataclass(frozen=True, eq=False)
class MoveExample:
    """A move as a finding tells it."""

    size: float
    rows: tuple[Row, ...]
    words: str
    """What follows "Changing it alone", such as "moves the prediction by 0.2, from 0.1 to 0.3."."""


@dataclass(frozen=True, eq=False)
class MoveFinder:
    """The searches for the moves of one model."""

    subject: Subject

    @cached_property
    def _raw_bounds(self) -> Floats:
        """Shape (slots, raw outputs): the quick bound on each move."""
        return loose_moves(self.subject.grid)

    @cached_property
    def by_reach(self) -> Ints:
        """The slots of the input features that are read, those that could move the raw outputs most first."""
        slots, subject = np.argsort(-self._raw_bounds.max(axis=1), kind="stable"), self.subject
        return slots[subject.is_read[slots] & (subject.features[slots] < subject.model.features.count)]

    @cached_property
    def loose_bounds(self) -> Floats:
        """Per slot: the quick bound on a move of the score.

        Each takes a pass through the output steps. So past the first hundred features, the rest share one
        bound, unless the score is a simple function of the raw outputs.
        """
        scores, ends = self.subject.scores, raw_range(self.subject.model)
        alone, others = np.split(self.by_reach, [_MOST_BOUNDED_ALONE])
        bounds = np.full(
            len(self._raw_bounds), loose_move(scores, ends, self._raw_bounds[others].max(axis=0, initial=0))
        )
        bounds[alone] = [loose_move(scores, ends, self._raw_bounds[slot]) for slot in alone]
        if len(scores) == 1 and (form := scores[0].form):
            by = self._raw_bounds[others][:, form.weights != 0] @ abs(form.weights[form.weights != 0])
            bounds[others] = np.minimum(bounds[others], form.apply(by / 2) - form.apply(-by / 2))
        return bounds

    def climbed(self, slots: Ints) -> list[Move]:
        """For each slot, the largest move that hill climbing finds, with its quick bound."""
        pairs, found = largest_moves(self.subject.boxes, slots, self.subject.distance)
        return [
            Move(float(size), max(size, self.loose_bounds[slot]), pair)
            for slot, size, pair in zip(slots, found, pairs, strict=True)
        ]

    @property
    def search_work(self) -> float:
        """The work that one check may give the exact search. It is 0 if there is to be no such search."""
        subject = self.subject
        if len(subject.scores) > _MOST_SEARCHED_SCORES:
            return 0
        unasked = _WORK_FOR_A_TINY_MODEL if subject.model.trees.n_nodes <= _TINY_MODEL else 0
        return max(subject.search_seconds * _WORK_PER_SECOND, unasked)

    def searched(self, slot: int, budget: Budget, start: Move | None = None) -> Move:
        """The slot's largest move and its bound, as far as the exact search gets within `budget`."""
        subject = self.subject
        sides = move_sides(subject.grid, slot, subject.boxes.left_cells)
        row = None
        if start is not None:  # The search wants the lower score first.
            scores = subject.score(subject.grid.rows(start.pair))
            column = subject.most_moved(np.ptp(scores, axis=0))
            row = sides.joined(start.pair[np.argsort(scores[:, column], kind="stable")])
        best = largest_change(sides, subject.scores, self._raw_bounds[slot], budget, row)
        return Move(best.found, best.bound, sides.pair(best.row))

    def example(self, slot: int, move: Move, real: RealRows | None) -> MoveExample:
        """The largest move of a real row to another row's value, if there is one; otherwise `move` itself."""
        subject = self.subject
        rows, scores = None, subject.score(subject.grid.rows(move.pair))
        if real is not None:
            sweep = real.sweep(slot, evenly_picked(real.held_cells(slot), _REAL_VALUES), _REAL_ROWS)
            n_rows, n_values, n_raw = sweep.raw.shape
            swept = subject.linked(sweep.raw.reshape(-1, n_raw)).reshape(n_rows, n_values, -1)
            sizes = np.nan_to_num(abs(swept[:, 1:] - swept[:, :1]).max(axis=2))
            row, at = divmod(int(sizes.argmax()), len(sweep.cells))
            if sizes[row, at] > 0:
                rows, scores = real.changed(row, slot, int(sweep.cells[at])), swept[row, [0, 1 + at]]
        column = subject.most_moved(np.ptp(scores, axis=0))
        before, after = scores[:, column].tolist()
        size, where = abs(after - before), "" if rows is None else " in one of the given rows"
        words = (
            f"moves {subject.score_names[column]} by {number_text(size)}{where}, "
            f"from {' to '.join(distinct_texts(before, after))}.{self._limit_text(move, size)}"
        )
        return MoveExample(size, subject.examples(move.pair) if rows is None else rows, words)

    def _limit_text(self, move: Move, size_shown: float) -> str:
        """A sentence on how much further any input could go, unless that is about the score's whole span."""
        if move.is_proved and move.found - size_shown <= PROOF_TOLERANCE:
            return " No input moves it further."
        if move.is_proved:
            return f" The largest move for any input is {number_text(move.found)}."
        if move.bound < _WORTH_TELLING * self._score_span:
            return f" No input moves it by more than {bound_text(move.bound)}."
        return ""

    @cached_property
    def _score_span(self) -> float:
        """The span that the output steps allow a score, whatever the trees: 1 for a probability."""
        anything = np.full(self._raw_bounds.shape[1], np.inf)
        last = self.subject.scores[-1]
        return last.highest(-anything, anything) + (-last).highest(-anything, anything)
