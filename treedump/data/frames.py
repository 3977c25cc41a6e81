"""Tables in memory to a matrix of numbers and codes."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from treedump.data.columns import check_width, match_columns
from treedump.data.dataset import Dataset
from treedump.data.labels import label_codes
from treedump.data.numbers import NOT_A_NUMBER, parse_numbers
from treedump.data.origin import CellError, Origin
from treedump.errors import DataError
from treedump.schema import Categories, Features, Floats, Ints


def as_frame(rows: Any, features: Features) -> pd.DataFrame | NDArray[Any]:
    """Any table in memory as a DataFrame. Unnamed numbers stay an array."""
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
    """The numbers and codes of the `needed` features, from a DataFrame and its `frame_positions`."""
    frame: pd.DataFrame = table.rows
    categories = {**features.categories, **_place_labels(table, features, positions)}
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


def frame_positions(table: Dataset, features: Features, needed: Ints) -> dict[int, int]:
    """Where each feature stands in a DataFrame."""
    header: list[Hashable] = table.rows.columns.tolist()
    # A frame that was made from an array has no names, unless the model's own are those numbers.
    if header == list(range(len(header))) and features.has_real_names and "0" not in (features.names or ()):
        check_width(len(header), features)
        return {feature: feature for feature in range(features.count)}
    return match_columns(header, features, needed, table)


def typed_frame(table: Dataset) -> pd.DataFrame:
    """A DataFrame in which a file's text has become numbers, in each column that holds nothing else.

    This is for when no model says what each column should be.
    """
    frame: pd.DataFrame = table.rows.copy(deep=False)
    for position, (name, column) in enumerate(table.rows.items()):
        is_text = table.origin.is_typed_by_hand or name in table.origin.partition_keys
        if not is_text or column.dtype.kind not in "OU":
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
        numbers = np.array(parse_numbers(text, origin.decimal, str(column.name)))
        numbers[is_number] = cells[is_number]
        return numbers
    text = pa.chunked_array(pa.array(column)).combine_chunks() if len(column) else pa.array([], pa.string())
    return parse_numbers(text, origin.decimal, str(column.name))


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


def _place_labels(table: Dataset, features: Features, positions: dict[int, int]) -> dict[int, Categories]:
    """Give the label lists whose features the file does not name to the frame's category columns."""
    lists = features.unplaced_labels
    if not lists:
        return {}
    labelled = [
        one for one in sorted(positions) if _holds_labels(table.rows.iloc[:, positions[one]], table.origin)
    ]
    if not labelled and all(isinstance(label, str) for labels in lists for label in labels):
        return {}
    if len(labelled) != len(lists):
        raise DataError(
            f"the model has labels for {len(lists)} columns without saying which, and the rows have "
            f"{len(labelled)} columns of labels. Give those columns, and no others, a category type."
        )
    return {
        one: Categories(labels=labels, unseen="missing") for one, labels in zip(labelled, lists, strict=True)
    }


def _holds_labels(column: "pd.Series[Any]", origin: Origin) -> bool:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        with suppress(CellError):
            column_numbers(column, origin)
            return False
    return True
