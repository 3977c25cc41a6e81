"""Look for rows of cells by chance and by hill climbing. What it finds is real, but it proves nothing."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from treedump.schema import Floats, Ints, Trees
from treedump.schema.arrays import offsets_of
from treedump.space.axes import EXTREME
from treedump.space.boxes import NodeBoxes
from treedump.space.grid import Grid

ROUNDS = 14
"""The rounds of a climb."""
TRIES = 48
"""The changes that each climber tries in a round."""
_TRIAL_ROUNDS = 3
"""The rounds after which only the best of the climbers with one task goes on."""
_MERGES = (2, 3, 5, 8)
"""After a round, so many of its best changes are also tried together."""
_FEWEST_ROUNDS, _SLOTS_TIMES_ROUNDS = 3, 30_000
_CLIMBERS, _MOST_CLIMBERS_PER_SLOT = 32, 4
"""A climber can get stuck, so where few slots are asked about, each gets several."""
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 64, 4096, 2**22
"""The size of `sample_rows`, which has fewer rows where each has very many cells."""
_CELLS_AT_ONCE = 2**19
"""Rows of thousands of features are rated in blocks of this many cells, which stay in the processor's
cache."""
_SHARE_BLANK = 0.2
_ONE_IN = 4
"""One try in so many changes the two values of a move, and the others the rest of the row."""

Merit: TypeAlias = Callable[[Floats, Floats], Floats]
"""Says how good each pair of rows is, from the raw outputs of the first rows and of the second ones."""


def sample_rows(grid: Grid, places: Ints | None = None) -> Ints:
    """Random rows of cells, some with blanks. With `places`, as many rows again are moved to those places.

    A place is a row of cells with -1 where any will do. Each is tried with several random backgrounds, since
    a link or a median can hide a change in some.
    """
    random = np.random.default_rng(0)
    n_rows = int(np.clip(_MOST_CELLS // max(len(grid), 1), _FEWEST_ROWS, _MOST_ROWS))
    rows = grid.random_rows(random, n_rows // 2)
    # Every other row may have blanks. The last cell is the blank, wherever that is accepted.
    last = grid.n_cells - 1
    is_accepted = grid.oddness[grid.first_cell + last] < EXTREME
    is_blank = (random.random(rows[1::2].shape) < _SHARE_BLANK) & is_accepted
    rows[1::2] = np.where(is_blank, last, rows[1::2])
    if places is None or not len(places):
        return rows
    turns = np.arange(max(len(rows), len(places)))
    places = places[turns % len(places)]
    return np.concatenate([rows, np.where(places < 0, rows[turns % len(rows)], places)])


def _climb(
    starts: Ints,
    change: Callable[[Ints, Ints], None],
    rate: Callable[[Ints, Ints], Floats],
    rounds: int,
    n_rivals: int = 1,
) -> tuple[Ints, Floats]:
    """Run several climbers at once, and return the best state and merit of each.

    A state is a row of cells, perhaps with more entries. Each climber begins at the best of its `starts`,
    which have the shape (climbers, tries, state). `change` alters states at random and in place, and `rate`
    gives their merits. Both are also told which climber each state belongs to. Each `n_rivals` climbers in a
    row have the same task.
    """
    climbers = np.arange(len(starts))

    def merits_of(tries: Ints) -> Floats:
        states, owners = tries.reshape(-1, tries.shape[2]), np.repeat(climbers, tries.shape[1])
        step = max(_CELLS_AT_ONCE // max(states.shape[1], 1), 1)
        blocks = (slice(start, start + step) for start in range(0, len(states), step))
        merits = np.concatenate([rate(states[block], owners[block]) for block in blocks])
        return np.asarray(np.nan_to_num(merits, nan=-np.inf).reshape(tries.shape[:2]))

    def best_of(tries: Ints) -> tuple[Ints, Floats]:
        merits = merits_of(tries)
        return tries[np.arange(len(tries)), merits.argmax(axis=1)], merits.max(axis=1)

    best, merit = best_of(starts)
    for number in range(rounds):
        if number == _TRIAL_ROUNDS:
            climbers = climbers[::n_rivals] + merit.reshape(-1, n_rivals).argmax(axis=1)
        own, each = best[climbers], np.arange(len(climbers))
        tries = np.repeat(own, TRIES, axis=0)
        change(tries, np.repeat(climbers, TRIES))
        tries = tries.reshape(len(own), TRIES, -1)
        # Changes that help alone often help together, which saves many rounds.
        ranking = np.argsort(-merits_of(tries), axis=1, kind="stable")
        merged = [own, tries[each, ranking[:, 0]]]
        for rank in range(1, max(_MERGES)):
            merged.append(np.where(merged[-1] == own, tries[each, ranking[:, rank]], merged[-1]))
        best[climbers], merit[climbers] = best_of(np.stack([merged[n] for n in (0, 1, *_MERGES)], axis=1))
    return best, merit


def improved(grid: Grid, row: Ints, value: Callable[[Ints], Floats], seed: int) -> Ints:
    """The best row that two climbers reach, one from this row and one from the best of some random ones."""
    random = np.random.default_rng(seed)

    def change(rows: Ints, _: Ints) -> None:
        slots = random.integers(len(grid), size=len(rows))
        rows[np.arange(len(rows)), slots] = random.integers(grid.n_cells[slots])

    starts = np.stack([np.tile(row, (TRIES, 1)), grid.random_rows(random, TRIES)])
    rows, merits = _climb(starts, change, lambda rows, _: value(rows), _rounds(grid) if len(grid) else 0)
    return np.asarray(rows[merits.argmax()])


def _rounds(grid: Grid) -> int:
    """The rounds of a climb: fewer for thousands of features, where copying rows is most of the work."""
    return min(ROUNDS, max(_SLOTS_TIMES_ROUNDS // len(grid), _FEWEST_ROUNDS))


def _leaves_below(trees: Trees, nodes: Ints, random: np.random.Generator) -> Ints:
    """A random leaf under each node."""
    nodes = nodes.copy()
    while len(inner := np.flatnonzero(trees.left[nodes] >= 0)):
        nodes[inner] = trees.left[nodes[inner]] + random.integers(2, size=len(inner))
    return nodes


def _wander(boxes: NodeBoxes, rows: Ints, nodes: Ints, random: np.random.Generator) -> None:
    """Send half of the rows to a leaf under their node, and give the others a new value of one feature."""
    trees, model = boxes.trees, boxes.grid.models[0]
    leaves = _leaves_below(trees, nodes, random)
    is_steered = (random.random(len(rows)) < 0.5) & boxes.is_reachable[leaves]
    boxes.steer(rows, np.where(is_steered, leaves, 0), stay_tame=True)
    # Features are drawn as often as they are split on, so that thousands of minor ones do not slow the climb.
    # But splits do not show which inputs a derived feature or a linear leaf reads.
    is_plain = not model.features.derived and trees.linear is None
    n_drawn = np.count_nonzero(~is_steered)
    slots = (
        boxes.slots[random.choice(trees.splits, n_drawn)]
        if is_plain
        else random.choice(rows.shape[1], n_drawn)
    )
    rows[~is_steered, slots] = boxes.grid.ordinary(slots, random.random(n_drawn))


def extreme_rows(boxes: NodeBoxes, score: Callable[[Floats], Floats]) -> Ints:
    """Shape (2, slots): the rows with the lowest and the highest `score` of the raw outputs that a climb
    finds.
    """
    random, grid = np.random.default_rng(0), boxes.grid

    def change(rows: Ints, _: Ints) -> None:
        _wander(boxes, rows, random.choice(boxes.trees.roots, len(rows)), random)

    def rate(rows: Ints, climbers: Ints) -> Floats:
        return np.asarray(score(grid.raw(rows)) * np.where(climbers == 0, -1, 1))  # The first one goes down.

    starts = grid.random_rows(random, 2 * TRIES).reshape(2, TRIES, -1)
    rows, _ = _climb(starts, change, rate, 2 * _rounds(grid))
    return rows


def largest_moves(
    boxes: NodeBoxes, slots: Ints, merit: Merit, order: Ints | None = None, seeds: Ints | None = None
) -> tuple[Ints, Floats]:
    """For each of `slots`, climb to the pair of rows with the most merit that differ in that slot alone.

    Args:
        order: For one slot: the cells that it may take. The first row of a pair then has the earlier one.
        seeds: For one slot: pairs of rows to start from.

    Returns:
        The pairs, of shape (slots asked about, 2, all slots), and the merit of each.
    """
    random, grid = np.random.default_rng(0), boxes.grid
    n_climbers = min(_CLIMBERS, _MOST_CELLS // (TRIES * len(grid)))
    n_restarts = (
        1 if seeds is not None else int(np.clip(n_climbers // len(slots), 1, _MOST_CLIMBERS_PER_SLOT))
    )
    slots = np.repeat(slots, n_restarts)
    axes = [grid.axes[slot] for slot in slots.tolist()]
    choices = [axis.worth_trying() if order is None else order for axis in axes]
    n_choices = np.array([len(one) for one in choices])
    all_choices, first_choice = np.concatenate(choices), offsets_of(n_choices)
    # A state is a row, followed by the positions of the slot's two cells among its choices.
    owners = np.repeat(np.arange(len(slots)), TRIES)
    n_ordinary = np.minimum(n_choices, grid.n_ordinary[slots].clip(min=2))[owners]
    places = random.integers(n_ordinary[:, None], size=(len(owners), 2))
    places[::2, 0], places[::2, 1] = 0, n_ordinary[::2] - 1  # Half of them start from one end to the other.
    starts = np.hstack([grid.random_rows(random, len(owners)), places])
    if seeds is not None and order is not None:
        places_in_order = np.argsort(order)[np.sort(order).searchsorted(seeds[:, :, slots[0]])]
        starts = np.hstack([seeds[:, 0], places_in_order])
    splits = [own if len(own := axis.readings[0].splits) else boxes.trees.roots for axis in axes]

    def pairs_of(states: Ints, climbers: Ints) -> Ints:
        pairs, places = np.repeat(states[:, None, :-2], 2, axis=1), np.sort(states[:, -2:], axis=1)
        pairs[np.arange(len(states)), :, slots[climbers]] = all_choices[first_choice[climbers, None] + places]
        return pairs

    def change(states: Ints, climbers: Ints) -> None:
        nodes = np.concatenate([random.choice(splits[one], TRIES) for one in climbers[::TRIES].tolist()])
        changes_row = np.arange(len(states)) % _ONE_IN > 0
        rows = states[changes_row, :-2]
        _wander(boxes, rows, nodes[changes_row], random)
        states[changes_row, :-2] = rows
        which = np.flatnonzero(~changes_row)
        states[which, random.integers(-2, 0, len(which))] = random.integers(n_choices[climbers[which]])

    def rate(states: Ints, climbers: Ints) -> Floats:
        raw = grid.raw(pairs_of(states, climbers).reshape(-1, len(grid)))
        with np.errstate(invalid="ignore"):
            return merit(raw[::2], raw[1::2])

    best, merits = _climb(
        starts.reshape(len(slots), -1, len(grid) + 2), change, rate, _rounds(grid), n_restarts
    )
    winners = np.arange(0, len(slots), n_restarts) + merits.reshape(-1, n_restarts).argmax(axis=1)
    return pairs_of(best[winners], winners), merits[winners]
