"""Splits in the terms that people know them by."""

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.features import UNSEEN, Features
from treedump.schema.provenance import Provenance
from treedump.schema.thresholds import shortest, step
from treedump.schema.trees import Trees


def shown_thresholds(thresholds: Floats, trees: Trees, provenance: Provenance) -> Floats:
    """The numbers of the file's own `<` or `<=`."""
    return step(thresholds, trees.precision, np.inf) if provenance.strict_thresholds else thresholds


def threshold_text(threshold: float, trees: Trees, provenance: Provenance) -> str:
    """What goes left, such as "< 0.671" or "<= 2.45"."""
    if threshold == np.inf:
        return "<= inf"
    number = shortest(float(shown_thresholds(np.array(threshold), trees, provenance)), trees.precision)
    return f"< {number}" if provenance.strict_thresholds else f"<= {number}"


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


def split_text(trees: Trees, features: Features, provenance: Provenance, node: int, most: int = 8) -> str:
    """The condition for going left, without the missing side. At most `most` categories are spelled out."""
    name = features.name(int(trees.feature[node]))
    categories = left_categories(trees, features, node)
    if categories is None:
        return f"{name} {threshold_text(trees.threshold[node], trees, provenance)}"
    more = [f"and {len(categories) - most:,} more"] if len(categories) > most else []
    return f"{name} in {{{', '.join([*categories[:most], *more])}}}"
