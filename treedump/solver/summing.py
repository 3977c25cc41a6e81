"""Make a `TreeSum` from models' trees: choose the leaf values, and which trees to walk together."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from treedump.engine.leaves import aggregate
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.node_values import tree_scales
from treedump.solver.cell_trees import CellTrees
from treedump.solver.layout import Summands, leaf_table
from treedump.solver.sums import TreeSum
from treedump.space.grid import Grid


def leaf_terms(model: Model, weights: Floats) -> Floats:
    """Per node: what a leaf adds to `weights @ raw`, for raw outputs that add up their trees."""
    trees = model.trees
    scales = weights[trees.fed_outputs] * tree_scales(trees, model.outputs)
    return np.asarray(np.einsum("nw,nw->n", trees.value, scales[trees.tree]))


def sum_of(
    grid: Grid,
    trees: CellTrees,
    values: list[Floats | None],
    constant: float,
    *,
    pairs: Ints | None = None,
    differs: Flags | None = None,
    stop_at: float = -np.inf,
) -> TreeSum:
    """The sum of a constant and the leaves of the grid's models.

    Args:
        values: For each side of the grid, a value per node, or None to leave that side out.
        pairs: Shape (pairs, 2): a tree of the first side and one of the second, to be walked together.
        differs: For a second side that is the first negated, in place of `pairs`: per node, whether the two
            read its feature differently. A branch without such a node cancels, and is not walked.
        stop_at: As in `leaf_table`.
    """
    sides, first = [model.trees for model in grid.models], grid.models[0].trees
    highest, lowest = (_extremes_below(sides, values, extreme) for extreme in (np.maximum, np.minimum))
    roots = np.concatenate(
        [one.roots.astype(np.int64) + side * first.n_nodes for side, one in enumerate(sides)]
    )
    twin, is_needed = np.full(len(highest), -1), np.ones(len(roots), dtype=bool)
    if differs is not None:
        cancels = ~_any_below(first, differs)
        twin[: first.n_nodes][cancels] = np.flatnonzero(cancels) + first.n_nodes
        is_needed = np.tile(~cancels[first.roots], 2)
        pairs = np.repeat(np.flatnonzero(~cancels[first.roots])[:, None], 2, axis=1)

    # A branch whose leaves are all equal is as good as a leaf, and such a tree is part of the constant.
    is_flat = highest == lowest
    constant += float(highest[roots[is_needed & is_flat[roots]]].sum())
    is_needed &= ~is_flat[roots]
    partner = np.full(len(roots), -1)
    if pairs is not None:
        one, other = pairs[:, 0], pairs[:, 1] + len(first)
        are_needed = is_needed[one] & is_needed[other]
        partner[one[are_needed]], is_needed[other[are_needed]] = roots[other[are_needed]], False
    summands = Summands(
        first=roots[is_needed],
        second=partner[is_needed],
        highest=highest,
        twin=twin,
        depth=max(int(one.depth.max()) for one in sides),
        n_leaves=sum(len(one.leaves) for one in sides),
    )
    pruned = trees._replace(left=np.where(is_flat, -1, trees.left))
    return TreeSum(grid, *leaf_table(grid, pruned, summands, stop_at=stop_at), constant)


def _extremes_below(sides: list[Trees], values: list[Floats | None], extreme: np.ufunc) -> Floats:
    """Per node of each side in turn: the highest or lowest leaf under it."""
    pairs = zip(sides, values, strict=True)
    return np.concatenate(
        [
            np.zeros(trees.n_nodes) if own is None else trees.sum_up(own.copy(), extreme)
            for trees, own in pairs
        ]
    )


def _any_below(trees: Trees, flags: Flags) -> Flags:
    """Per node: whether it, or a split under it, is flagged."""
    below = flags.copy()
    for splits in reversed(trees.levels):
        below[splits] |= below[trees.left[splits]] | below[trees.left[splits] + 1]
    return below


def sum_of_two(grid: Grid, trees: CellTrees, both: Floats, constant: float) -> TreeSum:
    """The sum of two different models' leaves, given a value for each node of the one and then the other.

    Trees that look as if they might cancel are walked together: those whose leaves span as much and that
    split as often on each feature, and failing that, those that share one of the two traits. A wrong guess
    costs only time.
    """
    values = _with_like_trees_merged(grid, trees, both.copy())
    first, second = (_traits(grid, side, values[side]) for side in (0, 1))
    pairs: dict[int, int] = {}
    for shared in (slice(0, 2), slice(0, 1), slice(1, 2)):
        waiting, taken = defaultdict(list), set(pairs.values())
        for tree, traits in reversed(second.items()):
            if tree not in taken:
                waiting[traits[shared]].append(tree)
        for tree, traits in first.items():
            if tree not in pairs and waiting[traits[shared]]:
                pairs[tree] = waiting[traits[shared]].pop()
    return sum_of(grid, trees, [*values], constant, pairs=np.array(list(pairs.items()), int).reshape(-1, 2))


def _traits(grid: Grid, side: int, values: Floats) -> dict[int, tuple[str, float]]:
    """For each tree whose leaves differ: their span to five digits, and a checksum of its splits' slots."""
    trees, slots = grid.models[side].trees, grid.node_slots(side)
    spans = (trees.sum_up(values.copy(), np.maximum) - trees.sum_up(values.copy(), np.minimum))[trees.roots]
    checksums = np.add.reduceat(np.where(slots < 0, 0, np.sin(slots + 1.0)), trees.roots).round(8)
    return {tree: (f"{spans[tree]:.4e}", checksums[tree]) for tree in np.flatnonzero(spans).tolist()}


def _with_like_trees_merged(grid: Grid, trees: CellTrees, values: Floats) -> list[Floats]:
    """The two sides' values, where trees with the same splits are added up in the first of them."""
    first, second = (model.trees for model in grid.models)
    starts: dict[bytes, int] = {}
    for start, stop in pairwise(np.append(first.roots, second.offsets + first.n_nodes).tolist()):
        offsets = trees.offsets[start : stop + 1]
        splits = (trees.slot[start:stop], offsets - offsets[0], trees.runs[offsets[0] : offsets[-1]])
        if (earliest := starts.setdefault(b"".join(part.tobytes() for part in splits), start)) != start:
            values[earliest:][: stop - start] += values[start:stop]
            values[start:stop] = 0
    return np.split(values, [first.n_nodes])


def output_sum(grid: Grid, trees: CellTrees, side: int, output: int, sign: int) -> TreeSum:
    """One raw output of one side, times 1 or -1.

    Its trees may be added up, or give a median or an extreme.
    """
    model, first_tree, own_output = grid.models[side], 0, output
    for member in model.member_models:
        if own_output < member.outputs.count:
            break
        first_tree, own_output = first_tree + len(member.trees), own_output - member.outputs.count
    if member.outputs.is_additive:
        return one_side_sum(grid, trees, side, np.where(np.arange(model.outputs.count) == output, sign, 0.0))

    # Every one of the member's trees stays in the table, even a flat one, since each has a say in a median.
    own = member.trees
    first_node = int(model.trees.offsets[first_tree]) + side * grid.models[0].trees.n_nodes
    place_in_leaf = (own_output - own.output[own.tree]).clip(0, own.width - 1)
    values = np.zeros(len(trees.left))
    values[first_node:][: own.n_nodes] = sign * own.value[np.arange(own.n_nodes), place_in_leaf]
    summands = Summands(
        first=own.roots.astype(np.int64) + first_node,
        second=np.full(len(own), -1),
        highest=values,
        twin=np.full(len(values), -1),
        depth=int(own.depth.max()),
        n_leaves=len(own.leaves),
    )

    def combine(by_tree: Floats) -> float:
        leaves = np.broadcast_to(sign * by_tree[None, :, None], (1, len(own), own.width))
        return float(sign * aggregate(leaves, own, member.outputs)[0, own_output])

    return TreeSum(
        grid, *leaf_table(grid, trees, summands), float(sign * model.outputs.base[output]), combine
    )


def one_side_sum(grid: Grid, trees: CellTrees, side: int, weights: Floats, shift: float = 0.0) -> TreeSum:
    """`weights @ raw + shift` for one side's model, whose raw outputs add up their trees."""
    model = grid.models[side]
    values = [leaf_terms(model, weights) if one == side else None for one in range(len(grid.models))]
    return sum_of(grid, trees, values, float(weights @ model.outputs.base + shift))
