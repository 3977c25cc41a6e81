"""Score shuffled rows quickly, for a model whose raw outputs are sums or means of constant leaves.

There are two routes to the sums of a shuffle. One predicts the shuffled rows. The other, `engine/detours.py`,
finds what many shuffles change in one walk through the trees. Both add up leaves that are rounded to a grid
on which no sum is rounded, so they give the same bits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from treedump.engine.compiled import commit_to_compiling, fits_uncompiled
from treedump.engine.detours import ShuffledTrees
from treedump.engine.predict import Predictor
from treedump.engine.routing import route_blocks
from treedump.engine.rows import Rows
from treedump.engine.shuffle import MOST_REPEATS, most_groups, shuffled_sums
from treedump.metrics.permutation.rescoring import Shuffle
from treedump.model import Model
from treedump.schema import Floats, Ints, Outputs, Trees
from treedump.schema.node_values import divisors

_CHANGES_AT_ONCE = 2**24
_COPIED_AT_ONCE = 2**22
_SCORES_IN_CACHE = 2**15
_PREDICTED_AT_ONCE = 32
"""Shuffles, for the threads to share."""
_COARSEST_GRID = 2.0**-16
"""As a share of a typical leaf."""
_MASKED_NODES = 512
"""Prediction is far quicker in trees up to this size, which its masks cover whole."""


class SumScorer:
    """A `ShuffleScorer` for a model for which `can_sum` holds.

    With `drawn`, from `oob.drawn_rows`, each row is scored only by the trees that did not draw it.
    """

    def __init__(self, model: Model, rows: Rows, drawn: Ints | None = None) -> None:
        trees, outputs = model.trees, model.outputs
        self._model, self._rows, self._is_out_of_bag = model, rows, drawn is not None
        skips = np.empty((0, 0), dtype=np.uint8) if drawn is None else drawn
        self._forest = ShuffledTrees(trees.roots, trees.output, _on_grid(trees), skips, outputs.count)
        weights = _total_weights(model, len(rows), drawn)
        self.n_unscored = 0 if drawn is None else int(np.count_nonzero(weights == 0))
        """How many rows every tree drew."""
        self._divisors = np.broadcast_to(np.where(weights > 0, weights, 1), (outputs.count, len(rows)))
        if drawn is None:
            self.baseline = model.predict(rows)
            self.unshuffled = self._scores(self._grid_predictor.raw(rows).T)
        else:
            unrounded = self._forest._replace(leaf_values=_weighted_leaves(trees))
            self.baseline = self._scores(self._walked_sums(unrounded))
            self.unshuffled = self._scores(self._walked_sums(self._forest))

    def shuffles(self, groups: Sequence[Ints], donors: Ints) -> Iterator[list[Shuffle]]:
        """Every shuffle, by the quicker route."""
        room = max(_CHANGES_AT_ONCE // self._divisors.size, 1)
        n_repeats = min(len(donors), MOST_REPEATS, room)
        n_groups = min(room // n_repeats, most_groups(self._model.trees.width), len(groups))
        if self._is_out_of_bag:  # Only a walk can leave out the rows that a tree drew.
            return self._by_walking(groups, donors, n_groups, n_repeats)
        seconds = len(groups) * len(donors) * self._grid_predictor.uncompiled_seconds(len(self._rows))
        if not fits_uncompiled(route_blocks, seconds):
            if self._is_walk_quicker(n_groups, n_repeats):
                return self._by_walking(groups, donors, n_groups, n_repeats)
            commit_to_compiling(route_blocks)
        every = [
            Shuffle(position, repeat, partial(self._predicted, group, donor))
            for position, group in enumerate(groups)
            for repeat, donor in enumerate(donors)
        ]
        return (every[at : at + _PREDICTED_AT_ONCE] for at in range(0, len(every), _PREDICTED_AT_ONCE))

    def _is_walk_quicker(self, n_groups: int, n_repeats: int) -> bool:
        """Whether one walk for this many groups and repeats beats predicting each of their shuffles."""
        # Rough nanoseconds for one row, as measured on the benchmark's models.
        trees, n_columns = self._model.trees, len(self._rows.features)
        predicting_tree, walking_tree = (1, 100) if trees.n_nodes <= _MASKED_NODES * len(trees) else (25, 400)
        prediction = n_columns + len(trees) * (predicting_tree + (trees.width - 1) / 3)
        walk = 2 * (1 + n_repeats) * n_columns + len(trees) * (walking_tree + 10 * (trees.width - 1))
        storing_changes = 5 * self._forest.n_outputs
        return walk < n_groups * n_repeats * (prediction - storing_changes)

    @cached_property
    def _grid_predictor(self) -> Predictor:
        """Its raw outputs are the plain sums of the rounded leaves."""
        trees = self._model.trees
        rounded = replace(trees, value=self._forest.leaf_values, weight=np.ones(len(trees)))
        return Predictor(rounded, Outputs(base=np.zeros(self._forest.n_outputs)))

    def _predicted(self, group: Ints, donor: Ints) -> Floats:
        rows, columns = self._rows, self._rows.positions(group)
        block, sums = max(_COPIED_AT_ONCE // len(rows.features), 1), []
        for own in (slice(start, start + block) for start in range(0, len(rows), block)):
            values = rows.values[own].copy()
            values[:, columns] = rows.values[donor[own, None], columns]
            sums.append(self._grid_predictor.raw(Rows(values, rows.features)))
        return self._scores((sums[0] if len(sums) == 1 else np.concatenate(sums)).T)

    def _by_walking(
        self, groups: Sequence[Ints], donors: Ints, n_groups: int, n_repeats: int
    ) -> Iterator[list[Shuffle]]:
        for chosen in _disjoint_runs(groups, n_groups):
            for first in range(0, len(donors), n_repeats):
                together, some = [groups[one] for one in chosen], donors[first : first + n_repeats]
                sums, changes = shuffled_sums(self._model.predictor, self._forest, self._rows, together, some)
                yield [
                    Shuffle(position, first + repeat, partial(self._scores, sums, change))
                    for position, of_group in zip(chosen, changes, strict=True)
                    for repeat, change in enumerate(of_group)
                ]

    def _walked_sums(self, forest: ShuffledTrees) -> Floats:
        no_donors = np.empty((0, len(self._rows)), dtype=np.intp)
        return shuffled_sums(self._model.predictor, forest, self._rows, [], no_donors)[0]

    def _scores(self, sums: Floats, changes: Floats | None = None) -> Floats:
        """Shape (rows, scores), from sums by output and row. Columns are contiguous, as AUC reads them."""
        outputs, n_rows = self._model.outputs, len(self._rows)
        scores = np.empty((n_rows, len(outputs.score_names)), order="F")
        # No block has a single row, whose classes NumPy would add up in another order than the others'.
        n_blocks = max(min(sums.size // _SCORES_IN_CACHE, n_rows // 2), 1)
        for start, stop in pairwise(n_rows * block // n_blocks for block in range(n_blocks + 1)):
            raw = np.add(sums[:, start:stop], 0.0 if changes is None else changes[:, start:stop], order="C")
            if outputs.aggregation == "mean":
                raw /= self._divisors[:, start:stop]
            raw += outputs.base[:, None]
            scores[start:stop] = outputs.scores(raw.T)
        return scores


def can_sum(model: Model) -> bool:
    """Whether `SumScorer` is exact for the model."""
    trees = model.trees
    reads_derived = (trees.used_features >= model.features.count).any()
    return model.outputs.is_additive and trees.linear is None and not reads_derived and _fits_grid(trees)


def _total_weights(model: Model, n_rows: int, drawn: Ints | None) -> Floats:
    """What a mean divides the sums by: a column with a number for each output or, out of bag, one per row."""
    if drawn is None or model.outputs.aggregation != "mean":
        return divisors(model.trees, model.outputs)[:, None]
    weights = np.zeros(n_rows)
    for weight, bits in zip(model.trees.weight, drawn, strict=True):
        weights += weight * np.unpackbits(~bits, count=n_rows, bitorder="little")
    return weights


def _disjoint_runs(groups: Sequence[Ints], most: int) -> Iterator[list[int]]:
    """The groups' positions, in runs of at most `most` that share no feature."""
    run: list[int] = []
    taken: set[int] = set()
    for position, group in enumerate(groups):
        if len(run) == most or not taken.isdisjoint(group.tolist()):
            yield run
            run, taken = [], set()
        run.append(position)
        taken.update(group.tolist())
    if run:
        yield run


def _weighted_leaves(trees: Trees) -> Floats:
    """Shape (nodes, width): each leaf times its tree's weight, and 0 at the splits."""
    return np.where(trees.left[:, None] < 0, trees.value, 0) * trees.weight[trees.tree, None]


def _grid(trees: Trees, sizes: Floats) -> float:
    """The finest power of two whose multiples add up exactly, for weighted leaves of these sizes."""
    largest_sum = np.maximum.reduceat(sizes.ravel(), trees.roots * trees.width).sum()
    # A change is the difference of two sums. A further factor of 2 leaves room for the leaves' rounding.
    return float(np.spacing(4 * largest_sum))


def _on_grid(trees: Trees) -> Floats:
    """The weighted leaves, rounded so that no sum of them is rounded.

    Otherwise, a row that a shuffle moves to another row's leaves would miss its score by a last digit, on
    the side that it came from, and AUC would count that as skill.
    """
    values = _weighted_leaves(trees)
    grid = _grid(trees, np.abs(values))
    return np.asarray(np.rint(values / grid) * grid)


def _fits_grid(trees: Trees) -> bool:
    """False where a few leaves are so large that the grid would blur most of the others."""
    sizes = np.abs(_weighted_leaves(trees))
    n_sharp = np.count_nonzero(sizes * _COARSEST_GRID >= _grid(trees, sizes))
    return bool(2 * n_sharp >= np.count_nonzero(sizes))
