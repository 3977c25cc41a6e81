"""The trees whose stored statistics tell how the training rows were spread, so that new rows can be compared.

A file may store counts of rows, sums of sample weights, or sums of hessians. Hessians serve only where a new
row's hessian can be worked out: under the squared error or the log loss.
"""

from dataclasses import dataclass, replace

import numpy as np

from treedump.engine.rows import Rows
from treedump.model import Model
from treedump.schema import Floats, Ints, select_trees
from treedump.schema.proportions import ratio

MOST_TREES = 60
EARLY_ROUNDS = 20
"""Up to here, a model fits its training rows little better than it does new ones."""
MOST_WEIGHTED_ROWS = 1000
"""Weights may have any scale, so a tree with weighted statistics is trusted like this many rows at most."""
LARGEST_HESSIAN = {"sigmoid": 0.25, "softmax": 0.5}
"""Of one row. It is p (1 - p), doubled in a softmax by XGBoost, which alone stores only hessians."""
LEAST_SHARE, FEWEST_TRAINED = 0.05, 30
"""A split is compared if this share and number of the training rows reached it. Lower ones fit noise."""
FEWEST_ROWS = 10
"""Of the new rows, for the normal approximation to hold."""
_FULL_ROOT = 0.8
"""A tree whose root has less than this share of the first tree's rows was fitted to a selection of them."""
_ROWS_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False)
class Shares:
    """At each compared split, the share of rows that went left in training, and that goes left now."""

    splits: Ints
    trained: Floats
    now: Floats
    n_trained: Floats
    """How many training rows reached the split."""
    n_now: Floats
    """How many of the user's rows reach it."""

    @property
    def gap(self) -> Floats:
        """How far apart the two shares are."""
        return abs(self.now - self.trained)

    @property
    def standard_errors(self) -> Floats:
        """The gap in standard errors, on the arcsine scale, where all shares are equally noisy.

        Two made-up rows that divide as the training rows did are added, which steadies a small sample.
        """
        now = (self.now * self.n_now + 2 * self.trained) / (self.n_now + 2)
        angle = 2 * abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(self.trained)))
        return np.asarray(angle / np.sqrt(1 / self.n_trained + 1 / self.n_now))


@dataclass(frozen=True, eq=False)
class ReferenceTrees:
    """Up to `MOST_TREES` of a model's trees, with the training rows at each node."""

    model: Model
    """The model with just those trees."""
    trained: Floats
    """Per node: the training rows that reached it, or a lower bound in proportion to their weight."""
    may_be_weighted: bool
    """Class weights or a draw by class may have shaped `trained`."""
    follows_hessians: bool = False
    """`trained` weighs each row by its hessian in the tree's round, so new rows are weighed that way too."""

    def route(self, rows: Rows) -> tuple[Ints, Floats]:
        """Each row's leaf in each tree, and its weight there (at most 1), both of shape (rows, trees)."""
        trees, outputs = self.model.trees, self.model.outputs
        leaves = self.model.predictor.leaves(rows)
        if not self.follows_hessians:
            return leaves, np.ones(leaves.shape)
        terms = trees.value[leaves, 0] * trees.weight
        before = (terms.cumsum(axis=1) - terms)[:, trees.round.searchsorted(trees.round)]
        chance = outputs.scores(before.reshape(-1, 1) + outputs.base)[:, -1].reshape(leaves.shape)
        return leaves, 4 * chance * (1 - chance)

    def totals(self, leaves: Ints, weights: Floats) -> Floats:
        """Per node: the weight that passes through it, from what `route` gives."""
        trees = self.model.trees
        totals = np.bincount(leaves.ravel(), weights.ravel(), minlength=trees.n_nodes).astype(np.float64)
        return trees.sum_up(totals)

    def flows(self, rows: Rows) -> Floats:
        """Per node: the weight of these rows that passes through it."""
        blocks = (rows[at : at + _ROWS_AT_ONCE] for at in range(0, len(rows), _ROWS_AT_ONCE))
        return sum((self.totals(*self.route(block)) for block in blocks), np.zeros(len(self.trained)))

    def shares(self, flows: Floats, n_rows: Floats | None = None) -> Shares:
        """The shares at the upper splits. `n_rows` counts the rows at each node, if `flows` weighs them."""
        trees, trained, n_rows = self.model.trees, self.trained, flows if n_rows is None else n_rows
        least = np.maximum(FEWEST_TRAINED, LEAST_SHARE * trained[trees.roots][trees.tree[trees.splits]])
        splits = trees.splits[(trained[trees.splits] >= least) & (n_rows[trees.splits] >= FEWEST_ROWS)]
        if counters := self.model.features.differed_in_training():
            is_unlike = np.isin(trees.feature, counters)
            for level in trees.levels[1:]:
                is_unlike[level] |= is_unlike[trees.parent[level]]
            splits = splits[~is_unlike[splits]]
        left = trees.left[splits]
        then, now = (
            ratio(sizes[left], sizes[left] + sizes[left + 1]).clip(0, 1) for sizes in (trained, flows)
        )
        return Shares(splits, then, now, trained[splits], n_rows[splits])


def reference_trees(model: Model) -> ReferenceTrees | None:
    """The model's trees to compare new rows with; None if the file holds nothing in proportion to rows.

    Members were all trained on the same kind of rows, so the one that reads the most features serves.
    """
    if not model.members:
        return _of_one_ensemble(model)
    members = [member for member in model.member_models if len(member.trees.splits)]
    for member in sorted(members, key=lambda member: -len(member.trees.used_features)):
        if reference := _of_one_ensemble(member):
            # A wrapper may have drawn its member's rows by class, which the member does not record.
            return replace(reference, may_be_weighted=True)
    return None


def _of_one_ensemble(model: Model) -> ReferenceTrees | None:
    trees, training, outputs = model.trees, model.training, model.outputs
    sizes = trees.cover if trees.count is None else trees.count
    if sizes is None or sizes[0] <= 0:
        return None
    is_first_round = trees.round == trees.round.min()
    # Later trees may have drawn their rows by their errors: in AdaBoost's median, or if they have far fewer.
    at_roots = sizes[trees.roots]
    fair = np.flatnonzero(
        is_first_round if outputs.aggregation == "median" else at_roots >= _FULL_ROOT * at_roots[0]
    )
    if trees.count is not None:
        bootstrap, reduced = training.bootstrap, _with_some_trees(model, fair)
        is_drawn = bool(np.ptp(at_roots[fair])) if bootstrap is None else bootstrap.weights is not None
        return ReferenceTrees(reduced, np.asarray(reduced.trees.count), may_be_weighted=is_drawn)
    # A loss whose hessian is 1 for every row, such as the squared error, leaves whole numbers.
    if training.cover_unit != "hessian" or (outputs.has_link("identity") and not (sizes % 1).any()):
        return _weighted(_with_some_trees(model, fair), 1.0, False)
    if outputs.plain_link is None or outputs.plain_link.name not in LARGEST_HESSIAN:
        return None
    # In the first round all rows have one hessian. After it, a lone sigmoid's can be worked out.
    is_plain = outputs.count == 1 and not np.ptp(trees.weight) and bool((np.diff(trees.round) >= 0).all())
    n_first = EARLY_ROUNDS * int(is_first_round.sum())
    chosen = np.arange(min(n_first, len(trees), MOST_TREES)) if is_plain else np.flatnonzero(is_first_round)
    return _weighted(_with_some_trees(model, chosen), LARGEST_HESSIAN[outputs.plain_link.name], is_plain)


def _with_some_trees(model: Model, candidates: Ints) -> Model:
    chosen = candidates[np.unique(np.linspace(0, len(candidates) - 1, MOST_TREES).round().astype(int))]
    return replace(model, trees=select_trees(model.trees, chosen), members=())


def _weighted(reduced: Model, heaviest_row: float, follows_hessians: bool) -> ReferenceTrees:
    """From covers that are sums of weights or hessians, to which one row adds at most `heaviest_row`."""
    rows = np.asarray(reduced.trees.cover) / heaviest_row
    rows *= min(1, MOST_WEIGHTED_ROWS / rows[reduced.trees.roots].max())
    return ReferenceTrees(reduced, rows, may_be_weighted=True, follows_hessians=follows_hessians)
