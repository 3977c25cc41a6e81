"""A ranked list on plain columns. A DataFrame is made only for those who ask for one."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from treedump.errors import UsageError
from treedump.metrics.statistics import model_notes
from treedump.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Listing:
    columns: dict[str, Any]
    notes: tuple[str, ...] = ()
    legend: tuple[str, ...] = ()
    """How to read the columns."""

    def to_frame(self, model: Model) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.columns)
        frame.attrs.update(notes=[*model_notes(model), *self.notes], legend=list(self.legend))
        return frame


def check_count(name: str, count: object) -> None:
    if not (isinstance(count, Integral) and int(count) > 0):
        raise UsageError(f"{name} must be a whole number from 1, not {count!r}.")


def check_share(name: str, share: object) -> None:
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise UsageError(f"{name} must be from 0 to 1, such as 0.9 for 90%, not {share!r}.")
