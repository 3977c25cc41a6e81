"""A CatBoost model's input features, and the features that it derives from them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treedump.data.cityhash import category_hash
from treedump.data.names import distinct
from treedump.errors import damaged_file
from treedump.parsers.catboost.counters import by_table, counter_name, derivation_of, hashes_counted
from treedump.parsers.catboost.saved import FeatureKind, SavedCatBoost, SavedFeature, SplitTest
from treedump.parsers.record import damaged
from treedump.schema import Categories, Features
from treedump.schema.counters import Estimates
from treedump.schema.derived import Derivation
from treedump.schema.limits import MAX_FEATURES, check_expansion, check_limit

_BYTES_PER_FEATURE = 256
# CatBoost spells False and True as "0" and "1". As numbers, these labels match either spelling.
_FLAGS = {category_hash(str(flag)): flag for flag in (0, 1)}


class CatBoostFeatures(NamedTuple):
    """A model's features, and the tables that translate CatBoost's tests into them."""

    features: Features
    inputs: dict[int, SavedFeature]
    """By position."""
    codes: dict[int, dict[int, int]]
    """For each categorical feature, a code for each hash."""
    derived: dict[tuple[str, int], int]
    """The feature that a test of a counter or an estimate reads, by the test's kind and position."""


def read_features(
    saved: SavedCatBoost, used: Iterable[SplitTest], given_names: Sequence[str], most_one_hot: int | None
) -> CatBoostFeatures:
    """Return the input features, and a derived feature for each counter or estimate that is `used`.

    `most_one_hot` is the most labels that a feature could have, and still be split one-hot, if that is known.
    """
    inputs, tests = _inputs_by_position(saved), sorted(used)  # So that JSON and .cbm give one order.
    counters = {test.position: saved.counters[test.position] for test in tests if test.kind == "counter"}
    tables = by_table(counters)
    counters = {number: counters[number] for numbers in tables.values() for number in numbers}
    estimates = {test.position: saved.estimates[test.position] for test in tests if test.kind == "estimated"}
    in_keys = [test for table in tables for test in table.tests]
    counted = {position for table in tables for position in table.categories}
    _check_kinds(inputs, [test.position for test in tests + in_keys if test.kind == "border"], "float")
    one_hot = [test.position for test in tests + in_keys if test.kind == "one-hot"]
    _check_kinds(inputs, [*one_hot, *counted], "categorical")
    _check_kinds(inputs, estimates.values(), "text", "embedding")

    codes = _codes(saved, in_keys, counted)
    features = _input_features(inputs, codes, counted, saved.texts, most_one_hot)

    def name(position: int) -> str:
        return given_names[position] if position < len(given_names) else features.name(position)

    def label(position: int, hashed: int) -> str:
        return features.categories[position].text(codes[position][hashed])

    wanted = [counter_name(counter, name, label) for counter in counters.values()]
    wanted += [f"estimate {number} ({name(source)})" for number, source in estimates.items()]
    names = distinct([*(features.names or ()), *wanted])[len(features.names or ()) :]
    derived: list[Derivation] = []
    if counters:
        derived.append(derivation_of(counters, names[: len(counters)], inputs, codes))
    if estimates:
        derived.append(Estimates(sources=tuple(estimates.values()), names=tuple(names[len(counters) :])))
    keys = [*(("counter", number) for number in counters), *(("estimated", number) for number in estimates)]
    numbers = {key: feature for feature, key in enumerate(keys, features.count)}
    return CatBoostFeatures(replace(features, derived=tuple(derived)), inputs, codes, numbers)


def _inputs_by_position(saved: SavedCatBoost) -> dict[int, SavedFeature]:
    inputs = {one.position: one for one in saved.inputs}
    if len(inputs) < len(saved.inputs) or min(inputs, default=0) < 0:
        raise damaged_file("its features do not each have a column of their own")
    # Unused features may have been dropped, which leaves gaps.
    count = max(inputs, default=0) + 1
    check_limit("features", count, MAX_FEATURES)
    check_expansion(f"its {count:,} features", _BYTES_PER_FEATURE * count)
    return inputs


def _check_kinds(inputs: dict[int, SavedFeature], positions: Iterable[int], *kinds: FeatureKind) -> None:
    for position in positions:
        if position not in inputs or inputs[position].kind not in kinds:
            raise damaged(f"feature {position}, which a split reads,", " or ".join(kinds))


def _codes(saved: SavedCatBoost, in_keys: list[SplitTest], counted: set[int]) -> dict[int, dict[int, int]]:
    """Return, for each categorical feature, a code for each hash that the file mentions."""
    hashes: dict[int, list[int]] = {one.position: [] for one in saved.inputs if one.kind == "categorical"}
    for test in saved.tests + in_keys:
        if test.kind == "one-hot" and test.position in hashes:
            hashes[test.position].append(int(test.number))
    for position, found in hashes_counted({counter.table for counter in saved.counters}).items():
        if position in counted:
            hashes[position] += found
    return {at: {one: code for code, one in enumerate(dict.fromkeys(own))} for at, own in hashes.items()}


def _input_features(
    inputs: dict[int, SavedFeature],
    codes: dict[int, dict[int, int]],
    counted: set[int],
    texts: dict[int, str],
    most_one_hot: int | None,
) -> Features:
    count = max(inputs, default=-1) + 1
    names = None
    if any(one.name and one.name != str(at) for at, one in inputs.items()):
        names = tuple((inputs[at].name if at in inputs else "") or f"f{at}" for at in range(count))
    categories = {
        at: _categories(tuple(own), texts, most_one_hot, is_counted=at in counted)
        for at, own in codes.items()
    }
    return Features(
        count=count,
        names=names,
        complete=len(inputs) == count,
        ignored=frozenset(at for at, one in inputs.items() if one.kind in ("text", "embedding")),
        categories=categories,
        rejects_missing=np.isin(np.arange(count), list(categories)) if categories else None,
    )


def _categories(
    hashes: tuple[int, ...], texts: dict[int, str], most_one_hot: int | None, *, is_counted: bool
) -> Categories:
    """Return one feature's categories: its labels if they are all known, and else their hashes.

    A counted feature always keeps hashes, since a combination may hold labels that no table lists alone.
    """
    # A feature's only two labels are not two spellings of one.
    hides_spellings = not is_counted and (most_one_hot is None or most_one_hot > max(len(hashes), 2))
    for known in (_FLAGS, texts):
        if hashes and not is_counted and all(one in known for one in hashes):
            lists_all = most_one_hot is not None and len(hashes) >= most_one_hot
            labels = tuple(known[one] for one in hashes)
            return Categories(labels=labels, lists_all=lists_all, hides_spellings=hides_spellings)
    kind = Categories(labels=hashes, hashed=True, keeps_hash=is_counted, hides_spellings=hides_spellings)
    return kind.with_texts(texts)
