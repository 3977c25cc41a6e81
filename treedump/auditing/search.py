"""Hill climbing over rows of cells, for extreme scores and for the largest moves of one feature."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from treedump.auditing.subject import Subject
from treedump.progress import track
from treedump.schema import Floats, Ints, Trees

ROUNDS = 14
TRIES = 48
"""The changes that each climber tries in a round."""
_MERGES = (2, 3, 5, 8)
_CLIMBERS = 32
_MOST_RESTARTS = 4

Merit: TypeAlias = Callable[[Floats, Floats], Floats]
"""From the raw outputs at a feature's two values, how good each pair is."""


def climb(
    starts: Ints, change: Callable[[Ints, Ints], None], judge: Callable[[Ints, Ints], Floats], rounds: int
) -> tuple[Ints, Floats]:
    """Improve several climbers at once, each from the best of its `starts` (climbers, tries, state).

    `change` alters states in place, and `judge` rates them; both are also told whose each state is.
    """
    climbers = np.arange(len(starts))

    def best_of(tries: Ints) -> tuple[Ints, Floats, Floats]:
        merits = judge(tries.reshape(-1, tries.shape[2]), np.repeat(climbers, tries.shape[1]))
        merits = np.nan_to_num(merits, nan=-np.inf).reshape(tries.shape[:2])
        return tries[climbers, merits.argmax(axis=1)], merits.max(axis=1), merits

    best, merit, _ = best_of(starts)
    for _round in track(range(rounds), "Searching"):
        tries = np.repeat(best, TRIES, axis=0)
        change(tries, np.repeat(climbers, TRIES))
        tries = tries.reshape(len(best), TRIES, -1)
        # Changes that help alone often help together, which saves many rounds.
        ranking = np.argsort(-best_of(tries)[2], axis=1, kind="stable")
        merged = [best, tries[climbers, ranking[:, 0]]]
        for rank in range(1, max(_MERGES)):
            other = tries[climbers, ranking[:, rank]]
            merged.append(np.where(merged[-1] == best, other, merged[-1]))
        best, merit, _ = best_of(np.stack([merged[count] for count in (0, 1, *_MERGES)], axis=1))
    return best, merit


def _leaves_below(trees: Trees, nodes: Ints, random: np.random.Generator) -> Ints:
    nodes = nodes.copy()
    while len(inner := np.flatnonzero(trees.left[nodes] >= 0)):
        nodes[inner] = trees.left[nodes[inner]] + random.integers(2, size=len(inner))
    return nodes


def _wander(subject: Subject, rows: Ints, nodes: Ints, random: np.random.Generator) -> None:
    """Send half of the rows to a leaf under their node, and give the others a new value of one feature."""
    leaves = _leaves_below(subject.model.trees, nodes, random)
    is_steered = (random.random(len(rows)) < 0.5) & subject.paths.is_reachable[leaves]
    subject.paths.steer(rows, np.where(is_steered, leaves, 0))
    # Features are drawn as often as they are split on, so that thousands of minor ones do not slow the climb.
    columns = subject.cells.column[random.choice(subject.model.trees.splits, np.count_nonzero(~is_steered))]
    rows[~is_steered, columns] = subject.cells.draw(random, columns)
    rows[:, subject.hashed_columns] = 0


def extreme_rows(subject: Subject, score: int) -> Ints:
    """Two rows of cells: those with the lowest and the highest value of one score that were found."""
    random, cells = np.random.default_rng(0), subject.cells
    starts = cells.draw_rows(random, 2 * TRIES)
    starts[:, subject.hashed_columns] = 0

    def change(rows: Ints, _: Ints) -> None:
        _wander(subject, rows, random.choice(subject.model.trees.roots, len(rows)), random)

    def judge(rows: Ints, climbers: Ints) -> Floats:
        return np.asarray(subject.score(cells.rows(rows))[:, score] * (2 * climbers - 1))

    return climb(starts.reshape(2, TRIES, -1), change, judge, 2 * ROUNDS)[0]


def largest_moves(
    subject: Subject, columns: Ints, merit: Merit, order: Ints | None = None, seeds: Ints | None = None
) -> tuple[Ints, Floats]:
    """For each column, the best pair of rows that differ there alone: shape (columns, 2, used), and merits.

    `order` is the cells that a pair may take, and then the first row has the earlier one. `seeds` are
    pairs to start from. Both are for a search of one column.
    """
    random, cells, trees = np.random.default_rng(0), subject.cells, subject.model.trees
    # A climber can get stuck, so each of a few columns gets several.
    n_restarts = 1 if seeds is not None else int(np.clip(_CLIMBERS // len(columns), 1, _MOST_RESTARTS))
    columns = np.repeat(columns, n_restarts)
    n_choices = (
        (cells.n_numbers + cells.allows_missing)[columns]
        if order is None
        else np.full(len(columns), len(order))
    )
    n_numbers = np.minimum(n_choices, cells.n_numbers[columns])
    # A state is a row, followed by the positions of the column's two values.
    owners = np.repeat(np.arange(len(columns)), TRIES)
    values = random.integers(n_numbers[owners, None].clip(min=1), size=(len(owners), 2))
    values[::2] = np.column_stack([np.zeros_like(n_numbers), (n_numbers - 1).clip(min=0)])[owners[::2]]
    starts = np.hstack([cells.draw_rows(random, len(owners)), values])
    starts[:, subject.hashed_columns] = 0
    if seeds is not None and order is not None:
        places = np.argsort(order)[np.sort(order).searchsorted(seeds[:, :, columns[0]])]
        starts = np.hstack([seeds[:, 0], places])
    splits = [cells.splits_on(column) for column in columns.tolist()]

    def pairs_of(states: Ints, climbers: Ints) -> Ints:
        pairs, values = np.repeat(states[:, None, :-2], 2, axis=1), np.sort(states[:, -2:], axis=1)
        pairs[np.arange(len(states)), :, columns[climbers]] = values if order is None else order[values]
        return pairs

    def change(states: Ints, climbers: Ints) -> None:
        nodes = np.concatenate([random.choice(own if len(own) else trees.roots, TRIES) for own in splits])
        changes_row = np.arange(len(states)) % 4 > 0
        if len(trees.splits):
            rows = states[changes_row, :-2]
            _wander(subject, rows, nodes[changes_row], random)
            states[changes_row, :-2] = rows
        which = np.flatnonzero(~changes_row)
        states[which, random.integers(-2, 0, len(which))] = random.integers(n_choices[climbers[which]])

    def judge(states: Ints, climbers: Ints) -> Floats:
        raw = subject.raw(cells.rows(pairs_of(states, climbers).reshape(-1, len(cells))))
        with np.errstate(invalid="ignore"):
            return merit(raw[::2], raw[1::2])

    best, merits = climb(starts.reshape(len(columns), -1, len(cells) + 2), change, judge, ROUNDS)
    winners = np.arange(0, len(columns), n_restarts) + merits.reshape(-1, n_restarts).argmax(axis=1)
    return pairs_of(best[winners], winners), merits[winners]
