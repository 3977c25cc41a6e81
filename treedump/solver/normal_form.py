"""Bring two models to one form, in which equal trees mean equal scores.

Libraries put the same numbers in different places: one averages its trees and another has divided the leaves,
one scales before the link and another has scaled the leaves, one scores two classes with one output and
another with two. The normal form puts all of that into the leaves.
"""

from dataclasses import dataclass, fields, is_dataclass, replace

import numpy as np

from treedump.model import Model
from treedump.rewrite.combine.merge import as_one_ensemble
from treedump.rewrite.leaves import both_bases, fold_link
from treedump.schema import Floats, Ints, Trees, link_steps
from treedump.schema.node_values import tree_scales
from treedump.schema.outputs import Outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalForm:
    """A model whose weights, averaging and scales are in its leaves, as far as they can be."""

    trees: Trees
    """The model's own nodes. The weights of its members are in the leaves."""
    outputs: Outputs
    value: Floats
    """Shape (nodes, width): the leaf values, with all weights and scales in them."""
    output: Ints
    """Per tree: the first raw output that it feeds."""
    scale: Floats
    """Per tree: what its leaves were multiplied by."""
    vote: Floats
    """Per tree: its weight in a median; otherwise 1."""
    members: tuple[object, ...] = ()
    """What the members of a "mixed" model aggregate, and how."""

    @property
    def outline(self) -> tuple[object, ...]:
        """What two forms must share, by `are_equal`, before their trees are worth comparing."""
        outputs, link = self.outputs, self.outputs.plain_link
        steps = (link.name, np.float32(link.scale), np.float32(link.score_scale)) if link else outputs.steps
        return outputs.aggregation, outputs.count, steps, self.members


def are_equal(one: object, other: object) -> bool:
    """Whether two pieces of frozen data are equal, though they may hold arrays, as output steps do."""
    if is_dataclass(one):
        names = [field.name for field in fields(one) if field.compare]
        return type(one) is type(other) and all(
            are_equal(getattr(one, at), getattr(other, at)) for at in names
        )
    if isinstance(one, dict):
        return isinstance(other, dict) and are_equal(tuple(one.items()), tuple(other.items()))
    if isinstance(one, tuple):
        return isinstance(other, tuple) and len(one) == len(other) and all(map(are_equal, one, other))
    if isinstance(one, np.ndarray | float):
        return isinstance(other, np.ndarray | float | int) and np.array_equal(one, other, equal_nan=True)
    return bool(one == other)


def normal_forms(a: Model, b: Model) -> tuple[NormalForm, NormalForm]:
    """The normal form of each model, with as many raw outputs on both sides if that can be arranged."""
    a, b = as_one_ensemble(a), as_one_ensemble(b)
    first, second = _normal_form(a), _normal_form(b)
    if a.trees.linear is not None or b.trees.linear is not None:
        return first, second
    if a.outputs.is_binary and b.outputs.count == 2:
        return _reconcile(first, second, b.trees)
    if b.outputs.is_binary and a.outputs.count == 2:
        return _reconcile(second, first, a.trees)[::-1]
    return first, second


def _normal_form(model: Model) -> NormalForm:
    trees, outputs = model.trees, model.outputs
    scales = tree_scales(trees, outputs)
    if outputs.is_additive:
        outputs = replace(outputs, aggregation="sum")
        if outputs.plain_link is not None:
            factor, shift, rest = fold_link(outputs.plain_link)
            outputs = replace(outputs, base=factor * outputs.base + shift, steps=link_steps(*rest))
            scales = factor * scales
    members = [(one.outputs.aggregation, one.outputs.base, one.trees.weight) for one in model.members]
    return NormalForm(
        trees=trees,
        outputs=outputs,
        value=_plain_values(trees) * scales[trees.tree],
        output=trees.output,
        scale=scales[:, 0],
        vote=trees.weight if outputs.aggregation in ("median", "mixed") else np.ones(len(trees)),
        members=(outputs.base, *members) if outputs.aggregation == "mixed" else (),
    )


def _plain_values(trees: Trees) -> Floats:
    """The leaf values, where a linear leaf that reads no feature has its constant, which it always gives."""
    if trees.linear is None or trees.linear_model is None:
        return trees.value
    is_constant = (trees.linear_model >= 0) & (np.diff(trees.linear.offsets)[trees.linear_model] == 0)
    return np.where(is_constant[:, None], trees.linear.constant[trees.linear_model, None], trees.value)


def _reconcile(binary: NormalForm, pair: NormalForm, pair_trees: Trees) -> tuple[NormalForm, NormalForm]:
    """Give both forms the same raw outputs, where `binary` scores two classes with one and `pair`
    with two."""
    link, other = binary.outputs.plain_link, pair.outputs.plain_link
    if (
        not (link and other and binary.outputs.is_additive and pair.outputs.is_additive)
        or link.score_scale != 1
    ):
        return binary, pair
    if (link.name, other.name) == ("sigmoid", "softmax"):
        # A softmax of two outputs is the sigmoid of their difference.
        signs = np.where(pair_trees.fed_outputs == 0, -1, 1)[pair_trees.tree]
        steps = link_steps("sigmoid", score_scale=other.score_scale)
        outputs = replace(pair.outputs, base=np.diff(pair.outputs.base), steps=steps)
        value = (signs * pair.value).sum(axis=1, keepdims=True)
        return binary, replace(pair, outputs=outputs, value=value, output=np.zeros_like(pair.output))
    if link.name in ("identity", "sigmoid"):
        outputs = replace(binary.outputs, base=both_bases(binary.outputs.base, link.name))
        return replace(binary, outputs=outputs, value=binary.value * [-1, 1]), pair
    return binary, pair
