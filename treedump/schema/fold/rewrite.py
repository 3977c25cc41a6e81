"""Rewrite a model's splits, which read encoded columns, as splits on the caller's features."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from treedump.errors import ModelFileError
from treedump.schema.arrays import Ints
from treedump.schema.build import rebuild_trees, tree_arguments
from treedump.schema.features import UNSEEN, Categories, Encoding, Features
from treedump.schema.fold.lookups import Table, categories_of, fold_as_sets, fold_as_thresholds, table_of
from treedump.schema.fold.numbers import (
    Marker,
    Read,
    choose_marker,
    fold_thresholds,
    input_precision,
    marked_ranges,
)
from treedump.schema.fold.obstacles import blocker_for, detach, distinct, obstacle, opaque_step
from treedump.schema.fold.search import falls, monotone_part
from treedump.schema.fold.splits import Splits, groups
from treedump.schema.fold.steps import (
    TO_FLOAT32,
    Code,
    Column,
    Lookup,
    Preprocessing,
    Reject,
    Replace,
    Step,
    computes,
    first_lookup,
    run,
    vocabulary,
)
from treedump.schema.provenance import Blocker, Training
from treedump.schema.trees import Precision, Trees

_REJECT_MISSING, _REJECT_INFINITY = Reject(missing=True), Reject(infinity=True)


@dataclass(frozen=True, kw_only=True)
class Folded:
    trees: Trees
    features: Features
    training: Training
    blockers: tuple[Blocker, ...]
    notes: tuple[str, ...]


@dataclass(eq=False)
class _Feature:
    """One of the caller's features, and what is found out about it."""

    columns: list[Column] = field(default_factory=list)
    numbers: list[Read] = field(default_factory=list)
    """The columns without a lookup that splits read."""
    lookups: list[tuple[Table, Read]] = field(default_factory=list)
    rejects_missing: bool = False
    categories: Categories | None = None
    marker: Marker | None = None
    fault: str | None = None

    @property
    def reads(self) -> list[Read]:
        return self.numbers + [read for _, read in self.lookups]

    @property
    def has_labels(self) -> bool:
        return (
            self.categories is not None and self.categories.labels is not None and not self.categories.hashed
        )


def fold(preprocessing: Preprocessing, trees: Trees, inner: Features, training: Training) -> Folded:
    """Every row reaches the leaf that its preprocessed form reached, or else there is a blocker."""
    if len(preprocessing.columns) != inner.count:
        raise ModelFileError(
            f"its preprocessing makes {len(preprocessing.columns):,} columns, but the trees were fitted on "
            f"{inner.count:,}. The steps were not fitted together, or the file is damaged."
        )
    old, new = Splits.of(trees), Splits.of(trees)
    readers = [trees.splits[members] for members in groups(trees.feature[trees.splits])]
    nodes_of = {int(trees.feature[nodes[0]]): nodes for nodes in readers}
    stuck = _stuck_columns(preprocessing.columns, inner, old, nodes_of)
    outer = detach(preprocessing, stuck)
    columns = [column.then(*_intake(inner, at, trees.precision)) for at, column in enumerate(outer.columns)]

    features = _gather(columns, nodes_of, old, new)
    for feature in features.values():
        _fold_lookups(feature, old, new)
    numeric = [feature for feature in features.values() if not feature.has_labels]
    wanted = {input_precision(column) for feature in numeric for column, _ in feature.reads} - {None}
    precision: Precision = "float64" if "float64" in wanted else "float32" if wanted else trees.precision
    fold_thresholds(old, new, [read for feature in numeric for read in feature.numbers], precision)
    for feature in numeric:
        _fold_markers(feature, old, new, precision)

    source = np.array([column.feature for column in columns])
    described = _features(outer, inner, features, source)
    faults = [f"{feature.fault} {described.name(at)!r}" for at, feature in features.items() if feature.fault]
    return Folded(
        trees=_trees(trees, new, source, precision),
        features=described,
        training=_training(training, columns, features),
        blockers=_blockers([*stuck.values(), *faults], trees, inner, outer.columns),
        notes=_notes(described.name(outer.columns[at].feature) for at in stuck),
    )


def _intake(inner: Features, column: int, precision: Precision) -> Iterable[Step]:
    """What the inner model itself does to a column before its splits see it."""
    categories = inner.categories.get(column)
    has_labels = categories is not None and categories.labels is not None and not categories.hashed
    if categories and has_labels:
        labels = categories.labels or ()
        yield Lookup(
            values={label: code for code, label in enumerate(labels)},
            default=math.nan if categories.unseen == "missing" else UNSEEN,
            missing=math.nan,
            labels=vocabulary(labels),
            strict=categories.unseen == "error",
        )
    if inner.rejects_missing is not None and inner.rejects_missing[column]:
        yield _REJECT_MISSING
    if inner.rejects_infinity is not None and inner.rejects_infinity[column]:
        yield _REJECT_INFINITY
    if marker := inner.missing_markers.get(column):
        yield Replace(marker[0], math.nan, up_to=marker[1])
    if precision == "float32":
        yield TO_FLOAT32
    if categories and not has_labels:
        yield Code(categories)


def _stuck_columns(
    columns: list[Column], inner: Features, old: Splits, nodes_of: dict[int, Ints]
) -> dict[int, str]:
    stuck = {}
    for at, column in enumerate(columns):
        cause = opaque_step(column)
        if cause is None and at in nodes_of:
            has_sets = bool((old.category_set[nodes_of[at]] >= 0).any())
            cause = obstacle(column.then(*_intake(inner, at, "float64")), has_sets)
        if cause is not None:
            stuck[at] = cause
    return stuck


def _gather(
    columns: list[Column], nodes_of: dict[int, Ints], old: Splits, new: Splits
) -> dict[int, _Feature]:
    """Sort the columns by feature, and send a missing value wherever its column's steps take it."""
    features: dict[int, _Feature] = defaultdict(_Feature)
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


def _fold_lookups(feature: _Feature, old: Splits, new: Splits) -> None:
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


def _fold_markers(feature: _Feature, old: Splits, new: Splits, precision: Precision) -> None:
    if ranges := sorted({found for column, _ in feature.numbers for found in marked_ranges(column)}):
        chosen = choose_marker(old, new, feature.reads, ranges, feature.rejects_missing, precision)
        if chosen is None:
            feature.fault = "the two kinds of missing value, which go different ways, in"
        feature.marker = chosen[0] if chosen else None


def _rejects_infinity(column: Column) -> bool:
    for step in column.steps:
        if isinstance(step, Reject) and step.infinity:
            return True
        if isinstance(step, Lookup):
            break
    return False


def _trees(trees: Trees, new: Splits, source: Ints, precision: Precision) -> Trees:
    children = tree_arguments(trees)
    category_set, sets = new.sets_in_use()
    return rebuild_trees(
        trees,
        precision=precision,
        left=np.where(new.swapped, children["right"], children["left"]),
        right=np.where(new.swapped, children["left"], children["right"]),
        feature=source[trees.feature],
        column=trees.feature,
        threshold=new.threshold,
        missing_left=new.missing_left != new.swapped,
        category_set=category_set,
        sets=sets,
        linear=trees.linear and replace(trees.linear, feature=source[trees.linear.feature]),
    )


def _features(outer: Preprocessing, inner: Features, found: dict[int, _Feature], source: Ints) -> Features:
    rejects_missing, rejects_infinity = np.zeros((2, outer.count), dtype=bool)
    for at, feature in found.items():
        rejects_missing[at] = feature.rejects_missing
        rejects_infinity[at] = any(map(_rejects_infinity, feature.columns))
    is_untouched = all(isinstance(step, Reject) for column in outer.columns for step in column.steps)
    return replace(
        inner,
        count=outer.count,
        names=outer.names,
        placeholder_names=False,
        complete=outer.complete,
        ordered=outer.ordered,
        ignored=frozenset(range(outer.count)) - found.keys(),
        categories={at: feature.categories for at, feature in found.items() if feature.categories},
        unplaced_labels=(),
        arrays_hold_codes=inner.arrays_hold_codes and is_untouched,
        missing_markers={at: feature.marker for at, feature in found.items() if feature.marker},
        rejects_missing=rejects_missing if rejects_missing.any() else None,
        rejects_infinity=rejects_infinity if rejects_infinity.any() else None,
        narrows_integers=inner.narrows_integers and is_untouched,
        encoding=Encoding(
            names=distinct(column.name for column in outer.columns), feature=source, steps=outer.steps
        ),
    )


def _training(training: Training, columns: list[Column], features: dict[int, _Feature]) -> Training:
    """Keep what holds for a feature too: what was said of its only column, where the steps preserve it."""

    def plain(positions: Iterable[int]) -> Iterable[tuple[int, Column]]:
        for at in positions:
            if len(features[columns[at].feature].columns) == 1 and first_lookup(columns[at].steps)[1] is None:
                yield at, columns[at]

    return replace(
        training,
        monotone={
            column.feature: training.monotone[at] * (-1 if falls(monotone_part(column.steps)) else 1)
            for at, column in plain(training.monotone)
        },
        ranges={
            column.feature: training.ranges[at]
            for at, column in plain(training.ranges)
            if not computes(column.steps)
        },
        saw_missing={
            column.feature: training.saw_missing[at]
            for at, column in plain(training.saw_missing)
            if np.isnan(run(column.steps, np.array([math.nan]))[0][0])
        },
    )


def _blockers(
    causes: list[str], trees: Trees, inner: Features, columns: Sequence[Column]
) -> tuple[Blocker, ...]:
    if inner.unplaced_labels:
        causes = [*causes, "the category columns that reach its trees, which the file does not tell apart"]
    if causes:
        return (blocker_for(causes[0]),)
    read = [] if trees.linear is None else np.unique(trees.linear.feature).tolist()
    if any(not isinstance(step, Reject) for at in read for step in columns[at].steps):
        return (Blocker("raw", "its linear leaves read preprocessed columns, which treedump cannot replay."),)
    return ()


def _notes(unfolded: Iterable[str]) -> tuple[str, ...]:
    if not (names := [repr(name) for name in unfolded]):
        return ()
    listed = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    return (f"The splits on {listed} are in the units of the preprocessed columns, not of the inputs.",)
