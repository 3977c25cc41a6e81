"""`Flow`, the columns that pass from one step of a pipeline to the next, and helpers for the steps."""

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
    """A step's output columns cannot be traced to its inputs. The message is a phrase that names the step."""


@dataclass(frozen=True)
class Flow:
    """The columns at one point of a pipeline. Every method returns a new flow or column.

    Each column says in which type the library holds it, since a step computes in float32 on a float32 matrix.
    """

    replay: Replay
    columns: list[EncodedColumn]
    sparse: bool | None = None
    """None while it is as sparse or dense as the caller's rows."""
    is_joined: bool = False
    """The columns come from several branches, and have not been given their common type yet."""

    def giving(self, columns: list[EncodedColumn], sparse: bool | None) -> Flow:
        """Return a step's output, with these columns."""
        return Flow(self.replay, columns, sparse)

    def then(self, *steps: Transform) -> Flow:
        """Put every column through the same transforms."""
        return replace(self, columns=[column.then(*steps) for column in self.columns])

    def then_each(self, chains: Iterable[Sequence[Transform]]) -> Flow:
        """Put each column through a chain of its own."""
        return replace(self, columns=[one.then(*own) for one, own in zip(self.columns, chains, strict=True)])

    def take(self, positions: Iterable[int]) -> Flow:
        """Keep the columns at these positions."""
        return replace(self, columns=[self.columns[position] for position in positions])

    def opaque(self, step: Record, detail: str = "") -> Flow:
        """Mark the values as unknown from this step on, which blocks scoring. Each column keeps its place."""
        return self.then(Opaque(phrase(step, detail)))

    def constant(self, value: float, name: str) -> EncodedColumn:
        """Return a column of one number. Every column must come from a feature, so it takes the first."""
        return self.columns[0].then(Lookup(values={}, default=value, missing=value), name=name)

    def held_in(self, held: Matrix | Precision) -> Flow:
        """Say that all the columns are now held in this type."""
        columns = [one if one.held_in is held else replace(one, held_in=held) for one in self.columns]
        return replace(self, columns=columns, is_joined=False)

    def as_frame(self) -> Flow:
        """Hold each column in its own type, which may have been converted, as from Polars' to pandas'."""
        return replace(
            self, columns=[replace(one, held_in=_held(one)) for one in self.columns], is_joined=False
        )

    def as_floats(self) -> Flow:
        """Hold the columns as one matrix of floats, as a step does once it has validated them."""
        if all(column.held_in is None for column in self.columns):
            return self.held_in(Matrix(frozenset(column.feature for column in self.columns), "direct"))
        return self.as_matrix()

    def as_matrix(self) -> Flow:
        """Hold the columns as one matrix of their common type, whatever that is."""
        held = set(map(_held, self.columns))
        matrices = {one for one in held if isinstance(one, Matrix)}
        if "float64" in held or not held:
            return self.held_in("float64")
        matrix = Matrix.joining(matrices, "joined")
        if "float32" in held:
            return self.held_in(Matrix(matrix.features, "wide") if matrix.features else "float32")
        return self.held_in(matrix)

    def computing(self, operation: Operation, operands: Floats, *, rounds_operands: bool = False) -> Flow:
        """Apply one operation, with an operand for each column, in that column's own type.

        With `rounds_operands`, the step rounds the operands to float32 first where the column is float32.
        """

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
        """Apply `rounded` to every column."""
        return replace(self, columns=[rounded(column, step) for column in self.columns])

    def picked(self, step: Record, attribute: str) -> Flow:
        """Keep the columns whose positions an attribute of the step lists."""
        positions = step.array(attribute, "integers")
        if ((positions < 0) | (positions >= len(self.columns))).any():
            raise self.misfit(step, attribute)
        return self.take(positions.tolist())

    def numbers(self, step: Record, attribute: str) -> Floats:
        """Return an attribute that must have a number for each column, in its own float type."""
        numbers = step.array(attribute)
        if len(numbers) != len(self.columns):
            raise self.misfit(step, attribute)
        return numbers if numbers.dtype.kind == "f" else numbers.astype(np.float64)

    def per_column(self, step: Record, attribute: str) -> list[Any]:
        """Return an attribute that must have an entry for each column."""
        entries = step.sequence(attribute, object)
        if len(entries) != len(self.columns):
            raise self.misfit(step, attribute)
        return entries

    def misfit(self, step: Record, attribute: str) -> ModelFileError:
        """The error for an attribute that does not match the columns that reach the step."""
        return ModelFileError(
            f"its {step.name} gets {len(self.columns):,} columns, which its '{attribute}' does not fit. "
            "The steps were not fitted together, or the file is damaged."
        )


def _held(column: EncodedColumn) -> Matrix | Precision:
    return column.held_in or Matrix(frozenset({column.feature}), "joined")


def rounded(column: EncodedColumn, step: Record) -> EncodedColumn:
    """Mark a column as entering a step that treedump can replay only in float64.

    If the column is always float32, that blocks scoring. If its type depends on the caller's rows, float32
    rows are refused.
    """
    if column.held_in == "float32":
        return column.then(Opaque(phrase(step, "on float32 columns")))
    matrix = column.held_in or Matrix(frozenset({column.feature}), "wide")
    return column.then(Arithmetic("cast", narrow=(matrix, 0.0))) if isinstance(matrix, Matrix) else column


def below(limit: float) -> Range:
    """Return the closed range of all values below the limit."""
    return -math.inf, math.nextafter(limit, -math.inf)


def above(limit: float) -> Range:
    """Return the closed range of all values above the limit."""
    return math.nextafter(limit, math.inf), math.inf


def is_label(value: object) -> TypeGuard[Label]:
    """Whether a value is text, or a number that a float can hold."""
    return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**1000)


def is_word(value: object, *words: str) -> bool:
    """Whether a value, which may as well be a step or an array, is one of these words."""
    return isinstance(value, str) and value in words


def phrase(step: object, detail: str = "") -> str:
    """Name a step within a message, as in "the pipeline step KernelPCA", with any detail after that."""
    if not isinstance(step, Record):
        return f"the pipeline step {str(step)[:40]!r}"
    return f"the pipeline step {step.title} {detail}".rstrip()


def finite_only(step: Record, *, missing_allowed_from: tuple[int, int] | None = None) -> Reject:
    """Return a step's input check: it refuses infinity, and NaN unless its release allows that."""
    allows = missing_allowed_from is not None and version_of(step)[:2] >= missing_allowed_from
    return Reject(missing=not allows, infinity=True)


def output_type(step: Record) -> np.dtype[Any]:
    """Return the type of a step's output, from its `dtype` setting: a class, a dtype or a name."""
    given = step.get("dtype")
    name = str(getattr(given, "name", given)).rstrip("_")
    dtype = np.dtype(name if name in _TYPE_NAMES else np.float64)
    return dtype if dtype.kind in "biuf" else np.dtype(np.float64)


def held_for(dtype: np.dtype[Any]) -> Matrix | Precision:
    """Return how the columns are held that an encoder gives in this type."""
    if dtype.kind == "f":
        return "float64" if dtype.itemsize >= 8 else "float32"
    return "float64" if dtype.itemsize >= 4 else FOLLOWS_OTHERS
