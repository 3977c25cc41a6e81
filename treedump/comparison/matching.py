"""Which feature of one model is which feature of the other."""

from dataclasses import dataclass

import numpy as np

from treedump.data.names import spelled_alike
from treedump.schema import Features, Ints


@dataclass(frozen=True, eq=False)
class Matching:
    """The features of two models, as one list. `in_a` and `in_b` give each one's index there, or -1."""

    names: list[str]
    in_a: Ints
    in_b: Ints
    note: str | None = None
    is_guess: bool = False
    """Matched by position, though one file does not give the order of its columns."""

    @property
    def added(self) -> list[str]:
        """The features that only the second model has."""
        return [self.names[shared] for shared in np.flatnonzero(self.in_a < 0)]

    @property
    def dropped(self) -> list[str]:
        """The features that only the first model has."""
        return [self.names[shared] for shared in np.flatnonzero(self.in_b < 0)]


def match_features(a: Features, b: Features) -> Matching:
    """Match by name where both models have names, and otherwise by position."""
    are_ordered = a.ordered and b.ordered
    if a.has_real_names and b.has_real_names:
        return _by_name(a.all_names(), b.all_names(), are_ordered)
    if a.has_real_names or b.has_real_names:
        named, other = (a, b) if a.has_real_names else (b, a)
        if set(named.all_names()) <= set(other.all_names()):
            return _by_name(a.all_names(), b.all_names(), are_ordered)
        names = named.all_names() + other.all_names()[named.count :]
        note = "One model has no feature names, so features are matched by position."
    else:
        names, note = (a if a.count >= b.count else b).all_names(), None
    positions = np.arange(len(names))
    in_a, in_b = (np.where(positions < side.count, positions, -1) for side in (a, b))
    return Matching(names, in_a, in_b, note, is_guess=not are_ordered)


def shared_positions(own: Ints) -> Ints:
    """Invert `Matching.in_a` or `in_b`: where each of a model's features is in the shared list."""
    positions = np.empty(np.count_nonzero(own >= 0), dtype=np.int64)
    positions[own[own >= 0]] = np.flatnonzero(own >= 0)
    return positions


def _by_name(a: list[str], b: list[str], are_ordered: bool) -> Matching:
    alike_a, alike_b = spelled_alike([a, b])
    spare = {name: index for index, name in enumerate(alike_b)}
    in_b = [spare.pop(name, -1) for name in alike_a]
    respelled = [
        (name, b[theirs]) for name, theirs in zip(a, in_b, strict=True) if theirs >= 0 and name != b[theirs]
    ]
    notes = [
        f"Names that differ only in spelling are matched, such as {one!r} with {other!r}."
        for one, other in respelled[:1]
    ]
    if are_ordered and any(0 <= theirs != index for index, theirs in enumerate(in_b)):
        notes.append(
            "Features are matched by name. Their order differs, so an array without names cannot serve both "
            "models."
        )
    in_a = [*range(len(a)), *[-1] * len(spare)]
    return Matching(
        [*a, *(b[index] for index in spare.values())],
        np.array(in_a),
        np.array([*in_b, *spare.values()]),
        " ".join(notes) or None,
    )
