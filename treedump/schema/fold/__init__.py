"""Fold preprocessing into the splits, exactly, so that the trees read the caller's own features."""

from treedump.schema.fold.obstacles import blocker_for
from treedump.schema.fold.steps import (
    CURVES,
    MIXED,
    TO_FLOAT32,
    Arithmetic,
    Bins,
    Code,
    Column,
    Lookup,
    Opaque,
    Operation,
    Preprocessing,
    Reject,
    Replace,
    Step,
    indicator,
    is_missing,
    vocabulary,
)

__all__ = [
    "CURVES",
    "MIXED",
    "TO_FLOAT32",
    "Arithmetic",
    "Bins",
    "Code",
    "Column",
    "Lookup",
    "Opaque",
    "Operation",
    "Preprocessing",
    "Reject",
    "Replace",
    "Step",
    "blocker_for",
    "indicator",
    "is_missing",
    "vocabulary",
]
