"""Read rows and their targets into memory: all of them, or a random sample that is drawn as they
stream past."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treedump.data.batches import map_batches
from treedump.data.dataset import ColumnNames, Dataset
from treedump.data.frames import typed_frame
from treedump.data.origin import joined_origin, located
from treedump.data.sample import Reservoir, merged
from treedump.data.targets import read_target, target_positions
from treedump.engine.rows import Rows
from treedump.errors import DataError
from treedump.model import Model
from treedump.schema import Outputs


class RowsWithTarget(NamedTuple):
    """Rows in memory, and the target of each."""

    rows: Any
    """`Rows` for a model; for a callable, a DataFrame or a sparse matrix."""
    target: NDArray[Any]
    """As `read_target` gives it."""
    n_given: int
    """How many rows there were before sampling."""


def rows_with_target(model: Model, data: Dataset, size: int | None = None, seed: int = 0) -> RowsWithTarget:
    """The rows as a model reads them, with their targets: all of them, or a sample of at most `size`."""
    sample = _sample(model.map_batches(partial(read_with_target, model), data), size, seed)
    target = sample.parts[1] if data.target_names else given_target(data, sample, model.outputs)
    return RowsWithTarget(sample.parts[0], target, sample.n_offered)


def sampled_rows(model: Model, data: Dataset, size: int) -> tuple[Rows, int]:
    """A sample of at most `size` rows as a model reads them, and how many rows there were."""
    sample = _sample(((rows,) for rows in model.map_batches(model.read_rows, data)), size, seed=0)
    return sample.parts[0], sample.n_offered


def table_with_target(data: Dataset, size: int | None, seed: int) -> RowsWithTarget:
    """The rows for a callable, with their targets: a DataFrame without the target, or a sparse matrix as it
    is.
    """
    if hasattr(data.rows, "tocsr"):  # Made dense, an absent entry would be 0, which XGBoost tells apart.
        sample = _sample([(np.arange(data.rows.shape[0]),)], size, seed)
        return RowsWithTarget(
            data.rows.tocsr()[sample.positions], given_target(data, sample, None), sample.n_offered
        )
    origins = []

    def frame_of(batch: Dataset) -> tuple[pd.DataFrame]:
        origins.append(batch.origin)
        return (batch.rows,)

    sample = _sample(map(frame_of, map_batches(_as_table, data)), size, seed)
    # Columns get their types only now, so that a column does not have one type in each batch.
    table = Dataset(
        sample.parts[0], origin=joined_origin(origins, os.fspath(data.rows) if data.is_path else None)
    )
    with located(table.origin, sample.positions):
        frame = typed_frame(table)
        if not data.target_names:
            return RowsWithTarget(frame, given_target(data, sample, None), sample.n_offered)
        named = Dataset(frame, ColumnNames(data.target_names))
        target = read_target(named, None)
    return RowsWithTarget(
        frame.drop(columns=frame.columns[target_positions(named)]), target, sample.n_offered
    )


def given_target(data: Dataset, sample: Reservoir, outputs: Outputs | None) -> NDArray[Any]:
    """The targets of the sampled rows, where the target was given as values and not as a column's name."""
    return read_target(Dataset(range(sample.n_offered), data.target), outputs)[sample.positions]


def read_with_target(model: Model, batch: Dataset) -> tuple[Any, ...]:
    """A batch's `Rows` and, if the target is among its columns, then the target too."""
    rows = model.read_rows(batch)
    return (rows, read_target(batch, model.outputs)) if batch.target_names else (rows,)


def _as_table(batch: Dataset) -> Dataset:
    return replace(batch, rows=pd.DataFrame(batch.rows))


def _sample(batches: Iterable[tuple[Any, ...]], size: int | None, seed: int) -> Reservoir:
    """A sample of the batches' rows. It does not depend on where the batches end, as one stream gives all the
    keys.
    """
    draw = np.random.default_rng([seed, 1]).random
    sample = merged((Reservoir.of(draw(len(parts[0])), *parts) for parts in batches), size)
    if not sample.n_offered:
        raise DataError("there are no rows.")
    return sample
