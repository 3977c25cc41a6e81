"""Out of bag: evaluate each tree of a forest on the training rows that its bootstrap left out.

scikit-learn stores the seed of each tree's bootstrap, so those rows can be drawn again.
"""

import numpy as np
from numpy.typing import NDArray

from treedump.data.dataset import Dataset
from treedump.engine.detours import ShuffledTrees
from treedump.engine.rows import Rows
from treedump.engine.shuffle import MOST_GROUPS, shuffled_sums
from treedump.engine.threads import tracked_blocks
from treedump.errors import DataError, NotRecordedError, UnsupportedError
from treedump.metrics.samples import rows_with_target
from treedump.metrics.statistics import routed
from treedump.model import Model
from treedump.schema import Bootstrap, Floats, Ints

_NEEDED = "Out-of-bag measures need exactly the training rows, in their order."
_CHANGES_AT_ONCE = 2**22


def oob_importance(model: Model, data: Dataset, *, seed: int = 0) -> Floats:
    """For each feature, Breiman's rise in a tree's error when it is shuffled among the tree's unseen rows.

    The error is the share of wrong labels, or the mean squared error, and the rise is averaged over the
    trees. `data` must be the training rows.
    """
    require_bootstrap(model)
    rows, answers, _ = rows_with_target(model, data)
    drawn, trees = drawn_rows(model, rows), model.trees
    # With its own number as each leaf's value, a change in the sum tells which leaf a row has moved to.
    numbers = np.arange(trees.n_nodes, dtype=np.float64)[:, None]
    leaf_answers = _leaf_answers(model)

    def rises(tree: int, _: int) -> tuple[Ints, Floats] | None:
        unseen = np.flatnonzero(np.unpackbits(drawn[tree], count=len(rows), bitorder="little") == 0)
        if not len(unseen):
            return None
        donors = np.random.default_rng([seed, tree]).permutation(len(unseen))[None]
        return _rises(model, tree, numbers, leaf_answers, rows[unseen], answers[unseen], donors)

    totals, n_evaluated = np.zeros(model.features.count), 0
    for features, found in filter(None, tracked_blocks(rises, len(trees), 1, "Shuffling out of bag")):
        totals[features] += found
        n_evaluated += 1
    if not n_evaluated:
        raise DataError(f"{model.provenance.source}: every tree saw every row, so none is out of bag.")
    return totals / n_evaluated


def require_bootstrap(model: Model) -> None:
    """Refuse a model whose file does not say which rows each tree drew."""
    model.require("score")
    if model.members or model.features.derived:
        raise UnsupportedError(
            f"{model.provenance.source}: out-of-bag measures need a single forest that splits on the input "
            "features. Use permutation importance on rows that training did not see."
        )
    if model.training.bootstrap is None or model.trees.seed is None or model.trees.count is None:
        raise NotRecordedError(
            f"{model.provenance.source}: the file does not record which rows each tree drew, as a random "
            "forest with bootstrap=True does. Use permutation importance on rows that training did not see."
        )


def drawn_rows(model: Model, rows: Rows) -> NDArray[np.uint8]:
    """Shape (trees, rows / 8): as little-endian bits, the rows that each tree drew.

    Refuses rows that do not reach every leaf in just the numbers that the file records.
    """
    trees, bootstrap, source = model.trees, model.training.bootstrap, model.provenance.source
    assert bootstrap is not None
    assert trees.seed is not None
    assert trees.count is not None
    n_trained = bootstrap.n_rows if bootstrap.weights is None else len(bootstrap.weights)
    if n_trained not in (None, len(rows)):
        raise DataError(
            f"{source} was trained on {n_trained:,} rows, and {len(rows):,} were given. {_NEEDED}"
        )
    drawn = np.stack([_draw(seed, bootstrap, len(rows)) for seed in trees.seed.tolist()])
    counts = np.zeros(trees.n_nodes)
    for stretch, leaves in routed(model, rows):
        bits = np.unpackbits(drawn[:, stretch.start // 8 :], axis=1, count=len(leaves), bitorder="little")
        counts += np.bincount(leaves[bits.T.view(bool)], minlength=trees.n_nodes)
    if len(wrong := trees.leaves[counts[trees.leaves] != trees.count[trees.leaves]]):
        leaf = wrong[0]
        raise DataError(
            f"{source}: these are not its training rows. {counts[leaf]:,.0f} of those that tree "
            f"{trees.tree[leaf]} drew reach its node {trees.file_id[leaf]}, but {trees.count[leaf]:,.0f} did "
            f"in training. {_NEEDED}"
        )
    return drawn


def _draw(seed: int, bootstrap: Bootstrap, n_rows: int) -> NDArray[np.uint8]:
    """One tree's bootstrap, drawn as scikit-learn draws it, with a bit for each row."""
    generator = np.random.RandomState(seed)
    n_draws = bootstrap.n_draws or max(round(n_rows * bootstrap.fraction), 1)
    is_drawn = np.zeros(n_rows, dtype=bool)
    if bootstrap.weights is None:
        is_drawn[generator.randint(0, n_rows, n_draws)] = True
    else:
        is_drawn[generator.choice(n_rows, n_draws, p=bootstrap.weights / bootstrap.weights.sum())] = True
    return np.packbits(is_drawn, bitorder="little")


def _leaf_answers(model: Model) -> Floats | Ints:
    """Shape (nodes, targets): what a tree alone answers at each leaf, in the terms of `read_target`."""
    raw = model.trees.value + model.outputs.base
    scores = model.outputs.scores(raw)
    return model.outputs.winners(scores) if model.outputs.classes else scores


def _rises(
    model: Model,
    tree: int,
    numbers: Floats,
    leaf_answers: Floats | Ints,
    rows: Rows,
    answers: Floats,
    donors: Ints,
) -> tuple[Ints, Floats]:
    """The features that one tree uses, and how much its mean error on the rows rises with each shuffled."""
    trees = model.trees
    nodes = slice(trees.offsets[tree], trees.offsets[tree + 1])
    features = np.unique(trees.feature[nodes])[1:]  # The first is the leaves' -1.
    forest = ShuffledTrees(
        trees.roots[tree : tree + 1], np.zeros(1, dtype=np.int32), numbers, np.empty((0, 0), np.uint8), 1
    )

    def errors(leaves: Floats, row: Ints) -> Floats:
        gaps = leaf_answers[leaves.astype(np.intp)] - answers[row]
        return np.asarray((gaps != 0 if model.outputs.classes else gaps * gaps).mean(axis=1))

    rises, size = np.zeros(len(features)), min(max(_CHANGES_AT_ONCE // len(rows), 1), MOST_GROUPS)
    for first in range(0, len(features), size):
        groups = list(features[first : first + size, None])
        sums, changes = shuffled_sums(model.predictor, forest, rows, groups, donors)
        group, row = np.nonzero(changes[:, 0, 0])
        before = sums[0, row]
        rise = errors(before + changes[group, 0, 0, row], row) - errors(before, row)
        rises += np.bincount(first + group, rise, minlength=len(features))
    return features, rises / len(rows)
