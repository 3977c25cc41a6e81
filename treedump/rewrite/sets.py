"""Rewrites of category splits that keep every score.

A set's *members* are the values that go left. Most functions here take those of all sets as two arrays of
equal length: the node that tests each value, and the value.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.schema import UNSEEN, Categories, CategorySets, Flags, Floats, Ints, Label, Trees, rebuild_trees
from treedump.schema.arrays import index_among, index_within, offsets_of, spans
from treedump.schema.thresholds import cast

# The boosters keep a set as a field of bits, which a larger code would make absurdly long.
MAX_CODE = 2**17
# A list of labels is padded up to this length, so that each number can be its own code.
_MAX_PADDED_LABELS = 4096


def reads_any(trees: Trees, features: Iterable[int]) -> Flags:
    """For each node, whether it splits on one of these features."""
    return np.isin(trees.feature, list(features))


def features_of(trees: Trees, nodes: Ints | Flags) -> set[int]:
    """The features that these nodes split on."""
    return set(np.unique(trees.feature[nodes]).tolist())


def members_of(trees: Trees) -> tuple[Ints, Floats]:
    """The members of all sets, sorted by node and then by value."""
    nodes = np.flatnonzero(trees.has_set)
    position, values = trees.set_members(nodes)
    return nodes[position], values


def with_members(trees: Trees, nodes: Ints, values: Floats, is_set: Flags | None = None) -> Trees:
    """Replace the contents of all sets. `is_set` says which splits have one, if that changes."""
    is_set = trees.has_set if is_set is None else is_set
    if not is_set.any():
        return replace(trees, sets=None, category_set=None)
    index = index_among(is_set)
    sets = CategorySets.gathered(index[nodes], values, int(is_set.sum()))
    return replace(trees, sets=sets, category_set=index, threshold=np.where(is_set, np.nan, trees.threshold))


def without_empty_sets(trees: Trees) -> Trees:
    """The trees with each empty set as `x <= inf`, which also parts only missing values from the rest."""
    nodes, values = members_of(trees)
    has_members = np.bincount(nodes, minlength=trees.n_nodes) > 0
    if not (is_empty := trees.has_set & ~has_members).any():
        return trees
    trees = with_members(trees, nodes, values, has_members)
    return rebuild_trees(trees, threshold=np.where(is_empty, np.inf, trees.threshold), swapped=is_empty)


def swapped(trees: Trees, where: Flags) -> Trees:
    """Exchange the children of these splits; a missing value keeps its child."""
    return rebuild_trees(trees, swapped=where) if where.any() else trees


def labelled(model: Model) -> dict[int, tuple[Label, ...]]:
    """The labels of each feature that has them, in the order of the features."""
    categories = sorted(model.features.categories.items())
    return {feature: known.labels for feature, known in categories if known.labels is not None}


def hashed_labels_error(feature_name: str) -> UnsupportedError:
    """The refusal of a feature whose labels CatBoost has hashed."""
    return UnsupportedError(
        f"it knows the labels of {feature_name!r} only by their hashes, which only CatBoost computes"
    )


def without_hashes(model: Model) -> Model:
    """Refuse a model that reads the hash of a label, which no other library computes."""
    features = model.features
    hashed = {feature for feature, known in features.categories.items() if known.hashed}
    if used := hashed.intersection(model.trees.used_features.tolist()):
        raise hashed_labels_error(features.name(min(used)))
    kept = {feature: known for feature, known in features.categories.items() if feature not in hashed}
    return replace(model, features=replace(features, categories=kept))


def with_unseen_right(model: Model, *, unseen_is_missing: bool = False) -> Model:
    """Make every split on labels a set of known codes, so that any other code goes where unseen labels go.

    Where the model refuses unseen labels or missing values, their side is free. `unseen_is_missing` spends
    that freedom on sending both right, for a target that cannot tell them apart.
    """
    model = without_hashes(model)
    trees, features, labels = model.trees, model.features, labelled(model)
    on_labels = reads_any(trees, labels)
    n_labels = np.zeros(features.total + 1, dtype=np.int64)
    n_labels[list(labels)] = [len(known) for known in labels.values()]
    n_labels = n_labels[trees.feature]

    nodes, values = _members_with_thresholds(trees, on_labels, n_labels)
    takes_unseen = np.bincount(nodes[values == UNSEEN], minlength=trees.n_nodes) > 0
    is_known = ~on_labels[nodes] | ((values >= 0) & (values < n_labels[nodes]))
    nodes, values = nodes[is_known], values[is_known]

    def where_unseen_is(rule: str) -> Flags:
        return reads_any(
            trees, (feature for feature in labels if features.categories[feature].unseen == rule)
        )

    is_set = trees.has_set | on_labels
    never_missing = reads_any(
        trees, (one for one in features_of(trees, is_set) if not features.domain(one).can_be_missing)
    )
    all_but_one = (np.bincount(nodes, minlength=trees.n_nodes) == n_labels - 1) & (n_labels > 2)
    free_side = np.where(never_missing | (not unseen_is_missing), all_but_one, trees.missing_left)
    flip = np.select(
        [where_unseen_is("other"), where_unseen_is("missing"), where_unseen_is("error")],
        [takes_unseen, trees.missing_left, free_side],
        default=False,
    )
    trees = with_members(trees, *_complemented(nodes, values, flip, n_labels), is_set)
    trees = replace(trees, missing_left=np.where(is_set & never_missing, flip, trees.missing_left))
    return model.with_trees(swapped(trees, flip))


def _members_with_thresholds(trees: Trees, on_labels: Flags, n_labels: Ints) -> tuple[Ints, Floats]:
    """The members of the sets, and the codes from `UNSEEN` up that pass each threshold on labels."""
    nodes, values = members_of(trees)
    ordered = np.flatnonzero(on_labels & ~trees.has_set)
    sizes = np.clip(np.floor(trees.threshold[ordered]) + 2, 0, n_labels[ordered] + 1).astype(np.int64)
    codes = spans(np.full(len(ordered), int(UNSEEN)), sizes)
    return np.concatenate([nodes, np.repeat(ordered, sizes)]), np.concatenate([values, codes])


def _complemented(nodes: Ints, codes: Floats, where: Flags, n_labels: Ints) -> tuple[Ints, Floats]:
    sizes = np.where(where, n_labels, 0)
    every_node, every_code = np.repeat(np.arange(len(sizes)), sizes), index_within(sizes)
    changes = where[nodes]
    joins = np.ones(len(every_node), dtype=bool)
    joins[offsets_of(sizes)[nodes[changes]] + codes[changes].astype(np.intp)] = False
    return (
        np.concatenate([nodes[~changes], every_node[joins]]),
        np.concatenate([codes[~changes], every_code[joins]]),
    )


def recoded(trees: Trees, tables: Mapping[int, Floats]) -> Trees:
    """In the sets of each feature that has a table, replace code c by `table[c]`."""
    if not tables:
        return trees
    nodes, values = members_of(trees)
    chosen = sorted(tables)
    changes = reads_any(trees, chosen)[nodes]
    starts = offsets_of([len(tables[feature]) for feature in chosen])
    start = starts[np.searchsorted(chosen, trees.feature[nodes[changes]])]
    joined = np.concatenate([tables[feature] for feature in chosen])
    values[changes] = joined[start + values[changes].astype(np.intp)]
    return with_members(trees, nodes, values)


def numbers_as_values(model: Model, keep: Iterable[int] = ()) -> Model:
    """Let a feature whose labels are numbers hold those numbers, and not their codes.

    For a model `with_unseen_right`. The features in `keep` keep their labels.
    """
    kept = set(keep)
    tables = {
        feature: cast(np.array(labels, dtype=np.float64), model.trees.precision)
        for feature, labels in labelled(model).items()
        if feature not in kept and not any(isinstance(label, str) for label in labels)
    }
    categories = {
        feature: known for feature, known in model.features.categories.items() if feature not in tables
    }
    categories |= {feature: Categories() for feature, table in tables.items() if (table % 1 == 0).all()}
    features = replace(model.features, categories=categories)
    return model.with_trees(recoded(model.trees, tables), features=features)


def for_booster(model: Model, can_store: Callable[[tuple[Label, ...]], bool]) -> Model:
    """Make numeric labels suit a booster, which reads a category column by label but an array by code.

    They stay labels if the source's callers give category columns, and otherwise become plain numbers.
    For a model `with_unseen_right`.
    """
    features = model.features
    typed = {
        feature: labels
        for feature, labels in labelled(model).items()
        if features.arrays_hold_codes or features.categories[feature].from_dtype
    }
    if not features.arrays_hold_codes:
        model = _as_own_codes(model, typed)
    return numbers_as_values(
        model, keep=[one for one in typed if can_store(model.features.labels(one) or ())]
    )


def _as_own_codes(model: Model, labels: dict[int, tuple[Label, ...]]) -> Model:
    """Pad lists of small whole numbers to 0, 1, 2 and so on: then arrays of labels are right as well."""
    tables = {
        feature: np.array(known, dtype=np.float64)
        for feature, known in labels.items()
        if known and all(type(one) in (int, float) and one in range(_MAX_PADDED_LABELS) for one in known)
    }
    categories = dict(model.features.categories)
    for feature, table in tables.items():
        categories[feature] = replace(categories[feature], labels=tuple(range(int(table.max()) + 1)))
    features = replace(model.features, categories=categories)
    return model.with_trees(recoded(model.trees, tables), features=features)


def uncoded_features(model: Model) -> set[int]:
    """The features with a set that is not one of category codes, so that no field of bits can hold it."""
    trees = model.trees
    nodes, values = members_of(trees)
    is_code = (values >= 0) & (values < MAX_CODE) & (values == np.floor(values))
    undeclared = set(trees.set_features) - set(model.features.categories)
    return undeclared | (features_of(trees, nodes[~is_code]) - set(labelled(model)))
