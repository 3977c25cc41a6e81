"""What a row must do to get another decision: which scores must pass which levels."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints, Label, Outputs
from treedump.schema.decisions import Outliers, Threshold
from treedump.schema.output_steps import Link, Normalize
from treedump.solver.bounds import chosen_score
from treedump.solver.scores import Score, score_of

_ROUNDING = 1e-6
"""A library that adds in float32 could disagree about a score this near the level, if it is no tie."""


@dataclass(frozen=True, eq=False)
class Boundary:
    """The model's own decision, or a threshold on one score. A side is a class's position, or 0 and 1."""

    model: Model
    score: Score
    """The one that has a level, or else the last."""
    level: float | None
    """None if the highest score wins."""
    is_own: bool

    def sides(self, raw: Floats) -> Ints:
        outputs = self.model.outputs
        if self.level is not None and not (self.is_own and isinstance(outputs.decision, Threshold)):
            return (self.score.of_raw(raw) >= self.level).astype(np.intp)
        winners = outputs.winners(outputs.scores(raw))[:, 0]
        return winners if self.level is None else (self.score.weights[winners] > 0).astype(np.intp)

    def ways_out(self, side: int) -> list[tuple[Score, float]]:
        """Scores and levels. A row leaves this side only if one of the scores reaches its level."""
        if self.level is not None:
            return [(-self.score, -self.level) if side else (self.score, self.level)]
        classes = np.eye(len(self._ranking.score_names))
        return [
            (Score(self.model, self._ranking, one - classes[side]), 0.0)
            for one in np.delete(classes, side, 0)
        ]

    @cached_property
    def _ranking(self) -> Outputs:
        """The outputs without the last steps that keep the classes' order, as those hide a plain sum."""
        outputs, steps = self.model.outputs, list(self.model.outputs.steps)
        while (
            outputs.width > 1
            and steps
            and (isinstance(steps[-1], Normalize) or steps[-1] in (Link("softmax"), Link("sigmoid")))
        ):
            steps.pop()
        return replace(outputs, steps=tuple(steps))

    @property
    def has_many_sides(self) -> bool:
        return self.level is None and len(self.score.weights) > 2

    def winners(self, raw: Floats) -> list[Label | None]:
        """Each row's class, if there are more than two sides to tell apart."""
        if not self.has_many_sides:
            return [None] * len(raw)
        return [self.model.outputs.classes[0][side] for side in self.sides(raw).tolist()]

    def shown(self, before: Floats, after: Floats) -> Floats:
        """Shape (rows, 2), from raw outputs: the score that people are told about."""
        scores = np.stack([self.model.outputs.scores(raw) for raw in (before, after)], axis=2)
        return np.asarray(
            scores[
                np.arange(len(scores)),
                self.sides(after) if self.has_many_sides else self.score.weights.argmax(),
            ]
        )

    def margins(self, raw: Floats, side: int, ways: list[tuple[Score, float]]) -> tuple[Floats, Flags]:
        """How far each row is on its way out of a side, and whether it is out beyond doubt."""
        margins = np.max([score.of_raw(raw) - level for score, level in ways], axis=0)
        is_clear = (margins == 0) | (margins > _ROUNDING * abs(self.level or 1))
        return margins, is_clear & (self.sides(raw) != side)


def boundary_of(model: Model, threshold: float | None, label: Label | None) -> Boundary:
    score, outputs, source = chosen_score(model, "score", label), model.outputs, model.provenance.source
    if threshold is not None:
        if not isinstance(threshold, Real) or not np.isfinite(threshold):
            raise UsageError(f"threshold must be a number, not {threshold!r}.")
        return Boundary(model, score, float(threshold), False)
    model.require("label")
    if label is not None:
        raise UsageError("a label says which score the threshold is for, so give a threshold too.")
    if isinstance(outputs.decision, Outliers):
        return Boundary(model, score, outputs.decision.below, True)
    if len(outputs.classes) != 1:
        raise UsageError(f"{source}: it makes no single decision, so give a threshold for its score.")
    if isinstance(outputs.decision, Threshold):
        return Boundary(model, score_of(model, outputs.decision.positive), outputs.decision.value, True)
    return Boundary(model, score, None, True)
