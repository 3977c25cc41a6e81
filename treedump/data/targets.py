"""The true answers that go with a user's rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.arguments import suggestion
from treedump.data.batches import in_memory
from treedump.data.columns import find_targets
from treedump.data.dataset import Dataset
from treedump.data.frames import typed_frame
from treedump.data.labels import label_codes
from treedump.data.numbers import column_numbers
from treedump.data.origin import CellError, located
from treedump.errors import DataError
from treedump.schema import Categories, Outputs
from treedump.text import counted, quoted

_REMEDY = "Every row needs a true answer: fill it in, or leave out the rows that have none."
_BLANK, _INFINITE = f"the target is missing. {_REMEDY}", f"the target is infinite. {_REMEDY}"


def read_target(data: Dataset, outputs: Outputs | None) -> NDArray[Any]:
    """The true answers, in shape (rows, targets): positions among the classes, or numbers.

    Without `outputs` to say what they should be, these are the numbers or labels themselves.
    """
    data = in_memory(data)
    if data.target_names:
        table = replace(data, rows=data.rows.iloc[:, target_positions(data)])
    else:
        table = _given_values(data)
    with located(table.origin):
        if outputs is not None:
            return _in_terms_of(outputs, table)
        frame = typed_frame(replace(table, origin=replace(table.origin, index=())))
        if len(blanks := np.argwhere(frame.isna().to_numpy())):
            row, column = blanks[0].tolist()
            raise CellError(row, str(frame.columns[column]), _BLANK)
        return np.column_stack([column.to_numpy() for _, column in frame.items()])


def target_positions(data: Dataset) -> list[int]:
    """Where the columns that the target names stand among the rows, which are in memory."""
    if not isinstance(data.rows, pd.DataFrame):
        raise DataError(
            f"the rows have no column names, so give the target's values, not {quoted(data.target_names)}."
        )
    header = data.rows.columns.tolist()
    with located(data.origin):
        found = find_targets(header, data.target_names)
        if absent := [name for name, position in found.items() if position is None]:
            hint = suggestion(absent[0], list(map(str, header))) or f" The last are {quoted(header[-5:])}."
            raise DataError(f"there is no target column {absent[0]!r}.{hint}")
    return [position for position in found.values() if position is not None]


def _given_values(data: Dataset) -> Dataset:
    table = in_memory(Dataset(data.target))
    values = table.rows
    if not isinstance(values, pd.DataFrame | pd.Series):
        values = np.asarray(values)
        if values.ndim not in (1, 2):
            raise DataError("the target must be a column's name, or hold a value for each row.")
    n_rows = data.rows.shape[0] if hasattr(data.rows, "shape") else len(data.rows)
    if len(values) != n_rows:
        raise DataError(f"the target has {counted(len(values), 'value')}, for {counted(n_rows, 'row')}.")
    return replace(table, rows=pd.DataFrame(values).rename(columns={0: "target"}))


def _in_terms_of(outputs: Outputs, table: Dataset) -> NDArray[Any]:
    # One target serves all the outputs of a regressor that gives several quantiles of it.
    allowed = {len(outputs.classes)} if outputs.classes else {1, outputs.width}
    if table.rows.shape[1] not in allowed:
        raise DataError(f"the model has {counted(max(allowed), 'target')}, not {table.rows.shape[1]:,}.")
    columns = []
    for position, (name, column) in enumerate(table.rows.items()):
        if outputs.classes:
            classes = Categories(labels=outputs.classes[position], unseen="error")
            columns.append(label_codes(column, classes, str(name), table.origin))
        else:
            columns.append(column_numbers(column, table.origin))
        if not (is_finite := np.isfinite(columns[-1])).all():
            row = int(is_finite.argmin())
            raise CellError(row, str(name), _BLANK if np.isnan(columns[-1][row]) else _INFINITE)
    return np.stack(columns, axis=1).astype(np.intp if outputs.classes else np.float64)
