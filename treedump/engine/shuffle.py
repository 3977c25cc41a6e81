"""What shuffling a group of features does to the sum of each row's leaves, for many groups at once.

`detours.py` has the kernel and defines the terms.
"""

from collections.abc import Sequence

import numpy as np

from treedump.engine.detours import BLOCK, DetourScratch, ShuffledTrees, add_shuffled
from treedump.engine.predict import Predictor
from treedump.engine.rows import Rows
from treedump.engine.simd import WIDTH, aligned
from treedump.engine.threads import map_blocks
from treedump.schema import Floats, Ints

MOST_REPEATS = WIDTH
"""In one walk, since a set of repeats is a byte."""
MOST_GROUPS = 2**10
_PAIRS_PER_TASK = 2**17
"""(Row, tree) pairs: some milliseconds of work."""
_MOST_SCRATCH = 2**23
"""The most numbers that one thread keeps as scratch space."""


def most_groups(width: int) -> int:
    """How many groups one walk may take, for leaves with this many values. Each needs scratch space."""
    return min(max(_MOST_SCRATCH // (BLOCK * WIDTH * width), 1), MOST_GROUPS)


def shuffled_sums(
    predictor: Predictor, forest: ShuffledTrees, rows: Rows, groups: Sequence[Ints], donors: Ints
) -> tuple[Floats, Floats]:
    """The sums of leaves, of shape (outputs, rows), and their changes, (groups, repeats, outputs, rows).

    `groups` are sets of used features that do not overlap. `donors` has the shape (repeats, rows).
    """
    assert len(groups) <= MOST_GROUPS
    assert len(donors) <= MOST_REPEATS
    trees, packed = predictor.trees, predictor.packed
    group_of_feature = np.full(trees.used_features.max(initial=0) + 2, -1, dtype=np.int32)
    for position, features in enumerate(groups):
        group_of_feature[features] = position
    # Only the entries of the trees that are walked are set, or read.
    nodes = slice(forest.roots[0], trees.offsets[trees.tree[forest.roots[-1]] + 1])
    group = np.empty(trees.n_nodes, dtype=np.int32)
    group[nodes] = group_of_feature[trees.feature[nodes]]

    sums = np.zeros((forest.n_outputs, len(rows)))
    changes = np.zeros((len(groups), len(donors), *sums.shape))
    n_cases = len(groups) * BLOCK
    matrix, columns = packed.matrix(rows), rows.positions(trees.used_features)
    order, n_lanes = np.argsort(forest.output, kind="stable"), (1 + len(donors)) * BLOCK
    # A row and repeat have at most one detour for each group on the path.
    most_detours = n_lanes * (min(len(trees.levels), len(groups)) + 1)

    def add_block(start: int, stop: int) -> None:
        sources = np.vstack([np.arange(start, stop), donors[:, start:stop]]).T.ravel()
        scratch = DetourScratch(
            keys=np.empty(packed.n_slots * n_lanes + WIDTH, dtype=packed.nodes.dtype),
            own_keys=np.empty(packed.n_slots * BLOCK, dtype=packed.nodes.dtype),
            at=np.empty(BLOCK, dtype=np.uint32),
            waiting=np.empty(BLOCK, dtype=np.uint32),
            turned=np.zeros(n_cases, dtype=np.uint8),
            detours=np.empty(2 * most_detours, dtype=np.uint64),
            arrived=np.empty(most_detours, dtype=np.uint64),
            changes=aligned(forest.leaf_values.shape[1] * n_cases * WIDTH),
        )
        scratch.changes[:] = 0
        own = matrix.take(sources, axis=0)
        add_shuffled(packed[:], forest[:], order, group, own, columns, start, scratch[:], sums, changes)

    task_blocks = _PAIRS_PER_TASK // (len(forest.roots) + matrix.shape[1]) // BLOCK
    map_blocks(add_block, len(rows), max(task_blocks, 1) * BLOCK)
    return sums, changes
