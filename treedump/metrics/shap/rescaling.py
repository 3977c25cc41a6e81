"""Carry contributions to the raw outputs through the output steps, so that they add up to the scores.

A linear step carries Shapley values exactly. Any other is replaced, for each row, by a linear map that takes
the row's distance from the base to the same distance after the step (DeepLIFT's rescale rule). A small
value's sign can then differ from the Shapley value's. Where a step jumps, as a vote does, large values of
both signs can occur.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from treedump.schema import Floats, Outputs
from treedump.schema.arrays import offsets_of
from treedump.schema.describe import step_names
from treedump.schema.output_steps import (
    Affine,
    Link,
    Mix,
    Normalize,
    OutputStep,
    SideBySide,
    slopes_through,
)
from treedump.schema.wrapper_steps import Mean
from treedump.text import listed

_VALUES_AT_ONCE = 2**20
_NEAR = 1e-9
"""Nearer than this to the base, a secant would be mostly rounding, and the tangent serves."""
_TANGENT_SPAN = 100
"""The tangent is measured over this many times `_NEAR`, on each side of the base."""


def curved_steps(steps: Sequence[OutputStep]) -> list[OutputStep]:
    """The steps that are not linear, those of members too."""
    curved = []
    for step in steps:
        if isinstance(step, SideBySide):
            curved += [one for branch in step.branches for one in curved_steps(branch)]
        elif not (isinstance(step, Affine | Mix | Mean) or step == Link("identity")):
            curved.append(step)
    return curved


def rescaling_notes(outputs: Outputs, has_background: bool) -> list[str]:
    """The note that values in the scores' units need, if any output step is not linear."""
    if not (curved := list(dict.fromkeys(step_names(curved_steps(outputs.steps))))):
        return []
    base = "background's mean score" if has_background else "score of the mean raw output"
    return [
        f"These values are rescaled through the model's output steps ({listed(curved)}). "
        f"They add up to the score, but are not exactly its Shapley values. The base value is the {base}."
    ]


def rescaled(outputs: Outputs, raw: Floats, base: Floats, parts: Floats) -> Floats:
    """From parts of `raw - base`, of shape (rows, parts, raw outputs), to parts of the scores' distance."""
    results = np.empty((*parts.shape[:2], len(outputs.score_names)))
    block = max(_VALUES_AT_ONCE // max(parts.shape[1] * parts.shape[2], 1), 1)
    for start in range(0, len(raw) if parts.shape[1] else 0, block):
        own = slice(start, start + block)
        with np.errstate(all="ignore"):
            carried = _through(outputs.steps, np.vstack([raw[own], base]), parts[own])
        results[own] = (
            np.concatenate([0 - carried, carried], axis=2) if outputs.implies_first_class else carried
        )
    return results


def _through(steps: Sequence[OutputStep], ends: Floats, parts: Floats) -> Floats:
    """Carry the parts through each step. `ends` has the first step's inputs for each row, then the base."""
    for step in steps:
        after = step.apply(ends)
        parts, ends = _through_step(step, ends, after, parts), after
    return parts


def _through_step(step: OutputStep, ends: Floats, after: Floats, parts: Floats) -> Floats:
    """Carry the parts through one step, which turns `ends` into `after`."""
    n_in = ends.shape[1]
    match step:
        case SideBySide(widths, branches):
            owns = [slice(*pair) for pair in pairwise(offsets_of(widths).tolist())]
            carried = [
                _through(branch, ends[:, own], parts[:, :, own])
                for branch, own in zip(branches, owns, strict=True)
            ]
            return np.concatenate(carried, axis=2)
        case Affine(scale):
            return parts * scale
        case Mix(weights):
            return parts @ weights
        case Mean():
            return step.apply(parts.reshape(-1, n_in)).reshape(*parts.shape[:2], -1)
        case Link("softmax"):
            # A probability changes by its logarithmic mean times the change of its logarithm.
            logs = ends - np.logaddexp.reduce(ends, axis=1, keepdims=True)
            means = _secants(Link("exp"), logs, np.exp(logs))[:, None]
            shift = (means * parts).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
            return np.asarray(means * (parts - shift))
        case Normalize() if (ends >= 0).all() and (totals := ends.sum(axis=1)).all():
            # The quotient rule holds for finite changes too, at the midpoints.
            shares, total = (after[:-1] + after[-1]) / 2, (totals[:-1] + totals[-1]) / 2
            return np.asarray(
                (parts - shares[:, None] * parts.sum(axis=2, keepdims=True)) / total[:, None, None]
            )
    is_off_diagonal = ~np.eye(n_in, dtype=bool)
    if after.shape[1] == n_in and not slopes_through([step], n_in)[is_off_diagonal].any():
        return np.asarray(parts * _secants(step, ends, after)[:, None])
    return np.asarray(parts @ _one_at_a_time(step, ends, after))


def _secants(step: OutputStep, ends: Floats, after: Floats) -> Floats:
    """Shape (rows, outputs): the slope from the base to each row, for a step that takes outputs singly."""
    run, rise, near = ends[:-1] - ends[-1], after[:-1] - after[-1], _NEAR * (1 + abs(ends[-1]))
    below, above = step.apply(ends[-1] + _TANGENT_SPAN * np.array([-near, near]))
    # A smooth step rises far less up to a near row than over the span. A jump keeps its secant.
    is_near = (abs(run) < near) & (abs(rise) <= abs(above - below) / np.sqrt(_TANGENT_SPAN))
    return np.asarray(np.where(is_near, (above - below) / (2 * _TANGENT_SPAN * near), rise / run))


def _one_at_a_time(step: OutputStep, ends: Floats, after: Floats) -> Floats:
    """Shape (rows, inputs, outputs): the secants as the inputs leave the base in turn, both ways round."""
    rows, n_in = ends[:-1], ends.shape[1]
    changes = np.zeros((len(rows), n_in, after.shape[1]))
    for order in (range(n_in), reversed(range(n_in))):
        mixed, before = np.tile(ends[-1], (len(rows), 1)), after[-1]
        for column in order:
            mixed[:, column] = rows[:, column]
            reached = step.apply(mixed.copy())
            changes[:, column] += (reached - before) / 2
            before = reached
    run = (rows - ends[-1])[:, :, None]
    return np.asarray(np.divide(changes, run, out=changes, where=run != 0))
