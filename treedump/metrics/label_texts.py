"""Name the labels of which a CatBoost file keeps only hashes, after the rows that hold them."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from treedump.data.columns import match_columns
from treedump.data.dataset import Dataset
from treedump.data.labels import texts_by_hash
from treedump.engine.rows import Rows
from treedump.model import Model
from treedump.schema import Features
from treedump.schema.counters import Counters

_MOST_BATCHES = 16
"""Names are a convenience, and are not worth a second pass through all of a large file."""


def with_label_texts(model: Model, data: Dataset | None) -> Model:
    """The same model, whose results spell each hashed label that the rows hold."""
    features = model.features
    hashed = [at for at, kind in features.categories.items() if kind.hashed and kind.labels]
    if data is None or not hashed or model.blocker("leaf"):
        return model
    texts: dict[int, str] = {}
    for found in islice(model.map_batches(partial(_texts_in, features, hashed), data), _MOST_BATCHES):
        texts |= found
    categories = {**features.categories, **{at: features.categories[at].with_texts(texts) for at in hashed}}
    derived = tuple(one.with_texts(texts) if isinstance(one, Counters) else one for one in features.derived)
    return replace(model, features=replace(features, categories=categories, derived=derived))


def _texts_in(features: Features, hashed: list[int], batch: Dataset) -> dict[int, str]:
    from treedump.data.frames import as_table

    if isinstance(batch.rows, Rows) or hasattr(batch.rows, "tocsr"):
        return {}
    table = as_table(batch, features)
    if isinstance(table.rows, np.ndarray):
        columns = list(np.atleast_2d(table.rows).T[[at for at in hashed if at < table.rows.shape[-1]]])
    else:
        positions = match_columns(table, features, np.array(hashed))
        columns = [table.rows.iloc[:, positions[at]] for at in hashed if at in positions]
    return {key: text for column in columns for key, text in texts_by_hash(column).items()}
