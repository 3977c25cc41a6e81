"""The tests of all splits, while they are being rewritten."""

from dataclasses import dataclass, field

import numpy as np

from treedump.schema.arrays import Flags, Floats, Ints, offsets_of, stable_order
from treedump.schema.build import rebuild_trees
from treedump.schema.limits import check_expansion
from treedump.schema.trees import CategorySets, Trees


@dataclass(eq=False)
class SplitTests:
    """The test of each node, in arrays that may be changed. Children change places only in `put_into`."""

    threshold: Floats
    missing_left: Flags
    category_set: Ints
    swapped: Flags
    """The values that pass the test go right."""
    sets: list[Floats] = field(default_factory=list)
    _known_sets: dict[bytes, int] = field(default_factory=dict)
    _set_bytes: int = 0

    @staticmethod
    def of(trees: Trees) -> "SplitTests":
        """A copy of the trees' own tests."""
        no_sets = np.full(trees.n_nodes, -1, dtype=np.int32)
        return SplitTests(
            threshold=trees.threshold.copy(),
            missing_left=trees.missing_left.copy(),
            category_set=no_sets if trees.category_set is None else trees.category_set.copy(),
            swapped=np.zeros(trees.n_nodes, dtype=bool),
            sets=[trees.sets[index] for index in range(len(trees.sets))] if trees.sets else [],
        )

    def has_sets(self, nodes: Ints) -> bool:
        """Whether any of these nodes tests a category set."""
        return bool((self.category_set[nodes] >= 0).any())

    def sides(self, nodes: Ints, values: Floats) -> Flags:
        """Shape (nodes, values): whether each value goes left at each node."""
        passes = values <= self.threshold[nodes, None]
        for members in groups(self.category_set[nodes]):
            if (index := self.category_set[nodes[members[0]]]) >= 0:
                passes[members] = np.isin(values, self.sets[index])
        return np.where(np.isnan(values), self.missing_left[nodes, None], passes != self.swapped[nodes, None])

    def test_threshold(self, nodes: Ints, thresholds: Floats | float, swapped: Flags | bool) -> None:
        """Make these nodes test `x <= threshold`."""
        self.threshold[nodes], self.category_set[nodes], self.swapped[nodes] = thresholds, -1, swapped

    def test_set(self, nodes: Ints, members: Floats, swapped: bool) -> None:
        """Make these nodes test whether a value is one of `members`. Equal sets are stored once."""
        if not len(members):
            self.test_threshold(nodes, np.inf, not swapped)
            return
        key = np.unique(members + 0.0).tobytes()
        if key not in self._known_sets:
            self._set_bytes += len(key)
            check_expansion("its category sets", self._set_bytes, 64 * len(self.threshold))
            self._known_sets[key] = len(self.sets)
            self.sets.append(np.frombuffer(key))
        self.category_set[nodes], self.swapped[nodes] = self._known_sets[key], swapped

    def put_into(self, trees: Trees, **changes: object) -> Trees:
        """The trees with these tests, and with any other `changes` that `rebuild_trees` takes."""
        category_set, sets = self._sets_in_use()
        return rebuild_trees(
            trees,
            swapped=self.swapped,
            threshold=self.threshold,
            missing_left=self.missing_left,
            category_set=category_set,
            sets=sets,
            **changes,
        )

    def _sets_in_use(self) -> tuple[Ints, CategorySets]:
        """Each node's set, numbered among those that some node still has, and those sets."""
        holders = np.flatnonzero(self.category_set >= 0)
        category_set = self.category_set.copy()
        used, category_set[holders] = np.unique(category_set[holders], return_inverse=True)
        sets = [self.sets[index] for index in used]
        return category_set, CategorySets(offsets_of([len(one) for one in sets]), np.concatenate([[], *sets]))


def groups(keys: Ints) -> list[Ints]:
    """The positions of each distinct key, in rising order of key."""
    if not len(keys) or keys.min() == keys.max():
        return [np.arange(len(keys))] if len(keys) else []
    order = stable_order(keys)
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
