"""The table that passes from one step of a pipeline to the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.record import Record
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Floats, Label, Precision
from treedump.schema.features import Range
from treedump.schema.transforms import (
    TO_FLOAT32,
    Arithmetic,
    EncodedColumn,
    Lookup,
    Matrix,
    Opaque,
    Operation,
    Reject,
    Transform,
)

if TYPE_CHECKING:
    from treedump.parsers.sklearn.pipeline.replay import Replay

Step: TypeAlias = Callable[[Record, "Flow"], "Flow"]
"""Gives the columns that come out of a fitted step, from those that go in."""

NOT_POSITIVE = Reject(ranges=((-math.inf, 0.0),))
FOLLOWS_OTHERS = Matrix(frozenset(), "joined")
"""For flags and small integers, which take the type of the columns beside them."""

_TYPE_NAMES = {*np.sctypeDict, *"efbBhH?", "f2", "f4", "i1", "i2", "u1", "u2", "u4"}


class UnreplayableError(Exception):
    """A step makes columns that cannot even be told apart. The message is a phrase that names it."""


@dataclass(frozen=True)
class Flow:
    """Each column says in which type it is held, since a step computes in float32 on a float32 matrix."""

    replay: Replay
    columns: list[EncodedColumn]
    sparse: bool | None = None
    """None while it is as sparse or dense as the caller's rows."""
    is_joined: bool = False
    """The columns come from several branches, and have not been given their common type yet."""

    def giving(self, columns: list[EncodedColumn], sparse: bool | None) -> Flow:
        return Flow(self.replay, columns, sparse)

    def then(self, *steps: Transform) -> Flow:
        return replace(self, columns=[column.then(*steps) for column in self.columns])

    def then_each(self, chains: Iterable[Sequence[Transform]]) -> Flow:
        """Each column goes through a chain of its own."""
        return replace(self, columns=[one.then(*own) for one, own in zip(self.columns, chains, strict=True)])

    def take(self, positions: Iterable[int]) -> Flow:
        return replace(self, columns=[self.columns[position] for position in positions])

    def opaque(self, step: Record, detail: str = "") -> Flow:
        """Each column stays in its place, but its values are no longer known."""
        return self.then(Opaque(phrase(step, detail)))

    def constant(self, value: float, name: str) -> EncodedColumn:
        """A column of one number. Like any other it must come from a feature, so it takes the first."""
        return self.columns[0].then(Lookup(values={}, default=value, missing=value), name=name)

    def held_in(self, held: Matrix | Precision) -> Flow:
        columns = [one if one.held_in is held else replace(one, held_in=held) for one in self.columns]
        return replace(self, columns=columns, is_joined=False)

    def as_frame(self) -> Flow:
        """Each column in its own type. That may have been converted, as from Polars' to pandas'."""
        return replace(
            self, columns=[replace(one, held_in=_held(one)) for one in self.columns], is_joined=False
        )

    def as_floats(self) -> Flow:
        """The columns once a step has checked them, and made them one matrix of floats."""
        if all(column.held_in is None for column in self.columns):
            return self.held_in(Matrix(frozenset(column.feature for column in self.columns), "direct"))
        return self.as_matrix()

    def as_matrix(self) -> Flow:
        """The columns in their common type, whatever that is."""
        held = set(map(_held, self.columns))
        matrices = {one for one in held if isinstance(one, Matrix)}
        if "float64" in held or not held:
            return self.held_in("float64")
        matrix = Matrix.joining(matrices, "joined")
        if "float32" in held:
            return self.held_in(Matrix(matrix.features, "wide") if matrix.features else "float32")
        return self.held_in(matrix)

    def computing(self, operation: Operation, operands: Floats, *, rounds_operands: bool = False) -> Flow:
        """One operation in each column's own type. On float32, a step may round its operands first."""

        def chain(column: EncodedColumn, wide: float, narrow: float) -> list[Transform]:
            if column.held_in == "float32":
                return [Arithmetic(operation, narrow), TO_FLOAT32]
            matrix = _held(column)
            return [
                Arithmetic(operation, wide, narrow=(matrix, narrow) if isinstance(matrix, Matrix) else None)
            ]

        narrow = operands.astype(np.float32) if rounds_operands else operands
        return self.then_each(map(chain, self.columns, operands.tolist(), narrow.tolist()))

    def rounded(self, step: Record) -> Flow:
        return replace(self, columns=[rounded(column, step) for column in self.columns])

    def picked(self, step: Record, attribute: str) -> Flow:
        """The columns whose positions an attribute lists."""
        positions = step.array(attribute, "integers")
        if ((positions < 0) | (positions >= len(self.columns))).any():
            raise self.misfit(step, attribute)
        return self.take(positions.tolist())

    def numbers(self, step: Record, attribute: str) -> Floats:
        """An attribute that has a number for each column, in its own type."""
        numbers = step.array(attribute)
        if len(numbers) != len(self.columns):
            raise self.misfit(step, attribute)
        return numbers if numbers.dtype.kind == "f" else numbers.astype(np.float64)

    def per_column(self, step: Record, attribute: str) -> list[Any]:
        """An attribute that has an entry for each column."""
        entries = step.sequence(attribute, object)
        if len(entries) != len(self.columns):
            raise self.misfit(step, attribute)
        return entries

    def misfit(self, step: Record, attribute: str) -> ModelFileError:
        return ModelFileError(
            f"its {step.name} gets {len(self.columns):,} columns, which its '{attribute}' does not fit. "
            "The steps were not fitted together, or the file is damaged."
        )


def _held(column: EncodedColumn) -> Matrix | Precision:
    return column.held_in or Matrix(frozenset({column.feature}), "joined")


def rounded(column: EncodedColumn, step: Record) -> EncodedColumn:
    """The column, for a step whose arithmetic can be replayed in float64 alone."""
    if column.held_in == "float32":
        return column.then(Opaque(phrase(step, "on float32 columns")))
    matrix = column.held_in or Matrix(frozenset({column.feature}), "wide")
    return column.then(Arithmetic("cast", narrow=(matrix, 0.0))) if isinstance(matrix, Matrix) else column


def below(limit: float) -> Range:
    return -math.inf, math.nextafter(limit, -math.inf)


def above(limit: float) -> Range:
    return math.nextafter(limit, math.inf), math.inf


def is_label(value: object) -> TypeGuard[Label]:
    """Whether a value is text, or a number that a float can hold."""
    return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**1000)


def is_word(value: object, *words: str) -> bool:
    """Whether a value, which may as well be a step or an array, is one of these words."""
    return isinstance(value, str) and value in words


def phrase(step: object, detail: str = "") -> str:
    if not isinstance(step, Record):
        return f"the pipeline step {str(step)[:40]!r}"
    return f"the pipeline step {step.title} {detail}".rstrip()


def finite_only(step: Record, *, missing_allowed_from: tuple[int, int] | None = None) -> Reject:
    allows = missing_allowed_from is not None and version_of(step)[:2] >= missing_allowed_from
    return Reject(missing=not allows, infinity=True)


def output_type(step: Record) -> np.dtype[Any]:
    """A `dtype` parameter may be a class, a dtype or a name."""
    given = step.get("dtype")
    name = str(getattr(given, "name", given)).rstrip("_")
    dtype = np.dtype(name if name in _TYPE_NAMES else np.float64)
    return dtype if dtype.kind in "biuf" else np.dtype(np.float64)


def held_for(dtype: np.dtype[Any]) -> Matrix | Precision:
    """How the columns are held that an encoder gives in this type."""
    if dtype.kind == "f":
        return "float64" if dtype.itemsize >= 8 else "float32"
    return "float64" if dtype.itemsize >= 4 else FOLLOWS_OTHERS
