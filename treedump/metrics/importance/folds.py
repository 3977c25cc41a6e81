"""Give each model of a cross-validation its own rows, so that none is judged on rows that it learned."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treedump.data.dataset import Dataset
from treedump.engine.rows import Rows
from treedump.errors import UsageError
from treedump.metrics.samples import rows_with_target
from treedump.model import Fold
from treedump.schema import Ints


def with_rows(folds: Sequence[Fold], splits: Iterable[tuple[Sequence[int], Sequence[int]]]) -> list[Fold]:
    """The folds, each with the positions of its training rows and test rows from a caller's `splits`."""
    try:
        pairs = [(np.asarray(train), np.asarray(test)) for train, test in splits]
    except (TypeError, ValueError):
        pairs = []
    are_positions = all(
        one.ndim == 1 and one.dtype.kind in "iu" and len(one) and one.min() >= 0
        for pair in pairs
        for one in pair
    )
    if len(pairs) != len(folds) or not are_positions:
        raise UsageError(
            "folds must be a pair of training rows and test rows, by position, "
            f"for each of the {len(folds):,} models, as a splitter's split method gives them."
        )
    return [replace(fold, train=train, test=test) for fold, (train, test) in zip(folds, pairs, strict=True)]


def own_rows(folds: Sequence[Fold], data: Dataset) -> tuple[list[tuple[Dataset, Dataset]], list[str]]:
    """For each fold, its test rows and its training rows among `data`; and notes that say which rows those
    are.
    """
    known = [one for fold in folds for one in (fold.train, fold.test) if one is not None]
    n_split = 1 + max((int(one.max()) for one in known), default=-1)
    found, notes = [], []
    for fold in folds:
        own = data, data
        if fold.train is not None and fold.test is not None:
            rows, target = _read(fold, data)
            if len(rows) == n_split:
                own = _taken(rows, target, fold.test), _taken(rows, target, fold.train)
                notes.append("Each fold is measured on its own test rows among those given.")
            else:
                notes.append(
                    f"The folds were cut from {n_split:,} rows and {len(rows):,} are given, so these are "
                    "taken for new rows, and every fold is measured on all of them."
                )
        elif fold.is_of_several:
            notes.append(
                "The file does not say which rows each fold held out, so every fold is measured on all the "
                "given rows. Give rows that none was trained on, or (in Python) the splits as folds=."
            )
        found.append(own)
    return found, list(dict.fromkeys(notes))


def _read(fold: Fold, data: Dataset) -> tuple[Rows, NDArray[Any] | None]:
    model = fold.model
    if data.target is None:
        return model.read_rows(data), None
    rows, target, _ = rows_with_target(model, data)
    return rows, model.outputs.labels_at(target) if model.outputs.classes else target


def _taken(rows: Rows, target: NDArray[Any] | None, positions: Ints) -> Dataset:
    return Dataset(rows[positions], None if target is None else target[positions])
