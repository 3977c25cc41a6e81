"""Choose the features that matter most."""

import numpy as np

from treedump.arguments import check_count, check_share
from treedump.errors import UsageError
from treedump.metrics.feature_table import FeatureTable
from treedump.metrics.importance.types import TYPES
from treedump.metrics.permutation.options import TRY_LOG_LOSS
from treedump.schema import Floats, Ints

RANKINGS = ("total_gain", "prediction_change", "weight")
"""Features are ranked by the first of these that there is."""


def usual_ranking(table: FeatureTable) -> str:
    """The type that a table's features are ranked by, unless the caller names another."""
    return next(name for name in RANKINGS if name in table.columns)


def strength(table: FeatureTable, name: str) -> Floats:
    """A type's values, signed so that more always means more important."""
    return -table.columns[name] if TYPES[name].less_is_more else table.columns[name]


def ranked(table: FeatureTable, name: str, top: int | None = None, share: float | None = None) -> Ints:
    """`leaders` by one type. The usual ranking breaks ties, so that the order of the columns does not."""
    usual = next((table.columns[one] for one in RANKINGS if one in table.columns), None)
    return leaders(strength(table, name), top, share, usual)


def leaders_by_class(values: Floats, top: int | None = None, share: float | None = None) -> Ints:
    """`leaders` by the sum of `values`, which have the shape (features, classes).

    If `top` leaves room, each class's strongest feature is kept, so that a class with small values is seen.
    """
    sums = np.nansum(values, axis=1)
    order = leaders(sums, top, share)
    if top is None or share is not None or not values.size:
        return order
    sizes = np.nan_to_num(values)
    firsts = np.unique(sizes.argmax(axis=0)[sizes.max(axis=0) > 0])
    if len(firsts) > top:
        return order
    kept = np.union1d(firsts, order[~np.isin(order, firsts)][: top - len(firsts)])
    return kept[leaders(sums[kept])]


def why_no_ranking(table: FeatureTable, name: str) -> str | None:
    """A sentence if a type that is measured on rows is 0 for every feature, and so ranks nothing."""
    values = table.columns[name]
    if "data" not in TYPES[name].needs or not len(values) or np.nan_to_num(values).any():
        return None
    remedy = f" {TRY_LOG_LOSS}" if name == "permutation" else ""
    return f"{name} is 0 for every feature, so it cannot rank them.{remedy}"


def leaders(
    values: Floats, top: int | None = None, share: float | None = None, tie_breaks: Floats | None = None
) -> Ints:
    """The positions of the largest values, in order: at most `top`, and just enough to hold `share` of the
    total.
    """
    if top is not None:
        check_count("top", top)
    order = np.argsort(-values, kind="stable") if tie_breaks is None else np.lexsort((-tie_breaks, -values))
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
