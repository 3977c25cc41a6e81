"""How good a model's scores are on labelled rows, each figure with its 95% interval.

AUC's interval is DeLong's, a share's is Wilson's, and the others come from the delta method.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treedump.metrics.decision import DecisionRule
from treedump.metrics.performance import GroundTruth, are_probabilities, log_losses, off_target_reason
from treedump.metrics.validation.curves import calibration_table, lift_table, roc_curve, roc_points
from treedump.metrics.validation.estimates import STANDARD_ERRORS, Estimate, mean_of, wilson_interval
from treedump.metrics.validation.outcomes import Outcomes
from treedump.model import Model
from treedump.schema import Flags, Floats, Label

HIGHER_IS_BETTER = ("auc", "gini", "ks", "accuracy", "precision", "recall", "r2")
LOWER_IS_BETTER = ("brier", "log_loss", "rmse", "mae")
TITLES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "brier": "Brier score",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "bias": "mean error",
}
_MOST_CLASSES = 12
"""In a confusion matrix."""


def unmeasurable(model: Model, outcomes: Outcomes) -> str | None:
    """A sentence on why the scores cannot be compared with the target; None if they can."""
    assert outcomes.target is not None
    if reason := off_target_reason(model):
        return f"The scores cannot be compared with the target: {reason}."
    if not len(outcomes.target) or not np.ptp(outcomes.target, axis=0).any():
        return "The target is the same in all the rows that can be scored."
    if not np.isfinite(outcomes.scores).all():
        return "Some scores are infinite or NaN."
    return None


@dataclass(frozen=True, eq=False)
class Quality:
    """The performance of a model's scores against a target that is not `unmeasurable`."""

    model: Model
    outcomes: Outcomes
    rule: DecisionRule | None
    positive: int = 1
    """Of two classes, the position of the one that precision, recall and the curves are about."""

    @property
    def scores(self) -> Floats:
        """The scores, in the shape (rows, columns)."""
        return self.outcomes.scores

    @cached_property
    def truth(self) -> GroundTruth:
        """The right answers."""
        assert self.outcomes.target is not None
        return GroundTruth(self.outcomes.target, self.model.outputs)

    @property
    def is_binary(self) -> bool:
        """Whether the model has one target with two classes."""
        return [len(labels) for labels in self.truth.outputs.classes] == [2]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The figures that apply to this kind of model, under the keys of `TITLES`."""
        return self._of_classes() if self.truth.outputs.classes else self._of_numbers()

    @cached_property
    def chance_error(self) -> float:
        """The standard error that the AUC would have if the scores were noise (Mann and Whitney)."""
        n_rows, sizes = len(self.scores), self.truth.ideal[:, self._ranked].sum(axis=0)
        return float(np.sqrt(sum(_chance_variance(n_rows, size) for size in sizes.tolist())) / len(sizes))

    @cached_property
    def _ranked(self) -> list[int]:
        """The classes that have an AUC: some rows belong to them, and some do not."""
        return (
            [self.positive] if self.is_binary else np.flatnonzero(np.ptp(self.truth.ideal, axis=0)).tolist()
        )

    @property
    def absent_classes(self) -> list[Label]:
        """The classes of a single target that no row belongs to."""
        if len(classes := self.truth.outputs.classes) != 1:
            return []
        return [classes[0][at] for at in np.flatnonzero(self.truth.ideal.sum(axis=0) == 0)]

    @property
    def inverted_classes(self) -> list[str]:
        """The classes whose own score ranks their rows clearly worse than chance. A mean AUC can hide one."""
        return self._areas[1]

    @cached_property
    def _areas(self) -> tuple[Estimate, list[str]]:
        """The mean of the classes' AUCs, and `inverted_classes`."""
        n_rows, names = len(self.scores), self.truth.outputs.score_names
        value, influence, inverted = 0.0, np.zeros(n_rows), []
        for column in self._ranked:
            is_member = self.truth.ideal[:, column] > 0
            area, size = _auc(np.ascontiguousarray(self.scores[:, column]), is_member), int(is_member.sum())
            value, influence = value + area.value, influence + area.influence
            if area.value + STANDARD_ERRORS * np.sqrt(_chance_variance(n_rows, size)) < 0.5:
                inverted.append(names[column])
        return Estimate(value / len(self._ranked), influence / len(self._ranked), (0, 1)), inverted

    def _of_classes(self) -> dict[str, Estimate]:
        truth, scores, auc = self.truth, self.scores, self._areas[0]
        found = {"auc": auc}
        if self.is_binary:
            found["gini"] = Estimate(2 * auc.value - 1, 2 * auc.influence, (-1, 1))
            found["ks"] = _ks(scores[:, self.positive], truth.ideal[:, self.positive] > 0)
        if are_probabilities(scores):
            errors = np.square(scores - truth.ideal)
            is_one_of_many = len(truth.outputs.classes) == 1 and not self.is_binary
            found["brier"] = mean_of(errors.sum(axis=1) if is_one_of_many else errors.mean(axis=1))
            found["log_loss"] = mean_of(log_losses(truth, scores).reshape(len(scores), -1).mean(axis=1))
        return found | {name: _share(*flags) for name, flags in self._shares.items()}

    @cached_property
    def _shares(self) -> dict[str, tuple[Flags, Flags]]:
        """The figures that count decisions: the rows that are right, and those among which they count."""
        target, every = self.truth.target, np.ones(len(self.scores), dtype=bool)
        if len(self.truth.outputs.classes) > 1 and not self.model.blocker("label"):
            return {"accuracy": ((self.truth.outputs.winners(self.scores) == target).all(axis=1), every)}
        if self.rule is None or not self.truth.outputs.classes:
            return {}
        labels = self.rule.labels(self.scores)
        among = {"accuracy": every}
        if self.is_binary:
            among |= {"precision": labels == self.positive, "recall": target[:, 0] == self.positive}
        return {name: (labels == target[:, 0], rows) for name, rows in among.items() if rows.any()}

    @cached_property
    def predictions(self) -> Floats:
        """A column for each target. Of several outputs for one, such as quantiles, the closest to it."""
        if self.scores.shape[1] == self.truth.ideal.shape[1]:
            return self.scores
        return self.scores[:, [np.square(self.scores - self.truth.ideal).sum(axis=0).argmin()]]

    def _of_numbers(self) -> dict[str, Estimate]:
        """Several targets get the plain mean of their figures."""
        target = self.truth.ideal
        errors, spreads = self.predictions - target, np.square(target - target.mean(axis=0))
        squares = np.square(errors)
        mse, variance = squares.mean(axis=0), spreads.mean(axis=0)
        of_rmse = (squares - mse) / np.maximum(2 * np.sqrt(mse), np.finfo(np.float64).tiny)
        varies = variance > 0
        unexplained = mse[varies] / variance[varies]
        of_r2 = (unexplained * spreads[:, varies] - squares[:, varies]) / variance[varies]
        return {
            "r2": Estimate(float(1 - unexplained.mean()), of_r2.mean(axis=1), (-np.inf, 1)),
            "rmse": Estimate(float(np.sqrt(mse).mean()), of_rmse.mean(axis=1), (0, np.inf)),
            "mae": mean_of(abs(errors).mean(axis=1)),
            "bias": mean_of(errors.mean(axis=1), (-np.inf, np.inf)),
        }

    def to_dict(self) -> dict[str, Any]:
        """The figures by name, their "intervals", and the tables that apply."""
        intervals = {name: one.interval for name, one in self.estimates.items()}
        for name, (is_right, among) in self._shares.items():
            ends = wilson_interval(np.array([is_right[among].sum()]), np.array([among.sum()]))
            intervals[name] = [float(end[0]) for end in ends]
        figures = {name: one.value for name, one in self.estimates.items()}
        return {"rows": len(self.scores), **figures, "intervals": intervals, **self._tables()}

    def _tables(self) -> dict[str, Any]:
        truth, scores, classes = self.truth, self.scores, self.truth.outputs.classes
        if not classes:
            return {"calibration": calibration_table(self.predictions[:, -1], truth.ideal[:, -1], False)}
        tables: dict[str, Any] = {}
        if self.rule is not None and (size := len(self.rule.names)) <= _MOST_CLASSES:
            counts = np.bincount(truth.target[:, 0] * size + self.rule.labels(scores), minlength=size**2)
            tables["confusion"] = {"labels": list(self.rule.names), "rows": counts.reshape(size, -1).tolist()}
        if self.is_binary:
            tables["positive"] = classes[0][self.positive]
            tables["roc"] = roc_points(scores[:, self.positive], truth.ideal[:, self.positive] > 0)
            tables["lift"] = lift_table(scores[:, self.positive], truth.ideal[:, self.positive])
        if "brier" in self.estimates:
            of_one_target = self.positive if self.is_binary else scores.argmax(axis=1)
            chosen = np.arange(len(scores)), of_one_target if len(classes) == 1 else -1
            tables["calibration"] = calibration_table(scores[chosen], truth.ideal[chosen], True)
        return tables


def _chance_variance(n_rows: int, n_members: float) -> float:
    return (n_rows + 1) / (12 * n_members * (n_rows - n_members))


def _auc(scores: Floats, is_member: Flags) -> Estimate:
    """The AUC, with DeLong's error: a row's influence is from the share of the other class that it beats."""
    value, influence = 0.0, np.zeros(len(scores))
    for side, sign in ((is_member, 1), (~is_member, -1)):
        own, others = sign * scores[side], np.sort(sign * scores[~side])
        beaten = (others.searchsorted(own) + others.searchsorted(own, side="right")) / (2 * len(others))
        value = float(beaten.mean())
        influence[side] = (beaten - value) * len(scores) / np.sqrt(len(own) * max(len(own) - 1, 1))
    return Estimate(value, influence)


def _ks(scores: Floats, is_member: Flags) -> Estimate:
    """The widest gap between the two classes' distributions. Its error takes that gap's place as given."""
    thresholds, false_rates, true_rates = roc_curve(scores, is_member)
    is_above = scores >= thresholds[abs(true_rates - false_rates).argmax()]
    higher, lower = sorted(
        (_share(is_above, side) for side in (is_member, ~is_member)), key=lambda one: -one.value
    )
    return Estimate(higher.value - lower.value, higher.influence - lower.influence, (0, 1))


def _share(is_hit: Flags, among: Flags) -> Estimate:
    """The share of hits among the chosen rows."""
    share = float(is_hit[among].mean())
    return Estimate(share, (is_hit - share) * among / among.mean(), (0, 1))
