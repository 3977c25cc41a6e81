"""Replace splits that a target lacks by several thresholds, with a copy of the subtree under each.

A split on numbers is described by its cuts: the thresholds, in rising order, at which its side changes.
Each copy leaves out the splits that the path to it has already decided, which keeps the growth in check.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.sets import features_of, labelled, members_of, reads_any, with_members
from treedump.schema import Flags, Floats, Ints, Trees, build_trees
from treedump.schema.arrays import offsets_of
from treedump.schema.build import taken, tree_arguments
from treedump.schema.proportions import ratio
from treedump.schema.thresholds import cast, step
from treedump.schema.trees import as_pairs

# Copies may always make this many nodes, and beyond it this many times the model's own.
NODE_ALLOWANCE = 2_000_000
GROWTH_LIMIT = 10

# What a path says of one feature: its values lie in low..high, which may be empty, and it may be missing.
# `before` is the path's previous fact, about any feature.
_FACT = np.dtype([("feature", "i4"), ("low", "f8"), ("high", "f8"), ("missing", "?"), ("before", "i4")])
_Facts: TypeAlias = NDArray[np.void]
_NOTHING_KNOWN = np.array([(-1, -np.inf, np.inf, True, 0)], dtype=_FACT)


@dataclass(frozen=True, kw_only=True)
class _Expansion:
    """Which splits to spell out, and at which thresholds. The flags have an entry for each node."""

    rewritten: Flags
    keeps_set: Flags
    """These splits have no cuts. Rewritten, they send missing values right."""
    starts_left: Flags
    """The side of the values below a split's first cut."""
    cuts: NDArray[np.complex128]
    """As sorted pairs of node and threshold."""


def without_markers(model: Model, keep: Collection[int] = ()) -> Model:
    """Route the values that stand for missing by splits of their own, except in the features to `keep`."""
    trees, features = model.trees, model.features
    markers = {feature: ends for feature, ends in features.missing_markers.items() if feature not in keep}
    if not markers:
        return model
    ends = np.full((features.total + 1, 2), np.nan)
    ends[list(markers)] = cast(list(markers.values()), trees.precision)
    ends[list(labelled(model))] = np.nan
    low, high = ends[trees.feature].T
    trees = _with_markers_in_sets(trees, low, high)

    nodes = np.flatnonzero(~np.isnan(low) & ~trees.has_set)
    threshold, edges = trees.threshold[nodes], [step(low[nodes], trees.precision, -np.inf), high[nodes]]
    # Only the part of the marker's range that the threshold sends to the wrong side changes sides.
    strays = np.where(trees.missing_left[nodes], np.maximum(edges, threshold), np.minimum(edges, threshold))
    trees = _expanded(trees, _plan(trees, nodes, np.tile(nodes, 3), np.concatenate([threshold, *strays])))
    kept = {feature: ends for feature, ends in features.missing_markers.items() if feature in keep}
    return _without_fills(model.with_trees(trees, features=replace(features, missing_markers=kept)))


def _without_fills(model: Model) -> Model:
    """The model in which a blank takes the side of the value that filled it, once markers have own splits."""
    trees, features = model.trees, model.features
    if not features.fills or features.rejects_missing is None:
        return model
    fill = np.full(features.total + 1, np.nan)
    fill[list(features.fills)] = cast(list(features.fills.values()), trees.precision)
    rejects_missing, fill = features.rejects_missing & np.isnan(fill[: features.count]), fill[trees.feature]
    missing_left = trees.goes_left(np.arange(trees.n_nodes), fill)
    features = replace(features, fills={}, rejects_missing=rejects_missing)
    return model.with_trees(replace(trees, missing_left=missing_left), features=features)


def _with_markers_in_sets(trees: Trees, low: Floats, high: Floats) -> Trees:
    """The trees with each node's marker, `low..high`, in its set exactly if missing values go left."""
    nodes, values = members_of(trees)
    stays = ~((low[nodes] <= values) & (values <= high[nodes]))
    joined = np.flatnonzero(trees.has_set & trees.missing_left & ~np.isnan(low))
    markers = cast((low[joined] + high[joined]) / 2, trees.precision)
    return with_members(
        trees, np.concatenate([nodes[stays], joined]), np.concatenate([values[stays], markers])
    )


def sets_as_thresholds(model: Model, features: Collection[int]) -> Model:
    """Test the sets of these features by thresholds on both sides of each run of members."""
    trees = model.trees
    chosen = reads_any(trees, features)
    if not (chosen & trees.has_set).any():
        return model
    nodes, values = members_of(trees)
    nodes, values = nodes[chosen[nodes]], values[chosen[nodes]]
    is_code = reads_any(trees, model.features.categories)[nodes]
    below = np.where(is_code, values - 0.5, step(values, trees.precision, -np.inf))
    above = np.where(is_code, values + 0.5, values)
    plain = np.flatnonzero(chosen & ~trees.has_set)
    owners = np.concatenate([nodes, nodes, plain])
    cuts = np.concatenate([below, above, trees.threshold[plain]])
    return model.with_trees(_expanded(trees, _plan(trees, np.flatnonzero(chosen), owners, cuts)))


def with_missing_right_of_sets(model: Model) -> Model:
    """Where a missing value goes with a set, take it aside first, by a split at infinity."""
    trees = model.trees
    is_set = trees.has_set
    rewritten = is_set & reads_any(trees, features_of(trees, is_set & trees.missing_left))
    if not rewritten.any():
        return model
    plan = _Expansion(
        rewritten=rewritten, keeps_set=is_set, starts_left=~is_set, cuts=np.empty(0, np.complex128)
    )
    return model.with_trees(_expanded(trees, plan))


def _plan(trees: Trees, nodes: Ints, owners: Ints, cuts: Floats) -> _Expansion:
    """The plan that rewrites `nodes`, whose sides change at the `cuts`. `owners` is the node of each cut."""
    rewritten = np.zeros(trees.n_nodes, dtype=bool)
    rewritten[nodes] = True
    pairs, repeats = np.unique(as_pairs(owners, cuts), return_counts=True)
    is_set = trees.has_set
    # Two changes of side at one place are none.
    return _Expansion(
        rewritten=rewritten, keeps_set=is_set & ~rewritten, starts_left=~is_set, cuts=pairs[repeats % 2 == 1]
    )


@dataclass(frozen=True, kw_only=True)
class _Resolution:
    """What rewritten splits come to, each for the rows that can reach one copy of it."""

    known: _Facts
    side: Ints
    """The child, 0 or 1, that all those rows take; -1 if they part."""
    threshold: Floats
    """Where they part; NaN for the split's own set."""
    missing_left: Flags


def _choose(trees: Trees, plan: _Expansion, nodes: Ints, known: _Facts) -> _Resolution:
    """Resolve rewritten splits for the values that their paths allow: one side, or the next threshold."""

    def n_cuts_before(values: Floats) -> Ints:
        return np.searchsorted(plan.cuts, as_pairs(nodes, values))

    first, stop = n_cuts_before(known["low"]), n_cuts_before(known["high"])
    lowest_left = plan.starts_left[nodes] ^ ((first - n_cuts_before(np.full(len(nodes), -np.inf))) % 2 == 1)
    has_values, missing_left = known["low"] <= known["high"], trees.missing_left[nodes]
    keeps_set, has_cuts = plan.keeps_set[nodes], first < stop
    missing_strays = known["missing"] & (missing_left != lowest_left)
    parts = has_values & (keeps_set | has_cuts | missing_strays)

    middle = (first + stop - 1) // 2
    threshold = np.where(keeps_set & ~missing_strays, np.nan, np.inf)
    threshold[parts & has_cuts] = plan.cuts.imag[middle[parts & has_cuts]]
    return _Resolution(
        known=known,
        side=np.where(parts, -1, ~np.where(has_values, lowest_left, missing_left)),
        threshold=threshold,
        # Below the middle cut there are values for both sides, unless it is the first cut.
        missing_left=has_cuts & ((middle > first) | (missing_left == lowest_left)),
    )


def _recall(facts: _Facts, latest: Ints, features: Ints) -> _Facts:
    """The last fact about each feature, on the path that ends in `latest`."""
    found, pending = latest.copy(), np.arange(len(latest))
    while len(
        pending := pending[(found[pending] > 0) & (facts["feature"][found[pending]] != features[pending])]
    ):
        found[pending] = facts["before"][found[pending]]
    known = facts[found]
    known["feature"], known["before"] = features, latest
    return known


def _skip_decided(trees: Trees, plan: _Expansion, facts: _Facts, nodes: Ints, latest: Ints) -> Ints:
    """Move each node down, past the rewritten splits that its path decides."""
    nodes, pending = nodes.copy(), np.arange(len(nodes))
    while len(pending := pending[plan.rewritten[nodes[pending]]]):
        at = nodes[pending]
        side = _choose(trees, plan, at, _recall(facts, latest[pending], trees.feature[at])).side
        pending = pending[side >= 0]
        nodes[pending] = (trees.left[at] + side)[side >= 0]
    return nodes


def _facts_below(trees: Trees, choice: _Resolution) -> _Facts:
    """Shape (splits, 2): what is known of the split's feature in its two children."""
    below = np.repeat(choice.known[:, None], 2, axis=1)
    left, right = below.T  # These are views.
    left["high"] = np.fmin(choice.known["high"], choice.threshold)
    right["low"] = np.fmax(choice.known["low"], step(choice.threshold, trees.precision, np.inf))
    right["high"][choice.threshold == np.inf] = -np.inf
    left["missing"] &= choice.missing_left
    right["missing"] &= ~choice.missing_left
    return below


def _expanded(trees: Trees, plan: _Expansion) -> Trees:
    """Grow the new trees a level at a time. Each new node stands for one of the old ones."""
    limit = max(NODE_ALLOWANCE, GROWTH_LIMIT * trees.n_nodes)
    facts, nodes, latest = _NOTHING_KNOWN, trees.roots, np.zeros(len(trees), dtype=np.int64)
    levels, n_made = [], 0
    while len(nodes):
        if (n_made := n_made + len(nodes)) > limit:
            raise UnsupportedError(
                "the format lacks its kind of category or missing-value split, and to imitate it with copies "
                f"of subtrees would take more than {limit:,} nodes"
            )
        nodes = _skip_decided(trees, plan, facts, nodes, latest)
        threshold, missing_left = trees.threshold[nodes], trees.missing_left[nodes]
        children, child_facts = trees.left[nodes, None] + np.arange(2), np.repeat(latest[:, None], 2, axis=1)

        new = np.flatnonzero(plan.rewritten[nodes])
        choice = _choose(trees, plan, nodes[new], _recall(facts, latest[new], trees.feature[nodes[new]]))
        threshold[new], missing_left[new] = choice.threshold, choice.missing_left
        # Under a new threshold the same split is asked again, until it is decided.
        again = new[~np.isnan(choice.threshold)]
        children[again] = nodes[again, None]
        child_facts[new] = len(facts) + np.arange(2 * len(new)).reshape(-1, 2)
        facts = np.concatenate([facts, _facts_below(trees, choice).ravel()])

        levels.append((nodes, threshold, missing_left))
        splitting = trees.left[nodes] >= 0
        nodes, latest = children[splitting].ravel(), child_facts[splitting].ravel()
    origin, threshold, missing_left = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    by_tree = np.argsort(trees.tree[origin], kind="stable")
    return _copied(trees, origin[by_tree], threshold[by_tree], missing_left[by_tree])


def _copied(trees: Trees, origin: Ints, threshold: Floats, missing_left: Flags) -> Trees:
    """Build trees whose nodes, in breadth-first order, stand for the nodes `origin`."""
    arguments = taken(tree_arguments(trees), origin, np.arange(len(trees)))
    if trees.category_set is not None:
        arguments["category_set"][~np.isnan(threshold)] = -1
    tree, is_split = trees.tree[origin], trees.left[origin] >= 0
    sizes = np.bincount(tree)
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1 + tree - offsets_of(sizes)[tree], -1)
    arguments |= {"sizes": sizes, "left": left, "right": left + 1, "file_id": None}
    arguments.update(threshold=threshold, missing_left=missing_left)
    copies = build_trees(**arguments)
    n_copies = np.bincount(origin)[origin]
    return copies if n_copies.max() == 1 else _sharing_statistics(copies, n_copies)


def _sharing_statistics(trees: Trees, n_copies: Ints) -> Trees:
    """Let the copies of a node share its statistics, so that total gains and the mean score stay."""
    gain = None if trees.gain is None else trees.gain / n_copies
    cover = None if trees.cover is None else trees.sum_up(trees.cover / n_copies)
    hessian = None if trees.hessian is None else trees.sum_up(trees.hessian / n_copies)
    impurity = None
    if trees.impurity is not None and cover is not None and gain is not None:
        weighted = cover * trees.impurity
        for splits in reversed(trees.levels):
            weighted[splits] = weighted[trees.left[splits]] + weighted[trees.right[splits]] + gain[splits]
        impurity = ratio(weighted, cover)
    return replace(trees, gain=gain, cover=cover, hessian=hessian, impurity=impurity, count=None)
