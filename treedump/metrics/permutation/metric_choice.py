"""Choose a metric, and fit it to a target and to whatever form the scores come in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.errors import DataError, UnsupportedError, UsageError
from treedump.metrics.performance import METRICS, GroundTruth
from treedump.metrics.permutation.options import MetricFunction
from treedump.metrics.permutation.sklearn_metrics import SklearnMetric, sklearn_metric
from treedump.schema import Floats, Outputs
from treedump.schema.outputs import label_array
from treedump.text import counted

_ScoreReader: TypeAlias = Callable[[Any], Floats]
"""Takes scores as they come, and gives a column for each class or target."""


@dataclass(frozen=True)
class ChosenMetric:
    """A metric, ready for the scores of certain rows."""

    name: str
    evaluate: Callable[[Any], Any]
    """Gives a number, or one for each class."""
    higher_is_better: bool


def named_metric(
    name: str | None, target: NDArray[Any], outputs: Outputs | None, scores: Any
) -> ChosenMetric:
    """The metric of this name, or else the default one, ready for scores in the form of `scores`.

    `outputs` is None where a callable stands for the model. That may give numbers, labels, the score of the
    second of two labels, or a column for each label in rising order.
    """
    if name is None:
        has_classes = _looks_like_classes(target, scores) if outputs is None else bool(outputs.classes)
        name = "auc" if has_classes else "rmse"
    metric = METRICS[name]
    truth, read = _interpret(target, outputs, scores, metric.needs_classes)
    example = read(scores)
    if example.shape != truth.ideal.shape:
        raise UnsupportedError(
            f"{name} cannot compare {example.shape[1]} columns of scores with a target that calls for "
            f"{truth.ideal.shape[1]}. Give a function as the metric."
        )
    is_guessed = outputs is None or not outputs.classes
    if name == "accuracy" and is_guessed and truth.outputs.implies_first_class and example.min() < 0:
        raise UsageError("accuracy needs labels or probabilities, and these scores are not between 0 and 1.")
    evaluate = metric.prepare(truth)
    return ChosenMetric(name, lambda given: evaluate(read(given)), metric.higher_is_better)


def function_metric(
    function: MetricFunction,
    higher_is_better: bool | None,
    target: NDArray[Any],
    outputs: Outputs | None,
    scores: Any,
) -> ChosenMetric:
    """A caller's function as a metric. It gets the target's own labels, as a flat array for one target.

    A single column of scores comes flat too, unless the function indexes it as a column. Unless it is given
    or known, the metric's direction is found by trying it on well and badly matched scores.
    """
    answers = _as_labels(target, outputs)
    if known := sklearn_metric(function):
        name, function = known.name, known.function
        shaped = _for_sklearn(known, target, outputs, scores)
        higher_is_better = known.higher_is_better if higher_is_better is None else higher_is_better
    else:
        name = getattr(function, "__name__", "the metric")
        is_flattened = np.shape(scores)[1:] == (1,) and _takes_flat(function, answers, scores)
        shaped = (lambda given: np.array(given)[:, 0]) if is_flattened else (lambda given: given)

    def evaluate(given: Any) -> float:
        try:
            value = function(answers.copy(), shaped(given))
        except ValueError as error:
            if known is None:
                raise
            raise UsageError(f"the metric {name} failed on these rows: {error}") from error
        if np.size(value) != 1 or not np.isreal(value):
            raise UsageError(f"the metric must give one number, and {name} gave {type(value).__name__}.")
        if np.isnan(number := float(np.asarray(value).item())):
            raise DataError(f"{name} is not defined for these rows: it gave NaN.")
        return number

    if higher_is_better is None:
        higher_is_better = _is_higher_better(name, evaluate, target, outputs, scores)
    return ChosenMetric(name, evaluate, higher_is_better)


def _as_labels(positions: NDArray[Any], outputs: Outputs | None) -> NDArray[Any]:
    """From positions among the classes, if there are any, to labels. One target becomes a flat array."""
    if outputs is not None and outputs.classes:
        positions = outputs.labels_at(positions)
    return positions[:, 0] if positions.shape[1] == 1 else positions


def _for_sklearn(
    metric: SklearnMetric, target: NDArray[Any], outputs: Outputs | None, scores: Any
) -> Callable[[Any], Any]:
    """A function from scores to what a scorer would pass on: labels, one class's scores, or all in order."""
    if outputs is None and np.shape(scores)[1:] > (1,) and target.shape[1] == 1:
        outputs = _classes_from_target(target[:, 0], np.asarray(scores))[0].outputs
    if outputs is None or not outputs.classes:
        return lambda given: np.ravel(given) if np.shape(given)[1:] == (1,) else given
    classifier, labels = outputs, outputs.classes[0]
    if metric.wants_labels:
        return lambda given: _as_labels(classifier.winners(_columns(given)), classifier)
    if len(outputs.classes) > 1:
        return _columns
    rising = np.argsort(label_array(list(labels)))
    positive = labels.index(metric.positive_label) if metric.positive_label in labels else rising[-1]
    return lambda given: _columns(given)[:, positive if len(labels) == 2 else rising]


def _takes_flat(function: MetricFunction, answers: NDArray[Any], scores: Any) -> bool:
    """A lone column of scores is offered flat first, since `target - column` would broadcast unnoticed."""
    try:
        function(answers.copy(), np.array(scores)[:, 0])
    except IndexError:
        return False
    return True


def _is_higher_better(
    name: str, evaluate: Callable[[Any], float], target: NDArray[Any], outputs: Outputs | None, scores: Any
) -> bool:
    """Find a metric's direction: give the scores to the rows that they suit best, and then worst."""
    try:
        has_classes = outputs is None and _looks_like_classes(target, scores)
        truth, read = _interpret(target, outputs, scores, has_classes)
        columns = read(scores)
    except DataError:
        gap = 0.0
    else:
        if truth.outputs.classes and not truth.outputs.is_multilabel:
            best, worst = (pick(columns, axis=0)[truth.target[:, 0]] for pick in (np.argmax, np.argmin))
        else:
            rising, rank = columns[:, 0].argsort(), truth.ideal[:, 0].argsort().argsort()
            best, worst = rising[rank], rising[::-1][rank]
        gap = evaluate(np.asarray(scores)[best]) - evaluate(np.asarray(scores)[worst])
    if not abs(gap) > 0:
        raise UsageError(
            f"it is not clear whether a higher {name} is better. Give higher_is_better=True or False."
        )
    return gap > 0


def _looks_like_classes(target: NDArray[Any], scores: Any) -> bool:
    has_columns = np.ndim(scores) == 2 and np.shape(scores)[1] > 1
    return target.shape[1] == 1 and (
        has_columns or target.dtype.kind in "bOSU" or len(np.unique(target)) == 2
    )


def _interpret(
    target: NDArray[Any], outputs: Outputs | None, scores: Any, wants_classes: bool
) -> tuple[GroundTruth, _ScoreReader]:
    """The target as the metrics take it, and a function that brings scores into the same shape."""
    if outputs is not None and outputs.classes:
        return GroundTruth(target, outputs), _columns
    if not wants_classes:
        return GroundTruth(_columns(target), Outputs(base=np.zeros(target.shape[1]))), _columns
    if target.shape[1] > 1:
        raise DataError("for a classification metric, the target must be one column of labels.")
    return _classes_from_target(target[:, 0], np.asarray(scores).reshape(len(target), -1))


def _classes_from_target(target: NDArray[Any], scores: NDArray[Any]) -> tuple[GroundTruth, _ScoreReader]:
    """`_interpret` where only the target says what the classes are.

    Scores may be a column for each label in rising order, the second label's score, or labels.
    """
    labels, positions = np.unique(target, return_inverse=True)
    n_columns = scores.shape[1]
    read: _ScoreReader = _columns
    # With a class absent, only labels that span 0 to the last column say which column is whose.
    if n_columns > len(labels) and {0, n_columns - 1} <= set(labels.tolist()) <= set(range(n_columns)):
        labels, positions = np.arange(n_columns), target.astype(np.intp)
    elif n_columns == 1 and not set(labels.tolist()) <= {0, 1} and np.isin(scores, labels).all():
        read = lambda given: _columns(np.reshape(given, (-1, 1)) == labels)  # noqa: E731
    elif n_columns == 1 and len(labels) <= 2:
        if len(labels) == 1:
            raise DataError("a classification metric needs rows of two classes, and the target has only one.")
        read = _both_sides
    elif n_columns != len(labels):
        raise DataError(
            f"the target has {len(labels):,} classes, but the scores have {counted(n_columns, 'column')}."
        )
    outputs = Outputs(
        base=np.zeros(1 if len(labels) == 2 else len(labels)), classes=(tuple(labels.tolist()),)
    )
    return GroundTruth(positions[:, None], outputs), read


def _both_sides(scores: Any) -> Floats:
    second = _columns(scores)
    return np.hstack([1 - second, second])


def _columns(values: Any) -> Floats:
    try:
        columns = np.asarray(values, dtype=np.float64).reshape(len(values), -1)
    except (TypeError, ValueError):
        raise DataError("this metric needs numbers as scores and as the target.") from None
    if np.isnan(columns).any():
        raise DataError("some scores are NaN, so the metric cannot be computed.")
    return columns
