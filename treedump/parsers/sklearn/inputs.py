"""Read what an estimator says about its columns and its classes."""

from collections.abc import Mapping

import numpy as np

from treedump.errors import UnsupportedError, damaged_file
from treedump.parsers.record import Record, checked_array, checked_list, damaged
from treedump.schema import Blocker, Categories, Features, Flags, Label
from treedump.schema.labels import decoded
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit

_NONE = "None (not NaN)"
_COUNTS = ("n_features_in_", "n_features_", "_n_features", "n_features")


def word_of(estimator: Record, setting: str) -> str | None:
    """Return a setting if it is text, such as "gini"; None if it is absent or an object of the user's."""
    return word if isinstance(word := estimator.get(setting), str) else None


def feature_count(estimator: Record, *members: Record) -> int:
    """Return the number of features, from the estimator or, as in an old AdaBoost, from its members."""
    counts = (part.integer(name, None) for part in (estimator, *members) for name in _COUNTS)
    if (count := next((count for count in counts if count is not None), None)) is None:
        raise damaged_file(f"its {estimator.name} does not say how many features it has")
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
    """Return the estimator's `Features`. Each `rejects_` is one flag for all features, or one for each."""
    stored = estimator.get("feature_names_in_")
    names = None if stored is None else labels_of(stored, estimator.naming("feature_names_in_"))
    if names is not None and len(names) != count:
        raise damaged_file(f"there are {count:,} features but {len(names):,} names")
    missing, infinity = (
        np.broadcast_to(flags, count) if np.any(flags) else None
        for flags in (rejects_missing, rejects_infinity)
    )
    return Features(
        count=count,
        names=None if names is None else tuple(map(str, names)),
        categories=categories,
        rejects_missing=missing,
        rejects_infinity=infinity,
    )


def labels_of(stored: object, what: str = "a set of its labels") -> tuple[Label, ...]:
    """Return a stored list of labels or names as text and numbers. `what` names the list in an error."""
    if isinstance(stored, np.ndarray):
        check_limit("labels", stored.size, MAX_FEATURES)
    if not isinstance(stored, Record):  # Dates stay a record.
        items = checked_list(stored, object, what)
        labels = [decoded(item, "a name or label") if type(item) is bytes else item for item in items]
        if len(plain := [label for label in labels if isinstance(label, str | int | float)]) == len(labels):
            return tuple(plain)
    raise UnsupportedError(
        "some of its names or labels are neither text nor numbers (dates, for example), which treedump "
        "does not read."
    )


def classes_of(estimator: Record) -> tuple[tuple[Label, ...], ...]:
    """Return the class labels of each target; none for a regressor."""
    if estimator.name.endswith("Regressor") or (stored := estimator.get("classes_")) is None:
        return ()
    targets = estimator.sequence("classes_", object) if estimator.integer("n_outputs_", 1) > 1 else [stored]
    classes, count = [], 0
    for target in targets:
        classes.append(labels_of(target, estimator.naming("classes_")))
        check_limit("classes", count := count + len(classes[-1]), MAX_OUTPUTS)
    if not classes or not all(classes):
        raise damaged(estimator.naming("classes_"), "a list of labels")
    return tuple(classes)


def encoded_categories(estimator: Record, encoder: Record) -> dict[int, Categories]:
    """Return the categories of the columns that an estimator encodes itself. An unseen label is missing."""
    features = np.flatnonzero(estimator.array("is_categorical_", "flags")).tolist()
    stored, what = encoder.sequence("categories_", object), encoder.naming("categories_")
    if len(stored) != len(features):
        raise damaged(what, f"a list for each of {len(features):,} features")
    from_dtype = word_of(estimator, "categorical_features") == "from_dtype"
    categories = {}
    for feature, labels in zip(features, stored, strict=True):
        known = [labels] if isinstance(labels, Record) else checked_list(labels, object, what)
        if known and isinstance(known[-1], float) and np.isnan(known[-1]):
            known.pop()
        if known and known[-1] is None:  # It sorts last, but for NaN.
            known[-1] = _NONE
        categories[feature] = Categories(labels=labels_of(known), unseen="missing", from_dtype=from_dtype)
    return categories


def none_blockers(features: Features) -> tuple[Blocker, ...]:
    """Return a blocker for each feature that has None as a category, which no table can tell from NaN."""
    return tuple(
        Blocker(
            "leaf",
            f"{features.name(feature)!r} has None as a category of its own, distinct from NaN, and treedump "
            "reads both as blank. Refit with NaN for every blank to score rows.",
        )
        for feature, categories in features.categories.items()
        if categories.labels and categories.labels[-1] == _NONE
    )


def monotone_of(estimator: Record, features: Features) -> dict[int, int]:
    """Map each feature that `monotonic_cst` constrains to 1 (rising) or -1 (falling)."""
    declared = estimator.get("monotonic_cst")
    if declared is None:
        return {}
    if isinstance(declared, dict):
        declared = [declared.get(name, 0) for name in features.all_names()]
    ways = checked_array(declared, "numbers", (None,), estimator.naming("monotonic_cst"))[: features.count]
    return {feature: 1 if way > 0 else -1 for feature, way in enumerate(ways.tolist()) if way}
