"""Scored rows without their features: narrow enough to keep a million of them while a file streams past."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.columns import find_columns, match_columns
from treedump.data.dataset import Dataset
from treedump.data.frames import as_table, typed_frame
from treedump.data.origin import located
from treedump.data.sample import Reservoir
from treedump.data.targets import read_target
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.metrics.samples import given_target
from treedump.model import Model
from treedump.schema import Features, Floats

MOST_ROWS, _MOST_SCORES = 1_000_000, 10_000_000


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Every row that can be scored or, past `most_outcomes`, an even sample of them."""

    scores: Floats
    target: NDArray[np.generic] | None
    """As `read_target` gives it."""
    protected: dict[str, NDArray[np.object_]]
    """The protected columns that the data has."""


def most_outcomes(n_scores: int) -> int:
    """How many rows' scores are kept, if each row has `n_scores`."""
    return min(MOST_ROWS, _MOST_SCORES // n_scores)


def tabled(batch: Dataset, features: Features) -> Dataset:
    """The batch with its rows as a DataFrame, unless they are bare numbers."""
    is_bare = isinstance(batch.rows, Rows | np.ndarray) or hasattr(batch.rows, "tocsr")
    return batch if is_bare else as_table(batch, features)


def random_keys(n_rows: int, first_values: NDArray[np.generic]) -> Floats:
    """A key for each row, seeded by the batch's values so that a sample is the same on every run."""
    return np.random.default_rng([n_rows, *first_values[:4].tobytes()[:256]]).random(n_rows)


def batch_target(batch: Dataset, model: Model, n_rows: int) -> NDArray[np.generic]:
    """The batch's target. It has no columns unless it is named, as only the data is cut into batches."""
    return read_target(batch, model.outputs) if batch.target_names else np.zeros((n_rows, 0))


def named_columns(
    batch: Dataset, features: Features, names: tuple[str, ...], n_rows: int
) -> tuple[tuple[str, ...], NDArray[np.object_]]:
    """The names that a `tabled` batch has a column for, be it a feature or not, and those columns."""
    columns = {name: column for name in names if (column := _column(batch, features, name)) is not None}
    values = np.empty((n_rows, len(columns)), dtype=object)
    for position, (name, column) in enumerate(columns.items()):
        # Equal values share one object, or a million rows would hold a million strings.
        try:
            codes, distinct = pd.factorize(column)
        except TypeError:
            raise DataError(f"column {name!r} holds lists or records, not labels.") from None
        values[:, position] = np.array([*distinct.tolist(), None], dtype=object)[codes]
    return tuple(columns), values


def feature_column(batch: Dataset, features: Features, feature: int) -> NDArray[np.generic]:
    """A feature's values in a `tabled` batch, as the caller wrote them."""
    rows = batch.rows
    if isinstance(rows, pd.DataFrame):
        return rows.iloc[:, match_columns(batch, features, np.array([feature]))[feature]].to_numpy(object)
    if isinstance(rows, Rows):
        return rows.column(feature)
    return np.ravel(
        rows.tocsr()[:, [feature]].toarray() if hasattr(rows, "tocsr") else np.atleast_2d(rows)[:, feature]
    )


def _column(batch: Dataset, features: Features, name: str) -> NDArray[np.generic] | None:
    rows = batch.rows
    if isinstance(rows, pd.DataFrame) and (found := find_columns(list(rows.columns), [name])[0]) is not None:
        column = replace(batch, rows=rows.iloc[:, [found]], origin=replace(batch.origin, index=()))
        with located(batch.origin):
            return typed_frame(column).iloc[:, 0].to_numpy()
    names = features.all_names()
    if name not in names or names.index(name) in features.ignored:
        return None
    return feature_column(batch, features, names.index(name))


def outcomes_of(kept: Reservoir, protected: tuple[str, ...], data: Dataset, model: Model) -> Outcomes:
    """The outcomes in a reservoir whose parts are the scores, `batch_target` and `named_columns`."""
    scores, target, columns = kept.parts
    if data.target is not None and not data.target_names:
        target = given_target(data, kept, model.outputs)
    return Outcomes(
        scores, None if data.target is None else target, dict(zip(protected, columns.T, strict=True))
    )
