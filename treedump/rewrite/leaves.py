"""Rewrites of the leaves that keep every score: for targets that only add up trees with one value a leaf."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.schema import Floats, Ints, LinkName, Outputs, Trees, build_trees, link_steps, rebuild_trees
from treedump.schema.arrays import index_within, offsets_of, spans
from treedump.schema.build import taken, tree_arguments
from treedump.schema.describe import step_names
from treedump.schema.node_values import node_means, tree_scales
from treedump.schema.outputs import PlainLink


class FoldedLink(NamedTuple):
    """The link's scores are `rest(factor * raw + shift)`, and `rest` scales no raw output."""

    factor: float
    shift: float
    rest: PlainLink


def fold_link(link: PlainLink) -> FoldedLink:
    """Move as much of a link as can be moved into the raw outputs, and so into the leaves and the base."""
    if link.name == "isolation":  # -2 ** -m is -exp(-log(2) * m).
        link = PlainLink("exp", -math.log(2) * link.scale, -link.score_scale)
    name, scale, score_scale = link
    if name == "identity":
        return FoldedLink(scale * score_scale, 0.0, PlainLink(name))
    if name == "exp" and score_scale:
        return FoldedLink(
            scale, math.log(abs(score_scale)), PlainLink(name, 1.0, math.copysign(1, score_scale))
        )
    return FoldedLink(scale, 0.0, PlainLink(name, 1.0, score_scale))


def both_bases(base: Floats, link: LinkName) -> Floats:
    """The bases of two classes, from the second's. The first class has the second's leaves, negated.

    It scores 1 - m under the identity, and 1 - sigmoid(m), which is sigmoid(-m), under a sigmoid.
    """
    return np.append(1 - base if link == "identity" else -base, base)


def link_of(outputs: Outputs) -> PlainLink:
    """The one scaled link that the output steps amount to. Refuses steps that do more."""
    if outputs.plain_link is None:
        steps = ", ".join(step_names(outputs.steps))
        raise UnsupportedError(
            f"its scores come from several steps after the trees ({steps}), as in a calibration or a stack, "
            "and the format holds only one link function"
        )
    return outputs.plain_link


def require_plain_leaves(model: Model) -> None:
    """Refuse a model whose leaves are linear models."""
    if model.trees.linear is not None:
        raise UnsupportedError("its leaves are linear models")


def summed(model: Model) -> Model:
    """Fold the weights, the averaging and the scales into the leaves, so that the trees just add up."""
    trees, outputs = model.trees, model.outputs
    if not outputs.is_additive:
        raise UnsupportedError(
            f"it takes the {outputs.aggregation} of its trees, and the format can only add them"
        )
    factor, shift, rest = fold_link(link_of(outputs))
    trees = _transformed(trees, scale=factor * tree_scales(trees, outputs), shift=np.zeros((len(trees), 1)))
    outputs = replace(outputs, base=factor * outputs.base + shift, aggregation="sum", steps=link_steps(*rest))
    return model.with_trees(replace(trees, weight=np.ones(len(trees))), outputs=outputs)


def with_both_classes(model: Model) -> Model:
    """Give the first class an output of its own, where a lone output is the second class's probability."""
    trees, outputs = model.trees, model.outputs
    if not outputs.is_binary or not outputs.has_link("identity"):
        return model
    outputs = replace(outputs, base=both_bases(outputs.base, "identity"))
    return model.with_trees(replace(trees, value=trees.value * [-1, 1]), outputs=outputs)


def second_shares(trees: Trees) -> Trees | None:
    """The trees with only the second class's share in each leaf, for a plain forest of two classes.

    None unless each leaf's two values add up to 1 and no tree is weighted.
    """
    if trees.width != 2 or trees.linear is not None or trees.output.any() or (trees.weight != 1).any():
        return None
    is_whole = np.allclose(trees.value[trees.leaves].sum(axis=1), 1, rtol=0, atol=1e-14)
    return replace(trees, value=trees.value[:, 1:].copy()) if is_whole else None


def in_rounds(model: Model) -> Model:
    """Lay out a summed model as boosters do: tree i has scalar leaves and feeds output i mod K.

    An output with fewer trees than the others is padded with trees that are a single leaf of 0.
    """
    trees, n_outputs = model.trees, model.outputs.count
    fed = trees.fed_outputs.ravel()
    by_output, counts = np.argsort(fed, kind="stable"), np.bincount(fed, minlength=n_outputs)
    layout = np.full((counts.max(), n_outputs), -1)
    layout[index_within(counts), fed[by_output]] = by_output
    is_padding = layout.ravel() < 0
    tree, position = np.divmod(np.where(is_padding, 0, layout.ravel()), trees.width)
    sizes = np.where(is_padding, 1, np.diff(trees.offsets)[tree])
    nodes = spans(trees.roots[tree], sizes)

    arguments = taken(tree_arguments(trees) | {"value": None, "class_shares": None}, nodes, tree)
    arguments |= {"sizes": sizes, "value": trees.value[nodes, np.repeat(position, sizes)]}
    arguments["round"], arguments["output"] = np.divmod(np.arange(len(tree)), n_outputs)
    padding = offsets_of(sizes)[:-1][is_padding]
    arguments["left"][padding], arguments["value"][padding] = -1, 0
    if trees.linear is not None:
        arguments["linear_model"][padding] = -1
    if trees.gain is not None:
        # The copies of a tree with vector leaves share its gain, so that total gains stay as they were.
        arguments["gain"] /= trees.width
    return model.with_trees(build_trees(**arguments))


def base_in_first_round(model: Model) -> Model:
    """Move the base of a model that is `in_rounds` into the leaves of each output's first tree."""
    trees, outputs = model.trees, model.outputs
    shift = np.zeros((len(trees), 1))
    shift[: outputs.count, 0] = outputs.base
    trees = _transformed(trees, scale=np.ones_like(shift), shift=shift)
    return model.with_trees(trees, outputs=replace(outputs, base=np.zeros(outputs.count)))


def averaged(model: Model) -> Model:
    """Turn a summed model into a plain forest: the mean of trees whose leaves hold every output."""
    trees, outputs = model.trees, model.outputs
    value = np.zeros((trees.n_nodes, outputs.count))
    np.put_along_axis(value, trees.fed_outputs[trees.tree], trees.value, axis=1)
    trees = rebuild_trees(trees, value=len(trees) * value + outputs.base, output=None)
    return model.with_trees(trees, outputs=replace(outputs, base=np.zeros(outputs.count), aggregation="mean"))


def node_values(trees: Trees) -> Floats:
    """A value for every node, as libraries keep for display: the mean of the leaves under it."""
    return node_means(trees, np.ones(trees.n_nodes) if trees.cover is None else trees.cover)


def row_counts(model: Model) -> Ints | None:
    """Each node's count of rows, for a format that wants one; None if the model has only hessians.

    Whole-number weights are rows too, counted as often as they were drawn, and SHAP values rest on them.
    """
    trees = model.trees
    row_covers = None if model.training.cover_unit == "hessian" else trees.cover
    for counts in (row_covers, trees.count):
        if (
            counts is not None
            and (counts == np.round(counts)).all()
            and 0 <= counts.min() <= counts.max() < 2**31
        ):
            return counts.astype(np.int32)
    return None


def _transformed(trees: Trees, *, scale: Floats, shift: Floats) -> Trees:
    """Multiply the leaves of each tree by its row of `scale`, and then add its row of `shift`."""
    linear = trees.linear and trees.linear.scaled(scale[trees.linear_tree, 0], shift[trees.linear_tree, 0])
    return replace(trees, value=trees.value * scale[trees.tree] + shift[trees.tree], linear=linear)
