"""How much of the target one feature explains, as far as a model's file shows it.

A feature's share of the gain does not say: one that explains half of the target takes nearly all the gain
if the others are noise. Each estimate here is NaN where the file does not allow it.
"""

import numpy as np

from treedump.auditing.subject import Subject
from treedump.metrics.value_changes import level_gains, value_gains
from treedump.schema import Flags, Floats
from treedump.schema.proportions import ratio
from treedump.space.axes import NARROW
from treedump.space.boxes import last_turns

_LEAST_MET = 0.2
"""Of all the impurity. A feature that met less of it could have removed that by luck."""
_NOISE_PER_SPLIT = 8
"""The best split that pure noise offers gains about this many times its variance."""
_UPPER_LEVELS = 3
"""Further down, a node has too few rows to offer such a split."""
_MOST_CELLS, _BACKGROUNDS = 64, 16
"""A feature's probabilities are worked out at this many of its values, each with this many made-up rows."""
_ROOT_SHARE = 0.75
"""The first split stands for its whole tree if it takes this share of the tree's gain."""
_BELIEVED = 0.68, 1.02
"""Class weights upset the estimate from the first split, so it counts only in the range that a leak gives."""
_LATE = 0.8
"""Past this share of its rounds, a booster with a leak has only noise left to fit."""


def gains(subject: Subject) -> Floats:
    """Per node: the stored gains, or else those that the leaves imply."""
    model, trees = subject.model, subject.model.trees
    if trees.gain is not None:
        return trees.gain.clip(min=0)
    return (level_gains if model.training.oblivious else value_gains)(model, subject.cover)


def by_slot(subject: Subject, values: Floats) -> Floats:
    """Per slot: the sum of `values`, which has one for each node, over the splits on that slot."""
    splits = subject.model.trees.fitted_splits
    return np.bincount(subject.boxes.slots[splits], values[splits], len(subject.grid)).astype(np.float64)


def _is_in_first_round(subject: Subject) -> Flags:
    """Per node: whether its tree is of the first round. Only those were fitted to the target itself."""
    trees = subject.model.trees
    return np.asarray((trees.round == trees.round.min())[trees.tree])


def impurity_removed(subject: Subject, gain: Floats) -> Floats:
    """Per slot, the share of the target's impurity that its splits remove."""
    trees, is_first = subject.model.trees, _is_in_first_round(subject)
    if trees.impurity is None or trees.cover is None:
        return _first_newton_step(subject, gain)
    impurities = np.where(is_first, trees.impurity * trees.cover, 0)
    whole = impurities[trees.roots].sum()
    # A forest may first try a feature far down a tree, so it is judged by the impurity that was left there.
    met = by_slot(subject, np.where(subject.boxes.is_first_split, impurities, 0))
    # Any feature can finish a branch off by luck, but a leak also starts a tree whenever it is drawn.
    is_at_a_root = np.isin(np.arange(len(met)), subject.boxes.slots[trees.roots])
    has_tree_for_each_class = trees.output.any()  # Then the feature must decide all of those trees.
    impurity = np.where(is_at_a_root & ~has_tree_for_each_class, np.maximum(met, whole * _LEAST_MET), whole)
    return ratio(by_slot(subject, np.where(is_first, gain, 0)), impurity, np.nan)


def _first_newton_step(subject: Subject, gain: Floats) -> Floats:
    """Per slot: the R² of a binary booster's very first split; NaN for all but that split's feature.

    Under the log loss, that split's gain is its R² times the number of rows. A row's hessian there is p (1 -
    p).
    """
    trees, outputs = subject.model.trees, subject.model.outputs
    explained, slot = np.full(len(subject.grid), np.nan), subject.boxes.slots[0]
    sizes = trees.count if trees.hessian is None else trees.hessian
    if not outputs.is_binary or not outputs.has_link("sigmoid") or trees.gain is None or sizes is None:
        return explained
    if slot >= 0 and sizes[0] > 0 and gain[0] >= _ROOT_SHARE * gain[: trees.offsets[1]].sum():
        left = sizes[1] / sizes[0]
        share = gain[0] / sizes[0] * (1 if trees.hessian is None else left * (1 - left))
        explained[slot] = min(share, 1) if _BELIEVED[0] <= share <= _BELIEVED[1] else np.nan
    return explained


def explained_beside_noise(subject: Subject, slot: int) -> float:
    """For a regression: the R² from the slot's gain in the first round and the noise that late rounds fit."""
    trees, n_rows = subject.model.trees, subject.n_training_rows
    if n_rows is None:
        return np.nan
    gain = value_gains(subject.model, subject.cover) if trees.gain is None else trees.gain
    splits, is_first = subject.splits_on(slot), _is_in_first_round(subject)
    signal = gain[splits[is_first[splits]]].sum() / np.count_nonzero(is_first[trees.roots])
    rounds = trees.round[trees.tree[trees.fitted_splits]]
    late = trees.fitted_splits[rounds >= _LATE * rounds.max()]
    if subject.is_oblivious:
        # Their splits are chosen for a whole level and partly by lot, so only a tree's best is near the best.
        late_gains = np.maximum.reduceat(gain[late], np.unique(trees.tree[late], return_index=True)[1])
    else:
        late_gains = gain[late[trees.fitted_depth[late] < _UPPER_LEVELS]]
    noise = np.quantile(late_gains, 0.25) / _NOISE_PER_SPLIT
    return float(signal / (signal + n_rows * noise)) if signal > 0 else np.nan


def explained_by_scores(subject: Subject, slot: int) -> tuple[float, float]:
    """For a classifier: the R² that the slot would have if the probabilities were right.

    The second figure has each class's probabilities stretched from 0 to 1. So it is near 1 if they jump
    and lower if they glide, however early a booster stopped.
    """
    trees = subject.model.trees
    if not subject.has_scores:
        return np.nan, np.nan
    if subject.is_discrete[slot]:
        places = subject.grid.axes[slot].worth_trying()
        places = places[~subject.grid.axes[slot].is_blank[places]]
        weights: Floats = np.ones(len(places))
    else:
        # The first round's leaves say how the training rows were spread over the feature.
        leaves = trees.leaves[_is_in_first_round(subject)[trees.leaves]]
        turns = last_turns(trees, leaves, np.full(len(leaves), subject.features[slot]))
        first, last = (ends[turns] for ends in subject.boxes.ends)
        is_placed = (turns >= 0) & (last - first < subject.grid.n_ordinary[slot] - 1)
        is_placed[is_placed] = subject.grid.axes[slot].oddness[first[is_placed]] <= NARROW
        spread = np.bincount(((first + last) // 2)[is_placed], subject.cover[leaves[is_placed]])
        places = np.argsort(-spread)[: min(np.count_nonzero(spread), _MOST_CELLS)]
        weights = spread[places].astype(np.float64)
    if len(places) < 2:
        return np.nan, np.nan
    # Thresholds crowd into the tails, where few rows are, so take the middle one of several draws.
    draws = subject.grid.random_rows(np.random.default_rng(0), 5 * _BACKGROUNDS).reshape(5, _BACKGROUNDS, -1)
    rows = np.tile(np.sort(draws, axis=0)[2], (len(places), 1))
    rows[:, slot] = places.repeat(_BACKGROUNDS)
    chances = subject.score(subject.grid.rows(rows)).reshape(len(places), _BACKGROUNDS, -1).mean(axis=1)
    stretched = ratio(chances - chances.min(axis=0), np.ptp(chances, axis=0))
    return _certainty(chances, weights), _certainty(stretched, weights)


def _certainty(chances: Floats, weights: Floats) -> float:
    """The R² of probabilities (values, classes): their weighted variance, over the most that it could be."""
    means = np.average(chances, axis=0, weights=weights)
    between = np.average(np.square(chances - means), axis=0, weights=weights)
    return float(between.sum() / max((means * (1 - means)).sum(), 1e-12))


def classes_kept_whole(subject: Subject, slot: int) -> float:
    """At the slot's first splits, the share of the rows that go the way of most of their class."""
    trees, splits = subject.model.trees, subject.splits_on(slot)
    if trees.class_shares is None or trees.cover is None:
        return np.nan
    left = trees.left[splits[subject.boxes.is_first_split[splits]]]
    sides = np.stack([trees.class_shares[side] * trees.cover[side, None] for side in (left, left + 1)])
    return float(sides.max(axis=0).sum() / max(sides.sum(), 1e-12))
