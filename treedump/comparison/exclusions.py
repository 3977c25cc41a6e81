"""The inputs that a comparison leaves out, and how to say so."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from treedump.metrics.statistics import listed

Which: TypeAlias = Literal["first", "second"]

_FEATURES_NAMED = 5


@dataclass(frozen=True)
class Exclusion:
    """A kind of input that at least one model takes, and of which the verdict says nothing."""

    inputs: str
    model: Which | None = None
    """The model that is the cause, if one is."""
    cause: str = "refuses"
    """What that model does with such an input."""
    features: tuple[str, ...] = ()
    """Empty if it holds for every feature that is compared."""

    def text(self, first: str, second: str) -> str:
        """In words, given what to call the two models."""
        names = [repr(name) for name in self.features[:_FEATURES_NAMED]]
        if n_more := len(self.features) - len(names):
            names.append(f"{n_more:,} more")
        where = f" in {listed(names)}" if names else ""
        why = f", which {first if self.model == 'first' else second} {self.cause}" if self.model else ""
        return self.inputs + where + why
