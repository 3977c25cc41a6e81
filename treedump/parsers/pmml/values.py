"""A field's value, as a chain of transforms from one input; and what a `MiningField` does to it."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from treedump.errors import damaged_file
from treedump.parsers.pmml.document import as_number, choice, not_read, number, only_known, required
from treedump.schema import Label
from treedump.schema.categories import UNSEEN
from treedump.schema.features import Range
from treedump.schema.limits import check_limit
from treedump.schema.transforms import (
    MIXED,
    TO_FLOAT32,
    Arithmetic,
    EncodedColumn,
    Lookup,
    Opaque,
    Reject,
    Replace,
    Transform,
    vocabulary,
)

NUMBER_TYPES = ("boolean", "integer", "float", "double")
"""From the narrowest."""

_MAX_STEPS = 200
_FLOAT32 = struct.Struct("f")
_TRUTHS = {"true": 1.0, "false": 0.0}
_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")
_INVALID_TREATMENTS = ("returnInvalid", "asIs", "asMissing", "asValue")
_MINING_ATTRIBUTES = frozenset(
    {"name", "usageType", "optype", "importance", "outliers", "lowValue", "highValue"}
    | {"missingValueReplacement", "missingValueTreatment", "invalidValueTreatment", "invalidValueReplacement"}
)


@dataclass(frozen=True, eq=False)
class FieldValue:
    """A field, as transforms of one input.

    Text is held as codes. The lookup from an input's labels is added last, once all labels are known.
    """

    column: EncodedColumn
    data_type: str
    codes: dict[str, float] = field(default_factory=dict)
    """Of text. A label gets its code when the file first mentions it."""
    possible: frozenset[float] | None = None
    """All that it can be if it is not missing, where the file says."""
    is_narrow: bool = False
    """It is always a float32 number, whatever its type."""

    def read(self, text: str) -> float:
        """Return a constant of the file as a number of this value's type, or as a label's code."""
        if self.data_type in _READ_FLOAT:
            return _READ_FLOAT[self.data_type](text)
        if self.data_type not in NUMBER_TYPES:
            return self.codes.setdefault(text, float(len(self.codes)))
        return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else as_number(text)

    @property
    def reader(self) -> Callable[[str], float]:
        """A function that does what `read` does, in fewer calls for the types that most thresholds have."""
        return _READ_FLOAT.get(self.data_type, self.read)

    def then(self, *steps: Transform) -> "FieldValue":
        """Return this value after further transforms."""
        check_limit("transforms of one field", len(self.column.steps) + len(steps), _MAX_STEPS)
        return FieldValue(self.column.then(*steps), self.data_type, self.codes)

    def filled(self, text: str | None) -> "FieldValue":
        """Return this value with the constant, if one is given, in place of a missing value."""
        if text is None:
            return self
        fill = self.read(text)
        possible = None if self.possible is None else self.possible | {fill}
        return replace(self.then(Replace(math.nan, fill)), possible=possible, is_narrow=self.is_narrow)

    def cast(self, data_type: str) -> "FieldValue":
        """Return this value as another of PMML's types. A cast between text and numbers is not replayed."""
        if (data_type in NUMBER_TYPES) != (self.data_type in NUMBER_TYPES):
            return opaque(f"the cast of {self.column.name!r:.60} to {data_type[:20]}", data_type)
        if data_type == "float" and not self.is_narrow:
            possible = None if self.possible is None else frozenset(map(float32, self.possible))
            return replace(self.then(TO_FLOAT32), data_type=data_type, is_narrow=True, possible=possible)
        return replace(self, data_type=data_type)


def opaque(cause: str, data_type: str) -> FieldValue:
    """Return a value that cannot be replayed. `cause` is a phrase that says why."""
    return FieldValue(EncodedColumn(cause, MIXED, (Opaque(cause),)), data_type)


def float32(number: float | str) -> float:
    """Return the float32 that is nearest to a number, or its text. It is infinite past that type's range."""
    try:
        rounded: float = _FLOAT32.unpack(_FLOAT32.pack(float(number)))[0]
    except (OverflowError, ValueError):
        return math.copysign(math.inf, as_number(str(number)))
    return rounded


_READ_FLOAT: dict[str, Callable[[str], float]] = {"double": as_number, "float": float32}


def interval(element: Element) -> Range:
    """Return the first and the last number in an Interval. They are doubles, even for a float field."""
    closure = choice(element, "closure", _CLOSURES)
    low, high = number(element, "leftMargin", -math.inf), number(element, "rightMargin", math.inf)
    return (
        math.nextafter(low, math.inf) if closure.startswith("open") and low > -math.inf else low,
        math.nextafter(high, -math.inf) if closure.endswith("Open") and high < math.inf else high,
    )


def _outside(ranges: list[Range]) -> tuple[Range, ...]:
    gaps, start = [], -math.inf
    for low, high in sorted(ranges):
        if low > start:
            gaps.append((start, math.nextafter(low, -math.inf)))
        start = max(start, math.nextafter(high, math.inf))
    return (*gaps, (start, math.inf)) if start < math.inf else tuple(gaps)


class Input:
    """One of the caller's columns, as its `DataField` and the top model's `MiningField` describe it."""

    def __init__(self, position: int, declared: Element, mining: Element) -> None:
        self.name, data_type = required(declared, "name"), required(declared, "dataType")
        self.is_text = data_type == "string"
        self.treatment = choice(mining, "invalidValueTreatment", _INVALID_TREATMENTS, "returnInvalid")
        self.refuses_unseen = False
        """Set if some tree has no answer for a label that the file does not mention."""
        self._listed: dict[str, list[str]] = {"valid": [], "missing": [], "invalid": []}
        for one in declared.findall("Value"):
            self._listed[choice(one, "property", self._listed, "valid")].append(required(one, "value"))
        value = FieldValue(EncodedColumn(self.name, position), data_type)
        self._replacement = math.nan
        if self.treatment == "asValue":
            self._replacement = value.read(required(mining, "invalidValueReplacement"))
        if not self.is_text and data_type not in NUMBER_TYPES:
            value = opaque(f"the {data_type[:30]} field {self.name!r:.60}", "string")
        elif self._listed["invalid"] and self.treatment != "asIs":
            value = opaque(f"the list of invalid values of {self.name!r:.60}", data_type)
        else:
            value = (
                self._checked(value)
                if self.is_text
                else self._checked_number(value.cast(data_type), declared)
            )
        self.value = treated(value, mining)

    @property
    def _is_closed(self) -> bool:
        return bool(self._listed["valid"]) and self.treatment != "asIs"

    def _checked(self, value: FieldValue) -> FieldValue:
        valid = list(map(value.read, self._listed["valid"]))
        replacement = [] if math.isnan(self._replacement) else [self._replacement]
        return replace(value, possible=frozenset(valid + replacement)) if self._is_closed else value

    def _checked_number(self, value: FieldValue, declared: Element) -> FieldValue:
        markers = [value.read(text) for text in self._listed["missing"] if _is_number(text)]
        steps: list[Transform] = [Replace(marker, math.nan) for marker in markers]
        ranges = [interval(one) for one in declared.findall("Interval")]
        if self._is_closed and declared.get("optype") != "continuous" and value.data_type != "boolean":
            valid = list(map(value.read, self._listed["valid"]))
            labels = [int(one) if one.is_integer() else one for one in valid]
            checked = value.then(*steps, self._lookup(dict(zip(labels, valid, strict=True))))
            return replace(checked, possible=self._checked(value).possible)
        if ranges and self.treatment != "asIs":
            invalid = _outside(ranges + [(one, one) for one in map(value.read, self._listed["valid"])])
            if self.treatment == "returnInvalid":
                steps.append(Reject(ranges=invalid))
            else:
                steps += [Replace(low, self._replacement, up_to=high) for low, high in invalid]
        return replace(value.then(*steps), is_narrow=value.is_narrow)

    def _lookup(self, values: dict[Label, float]) -> Lookup:
        return Lookup(
            values=values,
            default=self._replacement if self._is_closed else UNSEEN,
            missing=math.nan,
            labels=vocabulary(values),
            strict=self.treatment == "returnInvalid" if self._is_closed else self.refuses_unseen,
            lists_all=bool(self._listed["valid"]),
        )

    def label_lookup(self) -> Lookup:
        """Return the lookup from the caller's text to the codes of the labels that the file mentions."""
        labels = self._listed["valid"] if self._is_closed else self.value.codes
        codes: dict[Label, float] = {label: self.value.read(label) for label in list(labels)}
        return self._lookup(codes | dict.fromkeys(self._listed["missing"], math.nan))


def _is_number(text: str) -> bool:
    try:
        return not math.isnan(float(text))
    except ValueError:
        return False


def treated(value: FieldValue, mining: Element) -> FieldValue:
    """Return the value after a MiningField has dealt with its outliers and missing values."""
    only_known(mining, _MINING_ATTRIBUTES)
    outliers = choice(mining, "outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs")
    if mining.get("missingValueTreatment") == "returnInvalid":
        value = replace(value, column=value.column.then(Reject(missing=True)))
    if outliers != "asIs":
        if value.data_type not in NUMBER_TYPES:
            raise damaged_file(f"the text field {value.column.name!r:.60} has outliers")
        low, high = value.read(mining.get("lowValue", "-inf")), value.read(mining.get("highValue", "inf"))
        clipping = [Arithmetic("at_least", low), Arithmetic("at_most", high)]
        blanking = [Replace(start, math.nan, up_to=end) for start, end in _outside([(low, high)])]
        steps = clipping if outliers == "asExtremeValues" else blanking
        value = replace(value.then(*steps), is_narrow=value.is_narrow)
    return value.filled(mining.get("missingValueReplacement"))


def check_nested(mining: Element, outer: Input | None) -> None:
    """Refuse an inner model's MiningField that treats invalid values which the outer model let pass."""
    treatment = mining.get("invalidValueTreatment", "asIs")
    if treatment not in ("asIs", "returnInvalid") and outer is not None and outer.treatment == "asIs":
        raise not_read(f"an inner model with its own invalidValueTreatment for {outer.name!r:.60}")
