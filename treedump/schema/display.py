"""Splits in the terms that people know them by."""

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.features import UNSEEN, Features
from treedump.schema.provenance import Provenance
from treedump.schema.thresholds import shortest, step
from treedump.schema.trees import Trees

BRIEF_THRESHOLDS = "Thresholds are shortened, and exact for values of up to seven digits."


def shown_thresholds(thresholds: Floats, trees: Trees, provenance: Provenance) -> Floats:
    """The numbers of the file's own `<` or `<=`."""
    return step(thresholds, trees.precision, np.inf) if provenance.strict_thresholds else thresholds


def threshold_text(threshold: float, trees: Trees, provenance: Provenance, *, brief: bool = False) -> str:
    """What goes left, such as "< 0.671" or "<= 2.45": in the file's own terms, or else `brief`."""
    if threshold == np.inf:
        return "<= inf"
    if brief and trees.precision == "float64" and np.isfinite(threshold):
        return _rounded_text(float(threshold))
    at_most = f"<= {shortest(threshold, trees.precision)}"
    below = f"< {shortest(float(step(threshold, trees.precision, np.inf)), trees.precision)}"
    own, other = (below, at_most) if provenance.strict_thresholds else (at_most, below)
    # Both are exact: `<= 2.4499998` is `< 2.45`.
    return other if brief and len(other) + 2 < len(own) else own


def _rounded_text(threshold: float) -> str:
    """The sign is chosen so that every number of up to seven digits, or two decimals, keeps its side."""
    if abs(threshold) < 1e-30:  # A library's way to say "just beside zero".
        near = 0.0
    else:
        near = round(threshold, 2) if 1e5 <= abs(threshold) < 1e15 else float(f"{threshold:.7g}")
    return f"{'<=' if near <= threshold else '<'} {shortest(near, 'float64')}"


def left_categories(trees: Trees, features: Features, node: int) -> list[str] | None:
    """The labels or values that go left, if the split is on categories."""
    feature, values = int(trees.feature[node]), trees.set_of(node)
    labels = features.labels(feature)
    if labels is None:
        return None if values is None else [shortest(value, trees.precision) for value in values]
    codes = (
        np.arange(UNSEEN, len(labels))
        if values is None
        else values[(values >= UNSEEN) & (values < len(labels))]
    )
    codes = codes[trees.goes_left(node, codes)]
    prefix = "hash " if features.categories[feature].hashed else ""
    names = [f"{prefix}{labels[int(code)]}" for code in codes if code != UNSEEN]
    return (
        [*names, "(any unseen)"]
        if UNSEEN in codes and features.categories[feature].unseen == "other"
        else names
    )


def split_text(
    trees: Trees, features: Features, provenance: Provenance, node: int, most: int = 8, *, brief: bool = False
) -> str:
    """The condition for going left, without the missing side. At most `most` categories are spelled out."""
    name = features.name(int(trees.feature[node]))
    categories = left_categories(trees, features, node)
    if categories is None:
        return f"{name} {threshold_text(trees.threshold[node], trees, provenance, brief=brief)}"
    more = [f"and {len(categories) - most:,} more"] if len(categories) > most else []
    return f"{name} in {{{', '.join([*categories[:most], *more])}}}"
