"""The caller's columns, and how their values become the numbers that splits compare."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from treedump.schema.arrays import Flags, Ints

Label: TypeAlias = str | int | float | bool

UNSEEN = -1.0
"""The code of a label that the model does not know, where it is treated as a category of its own."""


@dataclass(frozen=True, kw_only=True)
class Categories:
    """A categorical feature. Splits see its codes."""

    labels: tuple[Label, ...] | None = None
    """A label's code is its position. None if the file has no labels: then rows hold the codes."""
    unseen: Literal["other", "missing", "error"] = "other"
    """What any other label becomes: the code `UNSEEN`, a missing value, or an error."""
    rounding: Literal["exact", "floor", "truncate", "byte"] = "exact"
    """How a number becomes a code. "byte" truncates and wraps modulo 256."""
    hashed: bool = False
    """The labels are the low 32 bits of the CityHash64 (version 1.0) of a value's text."""
    from_dtype: bool = False
    """It is categorical because its column had a category type, so callers will give such a column."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding:
    """What is left of preprocessing once it is folded into the splits: the columns that it made."""

    names: tuple[str, ...]
    feature: Ints
    """The feature that each column comes from."""
    steps: tuple[str, ...] = ()
    """The steps' names, for people."""


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """Arithmetic that is folded in as float64, but that the library does in float32 for float32 rows."""

    group: int | None
    """Features of one group are scaled as one matrix, whose type is what counts. None for a function."""
    steps: tuple[tuple[Literal["add", "multiply", "divide"], float, float], ...] = ()
    """Each operation, with its operand for float64 rows and for float32 rows.
    Without any, float32 cannot be replayed, and is refused."""
    fill: float | None = None
    """What a missing value is imputed as, before the steps."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Features:
    """The caller's columns. Mappings are by feature index, so that millions of features cost nothing."""

    count: int
    names: tuple[str, ...] | None = None
    """None stands for f0, f1 and so on."""
    placeholder_names: bool = False
    """`names` were made up by a library, so a frame with other names is matched by position."""
    complete: bool = True
    """False if the file names only the features that it uses: rows may have more."""
    ordered: bool = True
    """False if the file does not give the order of its columns: rows must have names."""
    ignored: frozenset[int] = frozenset()
    """Features that preprocessing drops. Rows need not have them."""

    categories: Mapping[int, Categories] = field(default_factory=dict)
    unplaced_labels: tuple[tuple[Label, ...], ...] = ()
    """Label lists that belong, in order, to a frame's category columns; the file does not say which."""
    arrays_hold_codes: bool = False
    """A bare numeric array holds codes where a feature's labels are text."""

    missing_markers: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    """A closed range of float64 inputs that also means missing."""
    fills: Mapping[int, float] = field(default_factory=dict)
    """What a missing input is read as, before all else, where the splits' missing side serves a marker.
    `rejects_missing` is set for these features, since no missing input may reach a split."""
    rejects_missing: Flags | None = None
    """Per feature: the writing library refuses a missing value there."""
    rejects_infinity: Flags | None = None
    """Per feature: it refuses a value that is infinite at the trees' precision."""
    zero_band: float = 0.0
    """The library cannot tell inputs up to this size from 0. The thresholds already allow for that."""
    sparse_is_missing: bool = False
    """An absent entry of a sparse matrix is missing, not zero."""
    narrows_integers: bool = False
    """An integer array is rounded to float32 first, though the trees compare in float64."""
    scalings: Mapping[int, Scaling] = field(default_factory=dict)

    encoding: Encoding | None = None

    @property
    def has_real_names(self) -> bool:
        return self.names is not None and not self.placeholder_names

    def name(self, feature: int) -> str:
        return f"f{feature}" if self.names is None else self.names[feature]

    def all_names(self) -> list[str]:
        return list(self._numbered_names if self.names is None else self.names)

    @cached_property
    def _numbered_names(self) -> tuple[str, ...]:
        return tuple(f"f{index}" for index in range(self.count))

    def labels(self, feature: int) -> tuple[Label, ...] | None:
        return self.categories[feature].labels if feature in self.categories else None
