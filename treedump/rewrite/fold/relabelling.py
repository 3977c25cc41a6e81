"""Merge the steps that turn labels into other labels with the step that encodes them."""

import math
from dataclasses import replace

import numpy as np

from treedump.schema.categories import UNLISTED, UNSEEN, Categories
from treedump.schema.chains import first_lookup
from treedump.schema.transforms import (
    TO_FLOAT32,
    Code,
    EncodedColumn,
    Lookup,
    Reject,
    Relabel,
    Replace,
    Transform,
    is_missing,
    run,
)


def without_relabelling(column: EncodedColumn) -> EncodedColumn:
    """An equal column whose labels go straight into a lookup or a hash. If there is none, the column."""
    before, lookup, after = first_lookup(column.steps)
    for at, step in enumerate(before):
        if isinstance(step, Relabel) and lookup and all(map(_keeps_labels, before[at:])):
            return replace(column, steps=(*before[:at], _as_lookup(step, (*before[at:], lookup)), *after))
        if isinstance(step, Code) and step.categories.hashed:
            return replace(column, steps=(*_filled_after_hashing(before[:at], step), *column.steps[at + 1 :]))
    return column


def _keeps_labels(step: Transform) -> bool:
    return isinstance(step, Relabel | Reject) or (isinstance(step, Replace) and step.up_to is None)


def _as_lookup(first: Relabel, steps: tuple[Transform, ...]) -> Lookup:
    labels = first.labels.keys()
    values, refused = run(steps, np.array([*labels, object(), math.nan], dtype=object))
    *known, default, missing = values.tolist()
    return Lookup(
        values={label: value for label, value in zip(labels, known, strict=True) if value != default},
        default=default,
        missing=None if refused[-1] else missing,
        labels=labels,
        strict=bool(refused[-2]),
        lists_all=False,
    )


def _filled_after_hashing(earlier: tuple[Transform, ...], hashing: Code) -> tuple[Transform, ...]:
    """The steps with hashing first, and a text fill after it as that label's code, which is the same."""
    fills = [step for step in earlier if not isinstance(step, Reject) and step is not TO_FLOAT32]
    if not fills or not all(isinstance(step, Replace) and is_missing(step.old) for step in fills):
        return *earlier, hashing
    if not isinstance(fill := run(fills, np.array([math.nan], dtype=object))[0][0], str):
        return *earlier, hashing
    checks = [step for step in earlier[: earlier.index(fills[0])] if isinstance(step, Reject)]
    return *checks, hashing, Replace(math.nan, _code_of(fill, hashing.categories))


def _code_of(label: str, categories: Categories) -> float:
    from treedump.data.cityhash import category_hash

    hashed = category_hash(label)
    return float(categories.codes.get(hashed, UNLISTED - hashed if categories.keeps_hash else UNSEEN))
