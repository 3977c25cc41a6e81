"""What the path to each node asks of a row, for all nodes at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.auditing.cells import Cells
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.arrays import spans
from treedump.schema.thresholds import cast


@dataclass(frozen=True, eq=False)
class Conditions:
    """Arrays of one shape. Each entry is a set of one column's cells."""

    first: Ints
    last: Ints
    members: NDArray[Any]
    """For a discrete column, a Python integer with a bit for each cell that passes; else -1."""
    missing: Flags

    def __getitem__(self, index: Any) -> "Conditions":
        return Conditions(self.first[index], self.last[index], self.members[index], self.missing[index])

    def __setitem__(self, index: Any, other: "Conditions") -> None:
        self.first[index], self.last[index] = other.first, other.last
        self.members[index], self.missing[index] = other.members, other.missing

    def __and__(self, other: "Conditions") -> "Conditions":
        return Conditions(
            np.maximum(self.first, other.first),
            np.minimum(self.last, other.last),
            self.members & other.members,
            self.missing & other.missing,
        )

    @property
    def has_numbers(self) -> Flags:
        return np.asarray((self.first <= self.last) & (self.members != 0))

    @property
    def is_possible(self) -> Flags:
        return self.has_numbers | self.missing

    def holds_number(self, cells: Ints) -> Flags:
        inside = (cells >= self.first) & (cells <= self.last)
        if self.members.dtype != object:
            return inside
        return np.asarray(inside & (self.members >> cells.astype(object) & 1).astype(bool))

    def nearest(self, cells: Ints, missing_cells: Ints) -> Ints:
        """The cells, moved where they must be to pass."""
        moved = np.where(
            self.has_numbers, np.minimum(np.maximum(cells, self.first), self.last), missing_cells
        )
        if self.members.dtype == object:
            strays = self.has_numbers & ~self.holds_number(moved)
            moved[strays] = [mask.bit_length() - 1 for mask in self.members[strays]]
        return np.where((cells == missing_cells) & self.missing, cells, moved)


class Paths:
    """For each node, the condition on its parent's column, merged with those above it on that column."""

    def __init__(self, trees: Trees, cells: Cells) -> None:
        self.trees, self.cells = trees, cells
        self._column_into = np.where(trees.parent < 0, -1, cells.column[trees.parent])
        # The entries after the nodes' are the columns' whole domains.
        self.into = _unmerged(trees, cells)
        earlier = np.zeros(trees.n_nodes, dtype=np.int64)
        earlier[trees.splits] = self._last_edge(trees.splits, cells.column[trees.splits])
        self.is_reachable = np.ones(trees.n_nodes, dtype=bool)
        for splits in trees.levels:
            children, parents = (trees.left[splits][:, None] + np.arange(2)).ravel(), np.repeat(splits, 2)
            self.into[children] = merged = self.into[children] & self.into[earlier[parents]]
            self.is_reachable[children] = self.is_reachable[parents] & merged.is_possible

    def at(self, nodes: Ints, columns: Ints) -> Conditions:
        """What the whole path to each node asks of a column. The arguments are broadcast together."""
        nodes, columns = np.broadcast_arrays(nodes, columns)
        return self.into[self._last_edge(nodes.ravel(), columns.ravel()).reshape(nodes.shape)]

    def _last_edge(self, nodes: Ints, columns: Ints) -> Ints:
        edges = self.trees.n_nodes + columns.astype(np.int64)
        waiting = np.arange(len(nodes))
        while len(waiting):
            tested = self._column_into[nodes]
            is_found = tested == columns
            edges[waiting[is_found]] = nodes[is_found]
            goes_on = ~is_found & (tested >= 0)
            waiting, nodes, columns = waiting[goes_on], self.trees.parent[nodes[goes_on]], columns[goes_on]
        return edges

    def columns_above(self, nodes: Ints) -> Ints:
        """The columns that any of the paths test."""
        columns = []
        while len(nodes := np.unique(self.trees.parent[nodes[self.trees.parent[nodes] >= 0]])):
            columns.append(self.cells.column[nodes])
        return np.unique(np.concatenate([nodes, *columns]))

    def steer(self, rows: Ints, nodes: Ints) -> None:
        """Change each row of cells, no more than it takes, so that it reaches its node."""
        which = np.arange(len(rows))
        while (is_child := self._column_into[nodes] >= 0).any():
            which, nodes = which[is_child], nodes[is_child]
            columns = self._column_into[nodes]
            rows[which, columns] = self.into[nodes].nearest(
                rows[which, columns], self.cells.n_numbers[columns]
            )
            nodes = self.trees.parent[nodes]

    def extremes(self, values: Floats) -> tuple[Floats, Floats]:
        """The lowest and the highest of `values` at the reachable leaves under each node."""
        lowest, highest = values.copy(), values.copy()
        lowest[~self.is_reachable], highest[~self.is_reachable] = np.inf, -np.inf
        for splits in reversed(self.trees.levels):
            left = self.trees.left[splits]
            lowest[splits] = np.minimum(lowest[left], lowest[left + 1])
            highest[splits] = np.maximum(highest[left], highest[left + 1])
        return lowest, highest

    @cached_property
    def is_first_split(self) -> Flags:
        """Per node: it splits on a column that nothing above it tests."""
        splits, is_first = self.trees.splits, np.zeros(self.trees.n_nodes, dtype=bool)
        is_first[splits] = self._last_edge(splits, self.cells.column[splits]) >= self.trees.n_nodes
        return is_first


def _unmerged(trees: Trees, cells: Cells) -> Conditions:
    size = trees.n_nodes + len(cells)
    sides = Conditions(
        np.zeros(size, dtype=np.int32),
        np.full(size, np.iinfo(np.int32).max, dtype=np.int32),
        np.full(size, -1, dtype=object if cells.is_discrete.any() else np.int8),
        np.concatenate([np.ones(trees.n_nodes, dtype=bool), cells.allows_missing]),
    )
    sides.last[trees.n_nodes :] = cells.n_numbers - 1
    for column in range(len(cells)):
        splits, numbers = cells.splits_on(column), cast(cells.numbers(column), trees.precision)
        left = trees.left[splits]
        sides.missing[left], sides.missing[left + 1] = trees.missing_left[splits], ~trees.missing_left[splits]
        if cells.is_discrete[column]:
            masks = _left_masks(trees, splits, numbers)
            sides.members[left], sides.members[left + 1] = masks, ~masks
            sides.members[trees.n_nodes + column] = (1 << len(numbers)) - 1
        else:
            n_left = numbers.searchsorted(trees.threshold[splits], side="right")
            sides.last[left], sides.first[left + 1] = n_left - 1, n_left
    return sides


def _left_masks(trees: Trees, splits: Ints, numbers: Floats) -> NDArray[np.object_]:
    goes_left = numbers <= trees.threshold[splits, None]
    if trees.sets is not None and trees.category_set is not None and len(numbers):
        with_set = np.flatnonzero(trees.category_set[splits] >= 0)
        sets = trees.category_set[splits[with_set]]
        sizes = np.diff(trees.sets.offsets)[sets]
        members = trees.sets.values[spans(trees.sets.offsets[sets], sizes)]
        cells = numbers.searchsorted(members).clip(max=len(numbers) - 1)
        is_cell = numbers[cells] == members
        goes_left[np.repeat(with_set, sizes)[is_cell], cells[is_cell]] = True
    packed = np.packbits(goes_left, axis=1, bitorder="little")
    return np.array([int.from_bytes(bits.tobytes(), "little") for bits in packed], dtype=object)
