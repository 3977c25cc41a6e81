"""The rows that reach a node: the tests on its path, merged into one condition for each feature."""

import math
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from treedump.schema import UNSEEN, Features, Flags, Floats, Precision, Trees
from treedump.schema.thresholds import cast, step


@dataclass(frozen=True, kw_only=True)
class Condition:
    """The values of one feature that pass, as the splits see them: codes for labels, NaN for missing."""

    low: float = -math.inf
    high: float = math.inf
    """Both ends pass. They are values of the trees' precision."""
    allowed: frozenset[float] | None = None
    """If given, only these values pass."""
    excluded: frozenset[float] = frozenset()
    missing: bool = True
    """Whether a missing value passes, whatever the rest says."""

    def __and__(self, other: "Condition") -> "Condition":
        lists = [one.allowed for one in (self, other) if one.allowed is not None]
        return Condition(
            low=max(self.low, other.low),
            high=min(self.high, other.high),
            allowed=frozenset.intersection(*lists) if lists else None,
            excluded=self.excluded | other.excluded,
            missing=self.missing and other.missing,
        )

    def passes(self, values: Floats) -> Flags:
        inside = (values >= self.low) & (values <= self.high) & ~np.isin(values, list(self.excluded))
        if self.allowed is not None:
            inside &= np.isin(values, list(self.allowed))
        return np.where(np.isnan(values), self.missing, inside)

    def members(self) -> Floats:
        """The `allowed` values that pass, in order."""
        values = np.array(sorted(self.allowed or ()), dtype=np.float64)
        return values[self.passes(values)]


Region: TypeAlias = dict[int, Condition]
"""By feature. A feature that is not there may have any value."""


def condition_into(trees: Trees, node: int) -> Condition:
    """What the split above a node, which is not a root, asks of the rows that it sends there."""
    split = int(trees.parent[node])
    is_left = bool(trees.left[split] == node)
    side = Condition(missing=bool(trees.missing_left[split]) == is_left)
    if (values := trees.set_of(split)) is not None:
        members = frozenset(values.tolist())
        return replace(side, allowed=members) if is_left else replace(side, excluded=members)
    threshold = float(trees.threshold[split])
    if is_left:
        return replace(side, high=threshold)
    if threshold == math.inf:
        return replace(side, allowed=frozenset())
    return replace(side, low=float(step(threshold, trees.precision, math.inf)))


def region_of(trees: Trees, node: int) -> Region:
    """A row reaches the node iff it passes every condition. Features come in the order of the path."""
    path = []
    while trees.parent[node] >= 0:
        path.append(node)
        node = int(trees.parent[node])
    region: Region = {}
    for child in reversed(path):
        feature = int(trees.feature[trees.parent[child]])
        region[feature] = region.get(feature, Condition()) & condition_into(trees, child)
    return region


def domain(features: Features, feature: int, precision: Precision) -> Condition:
    """The values that the model accepts for a feature."""
    accepted = Condition(missing=features.rejects_missing is None or not features.rejects_missing[feature])
    if (labels := features.labels(feature)) is not None:
        others = [UNSEEN] if features.categories[feature].unseen == "other" else []
        return replace(accepted, allowed=frozenset([*map(float, range(len(labels))), *others]))
    if features.rejects_infinity is not None and features.rejects_infinity[feature]:
        largest = float(np.finfo(precision).max)
        return replace(accepted, low=-largest, high=largest)
    return accepted


def witness(condition: Condition, features: Features, feature: int, precision: Precision) -> float | None:
    """An accepted value that passes: NaN only if nothing else does, and None if nothing does."""
    condition &= domain(features, feature, precision)
    if condition.allowed is not None:
        candidates = condition.members()[::-1]  # A known label comes before the unseen one.
    else:
        # What passes is a few intervals, and each of them holds one of these.
        markers = features.missing_markers.get(feature, ())
        edges = cast([condition.low, condition.high, 0, *condition.excluded, *markers], precision)
        whole = np.concatenate([np.floor(edges), np.floor(edges) + 1, np.ceil(edges) - 1])
        near = [edges, step(edges, precision, math.inf), step(edges, precision, -math.inf)]
        candidates = cast(
            np.concatenate([whole] if feature in features.categories else [whole, *near]), precision
        )
        candidates = candidates[np.argsort(np.abs(candidates) > 1e30, kind="stable")]
    is_sound = condition.passes(candidates)
    if feature in features.missing_markers and features.labels(feature) is None:
        low, high = features.missing_markers[feature]
        is_sound &= (candidates < low) | (candidates > high)
    if is_sound.any():
        return float(candidates[is_sound.argmax()])
    return math.nan if condition.missing else None
