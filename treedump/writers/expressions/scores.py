"""A model's scores and labels as expressions: its trees, its output steps and its decision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.rewrite.combine.final import FinalModel
from treedump.rewrite.leaves import second_shares
from treedump.schema import Floats, Label, Outputs, Trees, rebuild_trees
from treedump.schema.arrays import offsets_of, owners_of
from treedump.schema.decisions import Argmax, ClassThresholds, HighOutliers, Outliers, Threshold
from treedump.schema.describe import step_names
from treedump.schema.node_values import divisors
from treedump.schema.output_steps import Affine, Link, Mix, Normalize, OutputStep, PiecewiseLinear, SideBySide
from treedump.schema.wrapper_steps import InversePower, Mean, Vote
from treedump.writers.expressions.curves import inverse_box_cox, inverse_yeo_johnson
from treedump.writers.expressions.features import FeatureExpressions
from treedump.writers.expressions.language import Expression, at_least, constant, interpolated, join, where

MAX_MEDIAN_TREES = 300
"""A median compares every tree with every other, so the file grows with the square of their number."""


@dataclass(frozen=True, eq=False)
class Choice:
    """One target's predicted label, as its `position` among the `labels`."""

    position: Expression
    labels: Sequence[Label]


def expressible(model: Model) -> Model:
    """Return the model, or refuse it if SQL and ONNX cannot compute its scores."""
    if blocker := model.blocker("score"):
        raise UnsupportedError(blocker.reason.removesuffix("."))
    scores_of(model, FeatureExpressions(model))
    return model


def scores_of(model: Model, features: FeatureExpressions) -> Expression:
    """The expression for the model's scores, with the columns of `Model.predict`."""
    scores = reduce(_through, model.outputs.steps, _raw(model, features))
    return join([1.0 - scores, scores]) if model.outputs.implies_first_class else scores


def _raw(model: Model, features: FeatureExpressions) -> Expression:
    return join([_member_raw(member, features) for member in model.member_models])


def _member_raw(model: Model, features: FeatureExpressions) -> Expression:
    trees, outputs = model.trees, model.outputs
    if outputs.is_additive:
        total = _tree_sum(trees, outputs.count, features)
        mean = total / constant(divisors(trees, outputs)) if outputs.aggregation == "mean" else total
        return mean.scaled(shift=outputs.base)
    if outputs.aggregation == "median" and len(trees) > MAX_MEDIAN_TREES:
        raise UnsupportedError(
            f"it takes the median of {len(trees):,} trees; the limit is {MAX_MEDIAN_TREES}"
        )
    apart = rebuild_trees(trees, output=trees.width * np.arange(len(trees)), weight=None)
    leaves, weights = _tree_sum(apart, len(trees) * trees.width, features), trees.weight.repeat(trees.width)
    feeding = [np.flatnonzero(trees.fed_outputs.ravel() == output) for output in range(outputs.count)]
    aggregate = _AGGREGATES[outputs.aggregation]
    columns = [aggregate(leaves.take(own), weights[own]) if len(own) else constant(0) for own in feeding]
    return join(columns).scaled(shift=outputs.base)


def _tree_sum(trees: Trees, n_outputs: int, features: FeatureExpressions) -> Expression:
    # A threshold can be widened to serve a number before rounding. A set or a linear leaf needs it rounded.
    needs_rounding = set(trees.feature[trees.splits[np.isnan(trees.threshold[trees.splits])]].tolist())
    needs_rounding.update(() if trees.linear is None else trees.linear.feature.tolist())

    def operand(feature: int) -> Expression:
        if feature not in needs_rounding or feature in features.features.categories:
            return features.read(feature)
        return (
            features.read(feature).to("to_float32")
            if trees.precision == "float32"
            else features.seen(feature)
        )

    operands = tuple(map(operand, trees.used_features.tolist()))
    if not len(trees.splits):
        return _leaf_sum(trees, n_outputs, operands)
    # In a forest of two classes, the first class's sum follows from the second's.
    if n_outputs == 2 and (halved := second_shares(trees)):
        second = Expression("trees", operands, 1, halved)
        return join([(float(len(trees)) - second).to("abs"), second])
    return Expression("trees", operands, n_outputs, trees)


def _leaf_sum(trees: Trees, n_outputs: int, features: Sequence[Expression]) -> Expression:
    """The raw outputs of trees that are each a single leaf, as those of a linear member are."""
    values = [[constant(value) for value in row] for row in trees.value]
    if (linear := trees.linear) is not None and trees.linear_model is not None:
        matrix, weights = (
            join(features or [constant(0)]),
            np.zeros((max(len(features), 1), len(linear.constant))),
        )
        cells = (np.searchsorted(trees.used_features, linear.feature), owners_of(linear.offsets))
        np.add.at(weights, cells, linear.coefficient)
        results = (matrix @ weights).scaled(shift=linear.constant).split()
        for leaf in np.flatnonzero(trees.linear_model >= 0):
            own = trees.linear_model[leaf]
            position = 0 if linear.position is None else linear.position[own]
            values[leaf][position] = where(
                results[own].to("is_missing"), values[leaf][position], results[own]
            )
    feeds = np.eye(n_outputs)[trees.fed_outputs.ravel()] * trees.weight.repeat(trees.width)[:, None]
    return join([value for row in values for value in row]) @ feeds


def _median(values: Expression, weights: Floats) -> Expression:
    """The least value at which the weights of the values up to it reach half their total."""
    reached = join([where(values <= one, 1.0, 0.0) @ weights[:, None] for one in values.split()])
    return 0.0 - where(reached >= float(weights.sum()) / 2, 0.0 - values, -np.inf).along_row("largest")


_AGGREGATES: dict[str, Callable[[Expression, Floats], Expression]] = {
    "median": _median,
    "max": lambda values, weights: values.scaled(weights).along_row("largest"),
    "min": lambda values, weights: 0.0 - values.scaled(-weights).along_row("largest"),
}


def _through(values: Expression, step: OutputStep) -> Expression:
    match step:
        case Affine(scale, shift):
            return values.scaled(scale, shift)
        case Link(name) if name in _LINKS:
            return _LINKS[name](values)
        case PiecewiseLinear(x, y):
            return join([interpolated(column, x, y) for column in values.split()])
        case Normalize():
            parts = at_least(values, 0.0)
            total, of_nothing = parts.total(), float(step.apply(np.zeros((1, values.width)))[0, 0])
            return where(total.equals(0.0), of_nothing, parts / total)
        case Mix(weights, shift):
            return (values @ weights).scaled(shift=shift)
        case Mean(weights):
            return values @ np.kron(np.c_[list(weights)], np.eye(step.width(values.width))) / sum(weights)
        case SideBySide(widths, branches):
            inputs = (values.take(range(*ends)) for ends in pairwise(offsets_of(widths).tolist()))
            return join(
                [reduce(_through, branch, part) for branch, part in zip(branches, inputs, strict=True)]
            )
        case Vote(decision):
            scores = join([1.0 - values, values]) if values.width == 1 else values
            return where(_winner(scores, decision).equals(constant(np.arange(scores.width))), 1.0, 0.0)
        case InversePower(method, power):
            return (inverse_box_cox if method == "box-cox" else inverse_yeo_johnson)(values, power)
        case FinalModel(model, blanks):
            given = values.split()
            for feature, is_blank in zip(blanks, given[model.features.count :], strict=True):
                given[feature] = where(is_blank.equals(1.0), np.nan, given[feature])
            return _raw(model, FeatureExpressions(model, given.__getitem__))
    raise UnsupportedError(f"the format cannot compute its output step {step_names([step])[0]!r}")


def _sorted(values: Expression) -> Expression:
    """Each row in rising order: a value goes to the place that the number of smaller ones gives."""
    places = np.arange(values.width)
    result = constant(np.zeros(values.width))
    for place, one in enumerate(values.split()):
        is_before = (values < one) | (values.equals(one) & (constant(places) < place))
        result = result + where(where(is_before, 1.0, 0.0).total().equals(constant(places)), one, 0.0)
    return result


def _softmax_zero(values: Expression) -> Expression:
    powers = where(values.to("abs") > 1e-7, (values - values.along_row("largest")).to("exp"), 0.0)
    return powers / powers.total()


def _expectiles(values: Expression) -> Expression:
    rises = [one.to("softplus") + 1e-6 for one in values.split()[1:]]
    return join([values.take([0]), *rises]) @ np.triu(np.ones((values.width, values.width)))


_LINKS: dict[str, Callable[[Expression], Expression]] = {
    "identity": lambda values: values,
    "sigmoid": lambda values: values.to("sigmoid"),
    "softmax": lambda values: values.to("softmax"),
    "softmax_zero": _softmax_zero,
    "exp": lambda values: values.to("exp"),
    "log": lambda values: values.to("log"),
    "logit": lambda values: (values / (1.0 - values)).to("log"),
    "softplus": lambda values: values.to("softplus"),
    "square": lambda values: values * values,
    "sinh": lambda values: (values.to("exp") - (0.0 - values).to("exp")) / 2.0,
    "signed_square": lambda values: values * values.to("abs"),
    "step": lambda values: where(values > 0, 1.0, 0.0),
    "probit": lambda values: _probit(values * 2.0 - 1.0),
    "isolation": lambda values: (values * -float(np.log(2))).to("exp") * -1.0,
    "sorted": _sorted,
    "expectiles": _expectiles,
    "mean_variance": lambda values: join([values.take([0]), (values.take([1]) * 2.0).to("exp")]),
}


def _probit(centred: Expression) -> Expression:
    """`schema.links._probit`, from `2 * raw - 1`."""
    log = (1.0 - centred * centred).to("log")
    shift = log / 2.0 + 2 / (3.14159 * 0.147)
    size = (((shift * shift - log / 0.147).to("sqrt") - shift) * 2.0).to("sqrt")
    return where(centred < 0, 0.0 - size, size)


def choices_of(scores: Expression, outputs: Outputs) -> list[Choice]:
    """Each target's label, from the scores. A regressor has none."""
    if isinstance(decision := outputs.decision, Outliers):
        return [Choice(where(scores < decision.below, 0.0, 1.0), (-1, 1))]
    if isinstance(decision, HighOutliers):
        return [Choice(where(scores > decision.above, 1.0, 0.0), (0, 1))]
    if outputs.is_multilabel:
        winners = [where(one > 0.5, 1.0, 0.0) for one in scores.split()]
    else:
        ends = pairwise(offsets_of([len(labels) for labels in outputs.classes]).tolist())
        winners = [_winner(scores.take(range(*pair)), decision) for pair in ends]
    return list(map(Choice, winners, outputs.classes))


def _winner(scores: Expression, decision: Argmax | Threshold | ClassThresholds) -> Expression:
    if isinstance(decision, ClassThresholds):
        thresholds = constant(decision.values)
        return where(thresholds.equals(0.0), np.inf, scores / thresholds).along_row("first_largest")
    if isinstance(decision, Argmax):
        return scores.along_row("last_largest" if decision.ties_to_last else "first_largest")
    own = scores.take([decision.positive])
    is_above = own >= decision.value if decision.inclusive else own > decision.value
    return where(is_above, decision.positive, 1 - decision.positive)
