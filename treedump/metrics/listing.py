"""A ranked list on plain columns. A DataFrame is made only for those who ask for one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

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
