"""Turn tests that one split cannot make, such as surrogates or PMML's compound tests, into derived features.

One ordinary split then reads the derived feature. Copying subtrees for each part of such a test would grow a
tree exponentially, while this adds no node at all.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from treedump.data.names import distinct
from treedump.schema import Ints
from treedump.schema.derived import Derivation
from treedump.schema.formulas import Formula
from treedump.schema.limits import check_expansion
from treedump.schema.transformed import Transformed
from treedump.schema.transforms import Bins, Computation, Lookup

_BYTES_PER_FEATURE = 2000
_MOST_NAMED = 4


class Predicate(NamedTuple):
    """A test of one feature, which is true, false or unknown. With no edges or members it is constant."""

    feature: int
    start: bool
    """The outcome for values up to and at the first edge; or, with members, for every other value."""
    edges: tuple[float, ...] = ()
    """The outcome flips just above each of these."""
    members: frozenset[float] | None = None
    missing: bool | None = None
    """The outcome for a missing value. None is unknown."""
    undecided: frozenset[float] = frozenset()
    """In a test with members, the values whose outcome is unknown."""

    def negated(self) -> "Predicate":
        """Return the opposite test. What was unknown stays unknown."""
        return self._replace(start=not self.start, missing=None if self.missing is None else not self.missing)

    def holds(self, value: float) -> bool:
        """Return the outcome for a value that is not missing."""
        if self.members is not None:
            return self.start != (value in self.members)
        return self.start != (sum(value > edge for edge in self.edges) % 2 == 1)


class _Planned(NamedTuple):
    name: str
    operation: str
    sources: tuple[int, ...]
    chain: tuple[Computation, ...]
    layer: int


@dataclass
class DerivedTests:
    """Collects derived features. They are numbered from -1 downwards until the inputs are all known."""

    _planned: list[_Planned] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self._planned)

    def name(self, feature: int) -> str:
        """Return the name of a derived feature."""
        return self._planned[~feature].name

    def inputs(self, feature: int) -> set[int]:
        """Return the input features that a feature is computed from; an input gives itself."""
        sources = () if feature >= 0 else self._planned[~feature].sources
        return set().union(*map(self.inputs, sources)) or {feature}

    def outcome(self, test: Predicate, true: float, false: float, unknown: float, name: str = "test") -> int:
        """Add a feature that is `true`, `false` or `unknown` as the test comes out, and return its number."""
        value = {True: true, False: false, None: unknown}
        if test.members is not None:
            table = dict.fromkeys(test.members, value[not test.start]) | dict.fromkeys(
                test.undecided, unknown
            )
            chain: tuple[Computation, ...] = ()
        else:
            table = {float(at): value[not test.start] for at in range(1, len(test.edges) + 1, 2)}
            chain = (Bins(np.nextafter(test.edges, np.inf)),) if test.edges else ()
        lookup = Lookup(values=dict(table.items()), default=value[test.start], missing=value[test.missing])
        return self._plan(name, "chain", [test.feature], (*chain, lookup))

    def joined(self, operation: str, features: Sequence[int], name: str) -> int:
        """Add a feature that combines others by one of a `Formula`'s operations, and return its number."""
        return self._plan(name, operation, features)

    def with_surrogates(self, tests: Sequence[Predicate], name: str) -> Predicate:
        """Return a test that follows the first of `tests` whose outcome is known.

        Its importance goes to the first test's feature. If that test is a threshold, the derived feature is a
        copy of that feature, with a value on the proper side in place of a missing one. People then see the
        threshold that they expect.
        """
        first = tests[0]
        if is_threshold(first):
            edge = first.edges[0]
            low, high = edge - 1 - abs(edge), edge + 1 + abs(edge)
            sides = (low, high) if first.start else (high, low)
            stand_ins = [self.outcome(test, *sides, math.nan) for test in tests[1:]]
            return first._replace(feature=self.joined("coalesce", [first.feature, *stand_ins], name))
        outcomes = [self.outcome(test, 1.0, 0.0, math.nan) for test in tests]
        return Predicate(self.joined("coalesce", outcomes, name), False, members=frozenset({1.0}))

    def _plan(
        self, name: str, operation: str, sources: Sequence[int], chain: tuple[Computation, ...] = ()
    ) -> int:
        check_expansion("its compound tests", _BYTES_PER_FEATURE * len(self._planned))
        layer = max((self._planned[~source].layer + 1 for source in sources if source < 0), default=0)
        self._planned.append(_Planned(name, operation, tuple(sources), chain, layer))
        return -len(self._planned)

    def finished(self, input_names: Sequence[str]) -> tuple[tuple[Derivation, ...], Ints]:
        """Return the derivations, and an array that maps each provisional feature number to its final one."""
        groups, count = defaultdict(list), len(input_names)
        for at, one in enumerate(self._planned):
            groups[one.layer, one.operation].append(at)
        order = [at for key in sorted(groups) for at in groups[key]]
        numbers = np.arange(count + len(order))
        numbers[~np.array(order, dtype=np.intp)] = count + np.arange(len(order))
        names = distinct([*input_names, *(self._planned[at].name for at in order)])
        derivations: list[Derivation] = []
        for (_, operation), group in sorted(groups.items()):
            planned = [self._planned[at] for at in group]
            sources = tuple(numbers[[source for one in planned for source in one.sources]].tolist())
            common: dict[str, Any] = {
                "sources": sources,
                "names": names[count : (count := count + len(group))],
            }
            if operation == "chain":
                derivations.append(Transformed(chains=tuple(one.chain for one in planned), **common))
            else:
                positions = iter(range(len(sources)))
                terms = tuple(tuple(next(positions) for _ in one.sources) for one in planned)
                common["operation"] = operation
                derivations.append(Formula(terms=terms, **common))
        return tuple(derivations), numbers


def is_threshold(test: Predicate) -> bool:
    """Whether the test is a plain comparison with one finite number, and unknown for a missing value."""
    return len(test.edges) == 1 and test.missing is None and abs(test.edges[0]) < 1e300


def surrogates_name(first: str, others: Sequence[str]) -> str:
    """Name the derived feature of a split with surrogates, as in "age (else income)"."""
    return f"{first} (else {listed(others)})"


def listed(names: Sequence[str]) -> str:
    """Join names for use within a feature's name, with "..." in place of the later ones."""
    return ", ".join([*names[:_MOST_NAMED], "..."] if len(names) > _MOST_NAMED + 1 else names)


SURROGATES_NOTE = (
    "Splits with surrogates are shown like 'age (else income)'. Their importance and SHAP values go to the "
    "first feature, even in rows where a surrogate decides."
)
