"""Find each feature's column: by name, or by position where the model has no names."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from treedump.data.dataset import Dataset
from treedump.data.names import plain_spelling
from treedump.errors import DataError
from treedump.schema import Features, Ints
from treedump.text import quoted

NUMBER_LIKE = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)
"""A cell that holds a number, with either decimal mark."""
_INDEX = re.compile(r"index|Unnamed: 0|")
"""What pandas and Polars call a first column of row numbers."""


def check_width(width: int, features: Features) -> None:
    """Refuse unnamed columns that cannot be matched with the features by position."""
    if not features.ordered:
        raise DataError(
            "the model's file does not give the order of its features, so the rows need column names."
        )
    if width < features.count or (width > features.count and features.complete):
        at_least = "" if features.complete else "at least "
        raise DataError(
            f"the rows have {width:,} columns, but the model has {at_least}{features.count:,} features."
        )


def find_columns(header: Sequence[Hashable], names: Sequence[str]) -> list[int | None]:
    """The position of each name in the header: as it is spelled, or else in another case or spacing."""
    exact: dict[str, list[int]] = defaultdict(list)
    for position, column in enumerate(header):
        exact[str(column)].append(position)
    loose: dict[str, list[int]] = defaultdict(list)
    if absent := [name for name in names if name not in exact]:
        for column in exact.keys() - set(names):
            loose[plain_spelling(column)] += exact[column]
        # One column must not serve two features, such as "Age" and "age".
        spellings = [plain_spelling(name) for name in absent]
        if len(set(spellings)) < len(spellings):
            loose.clear()
    found = [exact.get(name) or loose.get(plain_spelling(name), []) for name in names]
    for name, positions in zip(names, found, strict=True):
        if len(positions) > 1:
            numbers = " and ".join(str(position + 1) for position in sorted(positions))
            raise DataError(f"columns {numbers} could each be {name!r}; keep only one of them.")
    return [positions[0] if positions else None for positions in found]


def find_targets(header: Sequence[Hashable], names: list[str]) -> dict[str, int | None]:
    """The position of each target. A lone name that is no column may be several, with commas between."""
    if len(names) == 1 and find_columns(header, names) == [None]:
        names = names[0].split(",")
    return dict(zip(names, find_columns(header, names), strict=True))


def match_columns(
    header: Sequence[Hashable], features: Features, needed: Ints, data: Dataset
) -> dict[int, int]:
    """The position of each feature that the header has. `needed` ones are there unless they are ignored."""
    is_few = not features.complete or features.count > 4 * len(header) + len(features.ignored)
    expected = needed.tolist() if is_few and features.names is None else list(range(features.count))
    found = find_columns(header, [features.name(feature) for feature in expected])
    matched = {feature: at for feature, at in zip(expected, found, strict=True) if at is not None}
    if not matched and not features.has_real_names:
        return _by_position(header, features, data)
    required = expected if features.complete else needed.tolist()
    if absent := [one for one in required if one not in matched and one not in features.ignored]:
        lacking = _columns_text([features.name(one) for one in absent])
        raise DataError(
            f"the model needs {lacking}, but the rows have only {_columns_text(header)}."
            if not matched
            else f"the rows lack {lacking}, which the model needs."
        )
    return matched


def _by_position(header: Sequence[Hashable], features: Features, data: Dataset) -> dict[int, int]:
    aside = [*find_targets(header, data.target_names).values(), *find_columns(header, data.origin.index)]
    first = 1 if header and _INDEX.fullmatch(str(header[0])) else 0
    positions = [at for at in range(first, len(header)) if at not in aside]
    names = [str(header[at]) for at in positions]
    is_numbered = any(names == [str(start + at) for at in range(len(names))] for start in (0, 1))
    if not is_numbered and any(isinstance(name, str) and NUMBER_LIKE.fullmatch(name) for name in header):
        raise DataError(
            f"the header ({_columns_text(names)}) holds numbers. If it is a row of data, add a header."
        )
    if len(positions) != features.count and not is_numbered:
        raise DataError(
            f"the model has no feature names, so its {features.count:,} features are matched by position, "
            f"but the rows have {_columns_text(names)}. "
            "Keep just the features, or name them (--feature-names)."
        )
    check_width(len(positions), features)
    return dict(enumerate(positions[: features.count]))


def _columns_text(names: Sequence[Hashable]) -> str:
    shown = quoted(str(name)[:40] for name in names)
    return f"the column {shown}" if len(names) == 1 else f"{len(names):,} columns: {shown}"
