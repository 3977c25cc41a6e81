"""Rows that sit on thresholds. Random rows cannot tell `<` from `<=`."""

import numpy as np

from treedump.engine.rows import Rows
from treedump.schema import UNSEEN
from treedump.schema.arrays import spans
from treedump.schema.thresholds import cast, step


def probe_rows(trees, features, n_rows, seed=0):
    """Rows with every feature. Each follows the path to some split, on or just beside its thresholds."""
    random = np.random.default_rng(seed)
    probes = probe_values(trees, features)
    values = np.zeros((n_rows, features.count), dtype=trees.precision)
    for feature, choices in probes.items():
        values[:, feature] = random.choice(choices, n_rows)
    for row, node in enumerate(random.choice(np.flatnonzero(trees.depth > 0), n_rows) if probes else ()):
        allowed = {}
        while (split := int(trees.parent[node])) >= 0:
            feature = int(trees.feature[split])
            choices = allowed.get(feature, probes[feature])
            fitting = choices[trees.goes_left(split, choices) == (node == trees.left[split])]
            allowed[feature], node = fitting if len(fitting) else choices, split
        for feature, choices in allowed.items():
            numbers = choices[~np.isnan(choices)]
            ends = [numbers[0], numbers[-1]] * 2 if len(numbers) else []
            values[row, feature] = random.choice([*ends, random.choice(choices), choices[-1]])
    return Rows(values, np.arange(features.count))


def probe_values(trees, features):
    """For each used feature, sorted encoded values that between them take every way through its splits.

    Each is one that a caller can give. NaN comes last, where it is allowed.
    """
    by_feature = trees.splits[np.argsort(trees.feature[trees.splits], kind="stable")]
    starts, stops = (
        trees.feature[by_feature].searchsorted(trees.used_features, side) for side in ("left", "right")
    )
    return {
        feature: _legal(_candidates(trees, by_feature[start:stop], features, feature), features, feature)
        for feature, start, stop in zip(trees.used_features.tolist(), starts, stops, strict=True)
    }


def _candidates(trees, splits, features, feature):
    categories = features.categories.get(feature)
    if categories is not None and categories.labels is not None:
        return np.arange(UNSEEN if categories.unseen == "other" else 0, len(categories.labels))
    marks = [trees.threshold[splits], np.array(features.missing_markers.get(feature, ()))]
    if trees.sets is not None and trees.category_set is not None:
        sets = np.unique(trees.category_set[splits][trees.category_set[splits] >= 0])
        marks.append(trees.sets.values[spans(trees.sets.offsets[sets], np.diff(trees.sets.offsets)[sets])])
    on = np.unique(cast(np.concatenate(marks), trees.precision))
    on = on[~np.isnan(on)]
    if categories is not None and categories.rounding != "exact":
        codes = np.concatenate([np.floor(on), np.floor(on) + 1, [0]])
        return codes[(codes >= 0) & (codes < (256 if categories.rounding == "byte" else np.inf))]
    beside = [step(on, trees.precision, toward) for toward in (-np.inf, np.inf)]
    return np.concatenate([on, *beside, [0]])


def _legal(values, features, feature):
    low, high = features.missing_markers.get(feature, (np.inf, -np.inf))
    values = np.unique(values[np.isfinite(values) & ((values < low) | (values > high))])
    categories = features.categories.get(feature)
    is_missing_allowed = (
        features.rejects_missing is None
        or not features.rejects_missing[feature]
        or feature in features.missing_markers
        or (categories is not None and categories.labels is not None and categories.unseen == "missing")
    )
    return np.append(values, np.nan) if is_missing_allowed else values
