"""A linear model as trees, so that it can be a member: each output is a tree of one linear leaf."""

import numpy as np

from treedump.schema import Floats, LinearModels, Trees, build_trees
from treedump.schema.arrays import offsets_of


def linear_trees(coefficients: Floats, constants: Floats, if_missing: float = 0.0) -> Trees:
    """Raw output i is `coefficients[i] @ x + constants[i]`, or `if_missing` where it reads a blank."""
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
        value=np.full(n_outputs, if_missing),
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
