"""Write the difference of two models, A - B, as a list of terms. A term is one output of one tree."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.solver.cell_trees import CellTrees, cell_trees
from treedump.solver.constancy import Terms
from treedump.solver.normal_form import NormalForm
from treedump.space.grid import Grid


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference:
    """The first model's terms, and then the second's with their signs turned. The arrays are per term."""

    trees: CellTrees
    terms: Terms
    is_second: Flags
    tree: Ints
    """Its tree, counted through both models."""
    output: Ints
    """The raw output that it adds to."""
    vote: Floats
    """Its tree's weight in a median."""
    has_one_value: Flags
    """All its leaves are equal."""


def difference_of(grid: Grid, forms: tuple[NormalForm, NormalForm]) -> Difference:
    """The terms of the grid's first model less its second, from their normal forms."""
    (a, b), (first, second) = (model.trees for model in grid.models), forms
    widths = np.repeat([form.value.shape[1] for form in forms], [len(a), len(b)])
    tree = np.repeat(np.arange(len(widths)), widths)
    is_second, within_leaf = tree >= len(a), np.arange(len(tree)) - tree.searchsorted(tree)
    roots = np.append(a.roots, b.roots + a.n_nodes).astype(np.int64)
    # The second model's values follow the first's, and its nodes are numbered on from the first's.
    terms = Terms(
        root=roots[tree],
        depth=np.append(a.depth[a.offsets[1:] - 1], b.depth[b.offsets[1:] - 1])[tree].astype(np.int64),
        n_nodes=np.append(np.diff(a.offsets), np.diff(b.offsets))[tree].astype(np.int64),
        start=within_leaf + np.where(is_second, first.value.size - a.n_nodes * widths[tree], 0),
        stride=widths[tree],
        values=np.append(first.value, -second.value),
        formula=np.append(_formulas(grid, 0, first), -_formulas(grid, 1, second)),
    )
    has_one_value = []
    for own, form in zip((a, b), forms, strict=True):
        leaves, starts = form.value[own.leaves], own.leaves.searchsorted(own.roots)
        lowest, highest = np.minimum.reduceat(leaves, starts), np.maximum.reduceat(leaves, starts)
        has_one_value.append((lowest == highest).ravel())
    has_formula = np.logical_or.reduceat(terms.formula != 0, roots)[tree]
    return Difference(
        trees=cell_trees(grid),
        terms=terms,
        is_second=is_second,
        tree=tree,
        output=np.append(first.output, second.output)[tree] + within_leaf,
        vote=np.append(first.vote, second.vote)[tree],
        has_one_value=np.concatenate(has_one_value) & ~has_formula,
    )


def _formulas(grid: Grid, side: int, form: NormalForm) -> Ints:
    """Per node: a digest of what a linear leaf adds to its plain value, and of how it reads its inputs; or 0.

    Two linear leaves cancel if their digests are equal.
    """
    trees = form.trees
    formulas = np.zeros(trees.n_nodes, dtype=np.int64)
    if trees.linear is None or trees.linear_model is None:
        return formulas
    how = {
        one.feature: (slot, one.domain.categories, one.domain.marker, one.domain.fill)
        for slot, one in grid.readings(side).items()
    }
    for leaf in np.flatnonzero(trees.linear_model >= 0):
        index, scale = trees.linear_model[leaf], form.scale[trees.tree[leaf]]
        span = slice(*trees.linear.offsets[index : index + 2])
        slopes = [
            (np.float32(scale * slope), how[feature])
            for feature, slope in zip(trees.linear.feature[span], trees.linear.coefficient[span], strict=True)
        ]
        if slopes:
            intercept = np.float32(scale * (trees.linear.constant[index] - trees.value[leaf, 0]))
            text = repr((trees.precision, intercept, sorted(slopes, key=repr)))
            formulas[leaf] = int.from_bytes(blake2b(text.encode(), digest_size=7).digest())
    return formulas
