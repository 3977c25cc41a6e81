"""Which features are shuffled, alone or together, from the names and positions that the caller gave."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import NamedTuple

import numpy as np

from treedump.data.columns import find_columns
from treedump.errors import UsageError
from treedump.metrics.permutation.options import Candidates, Group
from treedump.schema import Features, Ints
from treedump.text import quoted


class Groups(NamedTuple):
    """The groups of features to shuffle. A feature by itself is a group of one."""

    listed: Features
    """Every group, as a row of the result."""
    used: Ints
    """The positions of those that can change a score. The others need no shuffling."""
    features: list[Ints]
    """For each of `used`, its features that the model reads."""


def choose_groups(features: Features, used_features: Ints, candidates: Candidates | None) -> Groups:
    """The groups that `candidates` names or, without any, each feature alone."""
    if candidates is None:
        return Groups(features, used_features, list(used_features[:, None]))
    names = features.all_names()
    position_of = {name: position for position, name in enumerate(names)}
    chosen = (
        candidates if isinstance(candidates, Iterable) and not isinstance(candidates, str) else [candidates]
    )
    given = list(chosen.values() if isinstance(chosen, Mapping) else chosen)
    positions = [_positions(group, names, position_of) for group in given]
    labels = ["+".join(names[one] for one in group) for group in positions]
    if isinstance(chosen, Mapping):
        labels = list(map(str, chosen))
    if not positions or not all(positions):
        raise UsageError("the features to shuffle must include at least one, and so must each group of them.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise UsageError(f"the features to shuffle include {repeated[0]!r} twice.")
    used = set(used_features.tolist())
    groups = [np.array(sorted(used.intersection(group)), dtype=np.intp) for group in positions]
    in_use = np.flatnonzero([len(group) for group in groups])
    return Groups(Features(count=len(labels), names=tuple(labels)), in_use, [groups[one] for one in in_use])


def _positions(group: Group, names: list[str], position_of: dict[str, int]) -> list[int]:
    """A group's features. A name such as "a+b" is two features, unless one feature has that name."""
    if isinstance(group, str):
        group = [group] if group in position_of else group.split("+")
    positions = []
    for one in group if isinstance(group, Iterable) else [group]:
        position = position_of.get(str(one))
        if position is None and isinstance(one, Integral) and 0 <= int(one) < len(names):
            position = int(one)
        if position is None and (position := find_columns(names, [str(one)])[0]) is None:
            raise UsageError(f"there is no feature {one!r}. The features are {quoted(names)}.")
        positions.append(position)
    return positions
