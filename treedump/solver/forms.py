"""What the search can use of a model's output steps: a score's formula, and how far a score can move.

The search bounds sums of trees, but people ask about scores. Where a score is linear in the raw outputs, or a
sigmoid of something linear, its `Form` says so and the search is exact. For any other steps, `change_through`
gives bounds, by interval arithmetic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treedump.schema import Floats, Outputs
from treedump.schema.arrays import offsets_of
from treedump.schema.links import LINKS
from treedump.schema.output_steps import (
    Affine,
    Link,
    Mix,
    OutputStep,
    PiecewiseLinear,
    SideBySide,
    bounds_through,
    width_after,
)
from treedump.schema.wrapper_steps import Mean

_STEEPEST_AT = {"sigmoid": 0.0, "exp": np.inf, "softplus": np.inf, "isolation": -np.inf, "log": -np.inf}
"""For each link whose slope only falls with the distance from one point, that point."""


@dataclass(frozen=True, eq=False)
class Form:
    """A score's formula, in terms of the inner sum `weights @ raw + shift`.

    If `is_linear`, the score is that sum. Otherwise it is `offset + scale * sigmoid(sum)`, with a positive
    scale.
    """

    weights: Floats
    shift: float = 0.0
    is_linear: bool = True
    scale: float = 1.0
    offset: float = 0.0

    @property
    def outer(self) -> tuple[bool, float, float]:
        """All that is done to the inner sum."""
        return self.is_linear, self.scale, self.offset

    def apply(self, total: Floats) -> Floats:
        """The score, from values of the inner sum."""
        return total if self.is_linear else self.offset + self.scale * (1 + np.tanh(total / 2)) / 2

    def plus(self, number: float) -> "Form":
        """The form of the score plus a number."""
        if self.is_linear:
            return replace(self, shift=self.shift + number)
        return replace(self, offset=self.offset + number)


def step_weights(outputs: Outputs, weights: Floats) -> tuple[Floats, float]:
    """Rewrite `weights @ scores` as weights on what the steps end in, and a constant.

    The two differ where the steps end in one value p for two classes, whose scores are 1 - p and p.
    """
    return (np.diff(weights), float(weights[0])) if outputs.implies_first_class else (weights, 0.0)


def form_of(outputs: Outputs, weights: Floats) -> Form | None:
    """The formula of `weights @ scores`, or None if it is no `Form`."""
    weights, constant = step_weights(outputs, weights)
    form = _pulled_back(outputs.steps, outputs.count, Form(weights))
    return form and form.plus(constant)


def _pulled_back(steps: Sequence[OutputStep], n_in: int, form: Form) -> Form | None:
    """Rewrite a form of the steps' results as a form of their `n_in` inputs, from the last step backwards."""
    if not steps:
        return form
    weights, n_before = form.weights, width_after(steps[:-1], n_in)
    read = np.flatnonzero(weights)
    earlier: Form | None = None
    match steps[-1]:
        case Affine(scale, shift):
            earlier = replace(form, weights=scale * weights, shift=form.shift + shift * weights.sum())
        case Mix(mixing, shifts):
            earlier = replace(form, weights=mixing @ weights, shift=form.shift + float(shifts @ weights))
        case Mean() as mean:
            return _pulled_back([*steps[:-1], mean.as_mix(n_before)], n_in, form)
        case Link("identity"):
            earlier = form
        case Link("sigmoid") if form.is_linear and len(read) == 1:
            earlier = _sigmoid(np.abs(np.sign(weights)), weights[read[0]], form.shift)
        case Link("softmax") if form.is_linear and n_before == 2:
            earlier = _sigmoid(np.array([-1.0, 1.0]), weights[1] - weights[0], form.shift + weights[0])
        case SideBySide(widths, branches):
            earlier = _pulled_through_branches(widths, branches, form)
    return earlier and _pulled_back(steps[:-1], n_in, earlier)


def _sigmoid(weights: Floats, scale: float, offset: float) -> Form:
    """The form `offset + scale * sigmoid(weights @ raw)`. A negative scale is turned: sigmoid(x) = 1 -
    sigmoid(-x).
    """
    return Form(np.sign(scale) * weights, 0.0, False, abs(scale), offset + min(scale, 0))


def _pulled_through_branches(
    widths: Sequence[int], branches: Sequence[Sequence[OutputStep]], form: Form
) -> Form | None:
    """`_pulled_back` for members side by side.

    There is a form if all are linear, or only one of them counts.
    """
    parts = np.split(form.weights, offsets_of(list(map(width_after, branches, widths)))[1:-1])
    pulled = [
        _pulled_back(branch, width, Form(part)) if part.any() else Form(np.zeros(width))
        for branch, width, part in zip(branches, widths, parts, strict=True)
    ]
    read = [one for one in pulled if one is not None and one.weights.any()]
    if None in pulled:
        return None
    weights = np.concatenate([one.weights for one in pulled if one])
    if all(one.is_linear for one in read):
        return replace(form, weights=weights, shift=form.shift + sum(one.shift for one in read))
    return replace(read[0], weights=weights).plus(form.shift) if form.is_linear and len(read) == 1 else None


class Change(NamedTuple):
    """Bounds on some values, each of shape (2, values): the lowest, and then the highest."""

    before: Floats
    after: Floats
    by: Floats
    """On the change itself, which is often far smaller than the two others would allow."""


@np.errstate(all="ignore")
def change_through(steps: Sequence[OutputStep], change: Change) -> Change:
    """Bounds on a change after the steps, from those before them.

    For a step whose slope is not known here, they follow from the bounds before and after the change alone.
    """
    for step in steps:
        before, after = (np.array(bounds_through([step], *ends)) for ends in change[:2])
        low, high = _change_by(step, change)
        by = np.array([np.fmax(low, after[0] - before[1]), np.fmin(high, after[1] - before[0])])
        change = Change(before, after, np.array([np.fmax(by[0], -np.inf), np.fmin(by[1], np.inf)]))
    return change


def _change_by(step: OutputStep, change: Change) -> Sequence[Floats] | Floats:
    """The lowest and the highest change of each of one step's results."""
    match step:
        case Affine(scale):
            return Affine(scale).bounds(*change.by)
        case Mix(weights, shift):
            return Mix(weights, np.zeros_like(shift)).bounds(*change.by)
        case Mean():
            return step.bounds(*change.by)
        case SideBySide(widths, branches):
            parts = np.split(np.array(change), offsets_of(widths)[1:-1], axis=2)
            return np.hstack(
                [
                    change_through(branch, Change(*part)).by
                    for branch, part in zip(branches, parts, strict=True)
                ]
            )
    backwards = Change(change.after, change.before, -change.by[::-1])
    return -_most_rise(step, backwards), _most_rise(step, change)


def _most_rise(step: OutputStep, change: Change) -> Floats:
    """For each output of a step, how far it can rise."""
    lowest, highest, by = change.before[0], change.after[1], np.maximum(change.by[1], 0)
    match step:
        case Link(name) if name in _STEEPEST_AT:
            # Place the change as near to the steepest point as the bounds allow.
            top = np.minimum(np.maximum(_STEEPEST_AT[name] + by / 2, lowest + by), highest)
            return np.asarray(np.maximum(LINKS[name](top) - LINKS[name](np.maximum(top - by, lowest)), 0))
        case Link("softmax"):
            # A class's log-odds rise by at most its own output's rise plus the largest fall of another's.
            # A rise of r in the log-odds moves a probability by at most tanh(r / 4).
            falls = np.sort(np.append(-change.by[0], -np.inf))
            odds = change.by[1] + np.where(-change.by[0] == falls[-1], falls[-2], falls[-1])
            return np.asarray(np.tanh(np.maximum(odds, 0) / 4))
        case PiecewiseLinear(x, y) if (np.diff(y) >= 0).all():
            # The steepest stretch of a given width starts or ends at one of the points.
            starts = np.hstack([np.broadcast_to(x, (len(by), len(x))), x - by[:, None]])
            rises = step.apply(starts + by[:, None]) - step.apply(starts)
            return np.asarray(rises.max(axis=1))
    n_in, is_still = len(by), not change.by.any()
    return np.full(step.width(n_in), 0.0 if is_still else np.inf)
