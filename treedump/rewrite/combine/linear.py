"""A linear model as trees, so that it can be a member: each output is a tree of one linear leaf."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treedump.schema import Floats, LinearModels, Trees, build_trees
from treedump.schema.arrays import offsets_of


def linear_trees(coefficients: Floats, constants: Floats) -> Trees:
    """Raw output i is `coefficients[i] @ x + constants[i]`, or 0 where it reads a blank."""
    n_outputs, (output, feature) = len(constants), coefficients.nonzero()
    no_child, trees = np.full(n_outputs, -1), np.arange(n_outputs)
    return build_trees(
        precision="float64",
        sizes=np.ones(n_outputs, dtype=int),
        left=no_child,
        right=no_child,
        feature=no_child,
        threshold=np.full(n_outputs, np.nan),
        missing_left=np.zeros(n_outputs, dtype=bool),
        value=np.zeros(n_outputs),
        output=trees,
        round=np.zeros(n_outputs, dtype=int),
        linear_model=trees,
        linear=LinearModels(
            constant=constants.astype(np.float64),
            offsets=offsets_of(np.bincount(output, minlength=n_outputs)),
            feature=feature.astype(np.int32),
            coefficient=coefficients[output, feature].astype(np.float64),
        ),
    )


def copying_trees(features: Sequence[int], flagged: Sequence[int]) -> Trees:
    """Raw outputs that copy `features`, with 0 for a blank; then, for each of `flagged`, 1 for a blank."""
    read = np.array([*features, *flagged], dtype=np.int32)
    is_flag = np.arange(len(read)) >= len(features)
    trees = linear_trees(np.ones((len(read), 1)), np.zeros(len(read)))
    assert trees.linear is not None
    # A linear leaf that reads a blank gives its plain value.
    linear = replace(trees.linear, feature=read, coefficient=np.where(is_flag, 0.0, 1.0))
    return replace(trees, linear=linear, value=is_flag[:, None].astype(np.float64))
