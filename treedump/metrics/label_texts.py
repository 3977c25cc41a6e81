"""Learn from a caller's rows how a model's labels are spelled, where the file alone does not say.

CatBoost keeps only the hashes of its labels. LightGBM keeps lists of labels, but not which column has which.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treedump.data.columns import match_columns
from treedump.data.dataset import Dataset
from treedump.data.labels import texts_by_hash
from treedump.engine.rows import Rows
from treedump.model import Model
from treedump.schema import Features
from treedump.schema.counters import Counters

if TYPE_CHECKING:
    import pandas as pd

_MOST_BATCHES = 16
"""Names are a convenience, and are not worth a second pass through all of a large file."""


def with_label_texts(model: Model, data: Dataset | None) -> Model:
    """The same model, but its results spell each label that the rows hold."""
    if data is None or model.blocker("leaf"):
        return model
    return _with_hashes_spelled(_with_labels_confirmed(model, data), data)


def _with_labels_confirmed(model: Model, data: Dataset) -> Model:
    """The model, without the doubt about those columns that really hold the labels that were guessed for
    them.
    """
    kinds = model.features.categories
    if not (doubted := [at for at, kind in kinds.items() if kind.may_be_misplaced]):
        return model
    batches = islice(
        model.map_batches(partial(_holding_labels, model.features, doubted), data), _MOST_BATCHES
    )
    confirmed = {at: replace(kinds[at], may_be_misplaced=False) for found in batches for at in found}
    return replace(model, features=replace(model.features, categories={**kinds, **confirmed}))


def _holding_labels(features: Features, doubted: list[int], batch: Dataset) -> list[int]:
    """The doubted features whose columns hold any of the labels that were guessed for them."""
    columns = _columns(features, doubted, batch)
    texts = {
        at: {cell for cell in column.tolist() if isinstance(cell, str)} for at, column in columns.items()
    }
    return [at for at, found in texts.items() if not found.isdisjoint(features.labels(at) or ())]


def _with_hashes_spelled(model: Model, data: Dataset) -> Model:
    features = model.features
    if not (hashed := [at for at, kind in features.categories.items() if kind.hashed and kind.labels]):
        return model
    texts: dict[int, str] = {}
    for found in islice(model.map_batches(partial(_texts_in, features, hashed), data), _MOST_BATCHES):
        texts |= found
    categories = {**features.categories, **{at: features.categories[at].with_texts(texts) for at in hashed}}
    derived = tuple(one.with_texts(texts) if isinstance(one, Counters) else one for one in features.derived)
    return replace(model, features=replace(features, categories=categories, derived=derived))


def _texts_in(features: Features, hashed: list[int], batch: Dataset) -> dict[int, str]:
    columns = _columns(features, hashed, batch).values()
    return {key: text for column in columns for key, text in texts_by_hash(column).items()}


def _columns(features: Features, wanted: list[int], batch: Dataset) -> dict[int, NDArray[Any] | pd.Series]:
    """The batch's columns for these features, as they were given."""
    from treedump.data.frames import as_table

    if isinstance(batch.rows, Rows) or hasattr(batch.rows, "tocsr"):
        return {}
    table = as_table(batch, features)
    if isinstance(table.rows, np.ndarray):
        return {at: np.atleast_2d(table.rows)[:, at] for at in wanted if at < table.rows.shape[-1]}
    positions = match_columns(table, features, np.array(wanted))
    return {at: table.rows.iloc[:, positions[at]] for at in wanted if at in positions}
