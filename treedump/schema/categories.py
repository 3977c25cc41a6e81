"""A categorical feature's labels, and the codes by which splits know them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from treedump.schema.arrays import Floats

Label: TypeAlias = str | int | float | bool

UNSEEN = -1.0
"""The code of a label that the model does not know, where it is treated as a category of its own."""

UNLISTED = -(2.0**32)
"""Where categories keep hashes, the code of a label that they do not list is this number minus its hash."""

ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "exact": lambda values: values,
    "floor": np.floor,
    "truncate": np.trunc,
    "byte": lambda values: np.where(np.isinf(values), np.nan, np.trunc(values)) % 256,
}


@dataclass(frozen=True, kw_only=True)
class Categories:
    """A categorical feature. Splits see its codes."""

    labels: tuple[Label, ...] | None = None
    """A label's code is its position. None if the file has no labels: then rows hold the codes."""
    unseen: Literal["other", "missing", "error"] = "other"
    """What any other label becomes: the code `UNSEEN`, a missing value, or an error."""
    rounding: Literal["exact", "floor", "truncate", "byte"] = "exact"
    """How a number becomes a code. "byte" truncates and wraps modulo 256."""
    hashed: bool = False
    """The labels are the low 32 bits of the CityHash64 (version 1.0) of a value's text."""
    from_dtype: bool = False
    """It is categorical because its column had a category type, so callers will give such a column."""
    keeps_hash: bool = False
    """Counters may know more labels than are listed, so see `UNLISTED`. The trees are then float64."""
    texts: tuple[str | None, ...] = field(default=(), compare=False)
    """If any text behind the hashes is known: for each label, its text or None. It only names them."""
    lists_all: bool = True
    """False if training had labels that are not listed, such as those that were merged as rare."""
    hides_spellings: bool = field(default=False, compare=False)
    """Training may have had a label that is not listed, and differs from a listed one only in spelling."""
    may_be_misplaced: bool = field(default=False, compare=False)
    """The labels could be another feature's. Until rows show that they are not, people are shown codes."""
    lacks_labels: bool = field(default=False, compare=False)
    """The file has lost a factor's labels, so `labels` are the codes that its splits show."""

    @cached_property
    def codes(self) -> dict[Label, int]:
        """The code of each label."""
        return {label: code for code, label in enumerate(self.labels or ())}

    @property
    def lists_training_labels(self) -> bool:
        """Whether `labels` has every label that training saw.

        A CatBoost file has only the hashes that its splits use, except for a feature that has counters.
        """
        if self.labels is None or not self.lists_all:
            return False
        return not self.hashed or (self.keeps_hash and len(self.labels) > 0)

    def known_text(self, code: int) -> str | None:
        """The text behind a hashed label, if rows have shown it."""
        return self.texts[code] if code < len(self.texts) else None

    def can_spell(self, codes: Floats) -> bool:
        """Whether there is a label that a caller could type for each of these codes."""
        if not self.hashed:
            return True
        if not self.labels and (codes <= UNLISTED).any():  # Only combinations know such a feature's labels.
            return False
        return all(self.known_text(int(code)) is not None for code in codes[codes >= 0])

    def text(self, code: int) -> str:
        """What people are shown for a label."""
        if self.may_be_misplaced:
            return f"code {code}"
        label, text = (self.labels or ())[code], self.known_text(code)
        return text if text is not None else f"hash {label}" if self.hashed else str(label)

    def with_texts(self, by_hash: Mapping[Any, str]) -> "Categories":
        """These hashed categories, knowing the texts of more hashes."""
        texts = tuple(by_hash.get(one, self.known_text(code)) for code, one in enumerate(self.labels or ()))
        return replace(self, texts=texts) if texts.count(None) < len(texts) else self
