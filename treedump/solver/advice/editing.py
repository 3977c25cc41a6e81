"""Keep a caller's rows as they were given, so that some of their values can be changed and handed back."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treedump.data.as_given import unmarked
from treedump.data.columns import match_columns
from treedump.data.dataset import Dataset
from treedump.data.frames import as_table, typed_frame
from treedump.data.label_lists import placed_categories
from treedump.data.labels import labels_for
from treedump.data.rows import read_rows
from treedump.data.sample import Reservoir, merged
from treedump.errors import DataError
from treedump.model import Model
from treedump.schema import UNSEEN, Floats, Ints, Label
from treedump.space.readings import is_text

_MOST_VALUES = 20_000_000
"""Past this many values, the data is sampled."""


@dataclass(frozen=True, eq=False)
class Editable:
    """One batch of rows, both as the model reads it and as a DataFrame that can be changed."""

    model: Model
    """The model, with any labels that its file leaves to a frame's category columns."""
    batch: Dataset
    frame: pd.DataFrame
    columns: dict[int, int]
    """Where each feature stands in `frame`."""

    def values(self, features: Ints) -> Floats:
        """Shape (rows, features): the numbers as given, and the labels' codes."""
        trees = replace(self.model.trees, precision="float64")
        rows = read_rows(self.batch, unmarked(self.model.features), trees, features)
        return rows.values[:, rows.positions(features)]

    def assign(self, rows: pd.DataFrame, feature: int, which: Ints, new: list[Any]) -> list[tuple[Any, Any]]:
        """Write `new` values of a feature into the rows `which` of a copy of `frame`.

        Returns each old and new value. The column keeps its type if that can hold the new values.
        """
        column = rows.iloc[:, self.columns[feature]]
        values, kind = column.to_numpy(object, copy=True), column.dtype
        if values.size and all(isinstance(one, int | np.integer) for one in values):
            # CatBoost's labels are all text, but a column may hold them as whole numbers.
            new = [int(one) if isinstance(one, str) and one.lstrip("-").isdecimal() else one for one in new]
        old, values[which] = values[which].tolist(), new
        if isinstance(kind, pd.CategoricalDtype):
            kind = column.cat.add_categories(
                [one for one in dict.fromkeys(new) if one not in kind.categories]
            ).dtype
        edited = pd.Series(values, index=rows.index).infer_objects()
        plain: Any = getattr(kind, "numpy_dtype", kind)
        is_number = not any(isinstance(one, str) for one in new)
        if kind.kind not in "biuf" or (is_number and (np.array(new).astype(plain) == new).all()):
            edited = edited.astype(kind)
        rows.isetitem(self.columns[feature], edited.array)
        return list(zip(old, edited.iloc[which].tolist(), strict=True))


def editable(model: Model, batch: Dataset) -> Editable:
    """A batch of any kind of rows but sparse ones, as an `Editable`."""
    features = model.features
    if hasattr(batch.rows, "tocsr"):
        raise DataError("counterfactuals cannot be made from a sparse matrix. Give a table or a dense array.")
    table = as_table(batch, features)
    if isinstance(table.rows, np.ndarray):
        every = np.arange(features.count)
        unnamed = Editable(model, table, pd.DataFrame(), dict(enumerate(range(features.count))))
        frame = pd.DataFrame(unnamed.values(every), columns=model.feature_names)
        for feature, kind in features.categories.items():
            if feature < features.count and kind.labels is not None:
                given = np.atleast_2d(table.rows).reshape(len(frame), -1)[:, feature]
                frame.isetitem(
                    feature, given if kind.hashed else labels_for(frame.iloc[:, feature].to_numpy(), kind)
                )
        return replace(unnamed, frame=frame)
    columns, frame = match_columns(table, features, model.used_inputs), typed_frame(table)
    categories = placed_categories(table, features, columns)
    if categories is not features.categories:  # The rows show where LightGBM's labels belong.
        model = replace(model, features=replace(features, categories=categories, unplaced_labels=()))
    names = {feature: table.rows.columns[position] for feature, position in columns.items()}
    for feature, name in names.items():  # A label such as "007" must not become a number.
        if is_text(model.features.categories.get(feature)):
            frame[name] = table.rows[name]
    return Editable(
        model, table, frame, {feature: list(frame.columns).index(name) for feature, name in names.items()}
    )


def unlisted_labels_in(model: Model, data: Dataset, features: Ints) -> dict[int, list[Label]]:
    """By feature, the data's labels that training may have had but the file omits, commonest first.

    A CatBoost split on "is it yes?" never names "no", and nor does an encoder that drops its last label.
    """
    kinds = model.features.categories
    partly_listed = [
        one
        for one in features.tolist()
        if model.features.labels(one) is not None and not kinds[one].lists_training_labels
    ]

    def in_batch(batch: Dataset) -> list[list[Label]]:
        table = editable(model, batch)
        columns = zip(partly_listed, table.values(np.array(partly_listed)).T, strict=True)
        return [table.frame.iloc[codes <= UNSEEN, table.columns[one]].tolist() for one, codes in columns]

    counts = {feature: Counter[Label]() for feature in partly_listed}
    for found in model.map_batches(in_batch, data) if partly_listed else ():
        for feature, labels in zip(partly_listed, found, strict=True):
            counts[feature].update(labels)
    return {feature: [label for label, _ in own.most_common()] for feature, own in counts.items()}


def values_in(model: Model, data: Dataset, features: Ints) -> dict[int, Floats]:
    """Each feature's numbers or codes in the data: in all its rows, or in a random sample of very many."""
    random = np.random.default_rng(0)
    batches = model.map_batches(lambda batch: editable(model, batch).values(features), data)
    sample = merged(
        (Reservoir.of(random.random(len(one)), one) for one in batches), _MOST_VALUES // max(len(features), 1)
    )
    if not sample.n_offered:
        raise DataError("the data that gives ranges, scales and steps has no rows.")
    return dict(zip(features.tolist(), sample.parts[0].T, strict=True))
