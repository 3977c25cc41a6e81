"""What a model's preprocessing asks of rows, beyond reading their numbers and labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treedump.data.dataset import Dataset
from treedump.data.origin import CellError
from treedump.schema import Features, Floats, Ints


def with_defaults(rows: Any, features: Features) -> Any:
    """Rows that are dicts, with the keys that they lack. Any other rows stay as they are."""
    defaults = {features.name(feature): value for feature, value in features.defaults.items()}
    if isinstance(rows, Mapping) and not any(np.ndim(value) for value in rows.values()):
        rows = [rows]
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return [{**defaults, **row} for row in rows]
    return rows


def check_ranges(values: Floats, columns: Ints, features: Features) -> None:
    """Refuse the numbers on which a step raises an error. `columns` has the feature in each column."""
    for position in np.flatnonzero(np.isin(columns, list(features.refused))).tolist():
        # Beside a float32 column, NumPy would round the ends of a range too.
        column, feature = values[:, position].astype(np.float64), int(columns[position])
        for low, high in features.refused[feature]:
            if (is_refused := (column >= low) & (column <= high)).any():
                row = int(is_refused.argmax())
                fault = f"the model's preprocessing refuses the value {column[row]:g}."
                raise CellError(row, features.name(feature), fault)


def check_labels(given: Dataset, frame: Any, positions: Mapping[int, int], features: Features) -> None:
    """`frame` is the given rows as a DataFrame, and `positions` says where each feature stands in it."""
    if features.rejects_none:
        _check_none(given, frame, positions, features)
    for feature in features.categories.keys() & positions.keys():
        if refuses_infinite_label(feature, features):
            import pandas as pd

            numbers = pd.to_numeric(frame.iloc[:, positions[feature]], errors="coerce")
            check_finite(numbers.to_numpy(np.float64, na_value=np.nan), feature, features)


def _check_none(given: Dataset, frame: Any, positions: Mapping[int, int], features: Features) -> None:
    """Refuse None in a frame or an array, where the library would not take it for a missing value.

    In a file, a dict or an Arrow table there is no other way to say that a label is missing.
    """
    is_own = hasattr(given.rows, "iloc") or isinstance(given.rows, np.ndarray)
    if not is_own or given.origin.file or given.origin.is_arrow:
        return
    kinds = frame.dtypes.tolist()
    for feature in sorted(features.rejects_none & positions.keys()):
        if kinds[positions[feature]] != np.dtype(object):
            continue
        column = frame.iloc[:, positions[feature]]
        cells, blanks = column.to_numpy(), np.flatnonzero(column.isna().to_numpy()).tolist()
        if (row := next((at for at in blanks if cells[at] is None), None)) is not None:
            fault = "the pipeline takes NaN for a missing value here, but None for a label. Give NaN."
            raise CellError(row, features.name(feature), fault)


def refuses_infinite_label(feature: int, features: Features) -> bool:
    """An encoder of numbers refuses an infinite one, which would otherwise be read as an unknown label."""
    labels, rejects = features.labels(feature), features.rejects_infinity
    return bool(labels and not isinstance(labels[0], str) and rejects is not None and rejects[feature])


def check_finite(numbers: Floats, feature: int, features: Features) -> None:
    if (is_infinite := np.isinf(numbers)).any():
        fault = "the value is infinite, which the library version that wrote this model refuses."
        raise CellError(int(is_infinite.argmax()), features.name(feature), fault)
