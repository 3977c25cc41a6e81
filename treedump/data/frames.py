"""Tables in memory to a matrix of numbers and codes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from treedump.data.columns import find_columns
from treedump.data.dataset import Dataset
from treedump.data.labels import label_codes
from treedump.data.numbers import NOT_A_NUMBER, cell_text, parse_numbers
from treedump.data.origin import CellError, Origin, located
from treedump.data.spellings import as_number
from treedump.errors import DataError
from treedump.schema import Categories, Features, Floats, Ints, Label
from treedump.text import counted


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
    categories = _with_placed_labels(table, features, positions)
    present = [feature for feature in needed.tolist() if feature in positions]
    kinds = frame.dtypes.tolist()
    is_plain = [one not in categories and _is_numeric(kinds[positions[one]]) for one in present]
    if len(present) == len(needed) and all(is_plain):
        chosen = frame.iloc[:, [positions[feature] for feature in present]]
        is_narrow = all(kinds[positions[feature]] == np.float32 for feature in present)
        return chosen.to_numpy(np.float32 if is_narrow else np.float64, na_value=np.nan)
    values = np.full((len(needed), len(frame)), np.nan)
    columns = [column for _, column in frame.items()]
    for row, feature in enumerate(needed.tolist()):
        if feature in positions and feature not in features.ignored:
            values[row] = _column_values(columns[positions[feature]], categories.get(feature), table.origin)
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
    kept = {}
    with located(batch.origin):
        for name, position in zip(
            batch.kept, find_columns(batch.rows.columns.tolist(), batch.kept), strict=True
        ):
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


def _is_numeric(dtype: Any) -> bool:
    return not isinstance(dtype, pd.CategoricalDtype) and dtype.kind in "biuf"


def column_numbers(column: "pd.Series[Any]", origin: Origin) -> Floats:
    if _is_numeric(column.dtype):
        return column.to_numpy(np.float64, na_value=np.nan)
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype.kind != "U":
        cells = column.to_numpy(object)
        is_number = np.array([isinstance(cell, int | float | np.number) for cell in cells], dtype=bool)
        is_text = ~is_number & column.notna().to_numpy()
        text = pa.array([str(cell) for cell in cells], pa.string(), mask=~is_text)
        numbers = np.array(parse_numbers(text, origin.decimal(str(column.name)), str(column.name)))
        numbers[is_number] = cells[is_number]
        return numbers
    text = pa.chunked_array(pa.array(column)).combine_chunks() if len(column) else pa.array([], pa.string())
    return parse_numbers(text, origin.decimal(str(column.name)), str(column.name))


def _column_values(column: "pd.Series[Any]", categories: Categories | None, origin: Origin) -> Floats:
    name = str(column.name)
    if categories is None:
        return column_numbers(column, origin)
    if categories.labels is not None:
        return label_codes(column, categories, name, origin)
    advice = "The model's file has no labels for this feature, so give the codes that it was trained on."
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = column.cat.categories.tolist()
        if known != list(range(len(known))):
            raise DataError(f"column {name!r} has a category type whose codes are not its values. {advice}")
    try:
        return column_numbers(column, origin)
    except CellError as error:
        raise CellError(error.row, name, f"{error.fault} {advice}") from None


def _with_placed_labels(
    table: Dataset, features: Features, positions: dict[int, int]
) -> Mapping[int, Categories]:
    """LightGBM stores lists of labels, and gives them in order to the category columns of any frame.

    That is done here too, even where the file suggested other owners. Rows without category types need a
    column of text for each list.
    """
    guessed = sorted(
        one for one, kind in features.categories.items() if kind.from_dtype and features.arrays_hold_codes
    )
    lists: Sequence[tuple[Label, ...]] = features.unplaced_labels or [
        features.labels(one) or () for one in guessed
    ]
    if not lists:
        return features.categories
    columns = {feature: table.rows.iloc[:, positions[feature]] for feature in sorted(positions)}
    owners = [
        feature
        for feature, column in columns.items()
        if isinstance(column.dtype, pd.CategoricalDtype) or column.name in table.origin.category_columns
    ]
    if guessed and (owners == guessed or len(owners) != len(lists)):
        return features.categories
    if len(owners) != len(lists):
        owners, lists = _owners_by_text(columns, lists, table.origin)
    placed = {
        one: Categories(labels=labels, unseen="missing") for one, labels in zip(owners, lists, strict=True)
    }
    return {**features.categories, **dict.fromkeys(guessed, Categories(rounding="truncate")), **placed}


def _owners_by_text(
    columns: dict[int, "pd.Series[Any]"], lists: Sequence[tuple[Label, ...]], origin: Origin
) -> tuple[list[int], Sequence[tuple[Label, ...]]]:
    """The features that hold labels, and the list for each."""
    # False and True are read as 0 and 1 in any column, and so are their own codes.
    lists = [labels for labels in lists if list(map(repr, labels)) != ["False", "True"]]
    owners = [feature for feature, column in columns.items() if _holds_labels(column, origin)]
    if len(owners) == len(lists):
        return owners, lists
    if all(as_number(label) is None for labels in lists for label in labels):
        # No label can pass for a code. A column may be blank or hold codes, so the others go by their labels.
        fitting = [[labels for labels in lists if columns[one].isin(labels).any()] for one in owners]
        if all(len(some) == 1 for some in fitting):
            return owners, [some[0] for some in fitting]
    raise DataError(
        f"the model has labels for {counted(len(lists), 'column')} without saying which, and the rows have "
        f"{counted(len(owners), 'column')} of labels. Give those columns, and no others, a category type, "
        "in a DataFrame or a Parquet file."
    )


def _holds_labels(column: "pd.Series[Any]", origin: Origin) -> bool:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        with suppress(CellError):
            column_numbers(column, origin)
            return False
    return True
