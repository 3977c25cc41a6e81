"""Lay two models out for the search, as the terms of A - B. A term is one output of one tree."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from treedump.schema import Flags, Floats, Ints
from treedump.solver.cell_trees import CellTrees, cell_trees
from treedump.solver.constancy import WalkedSum
from treedump.solver.normal_form import NormalForm
from treedump.space.grid import Grid


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference:
    """The first model's terms, then the second's with their signs turned. The arrays are per term."""

    trees: CellTrees
    terms: WalkedSum
    is_second: Flags
    tree: Ints
    """Counted through both models."""
    output: Ints
    vote: Floats
    has_one_value: Flags


def lay_out(grid: Grid, forms: tuple[NormalForm, NormalForm]) -> Difference:
    (a, b), (first, second) = (model.trees for model in grid.models), forms
    widths = np.repeat([form.value.shape[1] for form in forms], [len(a), len(b)])
    tree = np.repeat(np.arange(len(widths)), widths)
    is_second, within_leaf = tree >= len(a), np.arange(len(tree)) - tree.searchsorted(tree)
    roots = np.append(a.roots, b.roots + a.n_nodes)
    terms = WalkedSum(
        root=roots[tree],
        depth=np.append(a.depth[a.offsets[1:] - 1], b.depth[b.offsets[1:] - 1])[tree].astype(np.int64),
        start=within_leaf + np.where(is_second, first.value.size - a.n_nodes * widths[tree], 0),
        stride=widths[tree],
        values=np.append(first.value, -second.value),
        formula=np.append(_formulas(grid, 0, first), -_formulas(grid, 1, second)),
    )
    has_one_value = []
    for own, form in zip((a, b), forms, strict=True):
        leaves, starts = form.value[own.leaves], own.leaves.searchsorted(own.roots)
        has_one_value.append(
            (np.minimum.reduceat(leaves, starts) == np.maximum.reduceat(leaves, starts)).ravel()
        )
    return Difference(
        trees=cell_trees(grid),
        terms=terms,
        is_second=is_second,
        tree=tree,
        output=np.append(first.output, second.output)[tree] + within_leaf,
        vote=np.append(first.vote, second.vote)[tree],
        has_one_value=np.concatenate(has_one_value)
        & ~np.logical_or.reduceat(terms.formula != 0, roots)[tree],
    )


def _formulas(grid: Grid, side: int, form: NormalForm) -> Ints:
    """Digest what each linear leaf adds to its plain value, with all that decides how it reads its inputs."""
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
