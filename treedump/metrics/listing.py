"""A ranked list, such as that of rules, in plain columns. The command line prints it without importing
pandas.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from treedump.metrics.statistics import model_notes
from treedump.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Listing:
    """A table's columns by name, with the sentences that go under it."""

    columns: dict[str, Any]
    notes: tuple[str, ...] = ()
    legend: tuple[str, ...] = ()
    """How to read the columns."""

    def to_frame(self, model: Model) -> pd.DataFrame:
        """The table as a DataFrame. The model's notes, its own and the legend are in `.attrs`."""
        import pandas as pd

        frame = pd.DataFrame(self.columns)
        frame.attrs.update(notes=[*model_notes(model), *self.notes], legend=list(self.legend))
        return frame
