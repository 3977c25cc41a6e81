"""Preprocessing as data: each column that trees read is one feature, put through a chain of small steps.

A step's `apply` takes an array of values, and returns what the step makes of each.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.schema.arrays import Flags, Floats
from treedump.schema.categories import ROUNDINGS, UNSEEN, Categories, Label
from treedump.schema.curves import CURVES
from treedump.schema.derived import Derivation
from treedump.schema.features import Domain, Range, TypeRule, in_ranges
from treedump.schema.trees import Precision

Values: TypeAlias = NDArray[Any]
"""float64 numbers or, until a `Lookup` has read them, labels. NaN is missing."""

Operation: TypeAlias = Literal["cast", "add", "multiply", "divide", "at_least", "at_most", "above"]

_OPERATIONS: dict[Operation, Callable[[Floats, Floats], Any]] = {
    "cast": lambda values, _: values,
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "at_least": np.maximum,
    "at_most": np.minimum,
    "above": np.greater,
}


class Matrix(NamedTuple):
    """Columns that a library holds in one type, which follows from the types of the caller's columns."""

    features: frozenset[int]
    rule: TypeRule | Literal["wide"]
    """With "wide", the type is known only if no feature is narrower than float64 and int32."""

    @staticmethod
    def joining(parts: "Collection[Matrix]", rule: TypeRule | Literal["wide"]) -> "Matrix":
        """These distinct matrices as one."""
        if len(parts) == 1:
            return next(iter(parts))
        features = frozenset[int]().union(*(part.features for part in parts))
        return Matrix(features, "wide" if any(part.rule == "wide" for part in parts) else rule)


@dataclass(frozen=True, slots=True, eq=False)
class Arithmetic:
    """One operation, with its operands and its result rounded to `precision`. It is monotone."""

    operation: Operation
    operand: float | Floats = 0.0
    """An array stands for the same step of many chains at once."""
    precision: Precision = "float64"
    narrow: tuple[Matrix, float] | None = field(default=None, compare=False)
    """If the result is float32 when the caller's rows are: the matrix that it is in, and the operand then.
    On a cast, this stands for float32 arithmetic that cannot be replayed."""

    def apply(self, values: Values) -> Values:
        operands = values.astype(self.precision, copy=False), np.asarray(self.operand, self.precision)
        return np.asarray(_OPERATIONS[self.operation](*operands), dtype=np.float64)


@dataclass(frozen=True, slots=True, eq=False)
class Bins:
    """How many of the sorted edges are at or below the value. A missing value stays missing."""

    edges: Floats

    def apply(self, values: Values) -> Values:
        numbers = values.astype(np.float64)
        bins = np.searchsorted(self.edges, numbers, side="right").astype(np.float64)
        return np.where(np.isnan(numbers), np.nan, bins)


@dataclass(frozen=True, slots=True)
class Curve:
    """One of `CURVES`. Below its domain it stays level, so a `Replace` before it must make those NaN."""

    name: str
    parameters: tuple[float, ...] = ()

    def apply(self, values: Values) -> Values:
        function = CURVES[self.name]
        return function.forward(np.maximum(values.astype(np.float64), function.lowest), *self.parameters)

    def invert(self, values: Floats) -> Floats:
        """Roughly the inputs that give these values. The values themselves, if the curve has no inverse."""
        inverse = CURVES[self.name].inverse
        return values if inverse is None else inverse(values, *self.parameters)


@dataclass(frozen=True, slots=True, eq=False)
class Replace:
    """`old` becomes `new`. From NaN this is an imputer, and to NaN a marker for missing values."""

    old: Label
    new: Label | Floats
    """An array stands for the same step of many chains at once."""
    up_to: float | None = None
    """Makes `old` the start of a closed range."""

    def apply(self, values: Values) -> Values:
        if self.up_to is not None:
            found = (values >= self.old) & (values <= self.up_to)
        else:
            found = values != values if is_missing(self.old) else values == self.old
        return np.where(
            found, np.array(self.new, object if isinstance(self.new, str) else values.dtype), values
        )


@dataclass(frozen=True, slots=True, eq=False)
class Relabel:
    """Labels become other labels, as when the rare ones are merged. The fold joins it to the next lookup."""

    labels: Mapping[Label, Label]
    other: Label
    """For every label that `labels` lacks. A missing value stays missing."""

    def apply(self, values: Values) -> Values:
        found = [self.labels.get(one, self.other) if one == one else one for one in values.tolist()]
        return np.array(found, dtype=object)


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup:
    """A number for each label. One-hot columns, ordinal columns and indicators are all lookups."""

    values: Mapping[Label, float]
    default: float
    """For every label that `values` lacks."""
    missing: float | None
    """None if a missing value is an error."""
    labels: Collection[Label] = field(default=(), compare=False)
    """The `vocabulary` of the encoder, which its columns share. An indicator has none."""
    strict: bool = field(default=False, compare=False)
    """A label outside `labels` is an error."""
    lists_all: bool = field(default=True, compare=False)
    """False if training had labels that `labels` leaves out, such as the rare ones."""
    none_is_label: bool = field(default=False, compare=False)
    """The library looks None up as it does any label."""

    def apply(self, values: Values) -> Values:
        missing = math.nan if self.missing is None else self.missing
        if values.dtype == object:
            found = [self.values.get(one, self.default) if one == one else missing for one in values.tolist()]
            return np.array(found, dtype=np.float64)
        keys, results = self._sorted_numbers
        positions = keys.searchsorted(values)
        otherwise = np.where(np.isnan(values), missing, self.default)
        return np.where(keys[positions] == values, results[positions], otherwise)

    @cached_property
    def _sorted_numbers(self) -> tuple[Floats, Floats]:
        """The labels that are numbers, and their results. A last NaN keeps every search inside the arrays."""
        pairs = sorted((key, result) for key, result in self.values.items() if not isinstance(key, str))
        keys, results = np.array([*pairs, (math.nan, math.nan)], dtype=np.float64).T
        return keys.copy(), results.copy()


@dataclass(frozen=True, slots=True, eq=False)
class Code:
    """A value becomes a category's code without a list of labels: it is rounded, or hashed."""

    categories: Categories

    def apply(self, values: Values) -> Values:
        return ROUNDINGS[self.categories.rounding](values.astype(np.float64))


@dataclass(frozen=True, slots=True, eq=False)
class Reject:
    """The library raises an error here on these values."""

    missing: bool = False
    infinity: bool = False
    ranges: tuple[Range, ...] = ()
    none: bool = False
    """The next step takes NaN for a missing label, but not None. The library itself need not raise."""
    needs_none: bool = False
    """The reverse: it takes None for a missing label, but not NaN."""

    def refuses(self, values: Values) -> Flags:
        """Whether the library raises an error on each value."""
        numbers = values
        if values.dtype == object:
            numbers = np.array([one if isinstance(one, int | float) else 0 for one in values], dtype=float)
        refused = (np.isnan(numbers) & self.missing) | (np.isinf(numbers) & self.infinity)
        refused |= in_ranges(numbers, self.ranges)
        return refused


@dataclass(frozen=True, slots=True, eq=False)
class Opaque:
    """A step that cannot be replayed."""

    name: str
    """A phrase that names it."""
    only_if_read: bool = False
    """The step refuses no rows, so it does no harm in a column that nothing reads."""


Computation: TypeAlias = Arithmetic | Bins | Curve | Replace | Lookup | Code
"""The transforms that give values."""
Transform: TypeAlias = Computation | Relabel | Reject | Opaque

TO_FLOAT32 = Arithmetic("cast", precision="float32")
TO_FLOAT64 = Arithmetic("cast")
MIXED = -1
"""The `feature` of a column that an opaque step made out of several."""


@dataclass(frozen=True, slots=True, eq=False)
class EncodedColumn:
    """One column that preprocessing makes: a `feature` of the caller's, put through `steps`."""

    name: str
    feature: int
    steps: tuple[Transform, ...] = ()
    held_in: Matrix | Precision | None = None
    """What decides the type in which the library holds it. None while it is the caller's own column."""
    stores_zeros: bool = False
    """In a sparse matrix its zeros are entries, which XGBoost does not take for missing values."""

    def then(self, *steps: Transform, name: str | None = None) -> "EncodedColumn":
        """This column after further steps, perhaps under a new name."""
        name = self.name if name is None else name
        return EncodedColumn(name, self.feature, self.steps + steps, self.held_in, self.stores_zeros)

    def of_unknown_type(self) -> "EncodedColumn":
        """This column after a step that may or may not turn float32 into float64."""
        held = self.held_in or Matrix(frozenset({self.feature}), "wide")
        return replace(self, held_in=Matrix(held.features, "wide") if isinstance(held, Matrix) else held)


@dataclass(frozen=True, eq=False)
class Mixing:
    """A step that makes new features out of several columns, which stand for the derivation's sources."""

    columns: list[EncodedColumn]
    derivation: Derivation
    unreliable: Mapping[int, str] = field(default_factory=dict)
    """By position, a phrase for each new feature that the library would not give twice alike."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Preprocessing:
    """How the caller's features become the columns that a model reads."""

    count: int
    """The number of the caller's features."""
    names: tuple[str, ...] | None
    columns: list[EncodedColumn]
    mixings: tuple[Mixing, ...] = ()
    """Their features are numbered on from `count`."""
    steps: tuple[str, ...] = ()
    """The steps' names, for people."""
    mixed: frozenset[int] = frozenset()
    """The features that go into `MIXED` columns."""
    complete: bool = True
    """False if rows may have more features than `count`."""
    ordered: bool = True
    """False if the features are known only by name."""
    defaults: Mapping[int, Label] = field(default_factory=dict)
    """As `Features.defaults`."""


def is_missing(label: object) -> bool:
    """Whether a label is None or NaN."""
    return label is None or (isinstance(label, float) and math.isnan(label))


def indicator(label: Label) -> Lookup:
    """A lookup that gives 1 for this label, or for a missing value if the label is NaN, and otherwise 0."""
    if is_missing(label):
        return Lookup(values={}, default=0, missing=1, none_is_label=True)
    return Lookup(values={label: 1}, default=0, missing=0)


def reading(domain: Domain, precision: Precision) -> tuple[Computation, ...]:
    """The reading rule: what turns a caller's numbers, or the codes of labels, into what the splits see.

    `RowReader` does the same to whole matrices, for speed.
    """
    steps: list[Computation] = []
    if domain.fill is not None:
        steps.append(Replace(math.nan, domain.fill))
    if domain.marker is not None:
        steps.append(Replace(domain.marker[0], math.nan, up_to=domain.marker[1]))
    if domain.unseen == "missing":
        steps.append(Replace(UNSEEN, math.nan))
    if precision == "float32":
        steps.append(TO_FLOAT32)
    if domain.categories and domain.categories.rounding != "exact":
        steps.append(Code(Categories(rounding=domain.categories.rounding)))
    return tuple(steps)


def vocabulary(labels: Iterable[Label]) -> Collection[Label]:
    """Labels in their order, and quick to look up."""
    return dict.fromkeys(labels).keys()


def run(steps: Iterable[Transform], values: Values) -> tuple[Values, Flags]:
    """What the steps make of the values, and which of them are refused on the way."""
    refused = np.zeros(len(values), dtype=bool)
    for step in steps:
        if isinstance(step, Reject):
            refused |= step.refuses(values)
        if isinstance(step, Lookup) and step.missing is None:
            refused |= values != values
        if isinstance(step, Lookup) and step.strict:
            refused |= np.array(
                [one == one and one not in step.labels for one in values.tolist()], dtype=bool
            )
        if not isinstance(step, Reject | Opaque):
            values = step.apply(values)
    return values, refused


def function_of(name: str, *parameters: float) -> tuple[Transform, ...]:
    """One of `CURVES` as NumPy has it: a value below its domain becomes NaN."""
    curve, lowest = Curve(name, parameters), CURVES[name].lowest
    if lowest == -math.inf:
        return (curve,)
    return Replace(-math.inf, math.nan, up_to=math.nextafter(lowest, -math.inf)), curve
