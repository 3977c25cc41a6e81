"""The counters of a .cbm file. Their tables follow the model's FlatBuffer, each in one of its own."""

from enum import IntEnum
from typing import NamedTuple, get_args

import numpy as np
from flatbuffers.number_types import Float32Flags, Uint8Flags

from treedump.errors import damaged_file, unknown_part
from treedump.parsers.byte_reader import ByteReader
from treedump.parsers.catboost.flatbuffer import LENGTH, FlatTable, next_root
from treedump.parsers.catboost.saved import EMPTY_KEY, CounterKind, SavedCounter, SavedTable, SplitTest

_KINDS: tuple[CounterKind, ...] = get_args(CounterKind)
_ENTRY = np.dtype([("key", "<u8"), ("record", "<u4")])

# The fields of the tables, as CatBoost's schema numbers them.
_Counter = IntEnum("_Counter", "BASE TARGET_BIN PRIOR PRIOR_WEIGHT SHIFT SCALE", start=0)
_BaseField = IntEnum("_BaseField", "COMBINATION KIND TARGET", start=0)
_Table = IntEnum("_Table", "BASE INDEX RECORDS DENOMINATOR N_TARGET_BINS", start=0)
_COMBINATION_TYPES = ("<i4", "<i4,<f4", "<i4,<u4")
"""Those of a combination's three lists: its categorical features, its borders and its one-hot tests."""


class _Base(NamedTuple):
    """What ties a counter to its table. Features are numbered within their kind."""

    kind: CounterKind
    target: int
    """Which of the ways to cut the target into bins."""
    categories: tuple[int, ...]
    borders: tuple[tuple[int, float], ...]
    one_hot: tuple[tuple[int, int], ...]


def read_counters(
    counters: list[FlatTable], reader: ByteReader, floats: dict[int, int], categories: dict[int, int]
) -> list[SavedCounter]:
    """Return each of the counters with its table, which `reader` must be positioned to read.

    `floats` and `categories` give each feature's position from its number among those of its kind.
    """
    if not counters:
        return []
    bases = [_read_base(counter.child(_Counter.BASE)) for counter in counters]
    wanted, tables = set(bases), {}
    for _ in range(reader.unpack(LENGTH, "the number of counter tables")[0]):
        stored = next_root(reader, "a counter table")
        if (base := _read_base(stored.child(_Table.BASE))) in wanted:
            tables[base] = _read_table(stored, base, floats, categories)
    if len(tables) < len(wanted):
        raise damaged_file("it lacks the table of a counter")

    def read(counter: FlatTable, base: _Base) -> SavedCounter:
        defaults = {_Counter.PRIOR: 0, _Counter.PRIOR_WEIGHT: 1, _Counter.SHIFT: 0, _Counter.SCALE: 1}
        prior, weight, shift, scale = (counter.number(*field, Float32Flags) for field in defaults.items())
        target_bin = counter.number(_Counter.TARGET_BIN, 0)
        return SavedCounter(tables[base], target_bin, (prior, weight), shift, scale)

    return list(map(read, counters, bases))


def _read_base(base: FlatTable) -> _Base:
    combination, kind = base.child(_BaseField.COMBINATION), base.number(_BaseField.KIND, 0, Uint8Flags)
    if kind >= len(_KINDS):
        raise unknown_part(f"it has a counter of the unknown type {kind}")
    lists = (combination.array(slot, dtype) for slot, dtype in enumerate(_COMBINATION_TYPES))
    return _Base(_KINDS[kind], base.number(_BaseField.TARGET, 0), *(tuple(one.tolist()) for one in lists))


def _read_table(
    table: FlatTable, base: _Base, floats: dict[int, int], categories: dict[int, int]
) -> SavedTable:
    index, content = table.array(_Table.INDEX, "u1"), table.array(_Table.RECORDS, "u1")
    is_mean = base.kind.endswith("MeanValue")
    width = (
        2 if is_mean else table.number(_Table.N_TARGET_BINS, 0) if base.kind in ("Borders", "Buckets") else 1
    )
    if len(index) % _ENTRY.itemsize or width < 1 or len(content) % (4 * width) or not len(content):
        raise table.fault("does not hold whole entries and records")
    entries, records = index.view(_ENTRY), content.view("<i4").reshape(-1, width)
    is_filled = entries["key"] != EMPTY_KEY
    numbers = entries["record"][is_filled]
    if len(numbers) > len(records) or numbers.max(initial=0) >= len(records):
        raise table.fault("has a key without a record")
    records = records[numbers]
    if is_mean:
        sums, counts = records.T
        records = np.column_stack([sums.view("<f4"), counts])
    return SavedTable(
        kind=base.kind,
        categories=tuple(categories.get(number, -1) for number in base.categories),
        tests=(
            *(SplitTest("border", floats.get(number, -1), border) for number, border in base.borders),
            *(SplitTest("one-hot", categories.get(number, -1), hashed) for number, hashed in base.one_hot),
        ),
        keys=entries["key"][is_filled],
        records=records,
        denominator=table.number(_Table.DENOMINATOR, 0),
    )
