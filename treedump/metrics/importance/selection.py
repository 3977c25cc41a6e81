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
    return next(name for name in RANKINGS if name in table.columns)


def strength(table: FeatureTable, name: str) -> Floats:
    """A type's values, with more always meaning more important."""
    return -table.columns[name] if TYPES[name].less_is_more else table.columns[name]


def leaders(values: Floats, top: int | None = None, share: float | None = None) -> Ints:
    """The positions of the largest values, in order: at most `top`, and just enough to reach `share`."""
    if top is not None:
        check_count("top", top)
    order = np.argsort(-values, kind="stable")
    if share is not None:
        check_share("share", share)
        running = np.cumsum(values[order][values[order] > 0])
        if not len(running):
            raise UsageError("share needs a type with values above 0 that add up; use top.")
        # A share that is met exactly must not be missed by a rounding error.
        order = order[: np.searchsorted(running, share * running[-1] * (1 - 1e-12)) + 1]
    return order[:top]
