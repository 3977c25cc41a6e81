"""Rewrite a model's splits, which read encoded columns, as splits on the caller's features."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treedump.errors import ModelFileError
from treedump.rewrite.fold.numbers import (
    fold_thresholds,
    input_precision,
)
from treedump.rewrite.fold.scaling import scaling_of
from treedump.rewrite.fold.sources import Source, fold_lookups, fold_markers, gather, rejects_infinity
from treedump.rewrite.fold.split_tests import SplitTests, groups
from treedump.rewrite.fold.unfoldable import blocker_for, detach, distinct, obstacle, opaque_step
from treedump.schema.arrays import Ints
from treedump.schema.build import rebuild_trees, tree_arguments
from treedump.schema.features import UNSEEN, Encoding, Features
from treedump.schema.preimages import falls, monotone_part
from treedump.schema.provenance import Blocker, Training
from treedump.schema.transforms import (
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
from treedump.schema.trees import Precision, Trees

_REJECT_MISSING, _REJECT_INFINITY = Reject(missing=True), Reject(infinity=True)


@dataclass(frozen=True, kw_only=True)
class Folded:
    trees: Trees
    features: Features
    training: Training
    blockers: tuple[Blocker, ...]
    notes: tuple[str, ...]


def fold(preprocessing: Preprocessing, trees: Trees, inner: Features, training: Training) -> Folded:
    """Every row reaches the leaf that its preprocessed form reached, or else there is a blocker."""
    if len(preprocessing.columns) != inner.count:
        raise ModelFileError(
            f"its preprocessing makes {len(preprocessing.columns):,} columns, but the trees were fitted on "
            f"{inner.count:,}. The steps were not fitted together, or the file is damaged."
        )
    old, new = SplitTests.of(trees), SplitTests.of(trees)
    readers = [trees.splits[members] for members in groups(trees.feature[trees.splits])]
    nodes_of = {int(trees.feature[nodes[0]]): nodes for nodes in readers}
    stuck = _stuck_columns(preprocessing.columns, inner, old, nodes_of)
    outer = detach(preprocessing, stuck)
    columns = [column.then(*_intake(inner, at, trees.precision)) for at, column in enumerate(outer.columns)]

    features = gather(columns, nodes_of, old, new)
    for feature in features.values():
        fold_lookups(feature, old, new)
    numeric = [feature for feature in features.values() if not feature.has_labels]
    wanted = {input_precision(column) for feature in numeric for column, _ in feature.reads} - {None}
    precision: Precision = "float64" if "float64" in wanted else "float32" if wanted else trees.precision
    fold_thresholds(old, new, [read for feature in numeric for read in feature.numbers], precision)
    for feature in numeric:
        fold_markers(feature, old, new, precision)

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
    columns: list[Column], inner: Features, old: SplitTests, nodes_of: dict[int, Ints]
) -> dict[int, str]:
    """Why each column cannot be folded. That matters only if one of its feature's is opaque or read."""
    causes = {}
    for at, column in enumerate(columns):
        has_sets = at in nodes_of and bool((old.category_set[nodes_of[at]] >= 0).any())
        if cause := opaque_step(column) or obstacle(column.then(*_intake(inner, at, "float64")), has_sets):
            causes[at] = cause
    hindered = {columns[at].feature for at in causes if at in nodes_of or opaque_step(columns[at])}
    return {at: cause for at, cause in causes.items() if columns[at].feature in hindered}


def _trees(trees: Trees, new: SplitTests, source: Ints, precision: Precision) -> Trees:
    children = tree_arguments(trees)
    category_set, sets = new.sets_in_use()
    return rebuild_trees(
        trees,
        precision=precision,
        left=np.where(new.swapped, children["right"], children["left"]),
        right=np.where(new.swapped, children["left"], children["right"]),
        feature=source[trees.feature],
        encoded_column=trees.feature,
        threshold=new.threshold,
        missing_left=new.missing_left != new.swapped,
        category_set=category_set,
        sets=sets,
        linear=trees.linear and replace(trees.linear, feature=source[trees.linear.feature]),
    )


def _features(outer: Preprocessing, inner: Features, found: dict[int, Source], source: Ints) -> Features:
    missing, infinity = np.zeros((2, outer.count), dtype=bool)
    for at, feature in found.items():
        missing[at] = feature.rejects_missing
        infinity[at] = any(map(rejects_infinity, feature.columns))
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
        fills={at: feature.fill for at, feature in found.items() if feature.fill is not None},
        rejects_missing=missing if missing.any() else None,
        rejects_infinity=infinity if infinity.any() else None,
        narrows_integers=inner.narrows_integers and is_untouched,
        scalings={at: one for at, feature in found.items() if (one := scaling_of(feature.columns))},
        encoding=Encoding(
            names=distinct(column.name for column in outer.columns), feature=source, steps=outer.steps
        ),
    )


def _training(training: Training, columns: list[Column], features: dict[int, Source]) -> Training:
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
