"""Rows that tell a folded threshold from its neighbours."""

import numpy as np
import pandas as pd

from tests.support.probes import probe_rows
from treedump.data.as_given import decode_rows


def edge_rows(model, seen=None, n=300):
    """Rows on and beside the model's thresholds, in the caller's terms.

    With `seen`, a frame of training rows, those fill the ignored features, and follow at the end.
    """
    rows = decode_rows(probe_rows(model.trees, model.features, n), model.features)
    for name in rows.select_dtypes("float"):
        rows[name] = rows[name].mask(rows[name].abs() > 1e30, 0.0)
    rows = rows.mask(rows.isna(), np.nan)
    if seen is None:
        return rows
    for feature in model.features.ignored:
        name = model.features.name(feature)
        rows[name] = seen[name].iloc[0]
    return pd.concat([rows, seen], ignore_index=True)[seen.columns]
