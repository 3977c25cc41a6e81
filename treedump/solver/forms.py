"""What the search can use of a model's output steps: a score's formula, and how far a score can move."""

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
"""Links whose slope only falls with the distance from one point."""


@dataclass(frozen=True, eq=False)
class Form:
    """`offset + scale * sigmoid(weights @ raw + shift)` with a positive scale or, if `is_linear`, just the
    inner sum."""

    weights: Floats
    shift: float = 0.0
    is_linear: bool = True
    scale: float = 1.0
    offset: float = 0.0

    def apply(self, total: Floats) -> Floats:
        """From the inner sum, shift included."""
        return total if self.is_linear else self.offset + self.scale * (1 + np.tanh(total / 2)) / 2

    def plus(self, number: float) -> "Form":
        return (
            replace(self, shift=self.shift + number)
            if self.is_linear
            else replace(self, offset=self.offset + number)
        )


def step_weights(outputs: Outputs, weights: Floats) -> tuple[Floats, float]:
    """`weights @ scores` as weights on what the steps end in, and a constant."""
    return (np.diff(weights), float(weights[0])) if outputs.implies_first_class else (weights, 0.0)


def form_of(outputs: Outputs, weights: Floats) -> Form | None:
    """`weights @ scores` as a `Form`, if it has one."""
    weights, constant = step_weights(outputs, weights)
    form = _pulled_back(outputs.steps, outputs.count, Form(weights))
    return form and form.plus(constant)


def _pulled_back(steps: Sequence[OutputStep], n_in: int, form: Form) -> Form | None:
    """From a form of what the steps give, that of what they take."""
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
    """A negative scale is turned, as sigmoid(x) is 1 - sigmoid(-x)."""
    return Form(np.sign(scale) * weights, 0.0, False, abs(scale), offset + min(scale, 0))


def _pulled_through_branches(
    widths: Sequence[int], branches: Sequence[Sequence[OutputStep]], form: Form
) -> Form | None:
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
    """Bounds on some values before a change and after it, and on the change. Each has shape (2, values):
    the lowest, and the highest."""

    before: Floats
    after: Floats
    by: Floats


@np.errstate(all="ignore")
def change_through(steps: Sequence[OutputStep], change: Change) -> Change:
    """Bounds on what the steps make of a change. A step that is not known here gets those of its two ends."""
    for step in steps:
        before, after = (np.array(bounds_through([step], *ends)) for ends in change[:2])
        low, high = _change_by(step, change)
        by = np.array([np.fmax(low, after[0] - before[1]), np.fmin(high, after[1] - before[0])])
        change = Change(before, after, np.array([np.fmax(by[0], -np.inf), np.fmin(by[1], np.inf)]))
    return change


def _change_by(step: OutputStep, change: Change) -> Sequence[Floats] | Floats:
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
            top = np.minimum(np.maximum(_STEEPEST_AT[name] + by / 2, lowest + by), highest)
            return np.asarray(np.maximum(LINKS[name](top) - LINKS[name](np.maximum(top - by, lowest)), 0))
        case Link("softmax"):
            # A class's log-odds rise by at most its own output's rise plus the largest fall of another's.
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
