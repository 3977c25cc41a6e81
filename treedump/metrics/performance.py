"""How good scores are. Each metric is prepared once for a target, and then evaluates many sets of scores."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.errors import DataError, UsageError
from treedump.model import Model
from treedump.schema import Floats, Ints, Outputs
from treedump.schema.arrays import offsets_of
from treedump.schema.proportions import ratio

Evaluator: TypeAlias = Callable[[Floats], float]
"""Takes scores of shape (rows, columns)."""

_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The right answers for some rows."""

    target: NDArray[Any]
    """Shape (rows, targets): positions among `outputs.classes`, or numbers if there are none."""
    outputs: Outputs

    @cached_property
    def ideal(self) -> Floats:
        """The scores of a model that is always right."""
        if not self.outputs.classes or self.outputs.is_multilabel:
            return self.target.astype(np.float64)
        starts = offsets_of([len(labels) for labels in self.outputs.classes])
        ideal = np.zeros((len(self.target), starts[-1]))
        np.put_along_axis(ideal, self.target.astype(np.intp) + starts[:-1], 1, axis=1)
        return ideal

    @cached_property
    def true_places(self) -> Ints:
        """Where the true classes stand in the flattened scores."""
        return np.flatnonzero(self.ideal)


def _auc(truth: GroundTruth) -> Evaluator:
    """The AUC of each class against the rest, averaged over those that some rows have and some do not."""
    ideal = truth.ideal
    columns = [1] if list(map(len, truth.outputs.classes)) == [2] else range(ideal.shape[1])
    sides = [(k, np.flatnonzero(ideal[:, k]), np.flatnonzero(ideal[:, k] == 0)) for k in columns]
    sides = [(k, members, others) for k, members, others in sides if len(members) and len(others)]
    if not sides:
        raise DataError("AUC needs rows of at least two classes, and the target has only one.")

    def evaluate(scores: Floats) -> float:
        areas = [_area(scores[:, k].take(members), scores[:, k].take(others)) for k, members, others in sides]
        return sum(areas) / len(areas)

    return evaluate


def _area(members: Floats, others: Floats) -> float:
    """The share of pairs in which the member scores higher, with a tie as a half. Sorts both in place."""
    members.sort()
    others.sort()
    below = others.searchsorted(members)
    tied = np.flatnonzero(others.take(below, mode="clip") == members)
    n_ties = (others.searchsorted(members[tied], side="right") - below[tied]).sum()
    return float((below.sum() + n_ties / 2) / (len(members) * len(others)))


def _accuracy(truth: GroundTruth) -> Evaluator:
    """The share of rows that are right. With several targets, all of a row's must be."""
    return lambda scores: float((truth.outputs.winners(scores) == truth.target).all(axis=1).mean())


def _log_loss(truth: GroundTruth) -> Evaluator:
    return lambda scores: float(log_losses(truth, scores).mean())


def log_losses(truth: GroundTruth, scores: Floats) -> Floats:
    """The log loss of each row and target."""
    if truth.outputs.is_multilabel:
        return _losses(np.where(truth.ideal, scores, 1 - scores), scores)
    return _losses(scores.take(truth.true_places), scores)


def are_probabilities(scores: Floats) -> bool:
    """Whether all the scores lie from 0 to 1, to within rounding."""
    return not (scores.min() < -1e-6 or scores.max() > 1 + 1e-6)


def _losses(of_true_class: Floats, scores: Floats) -> Floats:
    if not are_probabilities(scores):
        raise UsageError("log_loss needs probabilities, and these scores are not between 0 and 1.")
    return np.asarray(-np.log(of_true_class.clip(_SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)))


def _squared_errors(scores: Floats, ideal: Floats) -> Floats:
    errors = scores - ideal
    return np.asarray(np.einsum("ij,ij->j", errors, errors) / len(errors))


def _rmse(truth: GroundTruth) -> Evaluator:
    return lambda scores: float(np.sqrt(_squared_errors(scores, truth.ideal)).mean())


def _mae(truth: GroundTruth) -> Evaluator:
    return lambda scores: float(np.abs(scores - truth.ideal).mean())


def _r2(truth: GroundTruth) -> Evaluator:
    if not np.ptp(truth.ideal, axis=0).all():
        raise DataError("R² needs a target that varies, and this one is the same in every row.")
    variances = truth.ideal.var(axis=0)
    return lambda scores: float(1 - (_squared_errors(scores, truth.ideal) / variances).mean())


def class_evaluator(name: str, truth: GroundTruth) -> Callable[[Floats], Floats]:
    """A function from scores to a metric for each class of one target; NaN for a class without rows.

    AUC is that of the class against the rest. The others are means over the class's own rows.
    """
    target, n_classes = truth.target[:, 0], len(truth.outputs.classes[0])
    sizes = np.bincount(target, minlength=n_classes)
    if np.count_nonzero(sizes) < 2:
        raise DataError("a metric by class needs rows of at least two classes, and the target has only one.")

    def evaluate(scores: Floats) -> Floats:
        if name == "auc":
            sides = ((scores[target == k, k], scores[target != k, k]) for k in range(n_classes))
            return np.array([_area(members, others) if len(members) else np.nan for members, others in sides])
        if name == "accuracy":
            by_row: NDArray[Any] = truth.outputs.winners(scores)[:, 0] == target
        else:
            by_row = _losses(scores[np.arange(len(target)), target], scores)
        return ratio(np.bincount(target, by_row, n_classes), sizes.astype(np.float64), otherwise=np.nan)

    return evaluate


@dataclass(frozen=True)
class Metric:
    """A measure of scores. Those with several columns get the plain mean over them."""

    prepare: Callable[[GroundTruth], Evaluator]
    higher_is_better: bool
    needs_classes: bool


METRICS = {
    "auc": Metric(_auc, higher_is_better=True, needs_classes=True),
    "accuracy": Metric(_accuracy, higher_is_better=True, needs_classes=True),
    "log_loss": Metric(_log_loss, higher_is_better=False, needs_classes=True),
    "rmse": Metric(_rmse, higher_is_better=False, needs_classes=False),
    "mae": Metric(_mae, higher_is_better=False, needs_classes=False),
    "r2": Metric(_r2, higher_is_better=True, needs_classes=False),
}

_RANKING = re.compile(
    r"rank|lambdamart|pairlogit|^query|stochasticfilter|groupquantile|cox|logitraw", re.IGNORECASE
)
"""In the names of objectives whose scores order the rows, on a scale that is not the target's."""


def off_target_reason(model: Model) -> str | None:
    """A clause on why the model's scores are not estimates of its target; None if they may be."""
    objective = model.provenance.objective or ""
    if model.outputs.finds_outliers or model.outputs.has_link("isolation"):
        return "its scores measure how unusual a row is"
    if not model.outputs.classes and (_RANKING.search(objective) or objective == "SurvivalAft"):
        return f"its objective, {objective}, does not score on the target's scale"
    return None
