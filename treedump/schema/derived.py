"""Features that a model computes from earlier ones, where that cannot be folded into the splits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from treedump.schema.arrays import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Derivation(ABC):
    """Makes the features `names` out of the features `sources`, a row at a time."""

    sources: tuple[int, ...]
    """Input features, or features of earlier derivations."""
    names: tuple[str, ...]
    differed_in_training: ClassVar[bool] = False
    """Training gave a row other values than prediction does, so covers do not say where rows will go."""

    def apply(self, values: Floats) -> Floats:
        """From shape (rows, sources), as splits would see them, to shape (rows, names).

        A derivation that needs a kernel leaves this out, and `engine.rows.with_derived` calls the kernel.
        """
        raise NotImplementedError

    @abstractmethod
    def fault(self) -> str | None:
        """What keeps its own fields from fitting each other, if anything does."""

    @property
    def can_be_missing(self) -> bool:
        """Whether any of its features may come out as NaN."""
        return True

    def sources_of(self, positions: Iterable[int]) -> Iterable[int]:
        """The sources that the features at these positions among `names` depend on."""
        return self.sources

    def credited(self, position: int) -> tuple[int, ...]:
        """The sources that share, equally, the importance of the feature at this position among `names`.

        With none, that importance is reported under the derived feature's own name.
        """
        return ()

    def player(self, position: int) -> tuple[int, ...]:
        """The sources that the feature stands for in SHAP values, where all that stand for them play as one.

        With none, it plays alone, and its value goes to those that are `credited`.
        """
        return ()
