"""The values of features as the caller gave them, to show beside a result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from treedump.data.as_given import decode_rows
from treedump.data.columns import is_by_position, match_columns
from treedump.data.dataset import Dataset
from treedump.data.frames import as_table
from treedump.data.labels import labels_for
from treedump.data.sample import Reservoir, merged
from treedump.engine.rows import Rows
from treedump.model import Model
from treedump.schema import Ints


class GivenSample(NamedTuple):
    """A sample of rows in two forms: as the splits see them, and as `given_values` gives them."""

    rows: Rows
    given: pd.DataFrame
    n_given: int
    """How many rows there were before sampling."""


def sample_with_values(model: Model, data: Dataset, features: Ints, size: int | None) -> GivenSample:
    """A sample of at most `size` rows, or all of them, with the given values of these features."""
    random = np.random.default_rng(0)
    batches = model.map_batches(partial(_read_twice, model, features), data, len(features))
    sample = merged((Reservoir.of(random.random(len(parts[0])), *parts) for parts in batches), size)
    return GivenSample(sample.parts[0], sample.parts[1].reset_index(drop=True), sample.n_offered)


def _read_twice(model: Model, features: Ints, batch: Dataset) -> tuple[Rows, pd.DataFrame]:
    rows = model.read_rows(batch)
    return rows, _of_batch(model, batch, rows, features)


def snapshot(batch: Dataset) -> Dataset:
    """A copy of a batch, which stays as it is if the caller changes the rows later."""
    return replace(batch, rows=batch.rows.copy()) if hasattr(batch.rows, "copy") else batch


def index_of(batches: Sequence[Dataset]) -> pd.Index | None:
    """The index of the caller's DataFrame, or None for rows of any other kind."""
    if not all(isinstance(batch.rows, pd.DataFrame) and batch.origin.file is None for batch in batches):
        return None
    first, *rest = (batch.rows.index for batch in batches)
    joined: pd.Index = first.append(rest) if rest else first
    return joined


def given_values(model: Model, batches: Sequence[Dataset], features: Ints) -> pd.DataFrame:
    """A table with a column for each of these input or derived features: numbers, or labels as objects.

    A feature that the model does not read is blank, unless the rows hold it in a form that needs no parsing.
    """
    return pd.concat(
        [_of_batch(model, batch, model.read_rows(batch), features) for batch in batches], ignore_index=True
    )


def _of_batch(model: Model, batch: Dataset, rows: Rows, wanted: Ints) -> pd.DataFrame:
    features = model.features
    decoded, given = decode_rows(rows, features), _given_columns(model, batch)
    columns = {}
    for feature in wanted.tolist():
        name, column = features.name(feature), given.get(feature)
        if column is not None and (feature in features.categories or column.dtype.kind not in "biuf"):
            is_number = name in decoded and feature not in features.categories
            column = None if is_number else column.astype(object).where(column.notna(), None)
        if column is not None:
            if column.dtype.kind in "biu" and isinstance(column.dtype, np.dtype):  # It can hold no blank.
                columns[name] = column.to_numpy()
            else:
                kind = None if isinstance(column.dtype, np.dtype) else float
                columns[name] = column.to_numpy(kind, na_value=np.nan)
        elif feature not in rows.features:
            columns[name] = np.full(len(rows), np.nan)
        elif features.labels(feature) is not None:
            columns[name] = labels_for(rows.column(feature), features.categories[feature])
        else:
            numbers = decoded[name].to_numpy() if feature < features.count else rows.column(feature)
            columns[name] = numbers.astype(rows.values.dtype)
    return pd.DataFrame(
        {name: pd.Series(one, dtype=one.dtype) for name, one in columns.items()}, range(len(rows))
    )


def _given_columns(model: Model, batch: Dataset) -> dict[int, pd.Series]:
    """By feature, the caller's own columns. Only those still have unseen labels, markers, and hashed labels'
    text.
    """
    features = model.features
    if isinstance(batch.rows, np.ndarray) and batch.rows.ndim == 2 and batch.rows.dtype.kind in "biuf":
        plain = (
            one for one in range(min(batch.rows.shape[1], features.count)) if one not in features.categories
        )
        return {feature: pd.Series(batch.rows[:, feature]) for feature in plain}
    if not isinstance(batch.rows, pd.DataFrame | dict | list):
        return {}
    table = as_table(batch, features)
    if not isinstance(table.rows, pd.DataFrame) or is_by_position(table, features):
        return {}
    columns = [column for _, column in table.rows.items()]
    return {one: columns[at] for one, at in match_columns(table, features, model.used_inputs).items()}


def value_words(value: object) -> str:
    """A value as people read it: a label, "missing", or a number to seven digits or to its whole part."""
    if value is None or value is pd.NA or value != value:
        return "missing"
    if isinstance(value, bool) or not isinstance(value, float | int | np.number):
        return str(value)
    return f"{value:,.0f}" if 1e7 <= abs(float(value)) < 1e16 else f"{value:,.7g}"
