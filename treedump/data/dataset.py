"""A caller's rows, with their target and what is known of where they came from."""

import os
from dataclasses import dataclass, field
from typing import Any

from treedump.data.cluster import is_dask_frame
from treedump.data.origin import Origin


@dataclass(frozen=True, eq=False)
class Dataset:
    """Nothing is read until it is needed. A batch of a dataset is a dataset too, with its rows in memory."""

    rows: Any
    """A table, an array, a sparse matrix, `Rows`, a Dask DataFrame, or the path of a file or folder."""
    target: Any = None
    """The name of a column (several: a list, or names with commas between), or a value for each row."""
    origin: Origin = field(default_factory=Origin)

    @property
    def is_path(self) -> bool:
        return isinstance(self.rows, str | os.PathLike)

    @property
    def is_in_memory(self) -> bool:
        return not (self.is_path or is_dask_frame(self.rows))

    @property
    def target_names(self) -> list[str]:
        """The columns that the target names. There are none if it is absent, or given as values."""
        if isinstance(self.target, str):
            return [self.target]
        # A list of strings with an entry for each row holds the rows' labels.
        is_list = isinstance(self.target, list) and self.is_in_memory and hasattr(self.rows, "iloc")
        if (
            is_list
            and len(self.target) != len(self.rows)
            and all(isinstance(one, str) for one in self.target)
        ):
            return list(self.target)
        return []


def as_dataset(rows: Any) -> Dataset:
    return rows if isinstance(rows, Dataset) else Dataset(rows)
