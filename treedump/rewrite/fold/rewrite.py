"""Rewrite a model that reads encoded columns as a model of the caller's features."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from treedump.data.names import distinct
from treedump.errors import ModelFileError
from treedump.model import Model
from treedump.rewrite.fold.all_splits import FoldedSplits, fold_splits
from treedump.rewrite.fold.deriving import Feed, Numbering
from treedump.rewrite.fold.missing_codes import missing_codes
from treedump.rewrite.fold.refusals import (
    needs_none,
    refused_ranges,
    rejects_infinity,
    rejects_none,
    takes_none_for_unseen,
)
from treedump.rewrite.fold.relabelling import without_relabelling
from treedump.rewrite.fold.scaling import before_scalers, scalings_of
from treedump.rewrite.fold.unfoldable import blocker_for, detach, stuck_columns
from treedump.rewrite.fold.uses import chain_of
from treedump.schema.arrays import Ints
from treedump.schema.categories import UNSEEN
from treedump.schema.chains import computes, first_lookup
from treedump.schema.derived import Derivation
from treedump.schema.features import Encoding, Features
from treedump.schema.preimages import falls, is_monotone, monotone_part
from treedump.schema.provenance import Training
from treedump.schema.transforms import (
    Code,
    EncodedColumn,
    Lookup,
    Preprocessing,
    Reject,
    Transform,
    reading,
    run,
    vocabulary,
)
from treedump.schema.trees import Precision, Trees
from treedump.text import quoted

_REJECT_MISSING, _REJECT_INFINITY = Reject(missing=True), Reject(infinity=True)


@np.errstate(all="ignore")
def fold(preprocessing: Preprocessing, inner: Model) -> Model:
    """The model that takes the preprocessing's inputs, from the `inner` one that takes its encoded columns.

    Every row reaches the leaf that its preprocessed form reached. Where that cannot be done, the result has a
    blocker.
    """
    if len(preprocessing.columns) != inner.features.count:
        raise ModelFileError(
            f"its preprocessing makes {len(preprocessing.columns):,} columns, but the trees were fitted on "
            f"{inner.features.count:,}. The steps were not fitted together, or the file is damaged."
        )
    trees, places = inner.trees, _places(preprocessing)
    if places is None:
        preprocessing = replace(
            preprocessing, columns=before_scalers(preprocessing.columns, inner.features.scalings)
        )
    intakes = _intakes(inner.features, trees.precision)
    read = {*trees.used_features.tolist(), *inner.used_inputs.tolist()}
    stuck = stuck_columns(preprocessing, intakes, read)
    outer = detach(preprocessing, stuck)
    columns, derivations = _flattened(outer, inner.features, intakes)

    in_leaves = [] if trees.linear is None else np.unique(trees.linear.feature).tolist()
    needed = {*in_leaves, *(source for derivation in derivations for source in derivation.sources)}
    splits = fold_splits(trees, columns, outer.count, needed)
    numbering, of_splits, of_leaves = _numbered(outer.count, columns, derivations, splits, in_leaves)
    features = _features(outer, inner.features, splits, numbering, of_splits[: inner.features.total])
    if places is not None:
        scalings, defaults = inner.features.scalings.items(), inner.features.defaults.items()
        features = replace(
            features,
            scalings={places[at]: scaling for at, scaling in scalings},
            defaults={places[at]: value for at, value in defaults},
        )
    elif not stuck:
        features = replace(features, scalings=scalings_of(splits.uses, outer.count, splits.unchanged))

    causes = [*stuck.values(), *_faults(splits, inner.features, features)]
    notes = _notes([features.name(outer.columns[at].feature) for at in stuck])
    return replace(
        inner,
        members=(),
        trees=_trees(trees, splits, of_splits, of_leaves),
        features=features,
        training=_training(inner.training, columns, splits),
        blockers=(*map(blocker_for, causes[:1]), *inner.blockers),
        provenance=replace(inner.provenance, notes=inner.provenance.notes + notes),
    )


def _places(preprocessing: Preprocessing) -> list[int] | None:
    """The feature of each column, if the preprocessing does nothing but choose and reorder features."""
    columns = preprocessing.columns
    if preprocessing.mixings or preprocessing.defaults or any(one.steps or one.held_in for one in columns):
        return None
    places = [column.feature for column in columns]
    return places if len(set(places)) == len(places) else None


def _intakes(inner: Features, precision: Precision) -> list[tuple[Transform, ...]]:
    """For each of the inner model's features, what that model does to it before its splits see it."""

    def intake(feature: int) -> Iterator[Transform]:
        domain = inner.domain(feature)
        categories = domain.categories
        if feature in inner.rejects_none:
            yield Reject(none=True)
        if feature in inner.needs_none:
            yield Reject(needs_none=True)
        if categories and categories.labels is not None and not categories.hashed:
            yield Lookup(
                values={label: code for code, label in enumerate(categories.labels)},
                default=math.nan if categories.unseen == "missing" else UNSEEN,
                missing=math.nan,
                labels=vocabulary(categories.labels),
                strict=categories.unseen == "error",
                lists_all=categories.lists_all,
                none_is_label=feature in inner.none_is_unseen,
            )
            categories = None
        if not domain.accepts_blank:
            yield _REJECT_MISSING
        if not domain.accepts_infinity:
            yield _REJECT_INFINITY
        if domain.refused:
            yield Reject(ranges=domain.refused)
        yield from reading(replace(domain, categories=None), precision)
        if categories:
            yield Code(categories)

    return [tuple(intake(feature)) for feature in range(inner.total)]


def _flattened(
    outer: Preprocessing, inner: Features, intakes: Sequence[tuple[Transform, ...]]
) -> tuple[list[EncodedColumn], list[Derivation]]:
    """All columns, the inner model's features first; and all derivations, with columns for their sources."""
    first = outer.count + sum(len(mixing.derivation.names) for mixing in outer.mixings)
    derived = [
        EncodedColumn(inner.name(inner.count + at), first + at) for at in range(inner.total - inner.count)
    ]
    columns = [one.then(*intake) for one, intake in zip([*outer.columns, *derived], intakes, strict=True)]
    derivations = []
    for mixing in outer.mixings:
        positions = range(len(columns), len(columns) + len(mixing.columns))
        derivations.append(replace(mixing.derivation, sources=tuple(positions)))
        columns += mixing.columns
    return list(map(without_relabelling, columns)), [*derivations, *inner.derived]


def _numbered(
    count: int,
    columns: list[EncodedColumn],
    derivations: list[Derivation],
    splits: FoldedSplits,
    in_leaves: list[int],
) -> tuple[Numbering, Ints, Ints]:
    """The derived features; and for each column, the feature that splits read and that linear leaves read."""
    numbering, holders = Numbering(count), dict[int, int]()

    def compute(positions: Sequence[int]) -> list[int]:
        new = {at: columns[at] for at in positions if at not in holders}
        feeds = [
            Feed(one.name, one.feature, chain_of(one, splits.uses[one.feature], splits.precision))
            for one in new.values()
        ]
        holders.update(zip(new, numbering.compute(feeds), strict=True))
        return [holders[at] for at in positions]

    for derivation in derivations:
        numbering.keep(derivation, compute(derivation.sources))
    of_splits = np.array([numbering.number(column.feature) for column in columns])
    of_leaves = of_splits.copy()
    of_splits[splits.unfolded], of_leaves[in_leaves] = compute(splits.unfolded), compute(in_leaves)
    return numbering, of_splits, of_leaves


def _trees(trees: Trees, splits: FoldedSplits, of_splits: Ints, of_leaves: Ints) -> Trees:
    return splits.tests.put_into(
        trees,
        precision=splits.precision,
        feature=of_splits[trees.feature],
        encoded_column=trees.feature,
        linear=trees.linear and replace(trees.linear, feature=of_leaves[trees.linear.feature]),
    )


def _features(
    outer: Preprocessing, inner: Features, splits: FoldedSplits, numbering: Numbering, encoded_from: Ints
) -> Features:
    inputs = {at: uses for at, uses in splits.uses.items() if not uses.is_derived}
    missing, infinity = np.zeros((2, outer.count), dtype=bool)
    for at, uses in inputs.items():
        missing[at] = uses.rejects_missing
        infinity[at] = any(map(rejects_infinity, uses.columns))
    steps = (step for column in outer.columns for step in column.steps)
    is_untouched = not outer.mixings and all(isinstance(step, Reject) for step in steps)
    encoded = [*(column.name for column in outer.columns), *map(inner.name, range(inner.count, inner.total))]
    features = replace(
        inner,
        count=outer.count,
        names=outer.names,
        placeholder_names=False,
        complete=outer.complete,
        ordered=outer.ordered,
        ignored=frozenset(range(outer.count)) - inputs.keys(),
        categories={at: uses.categories for at, uses in inputs.items() if uses.categories},
        unplaced_labels=(),
        arrays_hold_codes=inner.arrays_hold_codes and is_untouched,
        missing_markers={at: uses.marker for at, uses in inputs.items() if uses.marker},
        missing_codes=missing_codes(outer, inner),
        fills={at: uses.fill for at, uses in inputs.items() if uses.fill is not None},
        rejects_missing=missing if missing.any() else None,
        rejects_infinity=infinity if infinity.any() else None,
        narrows_integers=inner.narrows_integers and is_untouched,
        refused={
            numbering.number(at): ranges
            for at, uses in splits.uses.items()
            if not uses.has_labels and (ranges := refused_ranges(uses.columns))
        },
        rejects_none=frozenset(
            at
            for at, uses in inputs.items()
            if uses.categories and uses.categories.labels is not None and any(map(rejects_none, uses.columns))
        ),
        none_is_unseen=frozenset(
            at
            for at, uses in inputs.items()
            if uses.has_labels and all(map(takes_none_for_unseen, uses.columns))
        ),
        needs_none=frozenset(at for at, uses in inputs.items() if any(map(needs_none, uses.columns))),
        defaults=outer.defaults,
        scalings={},
        encoding=Encoding(names=distinct(encoded), feature=encoded_from, steps=outer.steps),
    )
    return replace(features, derived=numbering.finished(features.all_names()))


def _training(training: Training, columns: list[EncodedColumn], splits: FoldedSplits) -> Training:
    """The training facts by input feature: those of a feature's only column, where its steps keep them."""
    unfolded = set(splits.unfolded)

    def plain(positions: Iterable[int]) -> Iterator[tuple[int, EncodedColumn]]:
        for at in positions:
            uses = splits.uses[columns[at].feature]
            is_alone = len(uses.columns) == 1 and not uses.is_derived and at not in unfolded
            if is_alone and is_monotone(columns[at].steps) and first_lookup(columns[at].steps)[1] is None:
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


def _faults(splits: FoldedSplits, inner: Features, features: Features) -> Iterator[str]:
    for at, uses in splits.uses.items():
        if uses.fault:
            yield f"{uses.fault} {uses.columns[0].name if uses.is_derived else features.name(at)!r}"
    if inner.unplaced_labels:
        yield "the category columns that reach its trees, which the file does not tell apart"


def _notes(stuck: list[str]) -> tuple[str, ...]:
    note = f"The splits on {quoted(stuck)} are in the units of the preprocessed columns, not of the inputs."
    return (note,) if stuck else ()
