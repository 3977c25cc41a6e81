"""Scores against outcomes along the range of the score: the ROC curve, calibration and lift."""

import numpy as np

from treedump.metrics.validation.estimates import group_means, wilson_interval
from treedump.schema import Flags, Floats, Ints

N_BANDS = 10
FEWEST_IN_A_BAND = 10
_ROC_POINTS = 200


def roc_curve(scores: Floats, is_member: Flags) -> tuple[Floats, Floats, Floats]:
    """Each distinct score, the highest first, and the false and true positive rates at that threshold."""
    distinct, codes = np.unique(scores, return_inverse=True)
    others, members = (
        np.bincount(codes[side], minlength=len(distinct))[::-1].cumsum() / side.sum()
        for side in (~is_member, is_member)
    )
    return distinct[::-1], others, members


def roc_points(scores: Floats, is_member: Flags) -> list[dict[str, float]]:
    """Enough points of the curve to draw it, evenly along its length."""
    thresholds, false_rates, true_rates = roc_curve(scores, is_member)
    kept = np.unique((false_rates + true_rates).searchsorted(np.linspace(0, 2, _ROC_POINTS)))
    # The point before a long step is a corner of the curve.
    kept = np.union1d(kept, (kept - 1).clip(min=0))
    return _records(
        threshold=thresholds[kept], false_positive_rate=false_rates[kept], true_positive_rate=true_rates[kept]
    )


def _bands(scores: Floats) -> Ints:
    """Each row's tenth by score, from the lowest. Equal scores stay together, so there may be fewer."""
    n_bands = int(np.clip(len(scores) // FEWEST_IN_A_BAND, 1, N_BANDS))
    edges = np.sort(scores)[np.arange(1, n_bands) * len(scores) // n_bands]
    bands = edges.searchsorted(scores, side="right")
    return np.asarray(((np.bincount(bands) > 0).cumsum() - 1)[bands])


def calibration_table(scores: Floats, outcomes: Floats, are_shares: bool) -> list[dict[str, float]]:
    """For each tenth by score: its `rows`, its mean score `predicted`, and the `actual` mean outcome.

    `low` and `high` are that mean's interval, which is Wilson's if the outcomes `are_shares` (0 or 1).
    """
    bands = _bands(scores)
    rows = np.bincount(bands)
    actual, low, high = group_means(bands, outcomes, len(rows))
    if are_shares:
        low, high = wilson_interval(np.bincount(bands, outcomes).astype(np.float64), rows)
    return _records(rows=rows, predicted=np.bincount(bands, scores) / rows, actual=actual, low=low, high=high)


def lift_table(scores: Floats, outcomes: Floats) -> list[dict[str, float]]:
    """For each band, the highest first: its rate of positives, and that over the rate of all rows.

    `captured` is the share of all positives that are in this band or above.
    """
    bands = _bands(scores)
    rows, positives = np.bincount(bands)[::-1], np.bincount(bands, outcomes)[::-1]
    lowest = np.sort(scores)[len(scores) - rows.cumsum()]
    return _records(
        rows=rows,
        lowest_score=lowest,
        rate=positives / rows,
        lift=positives / rows / outcomes.mean(),
        captured=positives.cumsum() / positives.sum(),
    )


def _records(**columns: Floats | Ints) -> list[dict[str, float]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
