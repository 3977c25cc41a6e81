"""One `Features` for several models, and their trees renumbered to read it."""

import pickle
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from treedump.data.names import distinct
from treedump.model import Model
from treedump.rewrite.combine.inputs import SharedReading, aligned, read_alike
from treedump.rewrite.fold.unfoldable import blocker_for
from treedump.schema import Blocker, Encoding, Features, Flags, Ints, Trees
from treedump.schema.derived import Derivation
from treedump.schema.features import Range, Scaling
from treedump.text import quoted


def with_shared_features(models: Sequence[Model]) -> list[Model]:
    """Models without members, which score as before and all have the same `features` object."""
    models, reading = read_alike(aligned(models))
    features = _inputs(models, reading)
    derived, numbers = _derivations(models, features)
    encoding, trees = _encoding(models, numbers)
    features = replace(features, derived=derived, encoding=encoding, refused=_refused(models, numbers))
    blockers = _blockers(models, reading, features)
    return [
        replace(model, trees=own, features=features, blockers=(*blockers, *model.blockers))
        for model, own in zip(models, trees, strict=True)
    ]


def _inputs(models: Sequence[Model], reading: SharedReading) -> Features:
    """The input features of all the models together. A row is refused if any model refuses it."""
    every = [model.features for model in models]
    first = next((one for one in every if one.has_real_names), every[0])
    domains = reading.domains
    rejects_missing = _in_any([_refused_blanks(one) for one in every])
    fills = {
        at: domain.fill
        for at, domain in domains.items()
        if domain.fill is not None and (rejects_missing is None or not rejects_missing[at])
    }
    is_filled = np.isin(np.arange(first.count), list(fills))
    readers = [model.features for model in models if len(model.used_inputs)] or every
    sparse_is_missing = {one.sparse_is_missing for one in readers}
    wide = [one.features for one in models if one.trees.precision == "float64" and len(one.trees.splits)]
    return replace(
        first,
        complete=any(one.complete for one in every),
        ordered=all(one.ordered for one in every),
        ignored=frozenset(first.ignored).intersection(*(one.ignored for one in every)),
        categories={at: domain.categories for at, domain in domains.items() if domain.categories},
        unplaced_labels=next((one.unplaced_labels for one in every if one.unplaced_labels), ()),
        arrays_hold_codes=not reading.recodes and all(one.arrays_hold_codes for one in readers),
        missing_markers={at: domain.marker for at, domain in domains.items() if domain.marker},
        missing_codes={
            at: tuple(dict.fromkeys(code for one in every for code in one.missing_codes.get(at, ())))
            for features in every
            for at in features.missing_codes
        },
        fills=fills,
        rejects_missing=_in_any([rejects_missing, is_filled]),
        rejects_infinity=_in_any([one.rejects_infinity for one in every]),
        zero_band=max(one.zero_band for one in every),
        sparse_is_missing=sparse_is_missing == {True},
        rejects_sparse=len(sparse_is_missing) > 1 or any(one.rejects_sparse for one in every),
        narrows_integers=bool(wide) and all(one.narrows_integers for one in wide),
        scalings=_scalings(models),
        rejects_none=frozenset[int]().union(*(one.rejects_none for one in every)),
        needs_none=frozenset[int]().union(*(one.needs_none for one in every)),
        none_is_unseen=frozenset(
            at for at in domains if all(at in one.none_is_unseen or at in one.ignored for one in every)
        ),
        defaults={at: value for one in every for at, value in one.defaults.items()},
    )


def _refused(models: Sequence[Model], numbers: Sequence[Ints]) -> dict[int, tuple[Range, ...]]:
    ranges: dict[int, set[Range]] = {}
    for model, own in zip(models, numbers, strict=True):
        for feature, found in model.features.refused.items():
            ranges.setdefault(int(own[feature]), set()).update(found)
    return {feature: tuple(sorted(found)) for feature, found in ranges.items()}


def _refused_blanks(features: Features) -> Flags | None:
    if features.rejects_missing is None:
        return None
    return features.rejects_missing & ~np.isin(np.arange(features.count), list(features.fills))


def _in_any(flags: Sequence[Flags | None]) -> Flags | None:
    found = np.logical_or.reduce([one for one in flags if one is not None])
    return found if found.any() else None


def _scalings(models: Sequence[Model]) -> dict[int, Scaling]:
    """The scalers of all the models. Float32 rows can be replayed only where all readers scale alike."""
    used = [set(model.used_inputs.tolist()) for model in models]
    scaled = [model.features.scalings for model in models if model.features.scalings]
    share_groups = (
        len({tuple(sorted((at, one.group, one.rule) for at, one in own.items())) for own in scaled}) == 1
    )
    shared = {}
    for feature, scaling in {at: one for own in scaled for at, one in own.items()}.items():
        found = {
            model.features.scalings.get(feature)
            for model, own in zip(models, used, strict=True)
            if feature in own
        }
        if share_groups:
            shared[feature] = scaling if found <= {scaling} else replace(scaling, steps=(), fill=None)
        else:
            is_function = any(own[feature].group is None for own in scaled if feature in own)
            shared[feature] = Scaling(group=None if is_function else feature)
    return shared


def _derivations(models: Sequence[Model], inputs: Features) -> tuple[tuple[Derivation, ...], list[Ints]]:
    """The distinct derivations of all models; and for each model, the new number of each of its features."""
    kept: list[Derivation] = []
    starts: dict[bytes, int] = {}
    numbers: list[Ints] = []
    total = inputs.count
    for model in models:
        own = list(range(inputs.count))
        for derivation in model.features.derived:
            moved = replace(derivation, sources=tuple(own[source] for source in derivation.sources))
            content = pickle.dumps([type(moved), *(getattr(moved, part.name) for part in fields(moved))])
            if content not in starts:
                starts[content], total = total, total + len(moved.names)
                kept.append(moved)
            own += range(starts[content], starts[content] + len(moved.names))
        numbers.append(np.array(own, dtype=np.int32))
    names = iter(
        distinct([*inputs.all_names(), *(name for one in kept for name in one.names)])[inputs.count :]
    )
    return tuple(replace(one, names=tuple(next(names) for _ in one.names)) for one in kept), numbers


def _encoding(models: Sequence[Model], numbers: Sequence[Ints]) -> tuple[Encoding | None, list[Trees]]:
    """The encoded columns of all models, and each model's trees with the new numbers of both kinds."""
    encodings = [model.features.encoding for model in models]
    columns: dict[tuple[str, int], int] = {}
    renumbered = []
    for model, own, encoding in zip(models, numbers, encodings, strict=True):
        trees, column = model.trees, None
        if any(encodings):
            if encoding is None:
                every = np.arange(model.features.total)
                encoding = Encoding(names=tuple(map(model.features.name, every.tolist())), feature=every)
            keys = zip(encoding.names, own[encoding.feature].tolist(), strict=True)
            places = np.array([columns.setdefault(key, len(columns)) for key in keys], dtype=np.int32)
            column = _mapped(trees.feature if trees.encoded_column is None else trees.encoded_column, places)
        linear = trees.linear and replace(trees.linear, feature=own[trees.linear.feature])
        renumbered.append(
            replace(trees, feature=_mapped(trees.feature, own), encoded_column=column, linear=linear)
        )
    if not columns:
        return None, renumbered
    steps = tuple(dict.fromkeys(step for one in encodings if one for step in one.steps))
    feature = np.array([feature for _, feature in columns])
    return Encoding(names=distinct(name for name, _ in columns), feature=feature, steps=steps), renumbered


def _mapped(old: Ints, new: Ints) -> Ints:
    """`new[old]`, where -1 stays -1."""
    return np.append(new, np.int32(-1))[old]


def _blockers(models: Sequence[Model], reading: SharedReading, features: Features) -> list[Blocker]:
    causes = []
    if reading.conflicts:
        names = quoted(map(features.name, reading.conflicts))
        causes.append(f"the use of {names} as text by one member and as a number by another")
    if len({model.features.unplaced_labels for model in models}) > 1:
        causes.append("the category columns that reach its members, which the file does not tell apart")
    pairs = ((value, features.defaults[at]) for one in models for at, value in one.features.defaults.items())
    if any(str(own) != str(shared) for own, shared in pairs):
        causes.append("a key that a row lacks, which one member takes for 0 and another for a missing value")
    return list(map(blocker_for, causes))
