"""`Frame`, for the steps of category_encoders and feature-engine, which address columns by name."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from treedump.parsers.pickles.pandas_objects import Series
from treedump.parsers.record import Record, checked_array
from treedump.parsers.sklearn.pipeline.flow import Flow, UnreplayableError, is_label, phrase
from treedump.schema import Label
from treedump.schema.transforms import EncodedColumn, Transform, is_missing


@dataclass
class Frame:
    """The columns that a step is given, under the names that it knows them by, while it changes them."""

    step: Record
    given: Flow
    columns: dict[Hashable, EncodedColumn]

    @staticmethod
    def of(step: Record, flow: Flow, wanted: Iterable[Hashable]) -> "Frame":
        """Name a flow's columns as the step does.

        Old releases store no names. Then the flow's own names are used, or else positions, whichever has the
        `wanted` ones.
        """
        count, wanted = len(flow.columns), set(wanted)
        choices: list[Iterable[Hashable]] = [
            (column.name for column in flow.columns),
            range(count),
            map(str, range(count)),
        ]
        if step.get("feature_names_in_") is not None:
            choices = [keys_of(step, flow.per_column(step, "feature_names_in_"))]
        for names in choices:
            columns = dict(zip(names, flow.columns, strict=True))
            if len(columns) == count and wanted <= columns.keys():
                return Frame(step, flow, columns)
        raise UnreplayableError(phrase(step, "without the order of its columns, which the file lacks"))

    def __getitem__(self, name: object) -> EncodedColumn:
        if not is_label(name) or name not in self.columns:
            raise self.given.misfit(self.step, "variables")
        return self.columns[name]

    def then(self, name: Label, *steps: Transform) -> None:
        """Put one column through more transforms, in its place."""
        self.columns[name] = self[name].then(*steps)

    def append(self, column: EncodedColumn, name: str) -> None:
        """Add a new column at the end."""
        self.columns[name] = column.then(name=name)

    def expand(self, make: Callable[[Hashable, EncodedColumn], Mapping[Hashable, EncodedColumn]]) -> None:
        """Put the columns that are made of each column in its place."""
        made = [make(name, column) for name, column in self.columns.items()]
        self.columns = {name: column for some in made for name, column in some.items()}

    def drop(self, names: Iterable[Hashable]) -> None:
        """Remove these columns, where they exist."""
        for name in names:
            self.columns.pop(name, None)

    def finished(self) -> Flow:
        """Return the columns as a dense flow, for the next step."""
        columns = [column.then(name=_shown(name, column)) for name, column in self.columns.items()]
        return replace(self.given, columns=columns, sparse=False, is_joined=False)


def _shown(name: Hashable, column: EncodedColumn) -> str:
    return name if isinstance(name, str) else column.name


def keys_of(step: Record, items: Iterable[object]) -> list[Label]:
    """Return column names or labels as text and numbers. None and pandas' NA become NaN."""
    keys = [math.nan if is_missing(item) or _is_pandas_missing(item) else item for item in items]
    if len(labels := [key for key in keys if is_label(key)]) < len(keys):
        raise UnreplayableError(phrase(step, "with names or labels that are neither text nor numbers"))
    return labels


def _is_pandas_missing(item: object) -> bool:
    return isinstance(item, Record) and (item.package, item.name) == ("pandas", "NA")


def entries_of(step: Record, mapping: object) -> dict[Label, object]:
    """Return a dict or a Series as a dict. Its key for a missing value, if any, is `math.nan` itself."""
    if isinstance(mapping, Series) and mapping.labels is not None:
        keys, values = mapping.labels, mapping.tolist()
    elif isinstance(mapping, dict):
        keys, values = list(mapping), list(mapping.values())
    else:
        raise UnreplayableError(phrase(step, "with a mapping that treedump cannot read"))
    step_keys = keys_of(step, keys)
    return dict(zip(step_keys, values, strict=True))


def numbers_of(step: Record, mapping: object) -> dict[Label, float]:
    """Return the `entries_of` a mapping whose values must be numbers."""
    entries = entries_of(step, mapping)
    values = [math.nan if value is None else value for value in entries.values()]
    if any(isinstance(value, str) for value in values):
        raise UnreplayableError(phrase(step, "with a mapping to text"))
    numbers = checked_array(values, "numbers", (None,), f"a mapping in its {step.name}")
    return dict(zip(entries, numbers.astype(np.float64).tolist(), strict=True))
