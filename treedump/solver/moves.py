"""Decide whether a sum of trees ever falls as one feature steps from a cell to the next.

Walk a tree against itself, with the feature at the step's two cells. That gives a difference tree: it splits
on the other features, and a leaf holds how far the tree falls there. If no such leaf is above 0, no tree
falls, which is what monotone constraints give. Otherwise other trees may make up for a fall, and the search
tells whether the step's difference trees add up to more than 0 anywhere.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.schema import Flags, Floats, Ints
from treedump.solver.search import CellTrees, Terms, search
from treedump.space.boxes import NodeBoxes, last_turns

_MOST_PAIRS = 2_000_000
"""The pairs of nodes that may be in memory at once."""
_WORK = 400_000_000
"""The steps of the search that one feature's proof may take: a few seconds."""
_WORK_PER_PAIR = 10
_WORK_PER_LEVEL = 20_000
_PARTINGS_AT_ONCE = 256

Pairs: TypeAlias = NDArray[Any]
"""Nodes of difference trees. A row at one is at the node `before` with the step's lower cell, and at
`after` with its upper one. The pair splits as the node `split` does, into the pair with the id `left` and the
next one; both are -1 at a leaf."""
_PAIR = np.dtype([(name, np.int64) for name in ("id", "before", "after", "step", "split", "left")])


class OutOfBudgetError(Exception):
    """The proof would take too long."""


class DifferenceTrees:
    """Step i of a slot goes from cell `order[i]` to `order[i + 1]`. `values` are the leaves' terms."""

    def __init__(self, boxes: NodeBoxes, slot: int, order: Ints, values: Floats, tolerance: float) -> None:
        self.boxes, self.trees, self.slot, self.order = boxes, boxes.trees, slot, order
        self.tolerance, self._work = tolerance, _WORK
        self._lowest, self._highest = boxes.extremes(values)
        self._partings = self._find_partings()

    def falling(self) -> Pairs:
        """The pairs of leaves between which a single tree falls, the steepest first."""
        suspects, found = self._partings[self._most_fall(self._partings) > 0], [self._partings[:0]]
        for start in range(0, len(suspects), _PARTINGS_AT_ONCE):
            pairs = self._grow(suspects[start:][:_PARTINGS_AT_ONCE], lambda pairs: self._most_fall(pairs) > 0)
            found.append(pairs[(pairs["left"] < 0) & (self._most_fall(pairs) > 0)])
        pairs = np.concatenate(found)
        return pairs[np.argsort(-self._most_fall(pairs), kind="stable")]

    def rows_at(self, pairs: Pairs, rows: Ints) -> Ints:
        """Shape (pairs, 2, slots): each row steered towards its pair of leaves, on both sides of the step."""
        for nodes in (pairs["before"], pairs["after"]):
            self.boxes.steer(rows, nodes, stay_tame=True)
        return self._rows_across_split(rows, pairs["step"])

    def counter_example(self, falling: Pairs) -> Ints | None:
        """Two rows of cells between which the whole sum falls, or None if there are none."""
        falls = np.bincount(falling["step"], self._most_fall(falling))
        for step in dict.fromkeys(falling["step"].tolist()):
            if falls[step] > self.tolerance and (row := self._falling_row(step)) is not None:
                return np.asarray(self._rows_across_split(row, np.array([step]))[0])
        return None

    def _rows_across_split(self, rows: Ints, steps: Ints) -> Ints:
        both = np.repeat(rows[:, None], 2, axis=1)
        both[:, :, self.slot] = self.order[steps[:, None] + np.arange(2)]
        return both

    def _find_partings(self) -> Pairs:
        """The children of each split, for each step whose two cells both get to it and part there."""
        splits, order = self.boxes.grid.axes[self.slot].readings[0].splits, self.order
        left = self.trees.left[splits[self.boxes.is_reachable[splits]]].astype(np.int64)
        before, after = np.append(left, left + 1), np.append(left + 1, left)
        if (np.diff(order) == 1).all():  # Then a step can leave a child only at the end of a run.
            runs = self.boxes.into[before]
            which, step = runs.owner, runs.stop - 1 - order[0]
            which, step = (one[(step >= 0) & (step < len(order) - 1)] for one in (which, step))
        else:
            which, step = np.nonzero(self.boxes.into.holds(before[:, None], order[:-1]))
        return _pairs(before[which], after[which], step)[self.boxes.into.holds(after[which], order[step + 1])]

    def _most_fall(self, pairs: Pairs) -> Floats:
        return np.asarray(self._highest[pairs["before"]] - self._lowest[pairs["after"]])

    def _grow(self, pairs: Pairs, is_worth_splitting: Callable[[Pairs], Flags]) -> Pairs:
        """The difference trees that have these pairs as their roots, in no order."""
        trees, grown, n_pairs = self.trees, [], len(pairs)
        pairs = pairs.copy()
        pairs["id"] = np.arange(n_pairs)
        while len(pairs):
            self._work -= len(pairs) * _WORK_PER_PAIR + _WORK_PER_LEVEL
            if self._work < 0 or n_pairs > _MOST_PAIRS:
                raise OutOfBudgetError
            has_split = (trees.left[pairs["before"]] >= 0) | (trees.left[pairs["after"]] >= 0)
            is_open = has_split & is_worth_splitting(pairs)
            grown.append(pairs[~is_open])
            pairs = pairs[is_open]
            before, after = pairs["before"], pairs["after"]
            moves_after = (trees.left[after] >= 0) & (
                (trees.left[before] < 0) | (trees.depth[after] < trees.depth[before])
            )
            moving, other = np.where(moves_after, after, before), np.where(moves_after, before, after)
            fits = self._children_that_fit(moving, other, self.order[pairs["step"] + moves_after])

            # Where only one child fits, it takes its parent's place.
            is_fork = fits[:, 0] & fits[:, 1]
            forks, (which, side) = pairs[is_fork], np.nonzero(fits)
            forks["split"], forks["left"] = moving[is_fork], n_pairs + 2 * np.arange(len(forks))
            grown.append(forks)
            pairs, child = pairs[which], trees.left[moving[which]] + side
            pairs["id"][is_fork[which]] = n_pairs + np.arange(2 * len(forks))
            pairs["before"] = np.where(moves_after[which], pairs["before"], child)
            pairs["after"] = np.where(moves_after[which], child, pairs["after"])
            n_pairs += 2 * len(forks)
        return np.concatenate(grown)

    def _children_that_fit(self, splits: Ints, others: Ints, cells: Ints) -> Flags:
        """Shape (splits, 2): the children that a row with this cell can reach, beside the other node."""
        into, children = self.boxes.into, self.trees.left[splits][:, None] + np.arange(2)
        fits, is_own = into.sizes[children] > 0, self.boxes.slots[splits] == self.slot
        fits[is_own] = into.holds(children[is_own], cells[is_own, None])
        turns = last_turns(self.trees, others, self.trees.feature[splits])
        is_shared = (turns >= 0) & ~is_own
        met = into[children[is_shared].ravel()] & into[turns[is_shared].repeat(2)]
        fits[is_shared] = met.sizes.reshape(-1, 2) > 0
        return np.asarray(fits)

    def _falling_row(self, step: int) -> Ints | None:
        trees, grid = self.trees, self.boxes.grid
        nodes = self._partings["before"][self._partings["step"] == step]
        roots, has_parting = trees.roots[np.unique(trees.tree[nodes])], np.zeros(trees.n_nodes, dtype=bool)
        while len(nodes := np.unique(trees.parent[nodes[trees.parent[nodes] >= 0]])):
            has_parting[nodes] = True
        pairs = self._grow(
            _pairs(roots, roots, np.full(len(roots), step)),
            lambda pairs: (pairs["before"] != pairs["after"]) | has_parting[pairs["before"]],
        )
        pairs = pairs[np.argsort(pairs["id"])]
        splits = pairs["split"].clip(min=0)  # What a leaf gets here is never read.
        falls = np.where(pairs["before"] == pairs["after"], 0, self._most_fall(pairs))
        left, sets = pairs["left"].copy(), [self.boxes.left_cells[splits]]
        laid_out = CellTrees.of(left, self.boxes.slots[splits], sets, falls, np.zeros_like(left))
        ids, ones = np.arange(len(roots)), np.ones(len(roots), dtype=np.int64)
        terms = Terms(root=ids, depth=2 * int(trees.depth.max()) * ones, start=0 * ones, stride=ones)
        sums, self._work = search(
            grid, laid_out, terms, ids[None], self._work, patience=1, above=self.tolerance
        )
        if sums.varies[0]:
            return np.where(sums.at_highest < 0, grid.middle_rows(1), sums.at_highest)
        if not sums.finished[0]:
            raise OutOfBudgetError
        return None


def _pairs(before: Ints, after: Ints, step: Ints) -> Pairs:
    pairs = np.full(len(step), -1, dtype=_PAIR)
    pairs["before"], pairs["after"], pairs["step"] = before, after, step
    return pairs
