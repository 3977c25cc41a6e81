"""Match `pandas_categorical` to features.

It has a list of labels for each category column of the training frame, in order, but does not say which
columns those were. A feature that LightGBM took as categorical may have had plain integers, and so no
list; an ordered category column has a list, but was split like a number.
"""

import re

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.lightgbm.saved import Saved
from treedump.schema import Categories, Label, Trees

LabelLists = tuple[tuple[Label, ...], ...]


def place_labels(saved: Saved, trees: Trees) -> tuple[dict[int, Categories], LabelLists]:
    """The categorical features, and the label lists if it is not certain where they belong."""
    lists = _checked(saved.label_lists)
    highest = _highest_codes(saved, trees)
    owners = _only_placement(lists, highest, saved) if lists else None
    categories = {feature: Categories(rounding="truncate") for feature in highest}
    if owners is None:
        return categories, lists
    for feature, labels in zip(owners, lists, strict=True):
        categories[feature] = Categories(labels=labels, unseen="missing", rounding="truncate")
    return categories, ()


def _checked(lists: list[list[Label]]) -> LabelLists:
    if not isinstance(lists, list) or not all(
        isinstance(labels, list) and set(map(type, labels)) <= {str, int, float, bool} for labels in lists
    ):
        raise ModelFileError("'pandas_categorical' is not a list of lists of labels. The file is damaged.")
    return tuple(map(tuple, lists))


def _highest_codes(saved: Saved, trees: Trees) -> dict[int, int]:
    """The features that LightGBM took as categorical, with the highest code that each is known to have."""
    declared = saved.parameters.get("categorical_feature", "")
    highest = {}
    if re.fullmatch(r"[0-9,]+", declared):
        # A feature with a range was split like a number, whatever an earlier data set declared.
        numbers = {int(number) for number in declared.split(",") if number} - saved.ranges.keys()
        highest = {feature: 0 for feature in numbers if feature < saved.n_features}
    if trees.category_set is not None:
        highest |= dict.fromkeys(np.unique(trees.feature[trees.category_set >= 0]).tolist(), 0)
    return highest | saved.codes_seen


def _only_placement(lists: LabelLists, highest: dict[int, int], saved: Saved) -> list[int] | None:
    """The feature of each list, if the counts agree and the codes fit."""
    candidates = highest
    if len(lists) > len(highest):
        # The other lists are of ordered or unused columns, which only numbers from 0 up could come from.
        longest = max(map(len, lists))
        ranges = (saved.ranges.get(feature, (0.0, 0.0)) for feature in range(saved.n_features))
        candidates = {
            feature: int(high)
            for feature, (low, high) in enumerate(ranges)
            if 0 <= low <= high < longest and low.is_integer() and high.is_integer()
        } | highest
    owners = sorted(candidates)
    fits = len(owners) == len(lists) and all(
        candidates[feature] < max(1, len(labels)) for feature, labels in zip(owners, lists, strict=True)
    )
    return owners if fits else None
