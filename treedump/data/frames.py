"""Turn a table in memory into a matrix of numbers and codes, a column at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.columns import find_columns
from treedump.data.dataset import Dataset
from treedump.data.label_lists import placed_categories
from treedump.data.labels import label_codes
from treedump.data.numbers import NOT_A_NUMBER, cell_text, column_numbers, is_numeric
from treedump.data.origin import CellError, Origin, located
from treedump.errors import DataError
from treedump.schema import Categories, Features, Floats, Ints


def as_table(data: Dataset, features: Features) -> Dataset:
    """Any table in memory as a DataFrame. Unnamed numbers stay an array."""
    rows = data.rows
    is_dicts = isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping)
    origin = replace(data.origin, has_order=False) if is_dicts or isinstance(rows, Mapping) else data.origin
    return replace(data, rows=_as_frame(rows, features), origin=origin)


def _as_frame(rows: Any, features: Features) -> pd.DataFrame | NDArray[Any]:
    if isinstance(rows, pd.Series):
        rows = rows.to_frame() if features.count == 1 else rows.to_frame().T.infer_objects()
    try:
        if isinstance(rows, Mapping):
            rows = pd.DataFrame(rows if any(np.ndim(value) for value in rows.values()) else [rows])
        elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping | pd.Series):
            rows = pd.DataFrame(list(rows))
        elif not isinstance(rows, pd.DataFrame):
            array = np.asarray(rows)
            if array.dtype.kind in "biuf":
                return array
            if not array.ndim:
                raise TypeError(f"a {type(rows).__name__} cannot be read. Give a table, an array or a path.")
            rows = pd.DataFrame(array if array.dtype.names else np.array(rows, dtype=object, ndmin=2))
    except (TypeError, ValueError) as error:
        raise DataError(f"the rows are not a table: {error}") from None
    return cast(pd.DataFrame, rows)


def frame_values(table: Dataset, features: Features, needed: Ints, positions: dict[int, int]) -> Floats:
    """The numbers and codes of the `needed` features, from a DataFrame and its `match_columns`."""
    frame: pd.DataFrame = table.rows
    categories = placed_categories(table, features, positions)
    present = [feature for feature in needed.tolist() if feature in positions]
    kinds = frame.dtypes.tolist()
    is_plain = [one not in categories and is_numeric(kinds[positions[one]]) for one in present]
    if len(present) == len(needed) and all(is_plain):
        wanted = [positions[feature] for feature in present]
        chosen = frame if wanted == list(range(len(kinds))) else frame.iloc[:, wanted]
        is_narrow = all(kinds[positions[feature]] == np.float32 for feature in present)
        return chosen.to_numpy(np.float32 if is_narrow else np.float64, na_value=np.nan)
    values = np.full((len(needed), len(frame)), np.nan)
    columns = [column for _, column in frame.items()]
    for row, feature in enumerate(needed.tolist()):
        if feature in positions and feature not in features.ignored:
            kind = categories.get(feature)
            accepts_blank = kind is None or features.domain(feature).accepts_blank
            values[row] = _column_values(columns[positions[feature]], kind, table.origin, accepts_blank)
    return values.T


def typed_frame(table: Dataset) -> pd.DataFrame:
    """A DataFrame in which a file's text has become numbers, in each column that holds nothing else.

    This is for when no model says what each column should be.
    """
    frame: pd.DataFrame = table.rows.drop(columns=[name for name in table.origin.index if _is_made_up(name)])
    for position, (name, column) in enumerate(frame.items()):
        if name not in table.origin.text_columns or column.dtype.kind not in "OU":
            continue
        try:
            values: NDArray[Any] = column_numbers(column, table.origin)
        except CellError as error:
            if not error.fault.endswith(NOT_A_NUMBER):
                raise
            values = column.to_numpy(object, na_value=np.nan)
        else:
            if (abs(values) < 2**53).all() and not (values % 1).any():
                values = values.astype(np.int64)
        frame.isetitem(position, values)
    return frame


def kept_columns(batch: Dataset) -> dict[str, NDArray[Any]]:
    """The columns to copy into a result. Those of a text file or a sheet are text, as they stand there."""
    kept, positions = {}, find_columns(batch.rows.columns.tolist(), batch.kept)
    with located(batch.origin):
        for name, position in zip(batch.kept, positions, strict=True):
            if position is None:
                raise DataError(f"there is no column {name!r} to keep.")
            column = batch.rows.iloc[:, position]
            if column.name in batch.origin.text_columns and column.dtype.kind != "U":
                column = column.astype(object).map(cell_text, na_action="ignore")
            kept[name] = column.to_numpy(object, copy=True)
            kept[name][column.isna().to_numpy()] = None
    return kept


def _is_made_up(name: str) -> bool:
    return name.startswith(("Unnamed: ", "__"))


def _column_values(
    column: pd.Series, categories: Categories | None, origin: Origin, accepts_blank: bool
) -> Floats:
    name = str(column.name)
    if categories is None:
        return column_numbers(column, origin)
    if categories.labels is not None:
        return label_codes(column, categories, name, origin, accepts_blank)
    advice = "The model's file has no labels for this feature, so give the codes that it was trained on."
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.cat.categories.tolist()
        if known != list(range(len(known))):
            raise DataError(f"column {name!r} has a category type whose codes are not its values. {advice}")
    try:
        return column_numbers(column, origin)
    except CellError as error:
        raise CellError(error.row, name, f"{error.fault} {advice}") from None
