"""Work out which feature each list of labels in `pandas_categorical` belongs to.

LightGBM stores a list of labels for each category column of the training DataFrame, in order, but not which
columns those were. They need not be the features that it split as categories: a column of integers that was
declared categorical has no list, and an ordered category column has one but is split like a number.

So the lists are matched to features by their highest codes, and there are three outcomes:

- One match fits, and the features get their labels.
- One match is likely, but a numeric feature fits a list as well. Those labels `may_be_misplaced`: rows
  are still scored exactly or refused, results show codes, and conversions that need the labels are refused.
- Several matches fit. The lists stay in `Features.unplaced_labels`, and each table of rows places them.

`with_category_columns` settles the last two, for a caller who knows the columns.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from treedump.arguments import suggestion
from treedump.errors import UnsupportedError, UsageError
from treedump.model import Model
from treedump.parsers.lightgbm.saved import SavedLightGBM
from treedump.schema import Categories, Label, Trees
from treedump.text import counted, quoted

LabelList: TypeAlias = tuple[Label, ...]
HighestCodes: TypeAlias = dict[int, int]
"""By feature, the highest code or whole number that training is known to have seen."""

_AS_CODES = Categories(rounding="truncate")


def place_labels(saved: SavedLightGBM, trees: Trees) -> tuple[dict[int, Categories], tuple[LabelList, ...]]:
    """Return the categories of each categorical feature, and the label lists if they cannot be placed."""
    lists = tuple(map(tuple, saved.label_lists))
    categorical = _categorical_features(saved, trees)
    categories = dict.fromkeys(categorical, _AS_CODES)
    numeric = _whole_number_features(saved, categorical) if lists else {}
    owners = _owners(lists, categorical, numeric, saved) if lists else None
    if owners is None:
        return categories, lists
    rivals = {at: high for at, high in numeric.items() if at not in owners and at in saved.ranges}
    for owner, labels, ends in zip(owners, lists, _rivals_beside(owners, rivals), strict=True):
        highest = categorical[owner] if owner in categorical else numeric[owner]
        is_doubted = _has_text(labels) and any(highest <= end < len(labels) for end in ends)
        categories[owner] = replace(_labelled(labels), may_be_misplaced=is_doubted)
    return categories, ()


def with_category_columns(model: Model, names: Sequence[str]) -> Model:
    """Give LightGBM's label lists to the named columns. Other models are returned as they are."""
    features = model.features
    is_in_doubt = features.unplaced_labels or any(
        one.may_be_misplaced for one in features.categories.values()
    )
    if model.provenance.library != "LightGBM" and not is_in_doubt:
        return model
    guessed = sorted(at for at, kind in features.categories.items() if kind.from_dtype)
    lists = features.unplaced_labels or [features.labels(at) or () for at in guessed]
    owners = sorted(_position(name, features.all_names()) for name in names)
    if len(set(owners)) != len(lists):
        raise UsageError(
            f"it has labels for {counted(len(lists), 'column')}, but --category-columns (category_columns= "
            f"in Python) names {len(set(owners)):,}. Name every column that had pandas' category type."
        )
    if owners == guessed:
        placed = {at: replace(features.categories[at], may_be_misplaced=False) for at in owners}
        return replace(model, features=replace(features, categories={**features.categories, **placed}))
    if not features.arrays_hold_codes:
        raise UnsupportedError("treedump cannot move category labels to other columns behind preprocessing.")
    categories = {at: kind for at, kind in features.categories.items() if at not in guessed}
    categories |= {at: _AS_CODES for at in guessed if at in model.trees.set_features}
    for owner, labels in zip(owners, lists, strict=True):
        splits = model.trees.splits[model.trees.feature[model.trees.splits] == owner]
        codes = [*model.trees.set_members(splits)[1], model.training.ranges.get(owner, (0, 0))[1]]
        if max(codes) >= max(len(labels), 1):
            raise UsageError(
                f"{features.name(owner)!r} cannot be the category column with the labels {quoted(labels)}: "
                "in training it had higher values than their codes."
            )
        categories[owner] = _labelled(labels)
    return replace(model, features=replace(features, categories=categories, unplaced_labels=()))


def _position(name: str, names: list[str]) -> int:
    for spelling in (name, name.replace(" ", "_")):  # LightGBM stores an underscore for each space.
        if spelling in names:
            return names.index(spelling)
    raise UsageError(f"the category column {name!r} is not one of its features.{suggestion(name, names)}")


def _labelled(labels: LabelList) -> Categories:
    return Categories(labels=labels, unseen="missing", rounding="truncate", from_dtype=True)


def _has_text(labels: LabelList) -> bool:
    return any(isinstance(label, str) for label in labels)


def _categorical_features(saved: SavedLightGBM, trees: Trees) -> HighestCodes:
    """The features that LightGBM took as categorical."""
    declared = saved.parameters.get("categorical_feature", "")
    highest = {}
    if re.fullmatch(r",*(?:[0-9]{1,9}(?:,+|$))+", declared):
        # A feature with a range was split like a number, whatever an earlier data set declared.
        numbers = {int(number) for number in declared.split(",") if number} - saved.ranges.keys()
        highest = {feature: 0 for feature in numbers if feature < saved.n_features}
    return highest | dict.fromkeys(trees.set_features, 0) | saved.codes_seen


def _whole_number_features(saved: SavedLightGBM, categorical: HighestCodes) -> HighestCodes:
    """The other features that could hold codes, as an ordered, undeclared or unused category column does."""
    ranges = {at: saved.ranges.get(at, (0.0, 0.0)) for at in range(saved.n_features) if at not in categorical}
    return {
        at: int(high)
        for at, (low, high) in ranges.items()
        if 0 <= low <= high and low.is_integer() and high.is_integer()
    }


def _owners(
    lists: Sequence[LabelList], categorical: HighestCodes, numeric: HighestCodes, saved: SavedLightGBM
) -> list[int] | None:
    """The feature of each list, or None if the codes fit in several ways."""
    candidates = categorical if len(lists) <= len(categorical) else numeric | categorical
    last_codes = [max(0, len(labels) - 1) for labels in lists]
    owners = _only_match([range(last + 1) for last in last_codes], candidates)
    if owners is None:
        return _only_match([_likely_highest_codes(labels) for labels in lists], candidates)
    rivals = {at: high for at, high in numeric.items() if at not in candidates and at in saved.ranges}
    for labels, last, owner, ends in zip(
        lists, last_codes, owners, _rivals_beside(owners, rivals), strict=True
    ):
        # A list whose owner never reached its last code may belong to a numeric feature that ends just there.
        if candidates[owner] < last and last in rivals.values():
            return None
        # Numeric labels on the wrong column would be misread unnoticed, so no rival may fit as well.
        changes_numbers = not _has_text(labels) and labels != tuple(range(len(labels)))
        if changes_numbers and any(candidates[owner] <= end <= last for end in ends):
            return None
    return owners


def _rivals_beside(owners: list[int], rivals: HighestCodes) -> Iterator[list[int]]:
    """For each owner, the highest values of the rivals that lie between the owners before and after it."""
    bounds = [-1, *owners, max(rivals, default=0) + 1]
    for before, after in zip(bounds, bounds[2:], strict=False):
        yield [rivals[at] for at in range(before + 1, after) if at in rivals]


def _likely_highest_codes(labels: LabelList) -> range:
    """The codes at which a list's feature probably ends: for text, just the last one.

    Training most likely saw a list's last label. That is assumed only for text, where a wrong match leads to
    refused rows and not to misread ones.
    """
    return range(len(labels) - 1, len(labels)) if _has_text(labels) else range(max(1, len(labels)))


def _only_match(wanted: list[range], highest: HighestCodes) -> list[int] | None:
    """For each range, in order, a feature whose highest code is in it; None unless there is just one way.

    There is one way if matching from the front and matching from the back give the same features.
    """

    def first_fits(direction: int) -> list[int | None]:
        features = iter(sorted(highest)[::direction])
        fits = [next((at for at in features if highest[at] in codes), None) for codes in wanted[::direction]]
        return fits[::direction]

    owners = [at for at in first_fits(1) if at is not None]
    return owners if owners == first_fits(-1) and len(owners) == len(wanted) else None
