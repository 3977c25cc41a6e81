"""Members as one bare ensemble, where the steps only weigh their raw outputs before one link.

A soft vote of forests is a forest, and a sigmoid calibration of one booster is a booster.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treedump.model import Model
from treedump.schema import Floats, Trees
from treedump.schema.node_values import tree_scales
from treedump.schema.output_steps import Affine, Link, Mix, OutputStep, SideBySide
from treedump.schema.wrapper_steps import Mean

_OF_EACH_OUTPUT = (Link("sigmoid"), Link("exp"), Link("softplus"), Link("signed_square"), Link("step"))
_MOST_OUTPUTS = 2**12
"""Merging builds a square matrix of the outputs, so a model with more is left as it is."""


class LinearStart(NamedTuple):
    """Some steps give `rest(values @ weights + shift)`."""

    weights: Floats
    shift: Floats
    rest: tuple[OutputStep, ...]


def as_one_ensemble(model: Model) -> Model:
    """The model with its members merged and one plain link; or unchanged, where that would change scores."""
    outputs = model.outputs
    if outputs.plain_link is not None or not outputs.is_additive or outputs.count > _MOST_OUTPUTS:
        return model
    weights, shift, rest = linear_start(outputs.steps, outputs.count)
    merged = replace(outputs, base=outputs.base @ weights + shift, aggregation="sum", steps=rest, names=())
    if merged.plain_link is None or (trees := _weighted(model, weights)) is None:
        return model
    return model.with_trees(trees, outputs=merged)


def linear_start(steps: Sequence[OutputStep], n_in: int) -> LinearStart:
    """The longest start of the steps that is linear, as one matrix."""
    weights: Floats = np.eye(n_in)
    shift: Floats = np.zeros(n_in)
    for position, step in enumerate(steps):
        if (own := _as_linear(step, len(shift))) is None:
            return LinearStart(weights, shift, tuple(steps[position:]))
        weights, shift = weights @ own.weights, shift @ own.weights + own.shift
        if own.rest:
            return LinearStart(weights, shift, (*own.rest, *steps[position + 1 :]))
    return LinearStart(weights, shift, ())


def _as_linear(step: OutputStep, n_in: int) -> LinearStart | None:
    match step:
        case Affine(scale, shift):
            return LinearStart(scale * np.eye(n_in), np.full(n_in, shift), ())
        case Mean():
            return _as_linear(step.as_mix(n_in), n_in)
        case Mix(weights, shifts):
            return LinearStart(weights, shifts, ())
        case SideBySide(widths, branches):
            return _side_by_side(list(map(linear_start, branches, widths)))
    return None


def _side_by_side(branches: list[LinearStart]) -> LinearStart | None:
    """The branches as one linear start, if all end in the same function of each output. Otherwise None."""
    rest = branches[0].rest
    is_of_each = all(isinstance(step, Affine) or step in _OF_EACH_OUTPUT for step in rest)
    if not is_of_each or any(branch.rest != rest for branch in branches):
        return None
    weights = np.zeros(np.sum([branch.weights.shape for branch in branches], axis=0))
    row = column = 0
    for own in (branch.weights for branch in branches):
        weights[row : row + len(own), column : column + own.shape[1]] = own
        row, column = row + len(own), column + own.shape[1]
    return LinearStart(weights, np.concatenate([branch.shift for branch in branches]), rest)


def _weighted(model: Model, weights: Floats) -> Trees | None:
    """Trees whose sum is the old raw outputs times `weights`. None if a linear leaf would feed several."""
    trees = model.trees
    # Shape (trees, old width, new outputs).
    factors = tree_scales(trees, model.outputs)[:, :, None] * weights[trees.fed_outputs]
    is_fed = factors.any(axis=1)
    output = np.zeros(len(trees), dtype=np.int32)
    if is_fed.sum(axis=1).max() <= 1:
        output = is_fed.argmax(axis=1).astype(np.int32)
        factors = np.take_along_axis(factors, output[:, None, None], axis=2)
    by_tree = np.split(trees.value, trees.offsets[1:-1])
    value = np.concatenate([own @ factor for own, factor in zip(by_tree, factors, strict=True)])
    if (linear := trees.linear) is not None:
        if value.shape[1] > 1:
            return None
        scale = factors[trees.linear_tree, 0 if linear.position is None else linear.position, 0]
        linear = replace(linear.scaled(scale), position=None)
    ones = np.ones(len(trees))
    return replace(trees, value=value, output=output, weight=ones, linear=linear, class_shares=None)
