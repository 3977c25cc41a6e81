"""What a row must do to get another decision: which scores must pass which levels."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from treedump.arguments import check_choice
from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Flags, Floats, Ints, Label, Outputs
from treedump.schema.decisions import Outliers, Threshold
from treedump.schema.output_steps import Link, Normalize
from treedump.solver.bounds import chosen_score
from treedump.solver.scores import Score, score_of

_ROUNDING = 1e-6
"""A library that adds in float32 could disagree about a score that is this near the level, relative to it."""


@dataclass(frozen=True, eq=False)
class Boundary:
    """The line that a row must cross: the model's own decision, or a threshold on one score.

    A row's *side* is the position of the class that wins or, at a level, 0 below it and 1 above.
    """

    model: Model
    score: Score
    """The score that `level` is for, or else the last one."""
    level: float | None
    """None if the highest score wins."""
    is_own: bool
    """The boundary is the model's own decision, and not a caller's threshold."""

    def sides(self, raw: Floats) -> Ints:
        """Each row's side, from its raw outputs."""
        outputs = self.model.outputs
        if self.level is not None and not (self.is_own and isinstance(outputs.decision, Threshold)):
            return (self.score.of_raw(raw) >= self.level).astype(np.intp)
        winners = outputs.winners(outputs.scores(raw))[:, 0]
        return winners if self.level is None else (self.score.weights[winners] > 0).astype(np.intp)

    def side_named(self, name: Label) -> int:
        """The side that a caller means by a class or, where there is a level, by "below" or "above"."""
        classes = self.model.outputs.classes
        labels = [str(label) for label in classes[0]] if len(classes) == 1 else []
        sides = {label: position for position, label in enumerate(labels)}
        if self.level is not None:
            is_above = (
                self.score.weights > 0
            )  # Of two classes, the one whose score it is lies above the level.
            sides = {label: int(is_above[at]) for label, at in sides.items() if len(labels) == 2}
            sides = {"below": 0, "above": 1} | sides
        check_choice("a decision of this model", str(name), list(sides))
        return sides[str(name)]

    def ways_out(self, side: int) -> list[tuple[Score, float]]:
        """Pairs of a score and a level. A row can leave this side only if one of the scores reaches its
        level.

        Where the highest score wins, there is one for each other class: its lead over this one must reach 0.
        """
        if self.level is not None:
            return [(-self.score, -self.level) if side else (self.score, self.level)]
        classes = np.eye(len(self._ranking.score_names))
        return [
            (Score(self.model, self._ranking, one - classes[side]), 0.0)
            for one in np.delete(classes, side, 0)
        ]

    @cached_property
    def _ranking(self) -> Outputs:
        """The outputs without any last steps that keep the classes' order, since those would hide a plain
        sum.
        """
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
        """Whether three or more classes compete."""
        return self.level is None and len(self.score.weights) > 2

    def winners(self, raw: Floats) -> list[Label | None]:
        """Each row's class, where three or more compete; otherwise None for each row."""
        if not self.has_many_sides:
            return [None] * len(raw)
        return [self.model.outputs.classes[0][side] for side in self.sides(raw).tolist()]

    def shown(self, before: Floats, after: Floats) -> Floats:
        """Shape (rows, 2): the score that people are told about, from the raw outputs before and after."""
        column = self.sides(after) if self.has_many_sides else self.score.weights.argmax()
        rows = np.arange(len(before))
        return np.column_stack([self.model.outputs.scores(raw)[rows, column] for raw in (before, after)])

    def margins(self, raw: Floats, side: int, ways: list[tuple[Score, float]]) -> tuple[Floats, Flags]:
        """For each row, how far it is past the nearest way out of a side, and whether it is out
        beyond doubt."""
        margins = np.max([score.of_raw(raw) - level for score, level in ways], axis=0)
        is_clear = (margins == 0) | (margins > _ROUNDING * abs(self.level or 1))
        return margins, is_clear & (self.sides(raw) != side)


def boundary_of(model: Model, threshold: float | None, label: Label | None) -> Boundary:
    """The boundary for the `threshold` and `of_class` of `treedump.counterfactual`, which are checked."""
    score, outputs, source = chosen_score(model, "score", label), model.outputs, model.provenance.source
    if threshold is not None:
        if not isinstance(threshold, Real) or not np.isfinite(threshold):
            raise UsageError(f"threshold must be a number, not {threshold!r}.")
        return Boundary(model, score, float(threshold), False)
    model.require("label")
    if label is not None:
        raise UsageError(
            "a class only says which score the threshold is for. Give --threshold too (threshold= in Python)."
        )
    if isinstance(outputs.decision, Outliers):
        return Boundary(model, score, outputs.decision.below, True)
    if len(outputs.classes) != 1:
        raise UsageError(
            f"{source}: the model does not choose one class, so there is no decision to change. "
            "To cross a score instead, give a threshold with --threshold (threshold= in Python)."
        )
    if isinstance(outputs.decision, Threshold):
        return Boundary(model, score_of(model, outputs.decision.positive), outputs.decision.value, True)
    return Boundary(model, score, None, True)
