"""Trees as CASE expressions.

A chain of WHENs follows the bushier side of each split, so a tree nests no deeper than the logarithm of its
leaves, however deep it is.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from treedump.schema import Flags, Floats, Ints, Trees
from treedump.schema.thresholds import widen
from treedump.writers.sql.dialects import Dialect
from treedump.writers.sql.stages import Term, fixed

_MAX_NESTING = 9
"""The parser of SQLite before 3.46 has a stack of 100 entries, and a CASE takes six."""


def tree_sums(trees: Trees, n_outputs: int, features: Sequence[Term], dialect: Dialect) -> list[Term]:
    """For each output, the sum of weight times leaf. `features` are the used ones, in order."""
    writer = _CaseWriter(trees, dialect)
    cases: list[list[str]] = [[] for _ in range(n_outputs)]
    for position in range(trees.width):
        for output, case in zip(trees.output.tolist(), writer.cases(position), strict=True):
            if case != dialect.number(0.0):
                cases[output + position].append(case)
    return [
        Term(_added(own, dialect), tuple(features), stands_alone=True) if own else fixed(dialect.number(0.0))
        for own in cases
    ]


def _added(parts: list[str], dialect: Dialect) -> str:
    """The sum of the parts, bracketed in groups, since each plus sign in a row adds a level of nesting."""
    size = dialect.terms_per_sum
    while len(parts) > size:
        groups = (parts[start : start + size] for start in range(0, len(parts), size))
        parts = [f"({_added(group, dialect)})" for group in groups]
    return "\n    + ".join(parts)


class _CaseWriter:
    """Writes trees as CASE templates, in which `{i}` stands for the used feature i."""

    def __init__(self, trees: Trees, dialect: Dialect) -> None:
        self._trees, self._dialect = trees, dialect
        self._left: list[int] = trees.left.tolist()
        self._slot = np.searchsorted(trees.used_features, trees.feature).tolist()
        self._missing_left = trees.missing_left.tolist()
        exact = widen(trees.threshold) if trees.precision == "float32" else trees.threshold
        distinct, index = np.unique(np.where(np.isnan(trees.threshold), 0, exact), return_inverse=True)
        self._threshold = np.array(list(map(dialect.exact, distinct.tolist())), dtype=object)[index].tolist()
        self._values: list[float] = []
        self._is_constant: list[bool] = []
        self._nests_left: list[bool] = []
        self._position = 0

    def cases(self, position: int) -> list[str]:
        """Each tree's value at this position of its leaves."""
        trees = self._trees
        values = trees.value[:, position] * trees.weight[trees.tree]
        lowest, highest = trees.sum_up(values.copy(), np.minimum), trees.sum_up(values.copy(), np.maximum)
        is_constant = lowest == highest
        if trees.linear_model is not None:
            is_constant &= ~trees.sum_up(trees.linear_model >= 0, np.logical_or)
        self._position, self._values, self._is_constant = position, lowest.tolist(), is_constant.tolist()
        self._nests_left = _nests_left(trees, is_constant).tolist()
        return [self._case(root, _MAX_NESTING) for root in trees.roots.tolist()]

    def _is_end(self, node: int) -> bool:
        return self._is_constant[node] or self._left[node] < 0

    def _case(self, node: int, nesting: int) -> str:
        if self._is_end(node):
            return self._leaf(node)
        *arms, (_, last) = self._arms(node, "", nesting - 1)
        return "CASE " + "".join(f"WHEN {test} THEN {value} " for test, value in arms) + f"ELSE {last} END"

    def _arms(self, node: int, before: str, nesting: int) -> Iterator[tuple[str, str]]:
        """Each WHEN's condition, which starts with `before`, and its value. The last one is the ELSE."""
        while not self._is_end(node):
            goes_left = self._nests_left[node]
            nested, node, test = (
                self._left[node] + (not goes_left),
                self._left[node] + goes_left,
                self._test(node, goes_left),
            )
            test = f"{before} AND {test}" if before else test
            if nesting or self._is_end(nested):
                yield test, self._case(nested, nesting)
            else:
                yield from self._arms(nested, test, 0)
        yield before, self._leaf(node)

    def _test(self, node: int, goes_left: bool) -> str:
        value = f"{{{self._slot[node]}}}"
        if (members := self._trees.set_of(node)) is None:
            test = f"{value} {'<=' if goes_left else '>'} {self._threshold[node]}"
        elif len(members) == 1:
            test = f"{value} {'=' if goes_left else '<>'} {self._dialect.exact(float(members[0]))}"
        elif len(members):
            test = f"{'' if goes_left else 'NOT '}({self._is_among(value, members.tolist())})"
        else:
            test = "1 = 0" if goes_left else f"{value} IS NOT NULL"
        return f"({test} OR {value} IS NULL)" if self._missing_left[node] == goes_left else test

    def _is_among(self, value: str, members: list[float]) -> str:
        literals, size = list(map(self._dialect.exact, members)), self._dialect.max_listed or len(members)
        lists = (", ".join(literals[start : start + size]) for start in range(0, len(literals), size))
        return " OR ".join(f"{value} IN ({listed})" for listed in lists)

    def _leaf(self, node: int) -> str:
        trees, number = self._trees, self._dialect.number
        plain, linear = number(self._values[node]), trees.linear
        if self._is_constant[node] or linear is None or trees.linear_model is None:
            return plain
        own = int(trees.linear_model[node])
        if self._position != (0 if linear.position is None else linear.position[own]):
            return plain
        weight, terms = float(trees.weight[trees.tree[node]]), slice(*linear.offsets[own : own + 2])
        slots: Ints = np.searchsorted(trees.used_features, linear.feature[terms])
        factors: Floats = weight * linear.coefficient[terms]
        products = [
            f"{number(factor)} * {{{slot}}}" for slot, factor in zip(slots, factors.tolist(), strict=True)
        ]
        formula = _added([number(weight * float(linear.constant[own])), *products], self._dialect)
        return f"COALESCE({formula}, {plain})"


def _nests_left(trees: Trees, is_constant: Flags) -> Flags:
    """Per split: whether its left side stands inside a WHEN, while the chain goes on with the right.

    That is the side which nests less. Of two alike, it is the one that a missing value does not take, since
    its test is then a plain comparison.
    """
    nesting, nests_left = np.zeros(trees.n_nodes, dtype=np.int64), ~trees.missing_left
    for splits in reversed(trees.levels):
        left, right = nesting[trees.left[splits]], nesting[trees.left[splits] + 1]
        nests_left[splits] = np.where(left == right, nests_left[splits], left < right)
        nesting[splits] = np.where(is_constant[splits], 0, np.maximum(left, right) + (left == right))
    return nests_left
