"""A ranked list on plain columns. A DataFrame is made only for those who ask for one."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

from treedump.errors import UsageError
from treedump.metrics.needs import model_notes
from treedump.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Listing:
    columns: dict[str, Any]
    notes: tuple[str, ...] = ()

    def to_frame(self, model: Model) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.columns)
        frame.attrs["notes"] = [*model_notes(model), *self.notes]
        return frame


def check_top(top: int | None) -> None:
    if top is not None and not (isinstance(top, Integral) and top > 0):
        raise UsageError(f"top must be a whole number from 1, not {top!r}.")
