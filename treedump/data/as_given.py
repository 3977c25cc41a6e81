"""Rows as the caller gives them: read without a model's markers and refusals, or turned back into labels."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.data.labels import labels_for
from treedump.engine.rows import Rows
from treedump.schema import Features

if TYPE_CHECKING:
    import pandas as pd


def lenient(features: Features) -> Features:
    """The same features, but taking the blanks and labels that the library refuses, to count them."""
    features = replace(features, refused={}, rejects_none=frozenset(), needs_none=frozenset())
    categories = {feature: replace(kind, unseen="other") for feature, kind in features.categories.items()}
    if features.rejects_missing is None:
        return replace(features, categories=categories)
    # Beside a marker, a refused blank could not be told from it once read.
    has_marker = np.isin(np.arange(features.count), list(features.missing_markers))
    still_refused = features.rejects_missing & has_marker
    return replace(features, categories=categories, rejects_missing=still_refused, rejects_infinity=None)


def unmarked(features: Features) -> Features:
    """Features that read a blank as missing, and every number as itself: to see what a caller gave."""
    return replace(
        lenient(features), missing_markers={}, fills={}, rejects_missing=None, rejects_infinity=None
    )


def decode_rows(rows: Rows, features: Features) -> pd.DataFrame:
    """A DataFrame of the input features, with labels for codes. Read again, it takes the same paths."""
    import pandas as pd

    columns: dict[str, Any] = {}
    for feature, values in zip(rows.features.tolist(), rows.values.T.astype(np.float64), strict=True):
        if feature >= features.count:
            break
        domain = features.domain(feature)
        if domain.marker is not None and not domain.blank_is_missing:
            values[np.isnan(values)] = np.mean(domain.marker)
        has_labels = domain.labels is not None
        columns[features.name(feature)] = (
            labels_for(values, domain.categories) if domain.categories and has_labels else values
        )
        if feature in features.rejects_none:
            columns[features.name(feature)][np.isnan(values)] = np.nan
        if feature in features.needs_none:  # pandas would make text of it, with NaN for None.
            columns[features.name(feature)] = pd.Series(columns[features.name(feature)], dtype=object)
    if columns and all(column.dtype == np.float64 for column in columns.values()):
        # pandas takes ten times as long over thousands of separate columns.
        return pd.DataFrame(np.array(list(columns.values())).T, columns=list(columns))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)))
