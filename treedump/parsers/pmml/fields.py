"""The fields that a model can read: inputs, and those that are derived from them by expressions."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np

from treedump.errors import UnsupportedError, damaged_file
from treedump.parsers.pmml.document import deeper, local, number, parts, required
from treedump.parsers.pmml.functions import written_out
from treedump.parsers.pmml.values import (
    NUMBER_TYPES,
    FieldValue,
    Input,
    check_nested,
    interval,
    opaque,
    treated,
)
from treedump.schema.formulas import Formula
from treedump.schema.limits import check_limit
from treedump.schema.transforms import (
    Arithmetic,
    Bins,
    Curve,
    EncodedColumn,
    Lookup,
    Mixing,
    Reject,
    Transform,
)

_MAX_BINS = 2000
_FORMULAS: dict[str, Literal["add", "subtract", "multiply", "divide"]] = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
}
_NEGATIVE = (-math.inf, -math.ulp(0))
_FUNCTIONS: dict[str, tuple[Transform, ...]] = {
    "ln": (Reject(ranges=(_NEGATIVE,)), Curve("log")),
    "log10": (Reject(ranges=(_NEGATIVE,)), Curve("log10")),
    "sqrt": (Reject(ranges=(_NEGATIVE,)), Curve("sqrt")),
    "ln1p": (Reject(ranges=((-math.inf, math.nextafter(-1, -2)),)), Curve("log1p")),
    "abs": (Curve("absolute"),),
    **{name: (Curve(name),) for name in ("exp", "expm1", "floor", "ceil", "tanh", "sin", "cos")},
}


class _NotReplayedError(Exception):
    """An expression cannot be replayed. The message is a phrase that names it."""


@dataclass(eq=False)
class Scope:
    """The fields as one model sees them. They are worked out when they are first read."""

    inputs: dict[str, Input]
    mixings: list[Mixing]
    functions: dict[str, Element]
    outer: "Scope | None" = None
    mining: dict[str, Element] = field(default_factory=dict)
    """An inner model's fields that may change what the outer one passes."""
    derived: dict[str, Element] = field(default_factory=dict)
    _values: dict[str, FieldValue] = field(default_factory=dict)

    def value(self, name: str, depth: int = 0) -> FieldValue:
        """Return a field's value, by name. `depth` counts the derived fields that are being worked out."""
        if (found := self._values.get(name)) is None:
            found = self._values[name] = self._find(name, depth)
        return found

    def _find(self, name: str, depth: int) -> FieldValue:
        if name in self.derived:
            return self._derive(name, self.derived[name], depth)
        if self.outer is not None:
            value = self.outer.value(name, depth)
            if name not in self.mining:
                return value
            check_nested(self.mining[name], self.inputs.get(name))
            return treated(value, self.mining[name])
        if name not in self.inputs:
            raise UnsupportedError(
                f"a tree reads {name!r:.60}, which is neither an input nor a derived field. treedump "
                "does not read trees that take another model's result."
            )
        return self.inputs[name].value

    def _derive(self, name: str, declared: Element, depth: int) -> FieldValue:
        data_type = required(declared, "dataType")
        if not (expressions := [one for one in parts(declared) if one.tag not in ("Value", "Interval")]):
            raise damaged_file(f"the derived field {name!r:.60} has no expression")
        try:
            value = self._expression(written_out(expressions[0], self.functions), data_type, depth).cast(
                data_type
            )
        except _NotReplayedError as error:
            value = opaque(f"{error} in the field {name!r:.60}", data_type)
        return replace(value, column=value.column.then(name=name))

    def _expression(self, element: Element, data_type: str, depth: int) -> FieldValue:
        """Return an expression's value. A table that names no type takes the derived field's `data_type`."""
        depth = deeper(depth, "derived fields")
        if element.tag == "Apply":
            return self._apply(element, data_type, depth)
        if element.tag == "MapValues":
            pairs = element.findall("FieldColumnPair")
            if len(pairs) != 1 or element.find("InlineTable") is None:
                raise _NotReplayedError("a MapValues of several fields or an outside table")
            return _mapped(self.value(required(pairs[0], "field"), depth), element, data_type)
        if element.tag not in ("FieldRef", "NormDiscrete", "NormContinuous", "Discretize"):
            raise _NotReplayedError(f"the {element.tag[:40]}")
        value, if_missing = self.value(required(element, "field"), depth), element.get("mapMissingTo")
        if element.tag == "FieldRef":
            return value.filled(if_missing)
        if element.tag == "NormDiscrete":
            lookup = Lookup(
                values={value.read(required(element, "value")): 1.0}, default=0.0, missing=math.nan
            )
            return FieldValue(value.column.then(lookup), "double").filled(if_missing)
        if value.data_type not in NUMBER_TYPES:
            raise _NotReplayedError(f"a {element.tag} of text")
        if element.tag == "Discretize":
            return _binned(value, element, data_type)
        return _normalised(value, element).filled(if_missing)

    def _apply(self, element: Element, data_type: str, depth: int) -> FieldValue:
        """Return the value of a function of fields and constants."""
        function, arguments = required(element, "function"), parts(element)
        unknown = _NotReplayedError(f"the function {function!r:.40}")
        if element.attrib.keys() - {"function", "mapMissingTo"}:
            raise unknown
        if function == "if" and "mapMissingTo" not in element.attrib and _is_imputation(arguments):
            return self._expression(arguments[2], data_type, depth).filled(arguments[1].text or "")
        if function not in (*_FORMULAS, *_FUNCTIONS, "pow"):
            raise unknown
        operands = [
            one if one.tag == "Constant" else self._expression(one, data_type, depth) for one in arguments
        ]
        types = [one.data_type if isinstance(one, FieldValue) else constant_type(one) for one in operands]
        values = [one for one in operands if isinstance(one, FieldValue)]
        if not values or not set(types) <= set(NUMBER_TYPES[1:]):
            raise unknown
        common = max(types, key=NUMBER_TYPES.index)
        if function == "/" and common == "integer":
            raise _NotReplayedError("a division of integers")
        if function in _FUNCTIONS and len(operands) == 1:
            keeps_type = function in ("abs", "floor", "ceil") or common == "float"
            result, common = values[0].then(*_FUNCTIONS[function]), common if keeps_type else "double"
        elif len(operands) == 2 and len(values) == 1 and function in (*"+-*/", "pow"):
            (constant,) = (one for one in operands if isinstance(one, Element))
            operand = FieldValue(values[0].column, constant_type(constant)).read(constant.text or "")
            result = values[0].then(*_with_constant(function, operand, is_first=constant is operands[0]))
        elif len(values) == len(operands) == 2 and function in "+-*/":
            result = self._mixed(function, values)
        else:
            raise unknown
        return FieldValue(result.column, "double").cast(common).filled(element.get("mapMissingTo"))

    def _mixed(self, function: str, values: list[FieldValue]) -> FieldValue:
        """Return the sum, difference, product or quotient of two fields, as a new derived feature."""
        if stuck := [one for one in values if one.column.feature < 0]:
            return stuck[0]
        name = f" {function} ".join(one.column.name for one in values)[:200]
        formula = Formula(sources=(0, 1), names=(name,), operation=_FORMULAS[function], terms=((0, 1),))
        self.mixings.append(Mixing([one.column for one in values], formula))
        return FieldValue(EncodedColumn(name, len(self.inputs) + len(self.mixings) - 1), "double")


def constant_type(constant: Element) -> str:
    """Return a Constant's declared type or, without one, the type that its text looks like."""
    if constant.get("missing") == "true":
        return "missing"
    text = (constant.text or "").strip().lstrip("+-")
    looks = "integer" if text.isdecimal() else "double" if text[:1] in tuple("0123456789.") else "string"
    return constant.get("dataType", looks)


def _is_imputation(arguments: list[Element]) -> bool:
    """Whether these are the arguments of `if isMissing(x) then constant else x`."""
    if [one.tag for one in arguments] != ["Apply", "Constant", "FieldRef"]:
        return False
    test, constant, otherwise = arguments
    is_same = [(one.tag, one.attrib) for one in parts(test)] == [("FieldRef", otherwise.attrib)]
    return test.attrib == {"function": "isMissing"} and is_same and constant_type(constant) != "missing"


def _with_constant(function: str, constant: float, *, is_first: bool) -> tuple[Transform, ...]:
    if function == "-":
        return (
            (Arithmetic("multiply", -1.0), Arithmetic("add", constant))
            if is_first
            else (Arithmetic("add", -constant),)
        )
    if function == "*" and constant == 1:
        return ()
    if function in "+*":
        return (Arithmetic("add" if function == "+" else "multiply", constant),)
    if is_first:
        raise _NotReplayedError(f"the function {function!r} of a constant")
    if function == "/":
        return (Arithmetic("divide", constant),)
    power = Curve("power", (constant,))
    return (power,) if constant.is_integer() else (Reject(ranges=(_NEGATIVE,)), power)


def _tabulated(value: FieldValue, table: dict[float, str], element: Element, data_type: str) -> FieldValue:
    result = FieldValue(value.column, element.get("dataType", data_type))
    default, missing = (element.get(name) for name in ("defaultValue", "mapMissingTo"))
    lookup = Lookup(
        values={key: result.read(text) for key, text in table.items()},
        default=math.nan if default is None else result.read(default),
        missing=math.nan if missing is None else result.read(missing),
    )
    outcomes = [*lookup.values.values(), lookup.default, lookup.missing]
    possible = frozenset(one for one in outcomes if one is not None and not math.isnan(one))
    return replace(result.then(lookup), possible=possible, is_narrow=result.data_type == "float")


def _mapped(value: FieldValue, element: Element, data_type: str) -> FieldValue:
    key = local(required(element.findall("FieldColumnPair")[0], "column"))
    result, table = local(required(element, "outputColumn")), dict[float, str]()
    for row in element.findall("InlineTable/row"):
        cells = {local(cell.tag): cell.text or "" for cell in row}
        if key not in cells or result not in cells:
            raise _NotReplayedError("a table with empty cells")
        table.setdefault(value.read(cells[key]), cells[result])
    return _tabulated(value, table, element, data_type)


def _binned(value: FieldValue, element: Element, data_type: str) -> FieldValue:
    bins = [
        (interval(one), required(holder, "binValue"))
        for holder in element.findall("DiscretizeBin")
        for one in holder.findall("Interval")
    ]
    check_limit("bins of a field", len(bins), _MAX_BINS)
    ends = (end for (low, high), _ in bins for end in (low, math.nextafter(high, math.inf)))
    edges = np.unique([end for end in ends if math.isfinite(end)])
    table: dict[float, str] = {}
    for (low, high), label in bins:
        first, last = edges.searchsorted([low, high], side="right").tolist()
        table = dict.fromkeys(map(float, range(first, last + 1)), label) | table
    return _tabulated(value.then(Bins(edges)), table, element, data_type)


def _normalised(value: FieldValue, element: Element) -> FieldValue:
    points = [(number(one, "orig"), number(one, "norm")) for one in element.findall("LinearNorm")]
    if len(points) != 2 or element.get("outliers", "asIs") != "asIs":
        raise _NotReplayedError("a NormContinuous that is not one straight line")
    (x0, y0), (x1, y1) = points
    steps = (
        Arithmetic("add", -x0),
        Arithmetic("divide", x1 - x0),
        Arithmetic("multiply", y1 - y0),
        Arithmetic("add", y0),
    )
    return FieldValue(value.column.then(*steps), "double")
