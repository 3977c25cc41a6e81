"""Columns that cannot be folded. Each becomes a feature, so that the trees can still be analysed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from treedump.schema.provenance import Blocker
from treedump.schema.transforms import (
    Arithmetic,
    Code,
    Column,
    Opaque,
    Preprocessing,
    Replace,
    Step,
    computes,
    first_lookup,
    is_missing,
)


def blocker_for(cause: str) -> Blocker:
    return Blocker("leaf", f"treedump cannot replay {cause}; the trees can be analysed, but not run.")


def opaque_step(column: Column) -> str | None:
    return next((step.name for step in column.steps if isinstance(step, Opaque)), None)


def obstacle(column: Column, has_sets: bool) -> str | None:
    """What keeps the splits on this column from being splits on its feature."""
    before, lookup, after = first_lookup(column.steps)
    codes = [position for position, step in enumerate(before) if isinstance(step, Code)]
    is_encoded = has_sets if lookup is None else bool(lookup.values)
    if (is_encoded and computes(before)) or (codes and computes(before[: codes[-1]])):
        return f"the categories that are made of computed values in the column {column.name!r}"
    if any(_is_hashed(step) for step in after) or (
        any(map(_is_hashed, before)) and any(isinstance(step, Replace) for step in before)
    ):
        return f"the hashing of the computed labels in the column {column.name!r}"
    if codes and lookup is None and any(_is_marker(step) for step in before[codes[0] :]):
        return f"the imputing of rounded values in the column {column.name!r}"
    if any(map(_is_degenerate, before)):
        return f"the scale of the column {column.name!r}, which is zero or not finite"
    return None


def _is_hashed(step: Step) -> bool:
    return isinstance(step, Code) and step.categories.hashed


def _is_marker(step: Step) -> bool:
    return isinstance(step, Replace) and not is_missing(step.old)


def _is_degenerate(step: Step) -> bool:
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
    columns, names = list(preprocessing.columns), preprocessing.names
    uses = Counter(column.feature for column in columns)
    loose = [at for at in stuck if columns[at].feature < 0 or uses[columns[at].feature] > 1]
    for at in stuck:
        columns[at] = replace(columns[at], steps=())
    if not loose:
        return replace(preprocessing, columns=columns)

    gone = preprocessing.mixed | {columns[at].feature for at in loose}
    uses.subtract(columns[at].feature for at in loose)
    kept = [feature for feature in range(preprocessing.count) if uses[feature] or feature not in gone]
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


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number after any that repeats an earlier one."""
    taken: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in taken:
            taken[name] += 1
            candidate = f"{name} ({taken[name]})"
        taken[candidate] = 1
    return tuple(taken)
