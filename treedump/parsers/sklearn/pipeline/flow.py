"""The table that passes from one step of a pipeline to the next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np

from treedump.errors import ModelFileError
from treedump.parsers.record import Record
from treedump.parsers.sklearn.release import version_of
from treedump.schema import Floats, Label
from treedump.schema.transforms import TO_FLOAT64, EncodedColumn, Lookup, Opaque, Reject, Transform

_TYPE_NAMES = {*np.sctypeDict, *"efbBhH?", "f2", "f4", "i1", "i2", "u1", "u2", "u4"}


class UnreplayableError(Exception):
    """A step makes columns that cannot even be told apart. The message is a phrase that names it."""


@dataclass(frozen=True)
class Flow:
    columns: list[EncodedColumn]
    sparse: bool | None = None
    """None while it is as sparse or dense as the caller's rows."""
    narrow: bool = False
    """It is float32, in which the arithmetic of later steps differs from version to version."""

    def then(self, *steps: Transform) -> "Flow":
        return replace(self, columns=[column.then(*steps) for column in self.columns])

    def take(self, positions: Iterable[int]) -> "Flow":
        return replace(self, columns=[self.columns[position] for position in positions])

    def opaque(self, step: Record, detail: str = "") -> "Flow":
        """Each column stays in its place, but its values are no longer known."""
        return self.then(Opaque(phrase(step, detail)))

    def narrow_group(self) -> int | None:
        """A `Scaling.group` for these columns, if they are float32 whenever the caller's rows are.

        An encoder's or a projection's columns are float64, which then widens all the others.
        """
        earlier = (step for column in self.columns for step in column.steps)
        if any(step is TO_FLOAT64 or (isinstance(step, Lookup) and step.labels) for step in earlier):
            return None
        return min((column.feature for column in self.columns), default=0)

    def picked(self, step: Record, attribute: str) -> "Flow":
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


def is_label(value: object) -> TypeGuard[Label]:
    """Whether a value is text, or a number that a float can hold."""
    return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**1000)


def is_word(value: object, *words: str) -> bool:
    """Whether a value, which may as well be a step or an array, is one of these words."""
    return isinstance(value, str) and value in words


def phrase(step: object, detail: str = "") -> str:
    if not isinstance(step, Record):
        return f"the pipeline step {str(step)[:40]!r}"
    name = step.name if step.package == "sklearn" else f"{step.module}.{step.name}"
    return f"the pipeline step {name} {detail}".rstrip()


def finite_only(step: Record, *, missing_allowed_from: tuple[int, int] | None = None) -> Reject:
    allows = missing_allowed_from is not None and version_of(step)[:2] >= missing_allowed_from
    return Reject(missing=not allows, infinity=True)


def output_type(step: Record) -> np.dtype[Any]:
    """A `dtype` parameter may be a class, a dtype or a name."""
    given = step.get("dtype")
    name = str(getattr(given, "name", given)).rstrip("_")
    dtype = np.dtype(name if name in _TYPE_NAMES else np.float64)
    return dtype if dtype.kind in "biuf" else np.dtype(np.float64)


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize < 8
