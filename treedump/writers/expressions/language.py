"""Expressions that stand for a matrix of numbers, with a row for each row that is scored.

An operand with one column serves every column of the other. NaN stands for a missing value: arithmetic
passes it on, and a comparison with it is false.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from treedump.schema import Floats

MathFunction: TypeAlias = Literal["abs", "cos", "exp", "floor", "log", "sigmoid", "sin", "softplus", "sqrt"]
ExpressionKind: TypeAlias = (
    MathFunction
    | Literal["add", "subtract", "multiply", "divide", "to_float32", "where"]
    | Literal["less", "at_most", "equal", "is_missing", "either", "both"]  # These give truth values.
    | Literal["softmax", "largest", "first_largest", "last_largest"]  # These work along a row.
    | Literal["constant", "input", "code", "take", "join", "weighted", "trees"]  # These have a `setting`.
)


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation on other expressions, which gives `width` columns. Python's operators build these."""

    operation: ExpressionKind
    operands: tuple[Expression, ...]
    width: int
    setting: Any = None
    """By operation. "constant": a row of numbers. "input": the feature, whose number it gives. "code": the
    feature, whose label's position it gives, or -1. "take": the columns. "weighted": the matrix of weights.
    "trees": the `Trees`, of which it gives each output's sum of weight times leaf; the operands are their
    used features."""

    def __add__(self, other: Operand) -> Expression:
        return elementwise("add", self, other)

    def __sub__(self, other: Operand) -> Expression:
        return elementwise("subtract", self, other)

    def __rsub__(self, other: float) -> Expression:
        return elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return elementwise("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return elementwise("divide", self, other)

    def __lt__(self, other: Operand) -> Expression:
        return elementwise("less", self, other)

    def __le__(self, other: Operand) -> Expression:
        return elementwise("at_most", self, other)

    def __gt__(self, other: Operand) -> Expression:
        return elementwise("less", other, self)

    def __ge__(self, other: Operand) -> Expression:
        return elementwise("at_most", other, self)

    def __or__(self, other: Expression) -> Expression:
        return elementwise("either", self, other)

    def __and__(self, other: Expression) -> Expression:
        return elementwise("both", self, other)

    def __matmul__(self, weights: Floats) -> Expression:
        """A column that has a weight of 0 is not read, so it may be missing."""
        return Expression("weighted", (self,), weights.shape[1], weights)

    def equals(self, other: Operand) -> Expression:
        """True where the two are equal. `==` itself compares identity, so that expressions can be keys."""
        return elementwise("equal", self, other)

    def to(self, function: MathFunction | Literal["to_float32", "is_missing", "softmax"]) -> Expression:
        """This function of each value or, for softmax, of each row."""
        return Expression(function, (self,), self.width)

    def along_row(self, operation: Literal["largest", "first_largest", "last_largest"]) -> Expression:
        """Each row's largest value, or the position of the first or the last such value."""
        return Expression(operation, (self,), 1)

    def total(self) -> Expression:
        """The sum of each row, as one column."""
        return self @ np.ones((self.width, 1))

    def take(self, columns: Iterable[int]) -> Expression:
        """These columns, in this order."""
        chosen = [int(column) for column in columns]
        return self if chosen == list(range(self.width)) else Expression("take", (self,), len(chosen), chosen)

    def split(self) -> list[Expression]:
        """Each column as an expression of its own."""
        return [self.take([column]) for column in range(self.width)]

    def scaled(self, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Expression:
        """`self * scale + shift`, without the parts that would do nothing."""
        product = self if np.all(np.equal(scale, 1)) else self * constant(scale)
        return product + constant(shift) if np.any(shift) else product


Operand: TypeAlias = Expression | float


def constant(values: ArrayLike) -> Expression:
    """The same numbers for every row."""
    row = np.atleast_1d(np.asarray(values, dtype=np.float64))
    return Expression("constant", (), len(row), row)


def elementwise(operation: ExpressionKind, *operands: Operand) -> Expression:
    """An operation on each value of its operands. Plain numbers become constants."""
    parts = tuple(one if isinstance(one, Expression) else constant(one) for one in operands)
    return Expression(operation, parts, max(part.width for part in parts))


def where(condition: Expression, then: Operand, otherwise: Operand) -> Expression:
    """`then` where the condition holds, and elsewhere `otherwise`."""
    return elementwise("where", condition, then, otherwise)


def join(parts: Sequence[Expression]) -> Expression:
    """The columns of all the parts, side by side."""
    return (
        parts[0] if len(parts) == 1 else Expression("join", tuple(parts), sum(part.width for part in parts))
    )


def at_least(values: Expression, bound: Operand) -> Expression:
    """The values, raised to the bound where they are below it. NaN stays."""
    return where(values < bound, bound, values)


def at_most(values: Expression, bound: Operand) -> Expression:
    """The values, lowered to the bound where they are above it. NaN stays."""
    return where(values > bound, bound, values)


def unless_missing(values: Expression, result: Expression) -> Expression:
    """`result`, but NaN wherever `values` is missing."""
    return where(values.to("is_missing"), np.nan, result)


def interpolated(column: Expression, x: Floats, y: Floats) -> Expression:
    """`numpy.interp` of one column, as the sum of a ramp for each segment that is not level."""
    if not len(sloped := np.flatnonzero(np.diff(y))):
        return column * 0.0 + float(y[0])
    starts, ends = constant(x[sloped]), constant(x[sloped + 1])
    ramps = where(column < starts, 0.0, at_most(column, ends) - starts)
    heights = (ramps @ (np.diff(y) / np.diff(x))[sloped, None]).scaled(shift=y[0])
    return at_most(at_least(heights, float(y.min())), float(y.max()))


class _HasOperands(Protocol):
    @property
    def operands(self) -> tuple[Self, ...]: ...


_Node = TypeVar("_Node", bound=_HasOperands)


def operands_first(results: Iterable[_Node]) -> list[_Node]:
    """Everything that the results are made of, each once and after all its operands."""
    ordered: dict[_Node, None] = {}
    waiting = list(results)[::-1]
    while waiting:
        if unmet := [operand for operand in waiting[-1].operands if operand not in ordered]:
            waiting += reversed(unmet)
        else:
            ordered[waiting.pop()] = None
    return list(ordered)
