"""The caller's columns, and how their values become the numbers that splits compare."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from treedump.schema.arrays import Flags, Floats, Ints
from treedump.schema.categories import Categories, Label
from treedump.schema.derived import Derivation

Range: TypeAlias = tuple[float, float]
"""The first and the last number of a closed range."""
TypeRule: TypeAlias = Literal["direct", "joined", "uniform"]
"""How the type that a step computes in follows from those of a group of the caller's columns. "direct": it is
their common type. "joined": other steps came between, so a float32 column beside a small integer leaves it
open. "uniform": the group is several matrices, so any other type beside float32 does."""


def in_ranges(values: Floats, ranges: Iterable[Range]) -> Flags:
    """Whether each value lies in any of the closed ranges."""
    is_inside = np.zeros(values.shape, dtype=bool)
    for low, high in ranges:
        is_inside |= (values >= low) & (values <= high)
    return is_inside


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
    """Features of one group are scaled as one matrix, whose type is what counts.
    None if every type that is narrower than float64 and int32 is refused."""
    steps: tuple[tuple[Literal["add", "multiply", "divide"], float, float], ...] = ()
    """Each operation, with its operand for float64 rows and for float32 rows.
    Without any, float32 cannot be replayed, and is refused."""
    fill: float | None = None
    """What a missing value is imputed as, before the steps."""
    rule: TypeRule = "direct"
    zero: Literal["below", "above", "alone"] = "below"
    """The splits send a result of 0 with the numbers just below it, or just above it, or with neither.
    That matters since there may be no float64 input that the steps make exactly 0."""


@dataclass(frozen=True, kw_only=True)
class Domain:
    """What a caller may give for one feature, and what the splits make of it."""

    categories: Categories | None
    accepts_blank: bool
    accepts_infinity: bool
    marker: tuple[float, float] | None
    """A closed range of inputs that the splits see as missing."""
    fill: float | None
    """What a blank is read as."""
    refused: tuple[Range, ...] = ()
    """The numbers on which the library raises an error."""

    @property
    def labels(self) -> tuple[Label, ...] | None:
        """The known labels, in the order of their codes. None if the feature has none."""
        return self.categories.labels if self.categories else None

    @property
    def unseen(self) -> Literal["other", "missing", "error"] | None:
        """What becomes of an unknown label. None if the feature has no labels."""
        return self.categories.unseen if self.categories and self.labels is not None else None

    @property
    def blank_is_missing(self) -> bool:
        """Whether a blank is accepted, and reaches the splits as a missing value."""
        return self.accepts_blank and bool(np.isnan(self.read(np.array([np.nan]), "float64")[0]))

    @property
    def can_be_missing(self) -> bool:
        """Whether any accepted input takes a split's missing side: a blank, a marker or an unseen label."""
        return self.blank_is_missing or self.marker is not None or self.unseen == "missing"

    def read(self, given: Floats, precision: Literal["float32", "float64"]) -> Floats:
        """What the splits see, as float64, when a caller gives these numbers or the labels of these codes."""
        # That module builds on this one, and start-up needs none of it.
        from treedump.schema.transforms import reading

        seen: Floats = np.array(given, dtype=np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            for step in reading(self, precision):
                seen = step.apply(seen)
        return seen


@dataclass(frozen=True, eq=False, kw_only=True)
class Features:
    """What splits read: the input features, which are the caller's columns, and then the derived features.

    Mappings are by feature index, so that millions of features cost nothing.
    """

    count: int
    """The number of input features."""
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
    missing_codes: Mapping[int, tuple[Label, ...]] = field(default_factory=dict)
    """Values that preprocessing takes for missing, such as an imputer's -1. No score depends on this."""
    fills: Mapping[int, float] = field(default_factory=dict)
    """What a missing input is read as, before all else, where the splits' missing side serves a marker.
    `rejects_missing` is set for these features, since no missing input may reach a split."""
    rejects_missing: Flags | None = None
    """Per feature: the writing library refuses a missing value there."""
    rejects_infinity: Flags | None = None
    """Per feature: it refuses a value that is infinite at the trees' precision."""
    refused: Mapping[int, tuple[Range, ...]] = field(default_factory=dict)
    """By input or derived feature, the numbers that it refuses, such as those that have no logarithm."""
    rejects_none: frozenset[int] = frozenset()
    """Features in which the library takes NaN for a missing label, but not None or pandas' NA."""
    none_is_unseen: frozenset[int] = frozenset()
    """Those of them in which it takes None for an unseen label. In the others, None is refused."""
    needs_none: frozenset[int] = frozenset()
    """Features in which it takes None for a missing label, but not NaN. So a DataFrame's NaN is refused."""
    defaults: Mapping[int, Label] = field(default_factory=dict)
    """What a feature is read as in a row that is a dict without its key."""
    zero_band: float = 0.0
    """The library cannot tell inputs up to this size from 0. The thresholds already allow for that."""
    sparse_is_missing: bool = False
    """An absent entry of a sparse matrix is missing, not zero."""
    rejects_sparse: bool = False
    """Sparse rows are refused: members disagree on an absent entry, or a step tells it from a zero."""
    narrows_integers: bool = False
    """An integer array is rounded to float32 first, though the trees compare in float64."""
    scalings: Mapping[int, Scaling] = field(default_factory=dict)

    encoding: Encoding | None = None
    derived: tuple[Derivation, ...] = ()
    """Their features are numbered on from `count`."""

    @property
    def total(self) -> int:
        """The number of input and derived features."""
        return self.count + len(self._makers)

    def derivation(self, feature: int) -> tuple[Derivation, int]:
        """What makes a derived feature, and the feature's position among its names."""
        return self._makers[feature - self.count]

    @cached_property
    def _makers(self) -> list[tuple[Derivation, int]]:
        return [(one, position) for one in self.derived for position in range(len(one.names))]

    def inputs_of(self, features: Ints) -> Ints:
        """The sorted input features that these features are, or are derived from."""
        if not self.derived:
            return np.unique(features)
        is_read, stop = np.bincount(features, minlength=self.total) > 0, self.total
        for derivation in reversed(self.derived):
            start = stop - len(derivation.names)
            if positions := np.flatnonzero(is_read[start:stop]).tolist():
                is_read[list(derivation.sources_of(positions))] = True
            stop = start
        return np.flatnonzero(is_read[: self.count])

    def credited(self, feature: int, *, as_player: bool = False) -> dict[int, float]:
        """The features under which this one's importance, or SHAP value, is reported, each with its share."""
        if feature < self.count:
            return {feature: 1.0}
        derivation, position = self.derivation(feature)
        sources = (derivation.player(position) if as_player else ()) or derivation.credited(position)
        shares: dict[int, float] = {}
        for source in sources:
            for owner, share in self.credited(source, as_player=as_player).items():
                shares[owner] = shares.get(owner, 0.0) + share / len(sources)
        return shares or {feature: 1.0}

    def differed_in_training(self) -> list[int]:
        """The derived features of which `Derivation.differed_in_training` holds."""
        return [at for at, (one, _) in enumerate(self._makers, self.count) if one.differed_in_training]

    def teams(self) -> Ints:
        """For each feature, the first derived feature that is the same SHAP player; -1 if none is."""
        first: dict[frozenset[int], int] = {}
        teams = np.full(self.total, -1)
        for feature, (derivation, position) in enumerate(self._makers, self.count):
            if sources := derivation.player(position):
                teams[feature] = first.setdefault(frozenset(sources), feature)
        return teams

    def reported(self, used: Ints) -> Ints:
        """The sorted features that people are shown: every input, and the derived ones that get credit.

        That leaves out the derived features that only feed others, or whose credit goes to their sources.
        """
        owners = [owner for feature in used[used >= self.count].tolist() for owner in self.credited(feature)]
        return np.union1d(np.arange(self.count), np.array(owners, dtype=np.intp))

    def derivation_fault(self) -> str | None:
        """What keeps the derived features from being computed or told apart, if anything does."""
        start = self.count
        for derivation in self.derived:
            if not derivation.names or not derivation.sources:
                return "a derivation has no sources, or makes no features"
            fits = all(0 <= source < start for source in derivation.sources)
            if fault := derivation.fault() if fits else "it reads a feature that does not come before it":
                return f"the derived feature {derivation.names[0]!r} cannot be computed: {fault}"
            start += len(derivation.names)
        names = [name for derivation in self.derived for name in derivation.names]
        if names and (len(set(names)) < len(names) or not set(names).isdisjoint(self.names or ())):
            return "a derived feature has the name of another feature"
        return None

    def domain(self, feature: int) -> Domain:
        """What a caller may give for a feature. A derived feature accepts any number."""
        if feature < self.count and self._domain_of_all_inputs is not None:
            return self._domain_of_all_inputs
        return self._own_domain(feature)

    @cached_property
    def _domain_of_all_inputs(self) -> Domain | None:
        """The one domain of a model with only plain numbers, which saves making thousands. Otherwise None."""
        flags = [one for one in (self.rejects_missing, self.rejects_infinity) if one is not None]
        has_own_rules = self.categories or self.missing_markers or self.fills or self.refused
        return None if has_own_rules or any(one.any() != one.all() for one in flags) else self._own_domain(0)

    def _own_domain(self, feature: int) -> Domain:
        def is_set(flags: Flags | None) -> bool:
            return flags is not None and feature < self.count and bool(flags[feature])

        is_never_missing = feature >= self.count and not self.derivation(feature)[0].can_be_missing
        return Domain(
            categories=self.categories.get(feature),
            accepts_blank=feature in self.fills or not (is_set(self.rejects_missing) or is_never_missing),
            accepts_infinity=not is_set(self.rejects_infinity),
            marker=self.missing_markers.get(feature),
            fill=self.fills.get(feature),
            refused=self.refused.get(feature, ()),
        )

    @property
    def has_real_names(self) -> bool:
        """Whether the names come from the training data, and were not made up by a library."""
        return self.names is not None and not self.placeholder_names

    def name(self, feature: int) -> str:
        """The name of an input or derived feature."""
        if feature >= self.count:
            derivation, position = self.derivation(feature)
            return derivation.names[position]
        return f"f{feature}" if self.names is None else self.names[feature]

    def all_names(self) -> list[str]:
        """The names of the input features."""
        return list(self._numbered_names if self.names is None else self.names)

    @cached_property
    def _numbered_names(self) -> tuple[str, ...]:
        return tuple(f"f{index}" for index in range(self.count))

    def labels(self, feature: int) -> tuple[Label, ...] | None:
        """A feature's labels, in the order of their codes. None if it has none."""
        return self.categories[feature].labels if feature in self.categories else None
