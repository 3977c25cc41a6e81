"""A user's rows to the matrix that the splits compare, and back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.errors import DataError
from treedump.schema import Features, Flags, Floats, Ints, Precision, Trees
from treedump.tables.columns import check_width
from treedump.tables.origin import CellError, located

if TYPE_CHECKING:
    import pandas as pd

_ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "floor": np.floor,
    "truncate": np.trunc,
    "byte": lambda values: np.trunc(values) % 256,
}


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the splits see them: codes for labels, NaN for whatever means missing."""

    values: Floats
    """Shape (rows, len(features)), in C order and at the trees' precision."""
    features: Ints
    """The feature in each column, in rising order."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Flags) -> Rows:
        return Rows(self.values[index], self.features)

    def take(self, index: slice | Ints | Flags) -> Rows:
        return self[index]

    def positions(self, features: Ints) -> Ints:
        """The column of each of these features. The kernels rely on this check."""
        positions = self.features.searchsorted(features)
        fits = self.values.shape[1:] == self.features.shape and len(self.features) >= min(len(features), 1)
        if not fits or (self.features.take(positions, mode="clip") != features).any():
            raise DataError("the rows were read for other features than these.")
        return positions

    def column(self, feature: int) -> Floats:
        return self.values[:, self.positions(np.array([feature]))[0]]


def read_rows(rows: Any, features: Features, trees: Trees, wanted: Ints | None = None) -> Rows:
    """Read an array, sparse matrix, table or file. The result has at least the `wanted` or used features."""
    if isinstance(rows, Rows):
        return Rows(_cast(rows.values, trees.precision), rows.features)
    needed = trees.used_features if wanted is None else np.asarray(wanted, dtype=np.intp)
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf":
        values, columns = _from_array(rows, features, _with_guarded(needed, features))
    elif hasattr(rows, "tocsr"):
        values, columns = _from_sparse(rows, features, _with_guarded(needed, features, rows))
    else:
        from treedump.tables.frames import as_frame, frame_values

        frame = as_frame(rows, features)
        if isinstance(frame, np.ndarray):
            return read_rows(frame, features, trees, wanted)
        with located(frame):
            values, columns = frame_values(frame, features, _with_guarded(needed, features))
            return _finished(values, columns, features, trees.precision)
    if features.narrows_integers and rows.dtype.kind in "iu":
        values = values.astype(np.float32)
    if features.categories:
        from treedump.tables.labels import array_codes

        values = array_codes(values, columns, features)
    return _finished(values, columns, features, trees.precision)


def _with_guarded(needed: Ints, features: Features, sparse: Any = None) -> Ints:
    """Add the features whose bad values the library refuses, even where no tree reads them."""
    guards = [flags for flags in (features.rejects_missing, features.rejects_infinity) if flags is not None]
    is_read = np.zeros(features.count, dtype=bool)
    for flags in guards:
        is_read |= flags
    if sparse is not None and guards:
        # Only columns with a bad value are worth making dense.
        entries = sparse.tocoo()
        is_read &= np.isin(
            np.arange(features.count), entries.col[~np.isfinite(_cast(entries.data, "float32"))]
        )
    is_read[needed] = True
    return is_read.nonzero()[0]


def _from_array(array: Any, features: Features, columns: Ints) -> tuple[Floats, Ints]:
    matrix = np.ma.filled(array.astype(float), np.nan) if hasattr(array, "mask") else np.asarray(array)
    if matrix.ndim == 1:
        matrix = matrix[:, None] if features.count == 1 and features.complete else matrix[None, :]
    if matrix.ndim != 2:
        raise DataError(f"rows must have two dimensions, not {matrix.ndim}.")
    check_width(matrix.shape[1], features)
    if matrix.shape[1] > features.count or features.categories or 4 * len(columns) < features.count:
        return matrix.take(columns, axis=1), columns
    return matrix, np.arange(features.count)


def _from_sparse(matrix: Any, features: Features, columns: Ints) -> tuple[Floats, Ints]:
    check_width(matrix.shape[-1], features)
    entries = matrix.reshape(-1, matrix.shape[-1]).tocsr()[:, columns]
    entries.sum_duplicates()
    entries = entries.tocoo()
    absent = np.nan if features.sparse_is_missing else 0
    values = np.full(entries.shape, absent, dtype=np.result_type(entries.dtype, np.float32))
    values[entries.row, entries.col] = entries.data
    return values, columns


def _cast(values: Any, precision: Precision) -> Floats:
    if values.dtype == precision:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, dtype=precision)


def _finished(given: Floats, columns: Ints, features: Features, precision: Precision) -> Rows:
    """Cast, refuse what the library refuses, and apply markers and rounding. `given` is left as it is."""
    values = _cast(given, precision)
    is_guarded = features.rejects_missing is not None or features.rejects_infinity is not None
    if is_guarded and not np.isfinite(values).all():
        _refuse(np.isnan(values), features.rejects_missing, columns, features, "missing")
        _refuse(np.isinf(values), features.rejects_infinity, columns, features, f"infinite as a {precision}")
    if features.missing_markers:
        bands = np.array([features.missing_markers.get(one, (np.inf, -np.inf)) for one in columns.tolist()])
        low, high = bands.reshape(-1, 2).T
        values = np.where((given >= low) & (given <= high), values.dtype.type(np.nan), values).copy(order="C")
    rounded = {one: kind.rounding for one, kind in features.categories.items() if kind.rounding != "exact"}
    if rounded:
        values = values.copy()
        for position in np.flatnonzero(np.isin(columns, list(rounded))):
            with np.errstate(invalid="ignore"):
                values[:, position] = _ROUNDINGS[rounded[columns[position]]](values[:, position])
    return Rows(values, columns)


def _refuse(is_bad: Flags, rejects: Flags | None, columns: Ints, features: Features, what: str) -> None:
    if rejects is not None and (refused := is_bad & rejects[columns]).any():
        row, position = divmod(int(refused.argmax()), len(columns))
        fault = f"the value is {what}, which the library version that wrote this model refuses."
        raise CellError(row, features.name(columns[position]), fault)


def decode_rows(rows: Rows, features: Features) -> pd.DataFrame:
    """The caller's terms for encoded rows. Reading the result gives rows that are routed the same way."""
    import pandas as pd

    from treedump.tables.labels import labels_for

    columns: dict[str, Any] = {}
    for feature, values in zip(rows.features.tolist(), rows.values.T.astype(np.float64), strict=True):
        if feature in features.missing_markers and _rejects_missing(features, feature):
            values[np.isnan(values)] = np.mean(features.missing_markers[feature])
        categories = features.categories.get(feature)
        has_labels = categories is not None and categories.labels is not None
        columns[features.name(feature)] = (
            labels_for(values, categories) if categories and has_labels else values
        )
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)))


def _rejects_missing(features: Features, feature: int) -> bool:
    return features.rejects_missing is not None and bool(features.rejects_missing[feature])
