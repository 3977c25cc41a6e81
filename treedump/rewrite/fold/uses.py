"""The encoded columns that come from one feature, which must agree on how that feature is read."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from treedump.rewrite.fold.label_splits import (
    LabelValues,
    categories_of,
    fold_as_sets,
    fold_as_thresholds,
    label_values,
)
from treedump.rewrite.fold.numeric_splits import Marker, Read, choose_marker, common_fill, marked_ranges
from treedump.rewrite.fold.split_tests import SplitTests
from treedump.rewrite.fold.unfoldable import holds_text
from treedump.schema.categories import Categories, Label
from treedump.schema.chains import first_lookup
from treedump.schema.preimages import monotone_part
from treedump.schema.transforms import (
    TO_FLOAT32,
    Arithmetic,
    Code,
    Computation,
    EncodedColumn,
    Lookup,
    Opaque,
    Reject,
    Relabel,
)
from treedump.schema.trees import Precision


@dataclass(eq=False)
class Uses:
    """What is made of one feature, and what follows from that for the way it is read."""

    is_derived: bool
    columns: list[EncodedColumn] = field(default_factory=list)
    numbers: list[Read] = field(default_factory=list)
    """The columns without a lookup whose splits are to be folded."""
    lookups: list[tuple[LabelValues, Read]] = field(default_factory=list)
    computed: list[EncodedColumn] = field(default_factory=list)
    """The columns whose values are needed: by a derivation, a linear leaf or splits that do not fold."""
    rejects_missing: bool = False
    categories: Categories | None = None
    marker: Marker | None = None
    fill: float | None = None
    fault: str | None = None
    """A phrase, to be followed by the feature's name, for what can be neither folded nor computed."""

    @property
    def reads(self) -> list[Read]:
        """The columns whose splits are to be folded, each with those splits."""
        return self.numbers + [read for _, read in self.lookups]

    @property
    def used_columns(self) -> list[EncodedColumn]:
        """The columns that splits read or that must be computed."""
        return [column for column, _ in self.reads] + self.computed

    @property
    def has_labels(self) -> bool:
        """Whether the feature is read as labels that are known, and not as numbers or hashes."""
        return (
            self.categories is not None and self.categories.labels is not None and not self.categories.hashed
        )

    @property
    def codes(self) -> dict[Label, int]:
        """The code of each label."""
        return self.categories.codes if self.categories else {}


def fold_lookups(uses: Uses, old: SplitTests, new: SplitTests) -> list[EncodedColumn]:
    """Fold the splits that follow a lookup, and return the columns that must be computed instead.

    A feature has labels if only lookups read it. Otherwise it stays a number, and sets hold its values.
    """
    uses.categories = _labels(uses)
    if uses.categories is None:
        if unfolded := _choose_code(uses):
            return unfolded
        if any(holds_text(column.steps) for column in uses.used_columns):
            uses.fault = "the use, both as text and as a number, of"
            return []
        for table, (_, nodes) in uses.lookups:
            fold_as_sets(old, new, nodes, table, np.array(table.labels, dtype=np.float64))
        return []
    codes = uses.codes
    for table, (_, nodes) in uses.lookups:
        if not fold_as_thresholds(old, new, nodes, table, codes, uses.categories.unseen == "other"):
            members = np.array([codes[label] for label in table.labels], dtype=np.float64)
            fold_as_sets(old, new, nodes, table, members)
    return []


def _labels(uses: Uses) -> Categories | None:
    """The feature's labels, if nothing takes it for a number."""
    if uses.is_derived or uses.numbers:
        return None
    for column in uses.used_columns or uses.columns:
        before = first_lookup(column.steps)[0]
        if monotone_part(before) or _code(column):
            return None
    tables = [table for table, _ in uses.lookups]
    for column in uses.computed:
        if (lookup := first_lookup(column.steps)[1]) is None:
            return None
        tables.append(label_values(column, lookup))
    return categories_of(uses.columns, tables, uses.rejects_missing)


def _code(column: EncodedColumn) -> Categories | None:
    """How the column rounds or hashes its feature, before any lookup."""
    return next((step.categories for step in first_lookup(column.steps)[0] if isinstance(step, Code)), None)


def _choose_code(uses: Uses) -> list[EncodedColumn]:
    """Round or hash the feature as it is read, if all its columns do. Else return those that must do so."""
    codes = dict.fromkeys(map(_code, uses.used_columns or uses.columns))
    disagree = len(codes) > 1 and bool(uses.used_columns)
    if hashed := next((code for code in codes if code and code.hashed), None):
        uses.categories = hashed
        uses.fault = "the use, both hashed and not, of" if disagree else None
    elif disagree or uses.is_derived or not all(map(is_bare, uses.computed)):
        return [column for column, _ in uses.reads if _code(column)]
    else:
        uses.categories = next(filter(None, codes), None)
    return []


def fold_markers(uses: Uses, old: SplitTests, new: SplitTests, precision: Precision) -> list[EncodedColumn]:
    """Have one range of inputs count as missing, or else return the columns that must be computed."""
    marked = {column: found for column, _ in uses.numbers if (found := list(marked_ranges(column)))}
    if not marked:
        return []
    ranges = sorted({one for found in marked.values() for one in found})
    chosen = choose_marker(old, new, uses.reads, ranges, uses.rejects_missing, precision)
    if chosen != [] and (uses.is_derived or uses.computed):
        return list(marked)  # A derivation would see the marker as missing too.
    if chosen is None and (fill := common_fill(old, uses.reads)) is not None:
        # NaN and the marker go different ways. Imputing on reading frees the missing side.
        uses.fill, uses.rejects_missing = fill, True
        chosen = choose_marker(old, new, uses.reads, ranges, True, precision)
    uses.marker = chosen[0] if chosen else None
    return list(marked) if chosen is None else []


def is_bare(column: EncodedColumn) -> bool:
    """Whether the column is its feature, as some model would read that."""
    return all(isinstance(step, Reject | Code) or step is TO_FLOAT32 for step in column.steps)


def chain_of(column: EncodedColumn, uses: Uses, precision: Precision) -> tuple[Computation, ...]:
    """The transforms that make a column's values out of its feature, as the splits see that feature."""
    if uses.fault:
        return ()
    if uses.has_labels and (lookup := first_lookup(column.steps)[1]):
        table, codes = label_values(column, lookup), uses.codes
        pairs = zip(map(codes.__getitem__, table.labels), table.values, strict=True)
        return (_as_derived(Lookup(values=dict(pairs), default=table.default, missing=table.missing)),)
    if is_bare(column) and uses.categories and (precision == "float32" or uses.categories.hashed):
        return ()
    return tuple(
        _as_derived(step)
        for step in column.steps
        if not isinstance(step, Relabel | Reject | Opaque) and not _is_idle_cast(step, precision)
    )


def _is_idle_cast(step: Computation, precision: Precision) -> bool:
    return (
        isinstance(step, Arithmetic) and step.operation == "cast" and step.precision in ("float64", precision)
    )


def _as_derived(step: Computation) -> Computation:
    """The step as a derivation holds it: in plain floats, and without what only the fold needs."""
    if isinstance(step, Arithmetic):
        return replace(step, narrow=None)
    if not isinstance(step, Lookup):
        return step
    return Lookup(
        values={float(label): float(value) for label, value in step.values.items()},
        default=float(step.default),
        missing=math.nan if step.missing is None else float(step.missing),
    )
