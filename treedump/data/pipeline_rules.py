"""What a model's preprocessing asks of rows, beyond reading their numbers and labels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from treedump.data.dataset import Dataset
from treedump.data.origin import CellError
from treedump.schema import UNSEEN, Features, Floats, Ints
from treedump.schema.features import in_ranges

if TYPE_CHECKING:
    import pandas as pd


def with_defaults(rows: object, features: Features) -> object:
    """Fill in the keys that dicts lack, as `DictVectorizer` does. Rows of any other kind stay as they are."""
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
        if (is_refused := in_ranges(column, features.refused[feature])).any():
            row = int(is_refused.argmax())
            fault = f"the model's preprocessing refuses the value {column[row]:g}."
            raise CellError(row, features.name(feature), fault)


def check_labels(frame: pd.DataFrame, positions: Mapping[int, int], features: Features) -> None:
    """Refuse an infinite label where an encoder would. `positions` has each feature's column in `frame`."""
    for feature in features.categories.keys() & positions.keys():
        if refuses_infinite_label(feature, features):
            import pandas as pd

            numbers = pd.to_numeric(frame.iloc[:, positions[feature]], errors="coerce")
            check_finite(numbers.to_numpy(np.float64, na_value=np.nan), feature, features)


def holds_none(given: Dataset) -> bool:
    """Whether the rows can hold a None that is not NaN. Files, dicts and Dask have one kind of blank."""
    if given.origin.file or given.origin.is_dask:
        return False
    return hasattr(given.rows, "iloc") or isinstance(given.rows, np.ndarray)


def read_none(
    columns: Mapping[int, pd.Series], values: Floats, needed: Ints, features: Features, is_arrow: bool
) -> None:
    """Treat None and NaN as differently as scikit-learn's encoders do, in `columns`, which go by feature.

    A blank that the pipeline would fail on is refused. One that it takes for an unseen label is marked so in
    `values`, which has a column for each `needed` feature.
    """
    for feature, column in columns.items():
        if feature in features.needs_none and not is_arrow:
            _check_none(column, feature, features)
        if feature in features.rejects_none:
            unseen = _unseen_rows(column, feature, features, is_arrow)
            if len(unseen) and features.categories[feature].unseen == "other":
                values[np.ix_(unseen, needed == feature)] = UNSEEN


def _check_none(column: pd.Series, feature: int, features: Features) -> None:
    """Refuse a blank that is not None, where the encoder has learned None and knows no other."""
    blanks = np.flatnonzero(column.isna().to_numpy())
    for row, cell in zip(blanks.tolist(), column.iloc[blanks].tolist(), strict=True):
        if cell is not None:
            fault = (
                f"the pipeline was fitted with None for a missing value here, and takes {cell} for an unseen "
                "label. Give None, in a column of objects; or give a file."
            )
            raise CellError(row, features.name(feature), fault)


def _unseen_rows(column: pd.Series, feature: int, features: Features, is_arrow: bool) -> Ints:
    """The rows whose blank the library takes for an unseen label. Other blanks that are not NaN are refused.

    A null in a Polars or Arrow column of text comes to scikit-learn as None.
    """
    import pandas as pd

    blanks = np.flatnonzero(column.isna().to_numpy())
    if column.dtype.kind not in "OU" or not len(blanks):
        return blanks[:0]
    is_unseen = feature in features.none_is_unseen
    if is_arrow:
        nones = blanks if is_unseen else blanks[:0]
    else:
        cells = column.iloc[blanks].tolist()
        refused = (
            row
            for row, cell in zip(blanks, cells, strict=True)
            if cell is pd.NA or (cell is None and not is_unseen)
        )
        if (row := next(refused, None)) is not None:
            fault = f"the pipeline takes NaN for a missing value here, but not {column.iloc[row]}. Give NaN."
            raise CellError(int(row), features.name(feature), fault)
        nones = blanks[[cell is None for cell in cells]]
    if len(nones) and features.categories[feature].unseen == "error":
        fault = (
            "the pipeline takes None for a label here, and does not know it. Give NaN in a pandas DataFrame."
        )
        raise CellError(int(nones[0]), features.name(feature), fault)
    return nones


def refuses_infinite_label(feature: int, features: Features) -> bool:
    """Whether an encoder of numbers refuses infinity here. It would otherwise be an unseen label."""
    labels, rejects = features.labels(feature), features.rejects_infinity
    return bool(labels and not isinstance(labels[0], str) and rejects is not None and rejects[feature])


def check_finite(numbers: Floats, feature: int, features: Features) -> None:
    """Refuse the first infinite one among a feature's numbers."""
    if (is_infinite := np.isinf(numbers)).any():
        fault = "the value is infinite, which the library version that wrote this model refuses."
        raise CellError(int(is_infinite.argmax()), features.name(feature), fault)
