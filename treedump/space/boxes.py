"""The box of cells that reaches each node of a model, worked out for all nodes at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.arrays import offsets_of, owners_of, spans
from treedump.space.axes import EXTREME, NARROW
from treedump.space.grid import Grid
from treedump.space.readings import splits_of

_SPAN = 2**32
"""More than the cells of any axis."""


@dataclass(frozen=True, eq=False)
class CellSets:
    """`count` sets of cells, each made of runs of neighbouring cells.

    All the sets lie on one number line, on which cell c of set i has the key `i * _SPAN + c`. So one sorted
    search serves them all. `sets[index]` picks sets, and `&` intersects each set with the same one of
    another.
    """

    count: int
    start_keys: Ints
    """Per run, in order: the key of its first cell."""
    stop_keys: Ints
    """Per run: the key after its last cell."""

    @cached_property
    def owner(self) -> Ints:
        """Per run: the set that it belongs to."""
        return self.start_keys // _SPAN

    @property
    def start(self) -> Ints:
        """Per run: its first cell."""
        return self.start_keys % _SPAN

    @property
    def stop(self) -> Ints:
        """Per run: the cell after its last."""
        return self.stop_keys % _SPAN

    @cached_property
    def sizes(self) -> Ints:
        """The number of runs in each set."""
        return np.bincount(self.owner, minlength=self.count)

    @cached_property
    def offsets(self) -> Ints:
        """Per set: where its runs start."""
        return offsets_of(self.sizes)

    def __getitem__(self, index: Ints) -> "CellSets":
        sizes = self.sizes[index]
        runs = spans(self.offsets[index], sizes)
        shift = np.repeat((np.arange(len(index)) - index) * _SPAN, sizes)
        return CellSets(len(index), self.start_keys[runs] + shift, self.stop_keys[runs] + shift)

    def __and__(self, other: "CellSets") -> "CellSets":
        first = other.stop_keys.searchsorted(self.start_keys, side="right")
        n_met = other.start_keys.searchsorted(self.stop_keys) - first
        met = spans(first, n_met)
        return CellSets(
            self.count,
            np.maximum(self.start_keys.repeat(n_met), other.start_keys[met]),
            np.minimum(self.stop_keys.repeat(n_met), other.stop_keys[met]),
        )

    def holds(self, sets: Ints, cells: Ints) -> Flags:
        """For each pair of a set and a cell, whether the set holds the cell."""
        keys = sets.astype(np.int64) * _SPAN + cells
        return np.asarray(
            self.start_keys.searchsorted(keys, "right") > self.stop_keys.searchsorted(keys, "right")
        )


def _from_keys(count: int, starts: list[Ints], stops: list[Ints]) -> CellSets:
    """The sets made of these runs, which may be in any order but must not overlap. Empty runs are dropped."""
    start, stop = (np.sort(np.concatenate([np.arange(0), *keys])) for keys in (starts, stops))
    return CellSets(count, start[start < stop], stop[start < stop])


def left_cells(grid: Grid, side: int = 0) -> CellSets:
    """Per node of one side's model: the cells that go left."""
    trees, seen = grid.models[side].trees, grid.seen(side)
    readings = grid.readings(side)
    owners, splits = splits_of(list(readings.values()))
    slots = np.array(list(readings), dtype=int)[owners]
    start, stop = _left_of_thresholds(grid, trees, seen, splits, slots)
    starts, stops = [start], [stop]
    for slot in np.unique(slots[np.isnan(trees.threshold[splits])]).tolist():
        # Each member of a category set sends left the cells in which the splits see just that value.
        own, own_splits = seen[grid.first_cell[slot] :][: grid.n_cells[slot]], readings[slot].splits
        (holders, members), order = trees.set_members(own_splits), np.argsort(own)
        first = own[order].searchsorted(members)
        counts = own[order].searchsorted(members, "right") - first
        starts.append((own_splits * _SPAN)[holders].repeat(counts) + order[spans(first, counts)])
        stops.append(starts[-1] + 1)
    return _from_keys(trees.n_nodes, starts, stops)


def _left_of_thresholds(
    grid: Grid, trees: Trees, seen: Floats, splits: Ints, slots: Ints
) -> tuple[Ints, Ints]:
    """The start and stop keys of the runs that go left by a threshold, or because they are missing.

    Each axis is cut into stretches that are all missing, or in which the values rise. Mostly there is one of
    each, but a marker can part the numbers. A threshold sends the beginning of each rising stretch left.
    """
    is_missing, opens = np.isnan(seen), np.zeros(len(seen) + 1, dtype=bool)
    opens[1:-1] = (seen[1:] < seen[:-1]) | (is_missing[1:] != is_missing[:-1])
    opens[np.append(grid.first_cell, len(seen))] = True
    offsets = np.flatnonzero(opens)
    first_stretch = offsets.searchsorted(np.append(grid.first_cell, len(seen)))

    counts = np.diff(first_stretch)[slots]
    nodes, stretches = splits.repeat(counts), spans(first_stretch[slots], counts)
    start, stop, thresholds = offsets[stretches], offsets[stretches + 1], trees.threshold[nodes]
    is_compared = ~is_missing[start] & ~np.isnan(thresholds)
    ordered = _pairs(owners_of(offsets), np.where(is_missing, 0, seen))
    stop[is_compared] = ordered.searchsorted(_pairs(stretches[is_compared], thresholds[is_compared]), "right")
    is_taken = is_compared | (is_missing[start] & trees.missing_left[nodes])
    keys = nodes.astype(np.int64) * _SPAN - grid.first_cell[slots].repeat(counts)
    return (keys + start)[is_taken], (keys + stop)[is_taken]


def _pairs(first: Ints, second: Floats) -> NDArray[np.complex128]:
    """Pairs that sort by `first` and then by `second`, which is how NumPy orders complex numbers."""
    pairs = first.astype(np.complex128)
    pairs.imag = second
    return pairs


def last_turns(trees: Trees, nodes: Ints, features: Ints) -> Ints:
    """For each node, the nearest node on its path, itself included, whose parent reads the feature; or -1."""
    turns, waiting = np.full(len(nodes), -1), np.arange(len(nodes))
    while len(waiting):
        parents = trees.parent[nodes]
        is_found = (parents >= 0) & (trees.feature[parents] == features)
        turns[waiting[is_found]] = nodes[is_found]
        goes_on = ~is_found & (parents >= 0)
        waiting, nodes, features = waiting[goes_on], parents[goes_on], features[goes_on]
    return turns


class NodeBoxes:
    """The box of cells that reaches each node of a grid's one model.

    Say that a path is x <= 9, y > 2, x > 4. Its last node keeps only what concerns its parent's feature:
    `into` has the cells of x from 4 to 9. What the path asks of y is in `into` of the node at the last turn
    on y, which `last_turns` finds. Splits on features outside the grid are ignored.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid, self.trees, self.slots = grid, grid.models[0].trees, grid.node_slots()
        trees, splits = self.trees, np.flatnonzero(self.slots >= 0)
        self.left_cells = left = left_cells(grid)
        # A left child takes the runs that go left, and its sibling the gaps between them.
        to_child = (trees.left[left.owner] - left.owner) * _SPAN
        right = (trees.left[splits] + np.int64(1)) * _SPAN
        start, stop = left.start_keys + to_child, left.stop_keys + to_child
        ends = right + grid.n_cells[self.slots[splits]]
        into = _from_keys(trees.n_nodes, [start, right, stop + _SPAN], [stop, start + _SPAN, ends])

        above = last_turns(trees, splits, trees.feature[splits])
        self.is_first_split = np.zeros(trees.n_nodes, dtype=bool)
        """Per node: it splits on a feature that nothing above it reads."""
        self.is_first_split[splits[above < 0]] = True
        earlier, later = np.arange(trees.n_nodes), trees.left[splits[above >= 0]]
        earlier[later] = earlier[later + 1] = above[above >= 0]
        # Each pass doubles the number of earlier turns on its feature that a node has been narrowed by.
        self.into = into & into[earlier]
        while (earlier[earlier] != earlier).any():
            self.into, earlier = self.into & self.into[earlier], earlier[earlier]
        self.into &= into[earlier]

    @cached_property
    def is_reachable(self) -> Flags:
        """Per node: whether any row of cells reaches it."""
        is_reachable = (self.into.sizes > 0) | (self.trees.parent < 0)
        for splits in self.trees.levels:
            is_reachable[self.trees.left[splits][:, None] + np.arange(2)] &= is_reachable[splits, None]
        return is_reachable

    def extremes(self, values: Floats) -> tuple[Floats, Floats]:
        """The lowest and the highest of `values` at the reachable leaves under each node."""
        lowest, highest = values.copy(), values.copy()
        lowest[~self.is_reachable], highest[~self.is_reachable] = np.inf, -np.inf
        return self.trees.sum_up(lowest, np.minimum), self.trees.sum_up(highest, np.maximum)

    @cached_property
    def ends(self) -> tuple[Ints, Ints]:
        """Per node: the first and last cell of an ordinary run in `into` or, without one, its last cell."""
        into, is_ordinary = self.into, self.grid.oddness <= NARROW
        ordinary, n_before = np.flatnonzero(is_ordinary), offsets_of(is_ordinary)
        first, last = np.zeros(into.count, dtype=np.int64), np.full(into.count, _SPAN)
        first[into.owner] = last[into.owner] = into.stop - 1
        shift = self.grid.first_cell[self.slots[self.trees.parent[into.owner]]]
        low, high = n_before[shift + into.start], n_before[shift + into.stop] - 1
        runs = np.flatnonzero(low <= high)
        first[into.owner[runs]] = ordinary[low[runs]] - shift[runs]
        last[into.owner[runs]] = ordinary[high[runs]] - shift[runs]
        return first, last

    def steer(self, rows: Ints, nodes: Ints, *, stay_tame: bool = False) -> None:
        """Change each row of cells in place, no more than it takes, so that it reaches its one of `nodes`.

        With `stay_tame`, a row misses its node sooner than take an extreme cell, which nobody could type.
        """
        which, (first, last) = np.arange(len(rows)), self.ends
        while (is_child := self.trees.parent[nodes] >= 0).any():
            which, nodes = which[is_child], nodes[is_child]
            slots = self.slots[self.trees.parent[nodes]]
            cells = rows[which, slots]
            moved = np.minimum(np.maximum(cells, first[nodes]), last[nodes])
            moves = moved != cells
            moves[moves] = ~self.into.holds(nodes[moves], cells[moves])
            if stay_tame:
                moves &= self.grid.oddness[self.grid.first_cell[slots] + moved] < EXTREME
            rows[which[moves], slots[moves]] = moved[moves]
            nodes = self.trees.parent[nodes]
