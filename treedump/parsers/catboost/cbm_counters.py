"""The counters of a .cbm file. Their tables follow the model's FlatBuffer, each in one of its own."""

from typing import NamedTuple, get_args

import numpy as np
from flatbuffers.number_types import Float32Flags, Uint8Flags

from treedump.errors import damaged_file, unknown_part
from treedump.parsers.byte_reader import ByteReader
from treedump.parsers.catboost.flatbuffer import LENGTH, FlatTable, next_root
from treedump.parsers.catboost.saved import EMPTY_KEY, CounterKind, SavedCounter, SavedTable, SplitTest

_KINDS: tuple[CounterKind, ...] = get_args(CounterKind)
_ENTRY = np.dtype([("key", "<u8"), ("record", "<u4")])


class _Base(NamedTuple):
    """What ties a counter to its table. Features are numbered within their kind."""

    kind: CounterKind
    target: int
    """Which of the ways to cut the target into bins."""
    categories: tuple[int, ...]
    borders: tuple[tuple[int, float], ...]
    one_hot: tuple[tuple[int, int], ...]


def read_counters(
    entries: list[FlatTable], reader: ByteReader, floats: dict[int, int], categories: dict[int, int]
) -> list[SavedCounter]:
    """`reader` is at the tables. `floats` and `categories` give the position of each feature of that kind."""
    if not entries:
        return []
    counters = [entry.child(0) for entry in entries]
    bases = [_read_base(counter.child(0)) for counter in counters]
    wanted, tables = set(bases), {}
    for _ in range(reader.unpack(LENGTH, "the number of counter tables")[0]):
        stored = next_root(reader, "a counter table")
        if (base := _read_base(stored.child(0))) in wanted:
            tables[base] = _read_table(stored, base, floats, categories)
    if len(tables) < len(wanted):
        raise damaged_file("it lacks the table of a counter")

    def read(counter: FlatTable, base: _Base) -> SavedCounter:
        prior, weight, shift, scale = (
            counter.number(slot, default, Float32Flags) for slot, default in {2: 0, 3: 1, 4: 0, 5: 1}.items()
        )
        return SavedCounter(tables[base], counter.number(1, 0), (prior, weight), shift, scale)

    return list(map(read, counters, bases))


def _read_base(base: FlatTable) -> _Base:
    combination, kind = base.child(0), base.number(1, 0, Uint8Flags)
    if kind >= len(_KINDS):
        raise unknown_part(f"it has a counter of the unknown type {kind}")
    lists = (combination.array(slot, dtype) for slot, dtype in enumerate(("<i4", "<i4,<f4", "<i4,<u4")))
    return _Base(_KINDS[kind], base.number(2, 0), *(tuple(one.tolist()) for one in lists))


def _read_table(
    table: FlatTable, base: _Base, floats: dict[int, int], categories: dict[int, int]
) -> SavedTable:
    index, content = table.array(1, "u1"), table.array(2, "u1")
    is_mean = base.kind.endswith("MeanValue")
    width = 2 if is_mean else table.number(4, 0) if base.kind in ("Borders", "Buckets") else 1
    if len(index) % _ENTRY.itemsize or width < 1 or len(content) % (4 * width) or not len(content):
        raise table.fault("does not hold whole entries and records")
    entries, records = index.view(_ENTRY), content.view("<i4").reshape(-1, width)
    is_filled = entries["key"] != EMPTY_KEY
    numbers = entries["record"][is_filled]
    if len(numbers) > len(records) or numbers.max(initial=0) >= len(records):
        raise table.fault("has a key without a record")
    records = records[numbers]
    return SavedTable(
        kind=base.kind,
        categories=tuple(categories.get(number, -1) for number in base.categories),
        tests=(
            *(SplitTest("border", floats.get(number, -1), border) for number, border in base.borders),
            *(SplitTest("one-hot", categories.get(number, -1), hashed) for number, hashed in base.one_hot),
        ),
        keys=entries["key"][is_filled],
        records=np.column_stack([records[:, 0].view("<f4"), records[:, 1]]) if is_mean else records,
        denominator=table.number(3, 0),
    )
