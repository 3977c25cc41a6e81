"""Bring models to one list of input features, and one way of reading each. Their scores stay as they are."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from treedump.data.labels import label_hash
from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.fold.label_splits import LabelValues, fold_as_sets
from treedump.rewrite.fold.plain import read_plainly
from treedump.rewrite.fold.rewrite import fold
from treedump.rewrite.fold.split_tests import SplitTests
from treedump.schema import UNSEEN, Categories, Domain, Features, Label, Trees
from treedump.schema.counters import Counters
from treedump.schema.transforms import Computation, EncodedColumn, Lookup, Preprocessing

_MOST_RECODED = 2**22
"""(Split, label) pairs of one feature. Past this, a lookup at prediction is cheaper than the sets."""


def placed(model: Model, positions: Sequence[int], count: int, names: tuple[str, ...] | None = None) -> Model:
    """The model as one of `count` inputs, of which it reads those at `positions`, in that order."""
    if list(positions) == list(range(count)):
        return model
    columns = [EncodedColumn(model.features.name(at), position) for at, position in enumerate(positions)]
    return fold(Preprocessing(count=count, names=names, columns=columns), model)


def aligned(models: Sequence[Model]) -> list[Model]:
    """The models with one list of inputs, matched by name if all have names, and otherwise by position.

    A model without features is a constant, and is given those of the others.
    """
    if (first := next((one.features for one in models if one.features.count), None)) is not None:
        bare = Features(count=first.count, names=first.names, placeholder_names=first.placeholder_names)
        models = [one if one.features.count else replace(one, features=bare) for one in models]
    if not all(model.features.has_real_names for model in models):
        if len({model.features.count for model in models}) > 1:
            raise UnsupportedError("its members read different numbers of columns, and do not name them.")
        return list(models)
    names = tuple(dict.fromkeys(name for model in models for name in model.feature_names))
    position = {name: at for at, name in enumerate(names)}
    return [placed(one, [position[name] for name in one.feature_names], len(names), names) for one in models]


@dataclass
class SharedReading:
    """How the inputs are read for all members. An input that is not listed is a plain number."""

    domains: dict[int, Domain] = field(default_factory=dict)
    """Only their categories, markers and fills count."""
    conflicts: list[int] = field(default_factory=list)
    """The inputs that one member takes for text and another for a number."""
    recodes: bool = False


def read_alike(models: Sequence[Model]) -> tuple[list[Model], SharedReading]:
    """The models, rewritten so that they see what they saw before, and the reading that they share."""
    adapted, shared = _read_alike(models)
    if len({model.trees.precision for model in (*models, *adapted)}) == 1:
        return adapted, shared
    if not any(map(_needs_its_cast, models)):
        return adapted, shared
    return _read_alike([read_plainly(model, {}) if _needs_its_cast(model) else model for model in models])


def _read_alike(models: Sequence[Model]) -> tuple[list[Model], SharedReading]:
    users = defaultdict(list)
    for position, model in enumerate(models):
        for feature in model.used_inputs.tolist():
            users[feature].append(position)
    special = {at for one in models for at in (*one.features.categories, *one.features.missing_markers)}
    shared = SharedReading()
    changes: list[dict[int, Lookup | None]] = [{} for _ in models]
    for feature in sorted(special.union(*(model.features.fills for model in models))):
        domains = [models[at].features.domain(feature) for at in users[feature] or range(len(models))]
        if len({(one.categories, one.marker, one.fill) for one in domains}) == 1:
            shared.domains[feature] = domains[0]
        elif not users[feature]:  # It may still be read, to refuse blanks.
            shared.domains[feature] = next((one for one in domains if one.categories), domains[0])
        else:
            categories = _shared_categories([one.categories for one in domains])
            if categories is None and any(map(_has_text, domains)):
                shared.conflicts.append(feature)
                continue
            shared.domains[feature] = replace(domains[0], categories=categories, marker=None, fill=None)
            shared.recodes = True
            for at, domain in zip(users[feature], domains, strict=True):
                if (domain.categories, domain.marker, domain.fill) != (categories, None, None):
                    changes[at][feature] = _old_codes(domain.categories, categories)
    return [_adapted(model, own, shared) for model, own in zip(models, changes, strict=True)], shared


def _needs_its_cast(model: Model) -> bool:
    """Whether a float32 model would score float64 rows differently, even with widened thresholds."""
    trees, features = model.trees, model.features
    is_rounded = any(one.rounding != "exact" for one in features.categories.values())
    has_numbers_in_sets = any(features.labels(feature) is None for feature in trees.set_features)
    reads_values = bool(features.derived or trees.linear) or is_rounded or has_numbers_in_sets
    return trees.precision == "float32" and reads_values


def _has_text(domain: Domain) -> bool:
    is_hashed = domain.categories is not None and domain.categories.hashed
    return is_hashed or any(isinstance(label, str) for label in domain.labels or ())


def _shared_categories(kinds: Sequence[Categories | None]) -> Categories | None:
    """All members' labels, less those that one of them refuses. None if a member reads a number."""
    labelled = [kind for kind in kinds if kind and kind.labels is not None]
    if len(labelled) < len(kinds):
        return None
    hashed = any(kind.hashed for kind in labelled)
    lists = [_spelled(kind, hashed) for kind in labelled]
    strict = [set(own) for own, kind in zip(lists, labelled, strict=True) if kind.unseen == "error"]
    every = dict.fromkeys(label for own in lists for label in own)
    all_missing = all(kind.unseen == "missing" for kind in labelled)
    shared = Categories(
        labels=tuple(label for label in every if all(label in own for own in strict)),
        unseen="error" if strict and not hashed else "missing" if all_missing else "other",
        hashed=hashed,
        lists_all=all(kind.lists_all for kind in labelled),
        hides_spellings=any(kind.hides_spellings for kind in labelled),
        may_be_misplaced=all(kind.may_be_misplaced for kind in labelled),
        from_dtype=any(kind.from_dtype for kind in labelled),
        keeps_hash=any(kind.keeps_hash for kind in labelled),
    )
    if not hashed:
        return shared
    texts = {
        label: text
        for own, kind in zip(lists, labelled, strict=True)
        for code, label in enumerate(own)
        if (text := kind.known_text(code) if kind.hashed else kind.text(code)) is not None
    }
    return shared.with_texts(texts)


def _spelled(kind: Categories, hashed: bool) -> Sequence[Label]:
    """The labels, hashed if `hashed`. If one member has hashes, all get them: a hash cannot be undone."""
    labels = kind.labels or ()
    return list(map(label_hash, labels)) if hashed and not kind.hashed else labels


def _old_codes(own: Categories | None, shared: Categories | None) -> Lookup | None:
    """A lookup from the shared reading's values to a member's own codes. None if it has no labels."""
    if own is None or own.labels is None:
        return None
    codes = {label: float(code) for code, label in enumerate(_spelled(own, bool(shared and shared.hashed)))}
    values: dict[Label, float]
    if shared is None:
        values = {float(label): code for label, code in codes.items()}
    else:
        values = {float(new): codes[one] for new, one in enumerate(shared.labels or ()) if one in codes}
    return Lookup(values=values, default=math.nan if own.unseen == "missing" else UNSEEN, missing=math.nan)


def _adapted(model: Model, changes: Mapping[int, Lookup | None], shared: SharedReading) -> Model:
    """The model for the shared reading. Label splits are recoded; other readers get a derived feature."""
    trees, features = model.trees, model.features
    by_value = {source for derivation in features.derived for source in derivation.sources}
    by_value.update(() if trees.linear is None else trees.linear.feature.tolist())
    in_place: dict[int, Lookup] = {}
    chains: dict[int, tuple[Computation, ...]] = {}
    derived = list(features.derived)
    for feature, lookup in changes.items():
        is_plain = feature not in by_value and features.domain(feature).marker is None
        is_plain &= feature not in features.fills and shared.domains[feature].labels is not None
        # Only a lookup takes the codes of unlisted labels, which keep their hashes, for unseen.
        is_plain &= not (kind := shared.domains[feature].categories) or not kind.keeps_hash
        if lookup and kind and features.categories[feature].keeps_hash:
            in_place[feature] = lookup
            derived = [
                one.recoded(feature, kind.labels or ()) if isinstance(one, Counters) else one
                for one in derived
            ]
        elif lookup and is_plain and len(trees.splits_on(feature)) * len(lookup.values) <= _MOST_RECODED:
            in_place[feature] = lookup
        else:
            chains[feature] = (lookup,) if lookup else ()
    if in_place:
        model = replace(
            model, trees=_recoded(trees, in_place), features=replace(features, derived=tuple(derived))
        )
    return read_plainly(model, chains) if chains else model


def _recoded(trees: Trees, lookups: Mapping[int, Lookup]) -> Trees:
    old, new = SplitTests.of(trees), SplitTests.of(trees)
    for feature, lookup in lookups.items():
        new_codes, old_codes = (np.array(list(side)) for side in (lookup.values, lookup.values.values()))
        table = LabelValues(list(lookup.values), old_codes, lookup.default, math.nan, refuses_default=False)
        fold_as_sets(old, new, trees.splits_on(feature), table, new_codes)
    return new.put_into(trees)
