"""From PMML's nodes, which have any number of children, to binary splits. No subtree is copied.

A node's children become a chain: a split for the first one's test, whose other side is the rest of them.
A branch for missing values, or for rows that stop at a node, is a split that is marked as added. Surrogates,
and tests of several fields, read a derived feature (see `conditions`).
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias
from xml.etree.ElementTree import Element

from treedump.errors import damaged_file
from treedump.parsers.pmml.conditions import NO_FEATURE, TRUE, PmmlConditions
from treedump.parsers.pmml.document import choice, not_read, number, parts
from treedump.parsers.pmml.fields import Scope
from treedump.parsers.pmml.nodes import NodeTable
from treedump.parsers.pmml.remaining import Remaining
from treedump.parsers.predicates import Predicate
from treedump.schema.limits import check_limit

MAX_CHILDREN = 2000

_STRATEGIES = ("none", "defaultChild", "lastPrediction", "nullPrediction")
_NO_TRUE_CHILD = ("returnNullPrediction", "returnLastPrediction")

Trail: TypeAlias = "tuple[Predicate, bool, Trail] | None"
"""The tests on the way to a node, each with its outcome, the latest first."""
_Waiting: TypeAlias = tuple[Element, int, Trail]
"""A node, and its place in the table."""


@dataclass(eq=False)
class Forest:
    """All the trees of a file, and the rows for which some tree has no answer."""

    table: NodeTable
    conditions: PmmlConditions = field(default_factory=PmmlConditions)
    needed: set[int] = field(default_factory=set)
    """The columns that must not be missing."""
    unanswered: set[tuple[int, Remaining]] = field(default_factory=set)
    """Features, each with values of it that no child takes."""

    def add_tree(self, model: Element, root: Element, scope: Scope, classifies: bool) -> int:
        """Add the tree of a TreeModel to the table, and return its number."""
        if self.conditions.read(_predicate(root), scope) != TRUE:
            raise not_read("a tree whose root has a test")
        no_true_child = choice(model, "noTrueChildStrategy", _NO_TRUE_CHILD, "returnNullPrediction")
        tree = _Tree(
            self,
            scope,
            classifies,
            strategy=choice(model, "missingValueStrategy", _STRATEGIES, "none"),
            falls_back=no_true_child == "returnLastPrediction",
            is_binary=model.get("splitCharacteristic") == "binarySplit",
        )
        if number(model, "missingValuePenalty", 1.0) != 1 and tree.strategy == "defaultChild" and classifies:
            raise not_read("a missingValuePenalty")
        tree.waiting.append((root, self.table.start_tree(), None))
        while tree.waiting:
            tree.add_node(*tree.waiting.pop())
        return len(self.table.roots) - 1

    def require(self, feature: int) -> None:
        """Record that a tree has no answer if this feature is missing, so that blanks in it are refused."""
        if feature in self.conditions.surrogates:
            self.require(self.conditions.surrogates[feature][0])
        else:
            self.needed |= self.conditions.derived.inputs(feature)


def _predicate(node: Element) -> Element:
    if len(node) and (first := node[0]).tag != "Extension":  # Indexing is quicker than a loop.
        return first
    for child in parts(node):
        return child
    raise damaged_file("a Node has no predicate")


@dataclass(eq=False)
class _Tree:
    """One tree while its nodes are added to the table. `waiting` has the nodes that are still to come."""

    forest: Forest
    scope: Scope
    classifies: bool
    strategy: str
    falls_back: bool
    """A row that no child takes gets the node's own score."""
    is_binary: bool
    waiting: list[_Waiting] = field(default_factory=list)

    def add_node(self, node: Element, place: int, trail: Trail) -> None:
        """Add a node at `place`, as a leaf or as splits, and queue its children."""
        children = node.findall("Node")
        if len(node) > len(children) + 1:
            for part in node.findall("Regression") or node.findall("DecisionTree"):
                raise not_read(f"a {part.tag} inside a Node")
        if not children:
            self.forest.table.leaf(place, node, self.classifies)
            return
        read, scope = self.forest.conditions.read, self.scope
        tests = [read(_predicate(child), scope) for child in children]
        default = self._default(node, children) if self.strategy == "defaultChild" else None
        if not self._add_thresholds(node, children, tests, default, place, trail):
            check_limit("children of a node", len(children), MAX_CHILDREN)
            if default is not None and not self._misses_alike(tests, default):
                tests, default = self._by_position(tests, default), None
            if self.strategy == "none" and (at := _missing_child(tests)):
                children.insert(0, children.pop(at))
                tests.insert(0, tests.pop(at))
            self._add_chain(node, children, tests, default, place, trail)

    def _default(self, node: Element, children: list[Element]) -> int | None:
        if (name := node.get("defaultChild")) is None:
            return None
        for position, child in enumerate(children):
            if child.get("id") == name:
                return position
        raise damaged_file(f"the defaultChild {name!r:.40} is not among its node's children")

    def _add_thresholds(
        self,
        node: Element,
        children: list[Element],
        tests: list[Predicate],
        default: int | None,
        place: int,
        trail: Trail,
    ) -> bool:
        """Add a node of the common kind, and return whether it was one.

        Its children test thresholds, and are followed by `True`, the node's own score, or the opposite of a
        lone threshold. `default` is the position of the child for missing values.
        """
        first, last, forest = tests[0], tests[-1], self.forest
        is_pair = (
            len(tests) == 2
            and last.start != first.start
            and last.feature == first.feature
            and last[2:] == first[2:]
        )
        if is_pair or last is TRUE:
            tests = tests[:-1]
        elif not self.falls_back or node.get("score") is None:
            return False
        for test in tests:
            if len(test.edges) != 1 or test.missing is not None:
                return False
        stops = self.strategy == "lastPrediction" or (is_pair and self.strategy == "none" and self.falls_back)
        if stops or (default is not None and (len(children), len(tests)) != (2, 1)):
            return False
        needs_values = default is None and (is_pair or self.strategy != "none")
        for child, test in zip(children, tests, strict=False):
            if needs_values and test.feature not in forest.needed:
                forest.require(test.feature)
            taken, place = forest.table.split(place, test, default == 0)
            if len(child) == 1 and not self.classifies:  # It holds only its predicate, so it is a leaf.
                forest.table.leaf(taken, child, self.classifies)
            else:
                self.waiting.append((child, taken, (test, True, trail)))
            trail = (test, False, trail)
        if len(tests) < len(children):
            self.waiting.append((children[-1], place, trail))
        else:
            forest.table.leaf(
                place, node, self.classifies, count=forest.table.count_left_over(node, children)
            )
        return True

    def _cause(self, test: Predicate) -> Hashable:
        """Return a key that is equal for tests which are unknown in the same rows."""
        return self.forest.conditions.surrogates.get(test.feature, test.feature)

    def _misses_alike(self, tests: list[Predicate], default: int) -> bool:
        """Whether a row that makes one test unknown can follow the chain to the default child."""
        if all(test.missing is not None for test in tests):
            return True
        tested = tests[:-1] if tests[-1] == TRUE else tests
        return all(test.missing is None for test in tested) and len(set(map(self._cause, tested))) == 1

    def _by_position(self, tests: list[Predicate], default: int) -> list[Predicate]:
        """Return the tests restated on a derived feature: the position of the child that a row enters."""
        conditions = self.forest.conditions
        tested = [test for test in tests if test.feature != NO_FEATURE]
        if len(tests) == 2 and tests[1] == tests[0].negated():
            tests = [tests[0], TRUE]
        tests = [
            test._replace(feature=tested[0].feature) if test.feature == NO_FEATURE else test for test in tests
        ]
        otherwise = [*[math.nan] * (len(tests) - 1), len(tests)]  # One past the last stands for no child.
        outcomes = [
            conditions.derived.outcome(test, at, otherwise[at], default) for at, test in enumerate(tests)
        ]
        name = f"child chosen by {conditions.name(tested[0].feature)} and others"
        chosen = conditions.derived.joined("coalesce", outcomes, name)
        found = [Predicate(chosen, True, (float(at),), missing=False) for at in range(len(tests))]
        return [*found[:-1], TRUE] if tests[-1]._replace(feature=NO_FEATURE) == TRUE else found

    def _add_chain(
        self,
        node: Element,
        children: list[Element],
        tests: list[Predicate],
        default: int | None,
        place: int,
        trail: Trail,
    ) -> None:
        """Add any node as a chain of splits, one for each child that some row can enter.

        It keeps track of the values that are left after each test, to skip tests that are already decided,
        and to find the rows that no child takes.
        """
        forest, table = self.forest, self.forest.table
        has_score = "score" in node.attrib or node.find("ScoreDistribution") is not None
        has_answer = self.falls_back and has_score
        compared = [at for at, test in enumerate(tests) if test.edges or test.members is not None]
        remaining: dict[int, Remaining | None] = {}
        settled: set[Hashable] = set()  # No row that is missing in these ways is left.
        split_on: set[Hashable] = set()
        for at, (child, test) in enumerate(zip(children, tests, strict=True)):
            feature, cause, is_last = test.feature, self._cause(test), at == len(tests) - 1
            if feature == NO_FEATURE:
                if test.start:
                    self.waiting.append((child, place, trail))
                    return
                continue
            # Whether a missing value enters the child. None if there is no such row.
            missing = test.missing
            if cause in settled:
                missing = None
            elif missing is None and (default is not None or self.strategy == "none"):
                missing = at == default
            elif missing is None and self.strategy == "lastPrediction" and has_score:
                place, stop = table.split(place, Predicate(feature, True), False, is_added=True)
                table.leaf(stop, node, self.classifies, count=0.0)
            elif missing is None:
                forest.require(feature)
            if missing is not False:
                settled.add(cause)

            before = remaining.get(feature, Remaining(forest.conditions.possible(feature)))
            is_final = not has_answer and (not compared or at >= compared[-1]) and tests[-1] != TRUE
            inside, outside = (before and before.given(test, outcome) for outcome in (True, False))
            if outside and is_final:
                outside = _along(trail, feature, outside)
            remaining[feature] = outside
            if is_last and not has_answer:
                if outside:
                    forest.unanswered.add((feature, outside))
                if missing is False:
                    forest.require(feature)
                outside, missing = None, None
            if not outside and missing is not False:
                self.waiting.append((child, place, (test, True, trail)))
                return
            if before and inside and outside:
                # The second test of a pair only sets aside the values that neither side lists.
                is_added = cause in split_on and (self.is_binary or (is_final and not is_last))
                split = before.simplified(test) if len(test.edges) > 1 else test
                split = forest.conditions.as_flag(split) if len(split.edges) > 1 else split
                split_on.add(cause)
            elif inside or missing:
                split = Predicate(feature, bool(inside))
                is_added = any(tests[other].feature == feature for other in compared)
            else:
                continue
            taken, place = table.split(place, split, bool(missing), is_added=is_added)
            self.waiting.append((child, taken, (test, True, trail)))
            trail = (test, False, trail)
        if not has_answer:
            raise not_read("a node that has no answer for some rows")
        table.leaf(place, node, self.classifies, count=table.count_left_over(node, children))


def _missing_child(tests: list[Predicate]) -> int | None:
    """Return the position of a child that takes only the missing values, and so may as well come first."""
    feature = tests[0].feature
    at = next((at for at, one in enumerate(tests) if one.feature != feature or one.missing is not None), None)
    return at if at is not None and tests[at] == Predicate(feature, False, missing=True) else None


def _along(trail: Trail, feature: int, values: Remaining) -> Remaining | None:
    """Return those of a feature's `values` that pass the tests on the `trail`, or None if none do."""
    found: Remaining | None = values
    while trail is not None and found is not None:
        test, outcome, trail = trail
        if test.feature == feature:
            found = found.given(test, outcome)
    return found
