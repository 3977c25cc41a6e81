"""Gain measured on rows that training never saw (Li et al. 2019, "MDI-oob")."""

import re
from itertools import pairwise

import numpy as np

from treedump.data.dataset import Dataset
from treedump.errors import UnsupportedError
from treedump.metrics.performance import GroundTruth, are_probabilities, off_target_reason
from treedump.metrics.samples import rows_with_target
from treedump.metrics.statistics import require_constant_sums, routed, with_statistics
from treedump.model import Model
from treedump.schema import Floats, Ints
from treedump.schema.node_values import node_means, tree_scales

_NO_MEAN_LINKS = ("step", "mean_variance", "sorted", "expectiles")
_NO_MEAN_OBJECTIVES = re.compile(r"quantile|pinball|expectile|aft$|^samme|logitraw|lambda$", re.IGNORECASE)
"""Their scores are meant to lie to one side of the target, or are votes, so residuals do not average 0."""
_MOST_BIAS = 0.5
"""How far the mean score may lie from the target's, in the target's standard deviations."""
_STANDARD_ERRORS = 3
"""How much further it may lie by chance."""


def holdout_gain(model: Model, data: Dataset) -> Floats:
    """For each feature: over the rows and its splits on their paths, the step in value times the residual.

    A node's value is the cover-weighted mean of its leaves, as it counts in the raw output. The residual is
    the target minus the score of the earlier rounds or, in the first round or a forest, of its mean. A split
    on noise steps without regard to an unseen row's residual, so it scores about zero. For one regression
    tree on its training rows, the result equals `total_gain`.
    """
    require_constant_sums(model, "holdout_gain")
    model.require("score")
    _require_estimates(model)
    rows, answers, _ = rows_with_target(model, data)
    model = with_statistics(model, ["cover"], Dataset(rows), "holdout_gain")
    trees, ideal = model.trees, GroundTruth(answers, model.outputs).ideal
    if not model.outputs.classes and ideal.shape[1] != model.outputs.count:
        raise UnsupportedError(
            f"holdout_gain needs a target for each of the model's {model.outputs.count} outputs."
        )
    if model.provenance.objective in (None, "custom"):
        _require_target_scale(model, model.predict(rows), ideal)
    assert trees.cover is not None
    values = node_means(trees, trees.cover) * tree_scales(trees, model.outputs)[trees.tree]
    residuals = np.zeros(values.shape)
    for stretch, leaves in routed(model, rows):
        _add_residuals(model, values, leaves, ideal[stretch, -model.outputs.count :], residuals)
    children = (trees.left[trees.fitted_splits, None] + np.arange(2)).ravel()
    parents = trees.parent[children]
    gains = ((values[children] - values[parents]) * trees.sum_up(residuals)[children]).sum(axis=1)
    return np.bincount(trees.feature[parents], gains, minlength=model.features.total).astype(np.float64)


def _require_estimates(model: Model) -> None:
    link, objective = model.outputs.plain_link, model.provenance.objective or ""
    if model.members or link is None:
        raise _refusal(model, "this model combines members, or transforms or calibrates its output")
    if reason := off_target_reason(model):
        raise _refusal(model, reason)
    if link.name in _NO_MEAN_LINKS or _NO_MEAN_OBJECTIVES.search(objective):
        raise _refusal(model, f"its objective, {objective or link.name}, estimates something else")


def _require_target_scale(model: Model, scores: Floats, ideal: Floats) -> None:
    """Where the file does not say what the scores are, they must at least lie where the target does."""
    allowed = (_MOST_BIAS + _STANDARD_ERRORS / np.sqrt(len(ideal))) * ideal.std(axis=0)
    is_biased = (abs(scores.mean(axis=0) - ideal.mean(axis=0)) > allowed) & (allowed > 0)
    is_on_scale = are_probabilities(scores) if model.outputs.classes else not is_biased.any()
    if not is_on_scale:
        raise _refusal(model, "its scores are not on the target's scale (the file names no objective)")


def _refusal(model: Model, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{model.provenance.source}: holdout_gain needs scores that estimate the target's mean, but "
        f"{reason}. Use permutation importance instead."
    )


def _add_residuals(model: Model, values: Floats, leaves: Ints, ideal: Floats, residuals: Floats) -> None:
    """Add to each leaf the residuals that its rows have before its round."""
    trees, outputs = model.trees, model.outputs
    order = np.argsort(trees.round, kind="stable")
    bounds = [0, *(np.flatnonzero(np.diff(trees.round[order])) + 1).tolist(), len(trees)]
    first_round, start = order[: bounds[1]], outputs.base.copy()
    np.add.at(start, trees.fed_outputs[first_round], values[trees.roots[first_round]])
    raw = np.tile(outputs.base, (len(leaves), 1))
    by_tree, in_leaf = np.ascontiguousarray(leaves.T, dtype=np.intp), np.arange(trees.width)
    for first, end in pairwise(bounds):
        errors = ideal - outputs.scores(raw if first else start[None])[:, -outputs.count :]
        for tree in order[first:end].tolist():
            columns = slice(trees.output[tree], trees.output[tree] + trees.width)
            places = by_tree[tree, :, None] * trees.width + in_leaf
            np.add.at(residuals.reshape(-1), places.ravel(), errors[:, columns].ravel())
            raw[:, columns] += values[by_tree[tree]]
