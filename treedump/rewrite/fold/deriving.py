"""Number a model's derived features: its derivations, and the chains of transforms that feed them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from treedump.data.names import distinct
from treedump.schema.derived import Derivation
from treedump.schema.transformed import Transformed
from treedump.schema.transforms import Computation


class Feed(NamedTuple):
    """Values that must be computed: those of a feature, in its old numbering, after a chain of transforms."""

    name: str
    feature: int
    chain: tuple[Computation, ...]


@dataclass
class Numbering:
    """Derived features in the order of their computing. Old ones get new numbers, as others come between."""

    count: int
    """The number of input features."""
    _derived: list[Derivation] = field(default_factory=list)
    _renumbered: list[int] = field(default_factory=list)
    _n_derived: int = 0

    def number(self, feature: int) -> int:
        """A feature's new number, from its old one."""
        return feature if feature < self.count else self._renumbered[feature - self.count]

    def compute(self, feeds: Sequence[Feed]) -> list[int]:
        """The feature that holds each feed's values: its own if the chain is empty, and else a new one."""
        chained = [feed for feed in feeds if feed.chain]
        transformed = Transformed(
            sources=tuple(self.number(feed.feature) for feed in chained),
            names=tuple(feed.name for feed in chained),
            chains=tuple(feed.chain for feed in chained),
        )
        made = iter(self._append(transformed) if chained else ())
        return [next(made) if feed.chain else self.number(feed.feature) for feed in feeds]

    def keep(self, derivation: Derivation, sources: Iterable[int]) -> None:
        """Add the next of the old derivations, reading these features of the new numbering."""
        self._renumbered += self._append(replace(derivation, sources=tuple(sources)))

    def _append(self, derivation: Derivation) -> range:
        start = self.count + self._n_derived
        self._derived.append(derivation)
        self._n_derived += len(derivation.names)
        return range(start, self.count + self._n_derived)

    def finished(self, input_names: Sequence[str]) -> tuple[Derivation, ...]:
        """The derivations, with distinct names.

        Of two with one name, the later keeps it, as the trees are likelier to read it; but a chain gives way.
        """
        taken = set(input_names)
        latest_first = self._derived[::-1]
        order = sorted(latest_first, key=lambda derivation: isinstance(derivation, Transformed))
        wanted = [f"{name} (preprocessed)" if name in taken else name for one in order for name in one.names]
        names = iter(distinct([*input_names, *wanted])[len(input_names) :])
        renamed = {one: replace(one, names=tuple(next(names) for _ in one.names)) for one in order}
        return tuple(renamed[one] for one in self._derived)
