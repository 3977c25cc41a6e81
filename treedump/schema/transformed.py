"""Derived features that each come from one feature, through a chain of transforms."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treedump.schema.arrays import Floats, Ints
from treedump.schema.chains import shape_of, stack
from treedump.schema.curves import CURVES
from treedump.schema.derived import Derivation
from treedump.schema.transforms import Bins, Computation, Curve, Replace


@dataclass(frozen=True, eq=False, kw_only=True)
class Transformed(Derivation):
    """Feature i is `sources[i]` put through `chains[i]`, and that source is credited with its importance.

    Labels arrive as their codes, so the chains hold numbers only.
    """

    chains: tuple[tuple[Computation, ...], ...]

    def apply(self, values: Floats) -> Floats:
        results = np.empty(values.shape)
        for positions, chain in self._stacked:
            block: Floats = values[:, positions].astype(np.float64, copy=False)
            for step in chain:
                block = step.apply(block)
            results[:, positions] = block
        return results

    @cached_property
    def _stacked(self) -> list[tuple[Ints, list[Computation]]]:
        """Chains that differ only in their operands run as one, so that a single row is quick too."""
        alike = defaultdict(list)
        for position, chain in enumerate(self.chains):
            alike[shape_of(chain)].append(position)
        return [(np.array(group), stack([self.chains[at] for at in group])) for group in alike.values()]

    def fault(self) -> str | None:
        if not len(self.sources) == len(self.names) == len(self.chains):
            return "its sources, names and chains differ in number"
        if not all(_is_sound(step) for chain in self.chains for step in chain):
            return "one of its transforms is not well formed"
        return None

    def sources_of(self, positions: Iterable[int]) -> Iterable[int]:
        return [self.sources[position] for position in positions]

    def credited(self, position: int) -> tuple[int, ...]:
        return (self.sources[position],)


def _is_sound(step: Computation) -> bool:
    match step:
        case Curve(name, parameters):
            wanted = CURVES[name].n_parameters if name in CURVES else -1
            return bool(parameters) if wanted is None else len(parameters) == wanted
        case Bins(edges):
            return edges.ndim == 1
        case Replace(old, new):
            return not isinstance(old, str) and not isinstance(new, str)
    return True
