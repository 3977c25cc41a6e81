"""A table of numbers by feature, in plain arrays. The command line prints it without importing pandas."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.schema import Features, Floats, Ints

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class FeatureTable:
    """Columns with an entry for each feature in `used`. The other input features are *idle*, and share one
    value.

    So a model with millions of hashed features costs nothing for those that it never reads. `used` is sorted,
    and may end in derived features, which then have rows of their own.
    """

    features: Features
    used: Ints
    columns: Mapping[Any, Floats]
    idle: Mapping[Any, float] = field(default_factory=dict)
    """By column, the value of the idle features; 0 where none is given."""
    notes: tuple[str, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What the notes say, in a form for code."""

    def names(self, positions: Ints | slice = slice(None)) -> list[str]:
        """The names of the features at these positions in `used`."""
        return [self.features.name(feature) for feature in self.used[positions].tolist()]

    @property
    def n_idle(self) -> int:
        """The number of idle features."""
        return self.features.count - int(self.used.searchsorted(self.features.count))

    def idle_names(self, most: int) -> list[str]:
        """The names of the first `most` idle features."""
        among = np.arange(min(len(self.used) + most, self.features.count))
        idle = among[np.isin(among, self.used, invert=True, kind="table")]
        return list(map(self.features.name, idle[:most].tolist()))

    def flat(self) -> FeatureTable:
        """The same table, with its derived features numbered on as if they were input features."""
        derived = self.names(np.flatnonzero(self.used >= self.features.count))
        if not derived:
            return self
        features = _extended(self.features, derived)
        added = np.arange(self.features.count, features.count)
        return replace(self, features=features, used=np.append(self.used[: -len(derived)], added))

    def with_rows(self, rows: Mapping[str, Mapping[str, float]]) -> FeatureTable:
        """The table with more rows that are not features, such as groups. They are NaN in columns that they
        lack.
        """
        if not rows:
            return self
        table = self.flat()
        return replace(
            table,
            features=_extended(table.features, list(rows)),
            used=np.append(table.used, table.features.count + np.arange(len(rows))),
            columns={
                column: np.append(values, [row.get(column, np.nan) for row in rows.values()])
                for column, values in self.columns.items()
            },
        )

    def complete(self, column: Hashable) -> Floats:
        """One column of a `flat` table, with an entry for every feature, the idle ones too."""
        idle = self.idle.get(column, 0.0)
        # Zeros take no memory until they are written.
        values = np.zeros(self.features.count) if idle == 0 else np.full(self.features.count, idle)
        values[self.used] = self.columns[column]
        return values

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame with a row for every feature, in the model's order. The notes and facts are in
        `.attrs`.
        """
        import pandas as pd

        table = self.flat()
        columns = {column: table.complete(column) for column in self.columns}
        frame = pd.DataFrame(columns, index=_index(table.features), copy=False)
        frame.attrs.update(notes=list(self.notes), **self.facts)
        return frame


def _extended(features: Features, more: list[str]) -> Features:
    names = (*features.all_names(), *more)
    return Features(count=len(names), names=names, placeholder_names=not features.has_real_names)


def _index(features: Features) -> pd.Index[Any]:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if features.names is not None:
        return pd.Index(features.names, name="feature")
    # Hashed features come by the million, and as Python strings their names would take gigabytes.
    numbers = pa.array(np.arange(features.count, dtype=np.int32)).cast(pa.string())
    names: pd.Series[str] = pc.binary_join_element_wise("f", numbers, "").to_pandas()
    return pd.Index(names, name="feature")
