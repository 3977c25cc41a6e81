"""Bring two models' outputs to one form, in which equal trees mean equal scores."""

from dataclasses import dataclass, replace
from math import copysign, log

import numpy as np

from treedump.model import Model
from treedump.schema import Aggregation, Floats, Ints, LinkName, Trees
from treedump.schema.node_values import tree_scales


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalForm:
    """score = score_scale * link(link_scale * (base + aggregation(terms))), for each output.

    A term is one column of one tree's leaves, times a scale. In an additive model, weights and averaging
    are in those scales, and so are the link's own wherever the link allows it.
    """

    aggregation: Aggregation
    link: LinkName
    link_scale: float
    score_scale: float
    base: Floats
    value: Floats
    """Shape (nodes, width)."""

    # One entry per term.
    tree: Ints
    column: Ints
    output: Ints
    scale: Floats
    vote: Floats
    """The term's weight in a median; otherwise 1."""

    @property
    def outline(self) -> tuple[object, ...]:
        """What two forms must share before their trees are worth comparing."""
        scales = np.float32(self.link_scale), np.float32(self.score_scale)
        return (self.aggregation, self.link, len(self.base), *scales)


def normal_forms(a: Model, b: Model) -> tuple[NormalForm, NormalForm]:
    first, second = _normal_form(a), _normal_form(b)
    if a.outputs.is_binary and b.outputs.count == 2:
        return _reconcile(first, second)
    if b.outputs.is_binary and a.outputs.count == 2:
        return _reconcile(second, first)[::-1]
    return first, second


def _normal_form(model: Model) -> NormalForm:
    trees, outputs = model.trees, model.outputs
    tree, column = np.divmod(np.arange(len(trees) * trees.width), trees.width)
    form = NormalForm(
        aggregation=outputs.aggregation,
        link=outputs.link,
        link_scale=outputs.link_scale,
        score_scale=outputs.score_scale,
        base=outputs.base.astype(np.float64),
        value=_plain_values(trees),
        tree=tree,
        column=column,
        output=trees.output[tree] + column,
        scale=tree_scales(trees, outputs).ravel(),
        vote=np.ones(len(tree)),
    )
    if outputs.is_additive:
        return _fold_scales(replace(form, aggregation="sum"))
    if outputs.aggregation == "median":
        return replace(form, vote=trees.weight[tree])
    return form


def _plain_values(trees: Trees) -> Floats:
    """A linear leaf that reads no feature always gives its constant."""
    if trees.linear is None or trees.linear_model is None:
        return trees.value
    is_constant = (trees.linear_model >= 0) & (np.diff(trees.linear.offsets)[trees.linear_model] == 0)
    return np.where(is_constant[:, None], trees.linear.constant[trees.linear_model, None], trees.value)


def _fold_scales(form: NormalForm) -> NormalForm:
    if form.link == "isolation":  # -2 ** -m is -exp(-log(2) * m).
        form = replace(form, link="exp", link_scale=-log(2) * form.link_scale, score_scale=-form.score_scale)
    factor, shift, score_scale = form.link_scale, 0.0, form.score_scale
    if form.link == "identity":
        factor, score_scale = factor * score_scale, 1.0
    elif form.link == "exp" and score_scale:
        shift, score_scale = log(abs(score_scale)), copysign(1, score_scale)
    base, scale = factor * form.base + shift, factor * form.scale
    return replace(form, link_scale=1.0, score_scale=score_scale, base=base, scale=scale)


def _reconcile(binary: NormalForm, pair: NormalForm) -> tuple[NormalForm, NormalForm]:
    """One model scores two classes with one output, and the other with two."""
    if binary.aggregation != "sum" or pair.aggregation != "sum" or binary.score_scale != 1:
        return binary, pair
    if (binary.link, pair.link) == ("sigmoid", "softmax"):
        return binary, _as_sigmoid(pair)
    if binary.link in ("identity", "sigmoid"):
        return _with_first_class(binary), pair
    return binary, pair


def _with_first_class(form: NormalForm) -> NormalForm:
    """The first class scores 1 - m, or 1 - sigmoid(m), which is sigmoid(-m)."""
    return replace(
        form,
        base=np.array([(form.link == "identity") - form.base[0], form.base[0]]),
        tree=np.tile(form.tree, 2),
        column=np.tile(form.column, 2),
        output=np.repeat([0, 1], len(form.tree)),
        scale=np.concatenate([-form.scale, form.scale]),
        vote=np.tile(form.vote, 2),
    )


def _as_sigmoid(form: NormalForm) -> NormalForm:
    """A softmax of two outputs is the sigmoid of their difference."""
    scale = np.where(form.output == 0, -form.scale, form.scale)
    form = replace(form, link="sigmoid", base=np.diff(form.base), output=0 * form.output, scale=scale)
    if form.value.shape[1] == 1:
        return form
    second = form.column == 1
    terms = {name: getattr(form, name)[second] for name in ("tree", "output", "scale", "vote")}
    return replace(form, value=np.diff(form.value), column=form.column[~second], **terms)
