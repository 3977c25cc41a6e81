"""Point out a feature that one importance type puts at the top and another far down.

A feature gets a note if one type has it in the top three with at least 5% of the total, while the other gives
it under a third of that share and puts it half the list lower: at least 3 places, and 10 are always enough.
"""

import numpy as np

from treedump.metrics.feature_table import FeatureTable
from treedump.schema.proportions import ranks, shares

_USUAL = ("total_gain", "prediction_change")
_READINGS = {
    "weight": (
        "many weak splits, as noise with many values gets",
        "a few decisive splits, which counts hide",
    ),
    "gain": ("a few strong splits", "many splits, most of them weak"),
    "shap": ("rows unlike those of training", "overfitting, or rows unlike those of training"),
    "permutation": (
        "an effect that its gains understate",
        "overfitting, or that other features stand in for it",
    ),
    "oob": ("an effect that its gains understate", "overfitting, or that other features stand in for it"),
    "holdout_gain": ("an effect that its gains understate", "overfitting"),
}
"""What it suggests when a type rates a feature far above the usual ranking, and when far below it."""
_TOP = 3
_LEAST_SHARE = 0.05
_SHARE_RATIO = 3
_FAR = (3, 10)
_MOST_NOTES = 3


def disagreements(table: FeatureTable) -> list[str]:
    """The notes, at most three, on features that the usual ranking and another type disagree about."""
    usual = next((name for name in _USUAL if name in table.columns), None)
    if usual is None:
        return []
    far = np.clip(len(table.used) // 2, *_FAR)
    found: dict[int, str] = {}
    for other, readings in _READINGS.items():
        if other not in table.columns or np.isnan(table.columns[other]).any():
            continue
        rank = {name: ranks(table.columns[name]) for name in (usual, other)}
        share = {name: shares(table.columns[name]) for name in (usual, other)}
        for (high, low), reading in zip(((other, usual), (usual, other)), readings, strict=True):
            is_high = (rank[high] <= _TOP) & (share[high] >= _LEAST_SHARE)
            is_low = (rank[low] >= rank[high] + far) & (share[low] * _SHARE_RATIO <= share[high])
            for at in np.flatnonzero(is_high & is_low).tolist():
                found.setdefault(
                    at,
                    f"The types disagree about {table.features.name(int(table.used[at]))}: it is number "
                    f"{rank[high][at]:.0f} by {high} and {rank[low][at]:.0f} by {low}. "
                    f"That suggests {reading}.",
                )
    return list(found.values())[:_MOST_NOTES]
