"""Record the arithmetic of a feature's scalers, so that float32 rows can be put through it."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from treedump.schema.features import Scaling
from treedump.schema.transforms import (
    Arithmetic,
    Bins,
    Curve,
    EncodedColumn,
    Reject,
    Replace,
    Transform,
    is_missing,
)

_UNROUNDED = ("at_least", "at_most")


def scaling_of(columns: Sequence[EncodedColumn]) -> Scaling | None:
    """The arithmetic that a feature's columns do in float32 for float32 rows; None if there is none.

    Its steps are left out where they cannot be replayed, as when there are several columns: the value that
    is read in place of the caller's can give the float32 result in only one of them.
    """
    everything = [step for column in columns for step in column.steps]
    if any(isinstance(step, Curve) for step in everything):
        return Scaling(group=None)
    groups = [step.narrow[0] for step in everything if isinstance(step, Arithmetic) and step.narrow]
    if not groups:
        return None
    steps: list[Any] = []
    fill, rest = None, deque(step for step in everything if not isinstance(step, Reject))
    if isinstance(first := rest[0], Replace) and is_missing(first.old) and not isinstance(first.new, str):
        fill = None if is_missing(first.new) else float(first.new)
        rest.popleft()
    while rest and (affine := _affine(rest[0])):
        steps.append(affine)
        rest.popleft()
    # A stand-in may scale to a hair below the float32 result, which an edge of a bin would notice.
    if len(columns) > 1 or any(_follows_rows(step) or isinstance(step, Bins) for step in rest):
        return Scaling(group=groups[0])
    return Scaling(group=groups[0], steps=tuple(steps), fill=fill)


def _follows_rows(step: Transform) -> bool:
    return isinstance(step, Arithmetic) and step.narrow is not None and step.operation not in _UNROUNDED


def _affine(step: Transform) -> tuple[str, float, float] | None:
    match step:
        case Arithmetic("add" | "multiply" | "divide" as operation, operand, _, (_, narrow)):
            return operation, float(operand), narrow
    return None
