"""Splits, leaves, labels and outputs in the terms that people know them by."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Context, Decimal
from typing import Literal

import numpy as np

from treedump.schema.arrays import Floats
from treedump.schema.categories import UNSEEN
from treedump.schema.decisions import ClassThresholds, HighOutliers, Outliers, Threshold
from treedump.schema.features import Features
from treedump.schema.node_values import raw_bounds
from treedump.schema.output_steps import Link, OutputStep, SideBySide
from treedump.schema.outputs import Outputs, PlainLink
from treedump.schema.provenance import Provenance
from treedump.schema.thresholds import shortest, step
from treedump.schema.trees import Precision, Trees
from treedump.text import listed

BRIEF_THRESHOLDS = "Thresholds are shortened, and exact for values of up to seven digits."
_WORTH_SWITCHING = 2
"""A threshold is shown in its other exact form only if that saves more than this many digits."""
STAR = "* A missing value goes this way too."


def maker_text(provenance: Provenance) -> str:
    """The library, version and estimator that made a model, as far as they are known."""
    return " ".join(filter(None, [provenance.library, provenance.version, provenance.estimator]))


def shown_thresholds(thresholds: Floats, trees: Trees, provenance: Provenance) -> Floats:
    """The thresholds as the file wrote them, for its own `<` or `<=`."""
    return step(thresholds, trees.precision, np.inf) if provenance.strict_thresholds else thresholds


def threshold_text(threshold: float, trees: Trees, provenance: Provenance, *, brief: bool = False) -> str:
    """What goes left, such as "< 0.671" or "<= 2.45": in the file's own terms, or else `brief`."""
    if threshold == np.inf:
        return "<= inf"
    if brief and trees.precision == "float64" and np.isfinite(threshold):
        return _rounded_text(float(threshold))
    at_most = f"<= {shortest(threshold, trees.precision)}"
    below = f"< {shortest(float(step(threshold, trees.precision, np.inf)), trees.precision)}"
    own, other = (below, at_most) if provenance.strict_thresholds else (at_most, below)
    # Both are exact: `<= 2.4499998` is `< 2.45`.
    return other if brief and len(other) + _WORTH_SWITCHING < len(own) else own


def _rounded_text(threshold: float) -> str:
    """A short float64 test. `<` or `<=` is chosen so that numbers of up to seven digits keep their side."""
    if abs(threshold) < 1e-30:  # A library's way to say "just beside zero".
        near = 0.0
    else:
        near = round(threshold, 2) if 1e5 <= abs(threshold) < 1e15 else _seven_digits(threshold)
    return f"{'<=' if near <= threshold else '<'} {shortest(near, 'float64')}"


def _seven_digits(threshold: float) -> float:
    """The nearest such number, or the one on the other side if that is far shorter: 2 for 1.9999994."""
    context, nearest = Context(prec=7), Decimal(f"{threshold:.7g}")
    other = context.next_plus(nearest) if float(nearest) <= threshold else context.next_minus(nearest)
    n_nearest, n_other = (len(one.normalize(context).as_tuple().digits) for one in (nearest, other))
    return float(other if n_other + _WORTH_SWITCHING < n_nearest else nearest)


def value_names(features: Features, feature: int, values: Iterable[float], precision: Precision) -> list[str]:
    """The labels that these codes stand for or, if the feature has none, the numbers themselves."""
    if features.labels(feature) is None:
        return [shortest(value, precision) for value in values]
    text = features.categories[feature].text
    return ["(any unseen)" if code == UNSEEN else text(int(code)) for code in values]


def left_categories(trees: Trees, features: Features, node: int) -> list[str] | None:
    """The labels or values that go left, if the split is on categories."""
    feature, values = int(trees.feature[node]), trees.set_of(node)
    if (labels := features.labels(feature)) is not None:
        if values is None:
            codes = np.arange(UNSEEN, len(labels))
            values = codes[trees.goes_left(node, codes)]
        unseen = [UNSEEN] if UNSEEN in values and features.categories[feature].unseen == "other" else []
        values = np.append(values[(values >= 0) & (values < len(labels))], unseen)
    return None if values is None else value_names(features, feature, values, trees.precision)


def split_text(
    trees: Trees, features: Features, provenance: Provenance, node: int, most: int = 8, *, brief: bool = False
) -> str:
    """The condition for going left, without the missing side. At most `most` categories are spelled out."""
    name = features.name(int(trees.feature[node]))
    categories = left_categories(trees, features, node)
    if (
        categories is None
        and trees.is_added is not None
        and trees.is_added[node]
        and trees.threshold[node] == np.inf
    ):
        return f"{name} is present"
    if categories is None:
        return f"{name} {threshold_text(trees.threshold[node], trees, provenance, brief=brief)}"
    members = listed(categories, most=most) if len(categories) > most else ", ".join(categories)
    return f"{name} in {{{members}}}"


def takes_missing(trees: Trees, features: Features, node: int) -> bool:
    """Whether a node is the child that missing values go to, of a split whose feature can be missing."""
    split = trees.parent[node]
    is_missing_side = split >= 0 and trees.missing_left[split] == (node == trees.left[split])
    return bool(is_missing_side) and features.domain(int(trees.feature[split])).can_be_missing


def linear_terms(
    trees: Trees, features: Features, node: int, number: Callable[[float], str] = "{:.6g}".format
) -> list[str]:
    """A linear leaf's constant and then its terms, such as "- 0.5 * age". Empty at any other node."""
    if trees.linear is None or trees.linear_model is None or (index := trees.linear_model[node]) < 0:
        return []
    linear, own = trees.linear, slice(*trees.linear.offsets[index : index + 2])
    terms = [
        f"{'-' if np.signbit(coefficient) else '+'} {number(abs(coefficient))} * {features.name(feature)}"
        for coefficient, feature in zip(linear.coefficient[own], linear.feature[own], strict=True)
    ]
    return [number(linear.constant[index]), *terms]


def leaf_lines(trees: Trees, features: Features, outputs: Outputs, node: int, most: int) -> list[str]:
    """A leaf's formula, its value or, of several values, the `most` largest with their raw outputs' names."""
    values = trees.value[node]
    if terms := linear_terms(trees, features, node):
        return [*terms, f"(or {values[0]:.6g} if one is missing)"] if len(terms) > 1 else terms
    if len(values) == 1:
        return [f"{values[0]:.6g}"]
    names = output_names(outputs)[trees.output[trees.tree[node]] :]
    largest = np.sort(np.argsort(-np.abs(values), kind="stable")[:most])
    more = [f"and {len(values) - most:,} more"] if len(values) > most else []
    return [*(f"{names[output]}: {values[output]:.6g}" for output in largest), *more]


def statistics_texts(trees: Trees, node: int) -> list[str]:
    """A node's gain and cover, as far as the file has them."""
    known = {"gain": trees.gain if trees.left[node] >= 0 else None, "cover": trees.cover}
    return [f"{name} {values[node]:.6g}" for name, values in known.items() if values is not None]


def derived_names(trees: Trees, features: Features) -> list[str]:
    """The derived features that the trees themselves read."""
    return [features.name(feature) for feature in trees.used_features.tolist() if feature >= features.count]


def output_names(outputs: Outputs) -> list[str]:
    """The raw outputs' names, with "class" before those that are bare labels."""
    labels = set(outputs.score_names) if len(outputs.classes) == 1 else set()
    return [f"class {name}" if name in labels else name for name in outputs.raw_names]


def output_unit(trees: Trees, outputs: Outputs, output: Literal["raw", "score"]) -> str:
    """The name of what the raw outputs or the scores are measured in.

    It is "log-odds", "log of the prediction", "probability", "share of the votes", "prediction" or
    "anomaly score". Where none of those is true, it is just "raw output" or "score".
    """
    link = outputs.plain_link
    if output == "raw" and link != PlainLink("identity"):
        units = {"sigmoid": "log-odds", "softmax": "log-odds", "exp": "log of the prediction"}
        return units.get(link.name, "raw output") if link and link == PlainLink(link.name) else "raw output"
    if not outputs.classes and not outputs.has_link("sigmoid", "softmax"):
        return "anomaly score" if outputs.finds_outliers else "prediction"
    if "vote" in step_names(outputs.steps):
        return "share of the votes" if _stay_within_one(trees, outputs) else "score"
    return "probability" if _stay_within_one(trees, outputs) else "score"


def output_phrases(trees: Trees, outputs: Outputs, output: Literal["raw", "score"]) -> list[str]:
    """How a sentence calls each raw output or score: "the prediction", "the probability of class 1"."""
    unit = output_unit(trees, outputs, output)
    names = outputs.raw_names if output == "raw" else outputs.score_names
    labels = set(outputs.score_names) if len(outputs.classes) == 1 else set()
    if len(names) == 1 and names[0] not in labels:
        return [f"the {unit}"]

    def phrase(name: str) -> str:
        member, _, label = name.rpartition(":")
        if name in labels:
            return f"the {unit} of class {name}"
        is_of_member = output == "raw" and member and label in labels
        return f"the {unit} of member {member} for class {label}" if is_of_member else f"the {unit} ({name})"

    return list(map(phrase, names))


def _stay_within_one(trees: Trees, outputs: Outputs) -> bool:
    """Whether every score lies from 0 to 1, whichever leaves a row reaches."""

    def is_within(raw_low: Floats, raw_high: Floats) -> bool:
        low, high = outputs.bounds(raw_low, raw_high)
        return bool(low.min() > -1e-4 and high.max() < 1 + 1e-4)

    # A mean lies among its leaves, which settles a forest without a pass over each tree.
    is_mean = outputs.aggregation == "mean" and trees.linear is None
    if is_mean and is_within(outputs.base + trees.value.min(), outputs.base + trees.value.max()):
        return True
    return is_within(*raw_bounds(trees, outputs))


def step_names(steps: Sequence[OutputStep]) -> list[str]:
    """The kinds of these output steps, such as "sigmoid" and "mix". Those of members are named once."""
    names: list[str] = []
    for one in steps:
        if isinstance(one, SideBySide):
            names += dict.fromkeys(name for branch in one.branches for name in step_names(branch))
        else:
            kind = re.sub(r"(?<=.)(?=[A-Z])", " ", type(one).__name__).lower()
            names.append(one.name if isinstance(one, Link) else kind)
    return names


def decision_text(outputs: Outputs) -> str | None:
    """A sentence on how scores become labels. None if the highest score wins."""
    match outputs.decision:
        case Outliers(below):
            return f"An outlier is a row that scores below {below!r}."
        case HighOutliers(above):
            return f"An outlier is a row that scores above {above!r}."
        case ClassThresholds(values):
            return f"The label is the class whose score is highest relative to its threshold: {values}."
        case Threshold(value, inclusive, positive):
            label, relation = outputs.classes[0][positive], "at least" if inclusive else "above"
            return f"The label is {label!r} where the score of that class is {relation} {value!r}."
    return None
