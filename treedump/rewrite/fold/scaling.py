"""Record the arithmetic of each feature's scalers, so that float32 rows can be put through it.

Thresholds are folded for float64 rows, but scikit-learn scales float32 rows in float32. For such rows,
`data/float32.py` replays the recorded steps, and gives the trees a *stand-in*: the float64 input that scales
to the same result.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from treedump.rewrite.fold.split_tests import SplitTests
from treedump.rewrite.fold.uses import Uses
from treedump.schema.features import Scaling
from treedump.schema.preimages import falls, monotone_part
from treedump.schema.transforms import (
    Arithmetic,
    Bins,
    Curve,
    EncodedColumn,
    Matrix,
    Opaque,
    Reject,
    Replace,
    Transform,
    is_missing,
    run,
)

_Step: TypeAlias = tuple[Literal["add", "multiply", "divide"], float, float]
"""An entry of `Scaling.steps`."""

_UNROUNDED = ("at_least", "at_most")
_AROUND_ZERO = np.array([-1e-12, 0.0, 1e-12])
_UNSCALED = Scaling(group=None, steps=(("add", 0.0, 0.0),))
"""For a feature that only has a say in the type of a matrix, such as one that a selector drops."""


def scalings_of(uses: Mapping[int, Uses], n_inputs: int, tests: SplitTests) -> dict[int, Scaling]:
    """By input feature, the arithmetic that its columns do in float32 for float32 rows.

    `tests` are those of the trees before they were folded.
    """
    own = {feature: found for feature, one in uses.items() if (found := _matrices_of(one.columns))}
    matrices = set().union(*own.values())
    # No input can stand in for a derived feature that is rounded.
    of_derived = {one for feature, found in own.items() if feature >= n_inputs for one in found}
    behind_derived = frozenset[int]().union(*(one.features for one in of_derived))
    # An encoder's or indicator's column can be scaled in a matrix whose type its feature has no say in.
    matrices |= {
        Matrix(frozenset({feature, *sorted(matrix.features)[:1]}), "uniform")
        for feature, found in own.items()
        for matrix in found
        if feature not in matrix.features and feature < n_inputs
    }
    scalings = {}
    for matrix in _merged(matrices):
        group = min(matrix.features, default=0)
        for feature in matrix.features:
            scaling = _replayable(uses[feature], tests) if feature in own else _UNSCALED
            scaling = Scaling(group=None) if feature in behind_derived else scaling
            scalings[feature] = (
                Scaling(group=None)
                if matrix.rule == "wide"
                else replace(scaling, group=group, rule=matrix.rule)
            )
    return scalings


def before_scalers(columns: Sequence[EncodedColumn], inner: Mapping[int, Scaling]) -> list[EncodedColumn]:
    """The columns of an inner model whose scalers are folded already, and cannot be replayed in float32."""
    held = {columns[at].of_unknown_type().held_in for at in inner}
    features = frozenset[int]().union(*(one.features for one in held if isinstance(one, Matrix)))
    is_wide = any(scaling.group is None for scaling in inner.values())
    check = Arithmetic("cast", narrow=(Matrix(features, "wide" if is_wide else "uniform"), 0.0))
    marked = list(columns)
    for at in inner:
        if columns[at].held_in == "float32":
            marked[at] = columns[at].then(Opaque("the scaling of float32 columns in an inner pipeline"))
        elif columns[at].held_in != "float64":
            marked[at] = columns[at].then(check)
    return marked


def _merged(matrices: Iterable[Matrix]) -> set[Matrix]:
    """The matrices, with those that share a feature joined, since a feature is in only one group."""
    holder: dict[int, Matrix] = {}
    for matrix in sorted(matrices, key=lambda one: -len(one.features)):
        overlapping = {holder[feature] for feature in matrix.features if feature in holder}
        merged = Matrix.joining({matrix, *overlapping}, "uniform")
        if merged not in overlapping:
            holder |= dict.fromkeys(merged.features, merged)
    return set(holder.values())


def _replayable(uses: Uses, tests: SplitTests) -> Scaling:
    """A feature's scaling, without its steps where they cannot be replayed.

    They cannot be for a feature with several columns, since a stand-in can give the float32 result in only
    one of them.
    """
    steps: list[_Step] = []
    fill, rest = None, deque(step for step in uses.columns[0].steps if not isinstance(step, Reject))
    if len(uses.columns) > 1:
        return Scaling(group=None)
    if isinstance(first := rest[0], Replace) and is_missing(first.old) and not isinstance(first.new, str):
        fill = None if is_missing(first.new) else float(first.new)
        rest.popleft()
    while rest and (affine := _affine(rest[0])):
        steps.append(affine)
        rest.popleft()
    # A stand-in may scale to a hair below the float32 result, which an edge of a bin would notice.
    if any(_is_rounded(step) or isinstance(step, Bins | Curve) for step in rest):
        return Scaling(group=None)
    scaling = Scaling(group=None, steps=tuple(steps), fill=fill)
    later = list(rest)
    adds = [at for at, step in enumerate(later) if isinstance(step, Arithmetic) and step.operation == "add"]
    # A first step that adds can always give 0, and one that scales keeps it.
    if not uses.reads or not (adds or any(operation == "add" for operation, _, _ in steps[1:])):
        return scaling
    after_adding = later[adds[-1] + 1 :] if adds else later
    below, at_zero, above = tests.sides(uses.reads[0][1], run(after_adding, _AROUND_ZERO)[0]).T
    if np.array_equal(at_zero, below) and not (adds and falls(monotone_part(later)).any()):
        return scaling
    if adds:  # The 0 comes of a later step in float64, which the stand-ins know nothing of.
        return Scaling(group=None)
    return replace(scaling, zero="above" if np.array_equal(at_zero, above) else "alone")


def _matrices_of(columns: Sequence[EncodedColumn]) -> set[Matrix]:
    steps = (step for column in columns for step in column.steps)
    return {step.narrow[0] for step in steps if isinstance(step, Arithmetic) and step.narrow}


def _is_rounded(step: Transform) -> bool:
    return isinstance(step, Arithmetic) and step.narrow is not None and step.operation not in _UNROUNDED


def _affine(step: Transform) -> _Step | None:
    match step:
        case Arithmetic("add" | "multiply" | "divide" as operation, operand, _, (_, narrow)):
            return operation, float(operand), narrow
    return None
