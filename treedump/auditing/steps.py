"""Decide whether a sum of trees ever falls as one feature steps from a cell to the next.

At a step, the other features' space falls into pieces: for each tree, the boxes in which the row goes
from one given leaf to another. If no piece falls, no tree does, and that is what monotone constraints
give. Otherwise a fall may be made up by other trees, and pieces that meet are combined until that is known.
"""

from dataclasses import dataclass

import numpy as np

from treedump.auditing.paths import Conditions, Paths
from treedump.schema import Flags, Floats, Ints

_MOST_PAIRS = 1_000_000
"""The pairs of nodes that may be in memory at once."""
_WORK = 200_000_000
"""Comparisons of conditions that one feature's proof may take: a few seconds."""
_WORK_PER_PAIR = 10
_WORK_PER_CALL = 20_000
_SPLITS_AT_ONCE = 256


class OutOfBudgetError(Exception):
    """The proof would take too long."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """A row that fits both nodes reaches `before` at the step's lower cell, and `after` at its upper one."""

    before: Ints
    after: Ints
    step: Ints

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, index: Ints | Flags | slice) -> "Pieces":
        return Pieces(self.before[index], self.after[index], self.step[index])

    @staticmethod
    def joined(parts: list["Pieces"]) -> "Pieces":
        columns = (np.stack([one.before, one.after, one.step]) for one in parts)
        return Pieces(*np.concatenate([np.zeros((3, 0), dtype=np.int64), *columns], axis=1))


class Steps:
    """Step i of a column goes from cell `order[i]` to `order[i + 1]`. `values` are the leaves' terms."""

    def __init__(self, paths: Paths, column: int, order: Ints, values: Floats, tolerance: float) -> None:
        self.paths, self.trees, self.column, self.order = paths, paths.trees, column, order
        self.tolerance = tolerance
        self._lowest, self._highest = paths.extremes(values)
        self._partings = self._find_partings()
        self._work = _WORK

    def falling(self) -> Pieces:
        """The pieces in which a single tree falls, the steepest first."""
        suspects = self._partings[self._least_change(self._partings) < 0]
        starts = range(0, len(suspects), _SPLITS_AT_ONCE)
        pieces = Pieces.joined([self._refine(suspects[at : at + _SPLITS_AT_ONCE], True) for at in starts])
        return pieces[np.argsort(self._least_change(pieces), kind="stable")]

    def counter_example(self, falling: Pieces, background: Ints) -> Ints | None:
        """Two rows of cells, as like `background` as may be, at which the whole sum falls; or None."""
        falls = -np.bincount(falling.step, self._least_change(falling))
        for step in falling.step[np.sort(np.unique(falling.step, return_index=True)[1])].tolist():
            if falls[step] > self.tolerance and (row := self._falling_row(step, background)) is not None:
                pair = np.stack([row, row])
                pair[:, self.column] = self.order[step : step + 2]
                return pair
        return None

    def pairs_in(self, pieces: Pieces, backgrounds: Ints) -> Ints:
        """Shape (pieces, 2, used): each background moved into its piece, on both sides of the step."""
        columns, boxes = self._boxes(pieces)
        pairs = np.repeat(backgrounds[:, None], 2, axis=1)
        pairs[:, :, columns] = boxes.nearest(backgrounds[:, columns], self.paths.cells.n_numbers[columns])[
            :, None
        ]
        pairs[:, :, self.column] = self.order[pieces.step[:, None] + np.arange(2)]
        return pairs

    def _find_partings(self) -> Pieces:
        """The children of each split, for each step whose two cells both get to it and part there."""
        splits = self.paths.cells.splits_on(self.column)
        left = self.trees.left[splits[self.paths.is_reachable[splits]]].astype(np.int64)
        to_left, to_right = self.paths.into[left], self.paths.into[left + 1]
        if not self.paths.cells.is_discrete[self.column]:
            return Pieces(left, left + 1, to_left.last)[to_left.has_numbers & to_right.has_numbers]
        is_left, is_right = (side[:, None].holds_number(self.order) for side in (to_left, to_right))
        is_parting = (is_left[:, :-1] & is_right[:, 1:]) | (is_right[:, :-1] & is_left[:, 1:])
        which, step = np.nonzero(is_parting)
        return Pieces(left[which] + is_right[which, step], left[which] + is_left[which, step], step)

    def _least_change(self, pieces: Pieces) -> Floats:
        return self._lowest[pieces.after] - self._highest[pieces.before]

    def _spend(self, work: int) -> None:
        self._work -= work + _WORK_PER_CALL
        if self._work < 0:
            raise OutOfBudgetError

    def _refine(self, pieces: Pieces, only_falling: bool) -> Pieces:
        """Split pairs of nodes until both are leaves, or are one node under which the step parts nothing."""
        trees = self.trees
        done: list[Pieces] = []
        has_parting = np.zeros(trees.n_nodes, dtype=bool)
        nodes = self._partings.before[np.isin(self._partings.step, pieces.step)]
        while not only_falling and len(nodes := np.unique(trees.parent[nodes[trees.parent[nodes] >= 0]])):
            has_parting[nodes] = True
        while len(pieces):
            self._spend(len(pieces) * _WORK_PER_PAIR)
            if len(pieces) + sum(map(len, done)) > _MOST_PAIRS:
                raise OutOfBudgetError
            before_splits, after_splits = trees.left[pieces.before] >= 0, trees.left[pieces.after] >= 0
            is_done = ~(before_splits | after_splits) | (
                (pieces.before == pieces.after) & ~has_parting[pieces.before]
            )
            moves_after = after_splits & (
                ~before_splits | (trees.depth[pieces.after] < trees.depth[pieces.before])
            )
            done.append(pieces[is_done])
            pieces = Pieces.joined(
                [self._descend(pieces[~is_done & (moves_after == side)], side) for side in (0, 1)]
            )
            if only_falling:
                pieces = pieces[self._least_change(pieces) < 0]
        return Pieces.joined(done)

    def _descend(self, pieces: Pieces, side: int) -> Pieces:
        """Put each child of `before` (side 0) or `after` (side 1) in its place, where some row fits both."""
        moving, other = (pieces.after, pieces.before) if side else (pieces.before, pieces.after)
        columns = self.paths.cells.column[moving]
        other_asks, parts = self.paths.at(other, columns), []
        for child in (self.trees.left[moving], self.trees.left[moving] + 1):
            asks = self.paths.into[child]
            fits = np.where(
                columns == self.column,
                asks.holds_number(self.order[pieces.step + side]),
                (asks & other_asks).is_possible,
            )
            parts.append(
                (Pieces(other, child, pieces.step) if side else Pieces(child, other, pieces.step))[fits]
            )
        return Pieces.joined(parts)

    def _boxes(self, pieces: Pieces) -> tuple[Ints, Conditions]:
        """The other columns that bear on the pieces, and each piece's condition on each of them."""
        columns = self.paths.columns_above(np.concatenate([pieces.before, pieces.after]))
        columns = columns[columns != self.column]
        self._spend(len(pieces) * len(columns) * _WORK_PER_PAIR)
        before, after = (self.paths.at(nodes[:, None], columns) for nodes in (pieces.before, pieces.after))
        return columns, before & after

    def _falling_row(self, step: int, background: Ints) -> Ints | None:
        """Branch and bound: take a piece of each tree, while those that fit could still add up to a fall."""
        trees = self.trees
        roots = trees.roots[np.unique(trees.tree[self._partings.before[self._partings.step == step]])]
        pieces = self._refine(Pieces(roots, roots, np.full(len(roots), step)), False)
        changes = np.where(pieces.before == pieces.after, 0, self._least_change(pieces))
        order = np.lexsort((changes, trees.tree[pieces.before]))
        changes, tree = changes[order], trees.tree[pieces.before[order]]
        columns, boxes = self._boxes(pieces[order])

        # An entry is a box, the pieces that met the box before it, and the change in the trees that it fixes.
        stack = [(self.paths.at(roots[:1], columns), np.arange(len(pieces)), 0.0)]
        while stack:
            box, open_pieces, fixed = stack.pop()
            self._spend(len(open_pieces) * len(columns))
            open_pieces = open_pieces[(boxes[open_pieces] & box).is_possible.all(axis=1)]
            steepest = open_pieces[np.unique(tree[open_pieces], return_index=True)[1]]
            least = fixed + changes[steepest].sum()
            if least >= -self.tolerance:
                continue
            if not len(open_pieces):
                row = background.copy()
                row[columns] = box.nearest(row[columns], self.paths.cells.n_numbers[columns])
                return row
            worst = steepest[changes[steepest].argmin()]
            is_branch = tree[open_pieces] == tree[worst]
            branches, rest = open_pieces[is_branch], open_pieces[~is_branch]
            for piece in branches[least - changes[worst] + changes[branches] < -self.tolerance][::-1]:
                stack.append((box & boxes[piece], rest, fixed + changes[piece]))
        return None
