"""Choose the features that matter most."""

import numpy as np

from treedump.arguments import check_count, check_share
from treedump.errors import UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.types import TYPES
from treedump.schema import Floats, Ints

RANKINGS = ("total_gain", "prediction_change", "weight")
"""Features are ranked by the first of these that there is."""


def usual_ranking(table: FeatureTable) -> str:
    """The type that a table's features are ranked by, unless the caller names another."""
    return next(name for name in RANKINGS if name in table.columns)


def strength(table: FeatureTable, name: str) -> Floats:
    """A type's values, signed so that more always means more important."""
    return -table.columns[name] if TYPES[name].less_is_more else table.columns[name]


def leaders(values: Floats, top: int | None = None, share: float | None = None) -> Ints:
    """The positions of the largest values, in order: at most `top`, and just enough to hold `share` of the
    total.
    """
    if top is not None:
        check_count("top", top)
    order = np.argsort(-values, kind="stable")
    if share is not None:
        check_share("share", share)
        running = np.cumsum(values[order][values[order] > 0])
        if not len(running):
            raise UsageError(
                "share needs a type with values above 0 that add up. Use --top (top= in Python)."
            )
        # A share that is met exactly must not be missed by a rounding error.
        order = order[: np.searchsorted(running, share * running[-1] * (1 - 1e-12)) + 1]
    return order[:top]
