"""Splits on encoded labels become splits on the labels' codes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from treedump.rewrite.fold.split_tests import SplitTests, groups
from treedump.schema.arrays import Floats, Ints
from treedump.schema.categories import Categories, Label
from treedump.schema.chains import first_lookup
from treedump.schema.transforms import EncodedColumn, Lookup, Replace, Transform, is_missing, run


@dataclass(frozen=True, eq=False)
class LabelValues:
    """What a column holds for each of some labels, for any other label, and for a missing value."""

    labels: list[Label]
    values: Floats
    default: float
    missing: float
    refuses_default: bool


def label_values(column: EncodedColumn, lookup: Lookup) -> LabelValues:
    """Run a column's steps on each label that its first `lookup` knows, on an unseen one, and on a blank."""
    before, _, after = first_lookup(column.steps)
    labels = list(dict.fromkeys([*lookup.values, *_replaced_labels(before)]))
    values, _ = run(column.steps, np.array([*labels, math.nan], dtype=object))
    (default,), (refused,) = run(after, np.array([lookup.default], dtype=np.float64))
    return LabelValues(labels, values[:-1], default, values[-1], bool(refused))


def _replaced_labels(steps: Sequence[Transform]) -> list[Label]:
    return [step.old for step in steps if isinstance(step, Replace) and not is_missing(step.old)]


def categories_of(
    columns: Sequence[EncodedColumn], tables: Sequence[LabelValues], rejects_missing: bool
) -> Categories | None:
    """The labels of a feature, from all its columns and the tables of those that splits read."""
    labels: dict[Label, None] = {}
    lists_all, merged, is_strict = True, set(), any(table.refuses_default for table in tables)
    for before, lookup, _ in (first_lookup(column.steps) for column in columns):
        if lookup is not None and lookup.labels and id(lookup.labels) not in merged:
            merged.add(id(lookup.labels))
            labels |= dict.fromkeys([*lookup.labels, *_replaced_labels(before)])
            is_strict |= lookup.strict
            lists_all &= lookup.lists_all
    if not labels:
        return None
    labels |= {label: None for table in tables for label in table.labels}
    ranking = next((table for table in tables if len(table.labels) == len(labels) > 2), None)
    if ranking is None:
        return Categories(labels=tuple(labels), unseen="error" if is_strict else "other", lists_all=lists_all)

    # In the order of their values, labels can be split by a threshold in place of a long set.
    # An unseen label has the code before the first, so it must be at that end, or else missing.
    is_like_missing = not rejects_missing and all(
        np.array_equal(table.default, table.missing, equal_nan=True) for table in tables
    )
    is_missing_too = is_like_missing and not ranking.default <= ranking.values.min()
    falls = not (is_strict or is_missing_too) and ranking.default > ranking.values.max()
    order = np.argsort(-ranking.values if falls else ranking.values, kind="stable")
    return Categories(
        labels=tuple(ranking.labels[position] for position in order),
        unseen="error" if is_strict else "missing" if is_missing_too else "other",
        lists_all=lists_all,
    )


def fold_as_thresholds(
    old: SplitTests,
    new: SplitTests,
    nodes: Ints,
    table: LabelValues,
    codes: Mapping[Label, int],
    has_unseen: bool,
) -> bool:
    """Rewrite the splits as thresholds on the code, if the column's values rise or fall with it."""
    if not len(table.labels) == len(codes) > 2 or old.has_sets(nodes):
        return False
    by_code = table.values[np.argsort([codes[label] for label in table.labels])]
    from_unseen = np.append(table.default if has_unseen else by_code[0], by_code)
    rises = np.diff(from_unseen)
    if (rises >= 0).all():
        n_first = np.searchsorted(from_unseen, old.threshold[nodes], side="right")
    elif (rises <= 0).all():
        n_first = np.searchsorted(-from_unseen, -old.threshold[nodes], side="left")
    else:
        return False
    # The codes start at -1 for an unseen label, and the threshold goes halfway between two of them.
    new.test_threshold(nodes, n_first - 1.5, bool((rises < 0).any()))
    return True


def fold_as_sets(old: SplitTests, new: SplitTests, nodes: Ints, table: LabelValues, members: Floats) -> None:
    """Rewrite each split as the set of labels that go the other way from an unseen one.

    `members` is the code, or number, that stands for each of the table's labels in a set.
    """
    tests = np.where(old.category_set[nodes] < 0, old.threshold[nodes], old.category_set[nodes])
    rank = np.unique(tests, return_inverse=True)[1]
    values = np.append(table.values, table.default)
    # The key is equal for splits with the same test, kind of test and missing side, which get the same set.
    for alike in groups(4 * rank + 2 * (old.category_set[nodes] < 0) + old.missing_left[nodes]):
        (goes_left,) = old.sides(nodes[alike[:1]], values)
        new.test_set(nodes[alike], members[goes_left[:-1] != goes_left[-1]], bool(goes_left[-1]))
