"""The columns that come from one feature, which must agree on how that feature is read."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from treedump.rewrite.fold.lookups import Table, categories_of, fold_as_sets, fold_as_thresholds, table_of
from treedump.rewrite.fold.numbers import (
    Marker,
    Read,
    choose_marker,
    common_fill,
    marked_ranges,
)
from treedump.rewrite.fold.split_tests import SplitTests
from treedump.schema.arrays import Ints
from treedump.schema.features import Categories
from treedump.schema.preimages import monotone_part
from treedump.schema.transforms import (
    Code,
    Column,
    Lookup,
    Reject,
    first_lookup,
    run,
)
from treedump.schema.trees import Precision


@dataclass(eq=False)
class Source:
    """One of the caller's features, and what is found out about it."""

    columns: list[Column] = field(default_factory=list)
    numbers: list[Read] = field(default_factory=list)
    """The columns without a lookup that splits read."""
    lookups: list[tuple[Table, Read]] = field(default_factory=list)
    rejects_missing: bool = False
    categories: Categories | None = None
    marker: Marker | None = None
    fill: float | None = None
    fault: str | None = None
    """A phrase, to be followed by the feature's name, for what could not be folded."""

    @property
    def reads(self) -> list[Read]:
        return self.numbers + [read for _, read in self.lookups]

    @property
    def has_labels(self) -> bool:
        return (
            self.categories is not None and self.categories.labels is not None and not self.categories.hashed
        )


def gather(
    columns: list[Column], nodes_of: dict[int, Ints], old: SplitTests, new: SplitTests
) -> dict[int, Source]:
    """Sort the columns by feature, and send a missing value wherever its column's steps take it."""
    features: dict[int, Source] = defaultdict(Source)
    run_missing = cache(lambda steps: run(steps, np.array([math.nan])))
    for at, column in enumerate(columns):
        feature, (value, refused) = features[column.feature], run_missing(column.steps)
        feature.columns.append(column)
        feature.rejects_missing |= bool(refused[0])
        if (nodes := nodes_of.get(at)) is not None:
            new.missing_left[nodes] = old.sides(nodes, value.astype(np.float64))[:, 0]
            if (lookup := first_lookup(column.steps)[1]) is None:
                feature.numbers.append((column, nodes))
            else:
                feature.lookups.append((table_of(column, lookup), (column, nodes)))
    return dict(features)


def fold_lookups(feature: Source, old: SplitTests, new: SplitTests) -> None:
    """A feature has labels if only lookups read it. Otherwise it stays a number, and sets hold its values."""
    read = [column for column, _ in feature.reads] or feature.columns
    before = [first_lookup(column.steps)[0] for column in read]
    if not feature.numbers and not any(
        isinstance(step, Code) or monotone_part([step]) for steps in before for step in steps
    ):
        tables = [table for table, _ in feature.lookups]
        feature.categories = categories_of(feature.columns, tables, feature.rejects_missing)
    if feature.categories is None:
        coded = {
            next((step.categories for step in steps if isinstance(step, Code)), None) for steps in before
        }
        feature.categories = next((one for one in coded if one is not None), None)
        if len(coded) > 1 and feature.reads:
            feature.fault = "the use, both as a category and as a number, of"
        for table, (_, nodes) in feature.lookups:
            fold_as_sets(old, new, nodes, table, np.array(table.labels, dtype=np.float64))
        return
    codes = {label: code for code, label in enumerate(feature.categories.labels or ())}
    for table, (_, nodes) in feature.lookups:
        if not fold_as_thresholds(old, new, nodes, table, codes, feature.categories.unseen == "other"):
            fold_as_sets(
                old, new, nodes, table, np.array([codes[label] for label in table.labels], dtype=np.float64)
            )


def fold_markers(feature: Source, old: SplitTests, new: SplitTests, precision: Precision) -> None:
    ranges = sorted({found for column, _ in feature.numbers for found in marked_ranges(column)})
    if not ranges:
        return
    chosen = choose_marker(old, new, feature.reads, ranges, feature.rejects_missing, precision)
    if chosen is None and (fill := common_fill(old, feature.reads)) is not None:
        # NaN and the marker go different ways. Imputing on reading frees the missing side.
        feature.fill, feature.rejects_missing = fill, True
        chosen = choose_marker(old, new, feature.reads, ranges, True, precision)
    if chosen is None:
        feature.fault = "the two kinds of missing value, which go different ways, in"
    feature.marker = chosen[0] if chosen else None


def rejects_infinity(column: Column) -> bool:
    for step in column.steps:
        if isinstance(step, Reject) and step.infinity:
            return True
        if isinstance(step, Lookup):
            break
    return False
