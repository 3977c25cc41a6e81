"""PMML's predicates, each as a test of one column or of one derived feature."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias
from xml.etree.ElementTree import Element

from treedump.errors import damaged_file
from treedump.parsers.pmml.document import choice, deeper, not_read, parts, required
from treedump.parsers.pmml.fields import Scope
from treedump.parsers.pmml.values import NUMBER_TYPES, FieldValue, float32
from treedump.parsers.predicates import DerivedTests, Predicate, is_threshold, listed, surrogates_name
from treedump.schema.limits import MAX_FEATURES, check_limit

NO_FEATURE = MAX_FEATURES
TRUE, FALSE = Predicate(NO_FEATURE, True, missing=True), Predicate(NO_FEATURE, False, missing=False)

_MAX_PARTS = 1000  # Of one CompoundPredicate.
# Whether each is true of the lowest values, and whether its edge lies below its constant.
_ORDERINGS = {
    "lessOrEqual": (True, False),
    "greaterThan": (False, False),
    "lessThan": (True, True),
    "greaterOrEqual": (False, True),
}
_Ordering: TypeAlias = tuple[int, bool, bool, Callable[[str], float]]
"""A feature, the two facts of `_ORDERINGS`, and what reads a constant in the feature's type."""
_OPPOSITES = {"and": "or", "or": "and", "surrogate": "surrogate"}
_ITEM = re.compile(r'"((?:\\"|[^"])*+)"|(\S+)')
_UNKNOWN = 0.5  # Between false and true, so that "and" is a minimum and "or" a maximum.


@dataclass(eq=False)
class PmmlConditions:
    """Reads predicates.

    It numbers the columns that they test, and derives a feature for a test of several.
    """

    columns: dict[FieldValue, int] = field(default_factory=dict)
    values: list[FieldValue] = field(default_factory=list)
    derived: DerivedTests = field(default_factory=DerivedTests)
    surrogates: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """By derived feature, those that must all be missing for it to be."""
    strict_balance: int = 0
    """How many more tests are written with < or >= than with <= or >."""
    _scope: Scope | None = None
    _orderings: dict[tuple[str | None, str | None], _Ordering] = field(default_factory=dict)
    _compounds: dict[tuple[str, tuple[Predicate, ...]], Predicate] = field(default_factory=dict)

    def read(self, element: Element, scope: Scope, depth: int = 0) -> Predicate:
        """Return the test that a predicate element makes, of the fields as `scope` has them."""
        if (tag := element.tag) == "SimplePredicate":
            # Nearly every node comes this way, so all that does not depend on the constant is looked up.
            if scope is not self._scope:
                self._scope, self._orderings = scope, {}
            key = (element.get("field"), element.get("operator"))
            if (ordering := self._orderings.get(key) or self._new_ordering(element, scope)) is None:
                return self._equality(element, scope)
            feature, start, is_strict, read_constant = ordering
            edge = read_constant(element.get("value") or required(element, "value"))
            self.strict_balance += 1 if is_strict else -1
            if edge != edge or (is_strict and edge == -math.inf):
                return Predicate(feature, not start)
            return Predicate(feature, start, (math.nextafter(edge, -math.inf) if is_strict else edge,))
        if tag in ("True", "False"):
            return TRUE if tag == "True" else FALSE
        if tag == "SimpleSetPredicate":
            value = scope.value(required(element, "field"))
            items = _ITEM.findall(element.findtext("Array") or "")
            is_negated = choice(element, "booleanOperator", ("isIn", "isNotIn")) == "isNotIn"
            return self._among(
                value, [bare or quoted.replace('\\"', '"') for quoted, bare in items], is_negated
            )
        if tag != "CompoundPredicate":
            raise not_read(f"a {tag[:40]} in place of a predicate")
        operator, depth = (
            choice(element, "booleanOperator", (*_OPPOSITES, "xor")),
            deeper(depth, "predicates"),
        )
        check_limit("parts of a predicate", len(element), _MAX_PARTS)
        if not (tests := [self.read(one, scope, depth) for one in parts(element)]):
            raise damaged_file("a CompoundPredicate is empty")
        return self._compound(operator, tests)

    def possible(self, feature: int) -> frozenset[float] | None:
        """Return all the values that a feature can have when it is present, or None if unknown."""
        return self.values[feature].possible if 0 <= feature < NO_FEATURE else None

    def name(self, feature: int) -> str:
        """Return the name of a column, or of a derived feature, whose numbers are negative."""
        return self.values[feature].column.name if feature >= 0 else self.derived.name(feature)

    def _column(self, value: FieldValue) -> int:
        if (position := self.columns.get(value)) is None:
            position = self.columns[value] = len(self.values)
            self.values.append(value)
        return position

    def _new_ordering(self, element: Element, scope: Scope) -> _Ordering | None:
        """Work out and keep what a SimplePredicate compares. None if it does not test an order."""
        if (operator := element.get("operator")) not in _ORDERINGS:
            return None
        value = scope.value(name := required(element, "field"))
        if value.data_type not in NUMBER_TYPES and value.column.feature >= 0:
            raise not_read(f"a test of the order of the labels of {value.column.name!r:.60}")
        ordering = (self._column(value), *_ORDERINGS[operator], value.reader)
        self._orderings[name, operator] = ordering
        return ordering

    def _equality(self, element: Element, scope: Scope) -> Predicate:
        value = scope.value(required(element, "field"))
        operator = choice(element, "operator", ("equal", "notEqual", "isMissing", "isNotMissing"))
        if operator.endswith("Missing"):
            return Predicate(self._column(value), operator != "isMissing", missing=operator == "isMissing")
        return self._among(value, [required(element, "value")], operator == "notEqual")

    def _among(self, value: FieldValue, texts: list[str], is_negated: bool) -> Predicate:
        members = (one for one in map(value.read, texts) if one == (float32(one) if value.is_narrow else one))
        return Predicate(self._column(value), is_negated, members=frozenset(members))

    def _compound(self, operator: str, tests: list[Predicate]) -> Predicate:
        if operator == "surrogate":  # Nothing counts after a test that is never unknown.
            tests = tests[: next((at + 1 for at, one in enumerate(tests) if one.missing is not None), None)]
        features = [one.feature for one in tests if one.feature != NO_FEATURE] or [NO_FEATURE]
        tests = [one._replace(feature=features[0]) if one.feature == NO_FEATURE else one for one in tests]
        mixes_kinds = any(one.edges for one in tests) and any(one.members is not None for one in tests)
        if len(set(features)) == 1 and not mixes_kinds:
            return _merged(operator, tests)
        # Siblings are mostly opposites, and then one derived feature serves both.
        opposite = (_OPPOSITES.get(operator, ""), tuple(self._canonical(one.negated()) for one in tests))
        if opposite in self._compounds:
            return self._compounds[opposite].negated()
        key = (operator, tuple(map(self._canonical, tests)))
        if key not in self._compounds:
            test = self._surrogates(tests) if operator == "surrogate" else self._logic(operator, tests)
            self._compounds[key] = test
        return self._compounds[key]

    def _canonical(self, test: Predicate) -> Predicate:
        """Return the test in a form that is the same for "in S" and "not in the complement of S"."""
        if test.members is None or (possible := self.possible(test.feature)) is None:
            return test
        return test._replace(start=False, members=frozenset(filter(test.holds, possible)))

    def _surrogates(self, tests: list[Predicate]) -> Predicate:
        first = self.name(tests[0].feature) if is_threshold(tests[0]) else self._text(tests[0])
        test = self.derived.with_surrogates(
            tests, surrogates_name(first, [self.name(one.feature) for one in tests[1:]])
        )
        if tests[-1].missing is not None:
            return test._replace(missing=False)
        self.surrogates[test.feature] = tuple(one.feature for one in tests)
        return test

    def _logic(self, operator: str, tests: list[Predicate]) -> Predicate:
        name = f" {operator} ".join(map(self._text, tests))[:200]
        missing = None if any(one.missing is None for one in tests) else False
        if operator == "xor":
            total = self.derived.joined(
                "add", [self.derived.outcome(one, 1, 0, math.nan) for one in tests], name
            )
            return Predicate(
                total, False, members=frozenset(map(float, range(1, len(tests) + 1, 2))), missing=missing
            )
        outcomes = [self.derived.outcome(one, 1, 0, _UNKNOWN) for one in tests]
        joined = self.derived.joined("fmin" if operator == "and" else "fmax", outcomes, name)
        is_true = Predicate(joined, False, members=frozenset({1.0}), undecided=frozenset({_UNKNOWN}))
        return self.as_flag(is_true, f"({name})")._replace(missing=missing)

    def as_flag(self, test: Predicate, name: str | None = None) -> Predicate:
        """Return the test as one of a derived feature: 1 where it holds, missing where it is unknown."""
        flag = self.derived.outcome(test, 1, 0, math.nan, name or self._text(test))
        return Predicate(flag, False, members=frozenset({1.0}), missing=test.missing)

    def _text(self, test: Predicate) -> str:
        name = self.name(test.feature)
        if test.feature < 0:
            return f"not {name}" if test.start else name
        if test.members is not None:
            labels = {code: label for label, code in self.values[test.feature].codes.items()}
            shown = [labels.get(one, f"{one:g}") for one in sorted(test.members)]
            return f"{name} {'not in' if test.start else 'in'} {{{listed(shown)}}}"
        if not test.edges:
            return f"{name} is {'missing' if test.missing else 'present'}"
        if len(test.edges) == 1:
            return f"{name} {'up to' if test.start else 'above'} {test.edges[0]:g}"
        return f"{name} {'not ' if test.start else ''}between {listed([f'{one:g}' for one in test.edges])}"


def _merged(operator: str, tests: list[Predicate]) -> Predicate:
    """Return the one test that several tests of the same feature come to under `operator`."""
    start = bool(_combined(operator, [one.start for one in tests]))
    merged = Predicate(tests[0].feature, start, missing=_combined(operator, [one.missing for one in tests]))

    def holds(value: float) -> bool:
        return bool(_combined(operator, [one.holds(value) for one in tests]))

    if any(one.members is not None for one in tests):
        mentioned = frozenset[float]().union(*(one.members or () for one in tests))
        return merged._replace(members=frozenset(one for one in mentioned if holds(one) != start))
    edges = sorted({edge for one in tests for edge in one.edges})
    return merged._replace(
        edges=tuple(one for one in edges if holds(one) != holds(math.nextafter(one, math.inf)))
    )


def _combined(operator: str, outcomes: Sequence[bool | None]) -> bool | None:
    """Three-valued logic, in which None is unknown."""
    if operator == "surrogate":
        return next((one for one in outcomes if one is not None), None)
    if operator != "xor" and (operator == "or") in outcomes:
        return operator == "or"
    if None in outcomes:
        return None
    return outcomes.count(True) % 2 == 1 if operator == "xor" else operator == "and"
