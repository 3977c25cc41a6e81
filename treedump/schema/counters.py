"""Features that CatBoost derives: counters (CTRs) of categories, and estimates from text or embeddings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treedump.errors import UnsupportedError
from treedump.schema.arrays import Floats, Ints
from treedump.schema.categories import UNLISTED, Label
from treedump.schema.derived import Derivation

KEY_FACTOR = 0x4906BA494954CB65
"""A key starts at 0, and each element's value v makes it KEY_FACTOR * (key + KEY_FACTOR * v), modulo 2^64."""


@dataclass(frozen=True)
class CounterTest:
    """An element of a key that is 1 where a source exceeds `value`, or else 0."""

    source: int
    """A position among the derivation's sources."""
    value: float
    is_equality: bool = False
    """The source must equal `value`, a label's code, instead."""
    missing_passes: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class CounterTable:
    """Statistics of the training rows, for each combination of some categories and the results of tests."""

    categories: tuple[int, ...]
    """The sources, by position, whose hashes start the key. A hash counts as a signed 32-bit number."""
    tests: tuple[CounterTest, ...]
    keys: Ints
    """As signed 64-bit numbers, in rising order."""
    values: Floats
    """Shape (keys + 1, counters), in float32. The last row is for any other key."""

    @property
    def elements(self) -> tuple[int, ...]:
        """The source of each element of the key."""
        return (*self.categories, *(test.source for test in self.tests))


@dataclass(frozen=True, eq=False, kw_only=True)
class Counters(Derivation):
    """The columns of the tables' values, side by side. `engine.counters` looks them up."""

    tables: tuple[CounterTable, ...]
    hashes: tuple[Ints, ...]
    """For each source, the unsigned hash that each of its codes stands for."""
    differed_in_training = True  # A training row's counter was made only of the rows before it.

    @cached_property
    def _table_numbers(self) -> list[int]:
        return [number for number, table in enumerate(self.tables) for _ in range(table.values.shape[1])]

    def table_of(self, position: int) -> CounterTable:
        """The table that holds the counter at this position among `names`."""
        return self.tables[self._table_numbers[position]]

    @cached_property
    def can_be_missing(self) -> bool:
        """Whether any table holds NaN."""
        return any(np.isnan(table.values).any() for table in self.tables)

    def with_texts(self, by_hash: Mapping[int, str]) -> "Counters":
        """The same counters, with these texts in place of the hashes in their names."""

        def spelled(found: re.Match[str]) -> str:
            return by_hash.get(int(found[1]), found[0])

        names = tuple(re.sub(r"(?<== )hash (\d+)", spelled, name) for name in self.names)
        return replace(self, names=names) if names != self.names and len(set(names)) == len(names) else self

    def recoded(self, feature: int, hashes: Sequence[Label]) -> "Counters":
        """The same counters, for a source whose codes now stand for these hashes."""
        if feature not in self.sources:
            return self
        source, codes = self.sources.index(feature), {one: code for code, one in enumerate(hashes)}

        def test_of(test: CounterTest) -> CounterTest:
            if test.source != source:
                return test
            hashed = int(self.hashes[source][int(test.value)] if test.value >= 0 else UNLISTED - test.value)
            return replace(test, value=float(codes.get(hashed, UNLISTED - hashed)))

        return replace(
            self,
            tables=tuple(replace(one, tests=tuple(map(test_of, one.tests))) for one in self.tables),
            hashes=(*self.hashes[:source], np.array(hashes, np.int64), *self.hashes[source + 1 :]),
        )

    def fault(self) -> str | None:
        for table in self.tables:
            if not table.elements or not all(0 <= source < len(self.sources) for source in table.elements):
                return "a table's key is not made of its sources"
            keys = table.keys
            if (len(keys) and keys.dtype != np.int64) or (keys[1:] <= keys[:-1]).any():
                return "a table's keys are out of order, or repeat"
            if table.values.ndim != 2 or len(table.values) != len(keys) + 1:
                return "a table's values do not fit its keys"
        if len(self._table_numbers) != len(self.names) or len(self.hashes) != len(self.sources):
            return "its tables and hashes do not fit its names and sources"
        return None

    def sources_of(self, positions: Iterable[int]) -> Iterable[int]:
        return {source for position in positions for source in self.credited(position)}

    def credited(self, position: int) -> tuple[int, ...]:
        """A source that is in two elements of the key gets two shares, as in CatBoost."""
        return tuple(self.sources[source] for source in self.table_of(position).elements)

    def player(self, position: int) -> tuple[int, ...]:
        """CatBoost's SHAP values credit the categories alone."""
        return tuple(self.sources[source] for source in self.table_of(position).categories)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates(Derivation):
    """Feature i is estimated from the text or embedding `sources[i]`, in a way that is not replayed."""

    def apply(self, values: Floats) -> Floats:
        raise UnsupportedError(f"the feature {self.names[0]!r} cannot be computed.")

    def fault(self) -> str | None:
        return None if len(self.sources) == len(self.names) else "its sources and names differ in number"

    def credited(self, position: int) -> tuple[int, ...]:
        return (self.sources[position],)
