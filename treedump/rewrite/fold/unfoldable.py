"""Columns that cannot be folded. Most can be computed; the others are stuck, and block prediction."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from treedump.data.names import distinct
from treedump.rewrite.fold.relabelling import without_relabelling
from treedump.schema.chains import computes, first_lookup
from treedump.schema.preimages import is_monotone, monotone_part
from treedump.schema.provenance import Blocker
from treedump.schema.transforms import (
    MIXED,
    Arithmetic,
    Code,
    EncodedColumn,
    Lookup,
    Opaque,
    Preprocessing,
    Relabel,
    Replace,
    Transform,
    is_missing,
)


def blocker_for(cause: str) -> Blocker:
    """The blocker for preprocessing that cannot be run. `cause` is a phrase that names the step."""
    return Blocker(
        "leaf",
        f"treedump cannot replay {cause}; the trees can be analysed, but not run. To score rows, ask for "
        "the model without that preprocessing, and for rows that have been through it.",
    )


def resists_folding(column: EncodedColumn, has_sets: bool) -> bool:
    """Whether the splits on this column cannot be splits on its feature, whatever its other columns do."""
    before, lookup, _ = first_lookup(column.steps)
    codes = [position for position, step in enumerate(before) if isinstance(step, Code)]
    is_encoded = has_sets if lookup is None else bool(lookup.values)
    encodes_computed = (is_encoded and computes(before)) or (codes and computes(before[: codes[-1]]))
    imputes_rounded = codes and lookup is None and any(map(_is_marker, before[codes[0] :]))
    is_invertible = is_monotone(before) and not any(map(_is_degenerate, before))
    return bool(encodes_computed or imputes_rounded) or not is_invertible


def stuck_columns(
    preprocessing: Preprocessing, intakes: Sequence[tuple[Transform, ...]], read: Collection[int]
) -> dict[int, str]:
    """By position, the columns that cannot be computed either, each with a phrase for the cause.

    `intakes` are the inner model's own transforms, and `read` the positions that it reads.
    """
    columns = preprocessing.columns
    causes = {
        at: cause
        for at, column in enumerate(columns)
        if (cause := _why_not_computable(without_relabelling(column.then(*intakes[at])), at in read))
    }
    feeding = (
        _why_not_computable(without_relabelling(one), True)
        for mixing in preprocessing.mixings
        for one in mixing.columns
    )
    if first := next(filter(None, [*feeding, *causes.values()]), None):
        # Nothing is computed in a model that cannot run, so the mixed columns stand as features themselves.
        causes |= {at: first for at, column in enumerate(columns) if column.feature >= preprocessing.count}
    return causes


def _why_not_computable(column: EncodedColumn, is_read: bool) -> str | None:
    for step in column.steps:
        if isinstance(step, Opaque) and (is_read or not step.only_if_read):
            return step.name
    before, lookup, after = first_lookup(column.steps)
    unhashed = list(takewhile(lambda step: not _is_hashed(step), before))
    is_changed = computes(unhashed) or any(isinstance(step, Replace | Relabel) for step in unhashed)
    if any(map(_is_hashed, after)) or (is_changed and len(unhashed) < len(before)):
        return f"the hashing of the computed labels in the column {column.name!r}"
    if any(isinstance(step, Relabel) for step in column.steps):
        return f"the new labels of the column {column.name!r}, which no encoder reads"
    is_number = lookup is None or monotone_part(before) or any(isinstance(step, Code) for step in before)
    if is_number and holds_text(column.steps[: len(before) + 1]):
        return f"the use of both text and numbers in the column {column.name!r}"
    return None


def holds_text(steps: Iterable[Transform]) -> bool:
    """Whether any of these steps reads or gives a text label."""
    return any(isinstance(label, str) for step in steps for label in _labels_in(step))


def _labels_in(step: Transform) -> Iterable[object]:
    if isinstance(step, Replace):
        return step.old, step.new
    return step.values if isinstance(step, Lookup) else ()


def _is_hashed(step: Transform) -> bool:
    return isinstance(step, Code) and step.categories.hashed


def _is_marker(step: Transform) -> bool:
    return isinstance(step, Replace) and not is_missing(step.old)


def _is_degenerate(step: Transform) -> bool:
    if not isinstance(step, Arithmetic):
        return False
    operand = float(np.asarray(step.operand, step.precision))
    if step.operation in ("multiply", "divide"):
        return not 0 < abs(operand) < math.inf
    return math.isnan(operand) or (step.operation == "add" and math.isinf(operand))


def detach(preprocessing: Preprocessing, stuck: Mapping[int, str]) -> Preprocessing:
    """Make features of the columns at these positions, and drop the features that fed only them.

    A column that is all there is of its feature takes that feature's name and place.
    """
    if not stuck:
        return preprocessing
    count, names = preprocessing.count, preprocessing.names
    columns = [one if one.feature < count else replace(one, feature=MIXED) for one in preprocessing.columns]
    mixed = preprocessing.mixed | {one.feature for mixing in preprocessing.mixings for one in mixing.columns}
    preprocessing = replace(preprocessing, mixings=(), defaults={})
    uses = Counter(column.feature for column in columns)
    loose = [at for at in stuck if columns[at].feature < 0 or uses[columns[at].feature] > 1]
    for at in stuck:
        columns[at] = replace(columns[at], steps=())
    if not loose:
        return replace(preprocessing, columns=columns)

    gone = mixed | {columns[at].feature for at in loose}
    uses.subtract(columns[at].feature for at in loose)
    kept = [feature for feature in range(count) if uses[feature] or feature not in gone]
    place = {feature: position for position, feature in enumerate(kept)}
    new_place = {at: len(kept) + position for position, at in enumerate(loose)}
    return replace(
        preprocessing,
        count=len(kept) + len(loose),
        names=distinct(
            [*(names[one] if names else f"f{one}" for one in kept), *(columns[at].name for at in loose)]
        ),
        columns=[
            replace(column, feature=new_place[at] if at in new_place else place[column.feature])
            for at, column in enumerate(columns)
        ],
    )
