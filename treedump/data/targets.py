"""The true answers that go with a user's rows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.batches import whole
from treedump.data.columns import find_columns
from treedump.data.frames import column_numbers
from treedump.data.labels import label_codes
from treedump.data.origin import CellError, located, origin_of
from treedump.errors import DataError
from treedump.schema import Categories, Outputs


def read_target(data: Any, target: Any, outputs: Outputs) -> NDArray[Any]:
    """Shape (rows, targets): positions among the classes, or numbers.

    `target` is a column of `data` (several: a list, or names with commas between), or the values themselves.
    """
    data = whole(data)
    frame = _named_columns(data, target) if is_column_name(data, target) else _given_values(data, target)
    origin = origin_of(frame)
    with located(frame):
        # One target serves all the outputs of a regressor that gives several quantiles of it.
        allowed = {len(outputs.classes)} if outputs.classes else {1, outputs.count}
        if frame.shape[1] not in allowed:
            raise DataError(f"the model has {max(allowed)} targets, but {frame.shape[1]} were given.")
        columns = []
        for position, (name, column) in enumerate(frame.items()):
            if outputs.classes:
                classes = Categories(labels=outputs.classes[position], unseen="error")
                columns.append(label_codes(column, classes, str(name), origin))
            else:
                columns.append(column_numbers(column, origin))
            if not (is_finite := np.isfinite(columns[-1])).all():
                raise CellError(int(is_finite.argmin()), str(name), "the target is missing or infinite.")
    return np.stack(columns, axis=1).astype(np.intp if outputs.classes else np.float64)


def is_column_name(data: Any, target: Any) -> bool:
    """Whether `target` names columns. A list of strings might also be the rows' labels."""
    if isinstance(target, list) and target and isinstance(data, pd.DataFrame):
        return len(target) != len(data) and all(isinstance(name, str) for name in target)
    return isinstance(target, str)


def _named_columns(data: Any, target: str | list[str]) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"the rows have no column names, so give the target's values in place of {target!r}.")
    header = data.columns.tolist()
    with located(data):
        if isinstance(target, str):
            target = [target] if find_columns(header, [target]) != [None] else target.split(",")
        positions = find_columns(header, target)
        if None in positions:
            last = ", ".join(repr(str(name)) for name in header[-5:])
            raise DataError(
                f"there is no target column {target[positions.index(None)]!r}. The last are {last}."
            )
    return data.iloc[:, [position for position in positions if position is not None]]


def _given_values(data: Any, target: Any) -> pd.DataFrame:
    values = whole(target)
    if not isinstance(values, pd.DataFrame | pd.Series):
        values = np.asarray(values)
        if values.ndim not in (1, 2):
            raise DataError("the target must be a column's name, or hold a value for each row.")
    n_rows = data.shape[0] if hasattr(data, "shape") else len(data)
    if len(values) != n_rows:
        raise DataError(f"there are {n_rows:,} rows, but {len(values):,} targets.")
    return pd.DataFrame(values).rename(columns={0: "target"})
