"""What the path to a single node asks of each feature. `boxes` has the same for all nodes at once."""

from dataclasses import dataclass

import numpy as np

from treedump.model import Model
from treedump.schema import Flags, Ints
from treedump.space.axes import Axis, axis_of
from treedump.space.readings import Reading


@dataclass(frozen=True, eq=False)
class Condition:
    """The cells of one feature that pass."""

    axis: Axis
    passes: Flags


class Conditions:
    """Finds the conditions of nodes down to `depth`.

    A feature is cut into cells only once a path reads it.
    """

    def __init__(self, model: Model, depth: int) -> None:
        self._model, self._depth, self._axes = model, depth, dict[int, Axis]()

    def of(self, node: int) -> dict[int, Condition]:
        """A node's conditions by feature, in the order of its path. A row reaches it exactly if it passes
        them all.
        """
        trees, conditions = self._model.trees, dict[int, Condition]()
        for child in path_to(trees.parent, node):
            split = int(trees.parent[child])
            axis = self._axis(feature := int(trees.feature[split]))
            passes = trees.goes_left(split, axis.seen()) == (child == trees.left[split])
            if feature in conditions:
                passes &= conditions[feature].passes
            conditions[feature] = Condition(axis, passes)
        return conditions

    def _axis(self, feature: int) -> Axis:
        if feature not in self._axes:
            splits = self._model.trees.splits_on(feature)
            splits = splits[self._model.trees.depth[splits] < self._depth]
            self._axes[feature] = axis_of({0: Reading(self._model, feature, splits)})
        return self._axes[feature]


def path_to(parent: Ints, node: int) -> Ints:
    """The nodes from just below the root down to this one."""
    path = []
    while parent[node] >= 0:
        path.append(node)
        node = int(parent[node])
    return np.array(path[::-1], dtype=np.intp)
