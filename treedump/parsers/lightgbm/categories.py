"""Match `pandas_categorical` to features.

It has a list of labels for each category column of the training frame, in order, but does not say which
columns those were. A feature that LightGBM took as categorical may have had plain integers, and so no
list; an ordered category column has a list, but was split like a number.
"""

import re

from treedump.parsers.lightgbm.saved import SavedLightGBM
from treedump.schema import Categories, Label, Trees

LabelLists = tuple[tuple[Label, ...], ...]


def place_labels(saved: SavedLightGBM, trees: Trees) -> tuple[dict[int, Categories], LabelLists]:
    """The categorical features, and the label lists if it is not certain where they belong."""
    lists = tuple(map(tuple, saved.label_lists))
    highest = _highest_codes(saved, trees)
    owners = _only_placement(lists, highest, saved) if lists else None
    categories = {feature: Categories(rounding="truncate") for feature in highest}
    if owners is None:
        return categories, lists
    doubted = _doubted(lists, owners, highest, saved)
    for feature, labels in zip(owners, lists, strict=True):
        categories[feature] = Categories(
            labels=labels,
            unseen="missing",
            rounding="truncate",
            from_dtype=True,
            may_be_misplaced=feature in doubted,
        )
    return categories, ()


def _highest_codes(saved: SavedLightGBM, trees: Trees) -> dict[int, int]:
    """The features that LightGBM took as categorical, with the highest code that each is known to have."""
    declared = saved.parameters.get("categorical_feature", "")
    highest = {}
    if re.fullmatch(r",*(?:[0-9]{1,9}(?:,+|$))+", declared):
        # A feature with a range was split like a number, whatever an earlier data set declared.
        numbers = {int(number) for number in declared.split(",") if number} - saved.ranges.keys()
        highest = {feature: 0 for feature in numbers if feature < saved.n_features}
    return highest | dict.fromkeys(trees.set_features, 0) | saved.codes_seen


def _only_placement(lists: LabelLists, categorical: dict[int, int], saved: SavedLightGBM) -> list[int] | None:
    """The feature of each list, if there is only one way for the codes to fit."""
    numeric = _highest_whole_numbers(categorical, saved)
    candidates = categorical if len(lists) <= len(categorical) else numeric | categorical
    last_codes = [max(0, len(labels) - 1) for labels in lists]
    owners = _only_match([range(last + 1) for last in last_codes], candidates)
    if owners is None:
        return _only_match([_likely_highest_codes(labels) for labels in lists], candidates)
    rivals = {at: high for at, high in numeric.items() if at not in candidates and at in saved.ranges}
    bounds = [-1, *owners, saved.n_features]
    for labels, last, before, owner, after in zip(
        lists, last_codes, bounds, owners, bounds[2:], strict=False
    ):
        # A list whose owner never reached its last code may belong to a numeric feature that ends just there.
        if candidates[owner] < last and last in rivals.values():
            return None
        # Numbers on the wrong column would be misread unnoticed, so any rival that fits as well is too many.
        if labels != tuple(range(len(labels))) and not any(isinstance(label, str) for label in labels):
            ends = [high for at, high in rivals.items() if before < at < after]
            if any(candidates[owner] <= high <= last for high in ends):
                return None
    return owners


def _highest_whole_numbers(categorical: dict[int, int], saved: SavedLightGBM) -> dict[int, int]:
    """An ordered, undeclared or unused category column was split like a number, from 0 up, or not at all."""
    ranges = {at: saved.ranges.get(at, (0.0, 0.0)) for at in range(saved.n_features) if at not in categorical}
    return {
        at: int(high)
        for at, (low, high) in ranges.items()
        if 0 <= low <= high and low.is_integer() and high.is_integer()
    }


def _doubted(
    lists: LabelLists, owners: list[int], categorical: dict[int, int], saved: SavedLightGBM
) -> set[int]:
    """The owners that may be columns of integers, since their lists fit a numeric feature just as well."""
    numeric = _highest_whole_numbers(categorical, saved)
    ends = {at: high for at, high in numeric.items() if at not in owners and at in saved.ranges}
    bounds = [-1, *owners, saved.n_features]
    return {
        owner
        for labels, before, owner, after in zip(lists, bounds, owners, bounds[2:], strict=False)
        if any(isinstance(label, str) for label in labels)
        and any(ends.get(at) == len(labels) - 1 for at in range(before + 1, after))
    }


def _likely_highest_codes(labels: tuple[Label, ...]) -> range:
    """Training most likely saw a list's last label. That is risked for text alone, since a number in a
    column of text labels, or the reverse, is refused rather than misread."""
    is_text = any(isinstance(label, str) for label in labels)
    return range(len(labels) - 1, len(labels)) if is_text else range(max(1, len(labels)))


def _only_match(wanted: list[range], highest: dict[int, int]) -> list[int] | None:
    """For each range, in order, a feature whose highest code is in it; None unless there is just one way.

    There is one way if matching from the front and matching from the back give the same features.
    """

    def first_fits(direction: int) -> list[int | None]:
        features = iter(sorted(highest)[::direction])
        fits = [next((at for at in features if highest[at] in codes), None) for codes in wanted[::direction]]
        return fits[::direction]

    owners = [at for at in first_fits(1) if at is not None]
    return owners if owners == first_fits(-1) and len(owners) == len(wanted) else None
