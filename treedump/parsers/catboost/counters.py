"""CatBoost's counters (CTRs), as tables of their finished values.

A counter is a statistic of the training rows that share a row's categories, and perhaps the results of some
tests. Each becomes a derived feature, whose importance and SHAP values go to the caller's columns as they do
in CatBoost.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from treedump.errors import damaged_file
from treedump.parsers.catboost.saved import SavedCounter, SavedFeature, SavedTable, SplitTest
from treedump.schema import Floats
from treedump.schema.counters import KEY_FACTOR, Counters, CounterTable, CounterTest
from treedump.schema.limits import check_expansion
from treedump.schema.thresholds import widen

_BYTES_PER_VALUE = 4
_UNDO_FACTOR = np.uint64(pow(KEY_FACTOR, -2, 2**64))


def hashes_counted(tables: Iterable[SavedTable]) -> dict[int, list[int]]:
    """Return the hashes of the labels of each feature that some table counts on its own.

    The key of such a table is the hash times a constant, which can be undone.
    """
    found = defaultdict(list)
    for table in tables:
        if len(table.categories) == 1 and not table.tests:
            found[table.categories[0]].append((table.keys * _UNDO_FACTOR).astype(np.uint32))
    return {position: np.unique(np.concatenate(parts)).tolist() for position, parts in found.items()}


def by_table(counters: Mapping[int, SavedCounter]) -> dict[SavedTable, list[int]]:
    """Return the numbers of the counters that each table serves."""
    numbers = defaultdict(list)
    for number, counter in counters.items():
        numbers[counter.table].append(number)
    return numbers


def derivation_of(
    counters: Mapping[int, SavedCounter],
    names: Iterable[str],
    inputs: Mapping[int, SavedFeature],
    codes: Mapping[int, dict[int, int]],
) -> Counters:
    """Return the derivation that computes these counters, which must be ordered table by table.

    `codes` has each categorical feature's code for each hash.
    """
    tables = by_table(counters)
    check_expansion(
        "its counters", _BYTES_PER_VALUE * sum(len(table.keys) * len(own) for table, own in tables.items())
    )
    sources = sorted({position for table in tables for position in table.positions})
    source_of = {position: source for source, position in enumerate(sources)}

    def test_of(test: SplitTest) -> CounterTest:
        source = source_of[test.position]
        if test.kind == "one-hot":
            return CounterTest(source, float(codes[test.position][int(test.number)]), is_equality=True)
        border = float(widen(np.array([test.number], np.float32))[0])
        return CounterTest(source, border, missing_passes=inputs[test.position].nan_exceeds_borders)

    def table_of(table: SavedTable, numbers: list[int]) -> CounterTable:
        keys = table.keys.view(np.int64)
        order = np.argsort(keys)
        values = np.column_stack([_values(counters[number]) for number in numbers])
        return CounterTable(
            categories=tuple(source_of[position] for position in table.categories),
            tests=tuple(map(test_of, table.tests)),
            keys=keys[order],
            values=values[np.append(order, -1)],
        )

    return Counters(
        sources=tuple(sources),
        names=tuple(names),
        tables=tuple(table_of(table, numbers) for table, numbers in tables.items()),
        hashes=tuple(np.array(list(codes.get(position, ())), np.int64) for position in sources),
    )


def _values(counter: SavedCounter) -> Floats:
    """Return the counter's value for each key of its table, and then for a key that the table lacks.

    CatBoost rounds every step to float32, which can move a value across a border, so this does too.
    """
    part, whole = (np.asarray(numbers).astype(np.float32) for numbers in _fraction(counter))
    prior, weight, shift, scale = np.array([*counter.prior, counter.shift, counter.scale], np.float32)
    return np.asarray(((part + prior) / (whole + weight) + shift) * scale)


def _fraction(counter: SavedCounter) -> tuple[ArrayLike, ArrayLike]:
    """What the counter divides, before its prior: a part of each record, and the whole."""
    table, target = counter.table, counter.target_bin
    width = table.records.shape[1]
    records = np.concatenate([table.records, np.zeros((1, width), table.records.dtype)])
    match table.kind:
        case "Borders" if 0 <= target < width:
            return records[:, target + 1 :].sum(axis=1), records.sum(axis=1)
        case "Buckets" if 0 <= target < width:
            return records[:, target], records.sum(axis=1)
        case "BinarizedTargetMeanValue" | "FloatTargetMeanValue" if width == 2:
            sums, counts = records.T
            return sums, counts
        case "Counter" | "FeatureFreq" if width == 1:
            return records.ravel(), table.denominator
    raise damaged_file(f"a {table.kind} counter of target bin {target} has records of {width} numbers")


def counter_name(counter: SavedCounter, name: Callable[[int], str], label: Callable[[int, int], str]) -> str:
    """Return a name such as "Borders CTR (town, age > 40.5; prior 0.5)".

    `name` gives a feature's name from its position, and `label` spells a hash of that feature.
    """
    table, (prior, weight) = counter.table, counter.prior
    elements = list(map(name, table.categories))
    for test in table.tests:
        is_border = test.kind == "border"
        condition = f"> {test.number:.7g}" if is_border else f"= {label(test.position, int(test.number))}"
        elements.append(f"{name(test.position)} {condition}")
    settings = f"prior {prior:.6g}" if weight == 1 else f"prior {prior:.6g}/{weight:.6g}"
    if table.kind == "Buckets" or (table.kind == "Borders" and table.records.shape[1] > 2):
        settings += f", target bin {counter.target_bin}"
    return f"{table.kind} CTR ({', '.join(elements)}; {settings})"
