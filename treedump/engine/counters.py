"""Look up CatBoost's counters for a block of rows, one table after another.

A table's keys are sorted and evenly spread, so a key's top bits say nearly where it stands among them.
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from treedump.engine.compiled import index, inlined, lean_kernel, quickest
from treedump.engine.simd import each, everywhere, select
from treedump.schema import Floats, Ints
from treedump.schema.arrays import offsets_of
from treedump.schema.categories import UNLISTED
from treedump.schema.counters import KEY_FACTOR, Counters

_LANES = 512
"""Rows that go through a table together."""
_NO_HASH = 2.0**40
"""Stands for the hash of a label that is known only to be unseen. No table has a key with it."""
_CATEGORY, _ABOVE, _ABOVE_OR_MISSING, _EQUAL = range(4)
_ELEMENT = np.dtype([("kind", np.int64), ("column", np.int64), ("value", np.float64), ("factor", np.int64)])


class _Tables(NamedTuple):
    """All tables, joined. Each list of offsets has an entry for each table, and then the total."""

    element_offsets: Ints
    elements: NDArray[np.void]
    """Records of `_ELEMENT`. A key is the sum of each element's hash, or 0 or 1, times its factor."""
    key_offsets: Ints
    keys: Ints
    """Each table's keys, then the highest number, which stops a search and stands for any other key."""
    bucket_offsets: Ints
    buckets: Ints
    """For each value of a key's top bits, the position of the first key that is not below it."""
    shifts: Ints
    """For each table, the number of bits below those."""
    value_offsets: Ints
    values: Floats
    """Each table's values by key, one counter after another."""


class _Plan(NamedTuple):
    """What looking up one model's counters takes."""

    tables: tuple[Any, ...]
    """`_Tables` as a plain tuple, which Numba takes in much sooner."""
    counted: Ints
    """The sources whose categories are part of a key."""
    hash_offsets: Ints
    """Where each source's labels start in `hashes`."""
    hashes: Floats
    """CatBoost's hash of each label, and at the end `_NO_HASH`."""


_PLANS: WeakKeyDictionary[Counters, _Plan] = WeakKeyDictionary()


def counter_values(counters: Counters, sources: Floats) -> Floats:
    """The counters of rows, of shape (rows, counters) in Fortran order, from the features that they read."""
    if counters not in _PLANS:
        _PLANS[counters] = _plan(counters)
    plan = _PLANS[counters]
    columns = np.ascontiguousarray(sources.T, dtype=np.float64)
    given = columns, _hashes_of(columns, plan)
    # Lines whose length is a round number would compete for the same places in the cache.
    results = np.empty((len(counters.names), len(sources) | 17), np.float32)
    scratch = np.empty(_LANES, np.int64), np.empty(_LANES, np.uint32)
    seconds = 5e-5 * len(counters.names) * (len(sources) // _LANES + 1)
    quickest(_look_up, seconds)(plan.tables, given, *scratch, results)
    return results[:, : len(sources)].T


def _hashes_of(columns: Floats, plan: _Plan) -> Ints:
    """The hash of each row's label as a signed 32-bit number, of shape (counted sources, rows)."""
    _, counted, offsets, hashes = plan
    codes, starts = columns[counted], offsets[counted, None]
    is_listed = (codes >= 0) & (codes < offsets[counted + 1, None] - starts)
    found = hashes[np.where(is_listed, starts + codes, -1).astype(np.intp)]
    found = np.where(codes <= UNLISTED, UNLISTED - codes, found)
    return np.ascontiguousarray(found - 2.0**32 * (found >= 2**31), dtype=np.int64)


def _plan(counters: Counters) -> _Plan:
    tables = counters.tables
    counted = sorted({source for table in tables for source in table.categories})
    hash_column = {source: column for column, source in enumerate(counted)}
    elements: list[tuple[int, int, float, int]] = []
    for table in tables:
        parts = [(_CATEGORY, hash_column[source], 0.0) for source in table.categories]
        for test in table.tests:
            kind = _EQUAL if test.is_equality else _ABOVE_OR_MISSING if test.missing_passes else _ABOVE
            parts.append((kind, test.source, test.value))
        # CatBoost's `key = factor * (key + factor * number)`, multiplied out.
        factors = np.full(len(parts) + 1, KEY_FACTOR, np.int64).cumprod()[:0:-1].tolist()
        elements += [(*element, factor) for element, factor in zip(parts, factors, strict=True)]
    keys = [np.append(table.keys.astype(np.int64), np.iinfo(np.int64).max) for table in tables]
    shifts = [63 - len(own).bit_length() for own in keys]
    buckets = [
        own.searchsorted(np.arange(-(2 ** (63 - shift)), 2 ** (63 - shift)) << shift).astype(np.uint32)
        for own, shift in zip(keys, shifts, strict=True)
    ]
    joined = _Tables(
        element_offsets=offsets_of([len(table.elements) for table in tables]),
        elements=np.array(elements, _ELEMENT),
        key_offsets=offsets_of([len(own) for own in keys]),
        keys=np.concatenate(keys),
        bucket_offsets=offsets_of([len(own) for own in buckets]),
        buckets=np.concatenate(buckets),
        shifts=np.array(shifts),
        value_offsets=offsets_of([table.values.size for table in tables]),
        values=np.concatenate([table.values.T.ravel() for table in tables], dtype=np.float32),
    )
    hashes = np.concatenate([*counters.hashes, [_NO_HASH]])
    hash_offsets = offsets_of([len(own) for own in counters.hashes])
    return _Plan(joined[:], np.array(counted, np.intp), hash_offsets, hashes)


@lean_kernel
def _look_up(
    parts: tuple[Any, ...], given: tuple[Floats, Ints], keys: Ints, found: Ints, results: Floats
) -> None:
    """Write each counter's values to its line of `results`, from the sources' values and hashes in `given`.

    The tables together outgrow the cache, so all the rows go through one before the next.
    """
    tables, n_rows, first_counter = _Tables(*parts), given[0].shape[1], 0
    for table in range(len(tables.shifts)):
        n_keys = tables.key_offsets[table + 1] - tables.key_offsets[table]
        n_counters = (tables.value_offsets[table + 1] - tables.value_offsets[table]) // n_keys
        for start in range(index(0), index(n_rows), index(_LANES)):
            count = min(index(_LANES), index(n_rows) - start)
            _make_keys(tables, table, given, start, count, keys)
            _find_keys(tables, table, count, keys, found)
            for own in range(n_counters):
                first, counter = index(tables.value_offsets[table] + own * n_keys), index(first_counter + own)
                for lane in each(count):
                    results[counter, start + lane] = tables.values[first + found[lane]]
        first_counter += n_counters


@inlined
def _make_keys(
    tables: _Tables, table: int, given: tuple[Floats, Ints], start: int, count: int, keys: Ints
) -> None:
    """Write the key in one table of `count` rows from `start` on."""
    columns, hashes = given
    for lane in each(count):
        keys[lane] = 0
    for at in range(tables.element_offsets[table], tables.element_offsets[table + 1]):
        element = tables.elements[at]
        kind, column = element["kind"], index(element["column"])
        value, factor = element["value"], element["factor"]
        if kind == _CATEGORY:
            for lane in each(count):
                keys[lane] += factor * hashes[column, start + lane]
            continue
        for lane in each(count):
            x = columns[column, start + lane]
            passes = x == value if kind == _EQUAL else x > value if kind == _ABOVE else ~(x <= value)
            keys[lane] += select(passes, factor, 0)


@inlined
def _find_keys(tables: _Tables, table: int, count: int, keys: Ints, found: Ints) -> None:
    """Write each key's position in the table, or the last position if it is not there.

    The first two loops have no branches, so that many rows wait for memory at the same time.
    """
    first, shift = index(tables.key_offsets[table]), tables.shifts[table]
    last = index(tables.key_offsets[table + 1] - 1)
    middle = (tables.bucket_offsets[table] + tables.bucket_offsets[table + 1]) >> 1
    for lane in each(count):
        found[lane] = tables.buckets[index(middle + (keys[lane] >> shift))]
    for lane in each(count):
        found[lane] += tables.keys[first + found[lane]] < keys[lane]
    for lane in each(count):
        at = first + found[lane]
        while not everywhere(tables.keys[at] >= keys[lane]):
            at = at + index(tables.keys[at] < keys[lane])
        found[lane] = select(tables.keys[at] == keys[lane], at, last) - first
