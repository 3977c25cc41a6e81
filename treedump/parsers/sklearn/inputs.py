"""What an estimator says of its columns and its classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treedump.errors import ModelFileError, UnsupportedError
from treedump.parsers.record import Record, damaged
from treedump.schema import Blocker, Categories, Features, Flags, Label
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit

_NONE = "None (not NaN)"
_COUNTS = ("n_features_in_", "n_features_", "_n_features", "n_features")


def feature_count(estimator: Record, *members: Record) -> int:
    """An old AdaBoost leaves it to its trees to know."""
    counts = (part.get(name) for part in (estimator, *members) for name in _COUNTS)
    count = next((count for count in counts if count is not None), None)
    if type(count) is not int:
        raise ModelFileError(
            f"its {estimator.name} does not say how many features it has. The file is damaged."
        )
    check_limit("features", count, MAX_FEATURES)
    return count


def features_of(
    estimator: Record,
    count: int,
    categories: Mapping[int, Categories],
    *,
    rejects_missing: bool | Flags,
    rejects_infinity: bool | Flags,
) -> Features:
    names = estimator.get("feature_names_in_")
    if names is not None and len(names) != count:
        raise ModelFileError(f"there are {count:,} features but {len(names):,} names. The file is damaged.")
    missing, infinity = (
        np.broadcast_to(flags, count) if np.any(flags) else None
        for flags in (rejects_missing, rejects_infinity)
    )
    return Features(
        count=count,
        names=None if names is None else tuple(map(str, labels_of(names))),
        categories=categories,
        rejects_missing=missing,
        rejects_infinity=infinity,
    )


def labels_of(stored: Any) -> tuple[Label, ...]:
    check_limit("labels", len(stored), MAX_FEATURES)
    items = stored.tolist() if isinstance(stored, np.ndarray) else stored
    if isinstance(items, list):
        labels = tuple(item.decode(errors="replace") if type(item) is bytes else item for item in items)
        if all(isinstance(label, str | int | float) for label in labels):
            return labels
    raise UnsupportedError("its names or labels are not all text or numbers.")


def classes_of(estimator: Record) -> tuple[tuple[Label, ...], ...]:
    """The labels of each target; none for a regressor."""
    if estimator.name.endswith("Regressor") or (stored := estimator.get("classes_")) is None:
        return ()
    targets = stored if estimator.get("n_outputs_", 1) > 1 else [stored]
    if not all(map(len, targets)):
        raise damaged(estimator.naming("classes_"), "a list of labels")
    check_limit("classes", sum(map(len, targets)), MAX_OUTPUTS)
    return tuple(map(labels_of, targets))


def encoded_categories(estimator: Record, encoder: Record) -> dict[int, Categories]:
    """The columns that an estimator's own encoder turns into codes. What it has not seen is missing."""
    categories, is_categorical = {}, estimator["is_categorical_"]
    from_dtype = isinstance(estimator.get("categorical_features"), str)  # Its only word is "from_dtype".
    for feature, stored in zip(np.flatnonzero(is_categorical).tolist(), encoder["categories_"], strict=True):
        ends_in_nan = len(stored) and isinstance(stored[-1], float | np.floating) and np.isnan(stored[-1])
        known = stored[:-1] if ends_in_nan else stored
        if len(known) and known[-1] is None:  # It sorts last.
            known = [*known[:-1], _NONE]
        categories[feature] = Categories(labels=labels_of(known), unseen="missing", from_dtype=from_dtype)
    return categories


def none_blockers(features: Features) -> tuple[Blocker, ...]:
    """None is a category to the estimator's encoder, but no table can tell it from a missing value."""
    return tuple(
        Blocker("leaf", f"{features.name(feature)!r} has None for a category, apart from its missing values.")
        for feature, categories in features.categories.items()
        if categories.labels and categories.labels[-1] == _NONE
    )


def monotone_of(estimator: Record, features: Features) -> dict[int, int]:
    declared = estimator.get("monotonic_cst")
    if declared is None:
        return {}
    if isinstance(declared, dict):
        declared = [declared.get(name, 0) for name in features.all_names()]
    return {feature: int(np.sign(way)) for feature, way in enumerate(declared[: features.count]) if way}
