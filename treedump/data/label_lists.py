"""Match LightGBM's lists of labels with the columns of a table.

LightGBM stores the lists without their features, and gives them in order to the category columns. The same is
done here, even where the file suggested other features. Rows without category types need a column of text for
each list.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import pandas as pd

from treedump.data.dataset import Dataset
from treedump.data.numbers import column_numbers
from treedump.data.origin import CellError, Origin
from treedump.data.spellings import as_number
from treedump.errors import DataError
from treedump.schema import Categories, Features, Label
from treedump.text import counted

_Lists: TypeAlias = Sequence[tuple[Label, ...]]


def placed_categories(
    table: Dataset, features: Features, positions: dict[int, int]
) -> Mapping[int, Categories]:
    """The features' categories for these rows, in which they stand at `positions`."""
    kinds = features.categories if features.arrays_hold_codes else {}
    guessed = sorted(feature for feature, kind in kinds.items() if kind.from_dtype)
    lists: _Lists = features.unplaced_labels or [features.labels(one) or () for one in guessed]
    if not lists:
        return features.categories
    is_category = [
        isinstance(dtype, pd.CategoricalDtype) or name in table.origin.category_columns
        for name, dtype in table.rows.dtypes.items()
    ]
    owners = [feature for feature in sorted(positions) if is_category[positions[feature]]]
    if guessed and (owners == guessed or len(owners) != len(lists)):
        return features.categories
    if len(owners) != len(lists):
        columns = {feature: table.rows.iloc[:, positions[feature]] for feature in sorted(positions)}
        owners, lists = _owners_by_text(columns, lists, table.origin)
    placed = [Categories(labels=labels, unseen="missing") for labels in lists]
    unplaced = dict.fromkeys(guessed, Categories(rounding="truncate"))
    return {**features.categories, **unplaced, **dict(zip(owners, placed, strict=True))}


def _owners_by_text(columns: dict[int, pd.Series], lists: _Lists, origin: Origin) -> tuple[list[int], _Lists]:
    """The features that hold labels, and the list for each."""
    # False and True are read as 0 and 1 in any column, and so are their own codes.
    lists = [labels for labels in lists if list(map(repr, labels)) != ["False", "True"]]
    owners = [feature for feature, column in columns.items() if _holds_labels(column, origin)]
    if len(owners) == len(lists):
        return owners, lists
    if all(as_number(label) is None for labels in lists for label in labels):
        # No label can pass for a code. A column may be blank or hold codes, so the others go by their labels.
        fitting = [[labels for labels in lists if columns[one].isin(labels).any()] for one in owners]
        if all(len(some) == 1 for some in fitting):
            return owners, [some[0] for some in fitting]
    raise DataError(
        f"the model has labels for {counted(len(lists), 'column')} without saying which, and the rows have "
        f"{counted(len(owners), 'column')} of labels. Give those columns, and no others, a category type, "
        "in a DataFrame or a Parquet file."
    )


def _holds_labels(column: pd.Series, origin: Origin) -> bool:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        with suppress(CellError):
            column_numbers(column, origin)
            return False
    return True
