"""The nodes of a whole ensemble, as one set of arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.schema.arrays import Flags, Floats, Ints, offsets_of, owners_of, spans, stable_order

Precision: TypeAlias = Literal["float32", "float64"]


@dataclass(frozen=True, eq=False)
class CategorySets:
    """Sets of values that go left. Set i is `values[offsets[i]:offsets[i + 1]]`, sorted."""

    offsets: Ints
    values: Floats

    @staticmethod
    def of(sets: Iterable[Iterable[float]]) -> "CategorySets":
        """The sets from their values, which may be in any order and repeat."""
        members = [np.unique(np.fromiter(one, dtype=np.float64)) for one in sets]
        return CategorySets(offsets_of([len(one) for one in members]), np.concatenate([[], *members]))

    @staticmethod
    def gathered(owner: Ints, values: Floats | Ints, count: int) -> "CategorySets":
        """`count` sets, from each value and the number of its set. They may be in any order, and repeat."""
        pairs = as_pairs(owner, values)
        if (pairs[1:] <= pairs[:-1]).any():
            pairs = np.unique(pairs)
        return CategorySets(np.searchsorted(pairs.real, np.arange(count + 1)), pairs.imag.copy())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Floats:
        return self.values[self.offsets[index] : self.offsets[index + 1]]


@dataclass(frozen=True, eq=False)
class LinearModels:
    """Model i is `constant[i]` plus `coefficient * x[feature]` over `offsets[i]:offsets[i + 1]`.

    A row that misses any of those features gets the leaf's plain value instead.
    """

    constant: Floats
    offsets: Ints
    feature: Ints
    coefficient: Floats
    position: Ints | None = None
    """For each model, which of its leaf's values it gives, where leaves have several."""

    def scaled(self, factors: Floats, shifts: Floats | float = 0.0) -> "LinearModels":
        """Each model times its factor, plus its shift."""
        coefficient = self.coefficient * factors[owners_of(self.offsets)]
        return replace(self, constant=self.constant * factors + shifts, coefficient=coefficient)


@dataclass(frozen=True, eq=False, kw_only=True)
class Trees:
    """Validated trees. Make them with `build_trees`, since the kernels check no bounds.

    Tree t is the nodes `offsets[t]:offsets[t + 1]`, breadth-first, so a right child follows its sibling.

    The split rule, for x cast to `precision`: a missing x goes left iff `missing_left`; otherwise x goes
    left iff it is in the node's category set or, without a set, iff `x <= threshold`.
    """

    precision: Precision

    # One entry per tree (`offsets` has one more).
    offsets: Ints
    output: Ints
    """The first raw output that the tree feeds. It feeds `width` of them."""
    weight: Floats
    """Multiplies the tree's leaves: a learning rate, a dart weight, a vote."""
    round: Ints
    """The boosting round, from 0. Trees that were fitted independently share one."""
    seed: Ints | None = None
    """The seed of the tree's bootstrap."""

    # One entry per node.
    left: Ints
    """The left child's index in these arrays, or -1 at a leaf."""
    feature: Ints
    """-1 at a leaf."""
    threshold: Floats
    """A value of `precision`, held as float64. NaN at leaves and category splits."""
    missing_left: Flags
    value: Floats
    """Shape (nodes, width). Only the rows of leaves mean anything."""
    depth: Ints
    file_id: Ints
    """The node's number in its file; at a leaf, the number by which its library reports it."""
    category_set: Ints | None = None
    """An index into `sets`, or -1."""
    linear_model: Ints | None = None
    """An index into `linear`, or -1."""
    encoded_column: Ints | None = None
    """The encoded column that the split read before preprocessing was folded into it; -1 at a leaf."""
    is_added: Flags | None = None
    """The library has no such split: its right side is a further branch of a node, as for missing values.
    It routes rows, and counts for no importance or depth."""
    cover: Floats | None = None
    """What the library weighs nodes by. `Training.cover_unit` says what that is."""
    count: Floats | None = None
    """True training rows."""
    hessian: Floats | None = None
    gain: Floats | None = None
    """0 at a leaf."""
    impurity: Floats | None = None
    class_shares: Floats | None = None
    """Shape (nodes, classes): each class's share of the node's training weight."""

    sets: CategorySets | None = None
    linear: LinearModels | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_nodes(self) -> int:
        """The number of nodes in all trees."""
        return len(self.left)

    @property
    def width(self) -> int:
        """The number of values in a leaf."""
        return int(self.value.shape[1])

    @property
    def roots(self) -> Ints:
        """The index of each tree's root."""
        return self.offsets[:-1]

    @property
    def fed_outputs(self) -> Ints:
        """Shape (trees, width): the raw outputs that each tree feeds."""
        return self.output[:, None] + np.arange(self.width)

    @cached_property
    def right(self) -> Ints:
        """Each node's right child, or -1 at a leaf."""
        return np.where(self.left < 0, self.left, self.left + 1)

    @cached_property
    def splits(self) -> Ints:
        """The indices of the nodes that split."""
        return np.flatnonzero(self.left >= 0)

    @cached_property
    def fitted_splits(self) -> Ints:
        """The splits that training made: all but the added ones."""
        return self.fitted_among(self.splits)

    def fitted_among(self, splits: Ints) -> Ints:
        """Those of these splits that training made, without the added ones."""
        return splits if self.is_added is None else splits[~self.is_added[splits]]

    @cached_property
    def fitted_depth(self) -> Ints:
        """Per node: its depth in the library's tree, where a further branch is a child like the others."""
        if self.is_added is None:
            return self.depth
        depth = np.zeros_like(self.depth)
        for splits in self.levels:
            left = self.left[splits]
            depth[left] = depth[splits] + ~self.is_added[splits]
            depth[left + 1] = depth[splits] + (~self.is_added[splits] | (self.left[left + 1] >= 0))
        return depth

    @cached_property
    def leaves(self) -> Ints:
        """The indices of the leaves."""
        return np.flatnonzero(self.left < 0)

    @cached_property
    def tree(self) -> Ints:
        """The tree that each node belongs to."""
        return owners_of(self.offsets)

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent, or -1 at a root."""
        parent = np.full(self.n_nodes, -1, dtype=np.int32)
        children = self.left[self.splits]
        parent[children] = parent[children + 1] = self.splits
        return parent

    @cached_property
    def levels(self) -> tuple[Ints, ...]:
        """The splits of all trees at depth 0, at depth 1, and so on: for passes down or, reversed, up."""
        levels = []
        nodes = self.roots
        while len(nodes := nodes[self.left[nodes] >= 0]):
            levels.append(nodes)
            nodes = (self.left[nodes][:, None] + np.arange(2)).ravel()
        return tuple(levels)

    @cached_property
    def used_features(self) -> Ints:
        """The sorted features that a split or a linear leaf reads."""
        read = self.feature[self.splits]
        if self.linear is not None:
            read = np.concatenate([read, self.linear.feature])
        return np.flatnonzero(np.bincount(read))

    @property
    def has_set(self) -> Flags:
        """For each node, whether it splits by a category set."""
        return np.zeros(self.n_nodes, dtype=bool) if self.category_set is None else self.category_set >= 0

    @property
    def set_features(self) -> list[int]:
        """The sorted features that some category set tests."""
        return list(np.unique(self.feature[self.has_set]).tolist())

    @property
    def linear_tree(self) -> Ints:
        """The tree that each of the linear models belongs to."""
        tree = np.zeros(len(self.linear.constant) if self.linear else 0, dtype=np.intp)
        if self.linear_model is not None:
            is_linear = self.linear_model >= 0
            tree[self.linear_model[is_linear]] = self.tree[is_linear]
        return tree

    def from_root(self, nodes: Ints, absent: int = -1) -> Ints:
        """A node array such as `left`, counted from each tree's root as files do, with `absent` for -1."""
        return np.where(nodes < 0, absent, nodes - self.roots[self.tree]).astype(np.int32)

    def set_of(self, node: int) -> Floats | None:
        """The values that go left at a category split; None at any other node."""
        if self.sets is None or self.category_set is None or self.category_set[node] < 0:
            return None
        return self.sets[int(self.category_set[node])]

    def set_members(self, nodes: Ints) -> tuple[Ints, Floats]:
        """For each value in these nodes' category sets: its node's position in `nodes`, and the value."""
        if self.sets is None or self.category_set is None:
            return np.empty(0, dtype=np.intp), np.empty(0)
        index = self.category_set[nodes]
        sizes = np.where(index < 0, 0, np.diff(self.sets.offsets)[index])
        return owners_of(offsets_of(sizes)), self.sets.values[spans(self.sets.offsets[index], sizes)]

    def splits_on(self, feature: int) -> Ints:
        """The splits that read a feature, in rising order."""
        return self._splits_by_feature.get(feature, self.splits[:0])

    @cached_property
    def _splits_by_feature(self) -> dict[int, Ints]:
        splits = self.splits[stable_order(self.feature[self.splits])]
        starts = np.flatnonzero(np.diff(self.feature[splits], prepend=-1))
        features, ends = self.feature[splits[starts]].tolist(), pairwise([*starts.tolist(), len(splits)])
        return {feature: splits[start:stop] for feature, (start, stop) in zip(features, ends, strict=True)}

    def goes_left(self, nodes: Ints | int, values: Floats) -> Flags:
        """Whether each value goes left at its node; the two broadcast. The kernels, not this, route rows."""
        is_left = values <= self.threshold[nodes]
        if self.category_set is not None and (has_set := self.category_set[nodes] >= 0).any():
            holders = np.unique(np.asarray(nodes)[has_set])
            position, members = self.set_members(holders)
            is_left = is_left | np.isin(as_pairs(nodes, values), as_pairs(holders[position], members))
        return np.where(np.isnan(values), self.missing_left[nodes], is_left)

    def sum_up(self, values: NDArray[Any], combine: np.ufunc = np.add) -> NDArray[Any]:
        """Fill in each split's entry of `values` from its two children's, from the leaves up, in place."""
        for splits in reversed(self.levels):
            left = self.left[splits]
            values[splits] = combine(values[left], values[left + 1])
        return values


def as_pairs(nodes: Ints | int, values: Floats | Ints) -> NDArray[np.complex128]:
    """Keys that sort by node and then by value, as NumPy sorts complex numbers."""
    pairs = np.empty(np.broadcast(nodes, values).shape, dtype=np.complex128)
    pairs.real, pairs.imag = nodes, values
    return pairs


# The arrays that `build_trees` carries along as it reorders nodes, and the type that each ends up with.
NODE_ARRAYS: dict[str, type[np.generic]] = {
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "value": np.float64,
    "file_id": np.int32,
    "category_set": np.int32,
    "linear_model": np.int32,
    "encoded_column": np.int32,
    "is_added": np.bool_,
    "cover": np.float64,
    "count": np.float64,
    "hessian": np.float64,
    "gain": np.float64,
    "impurity": np.float64,
    "class_shares": np.float64,
}
TREE_ARRAYS: dict[str, type[np.generic]] = {
    "output": np.int32,
    "weight": np.float64,
    "round": np.int32,
    "seed": np.int64,
}
