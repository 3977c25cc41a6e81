"""Find each feature's column: by name, or by position where the model has no names.

By position, the number of columns must agree, leaving out the target, kept columns and an index: a column
with no name, a first one called `index`, the index that a Parquet file records, or a folder's `key=value`.
Placeholder names in another order, or counted from 1, are refused: name and position then disagree.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Hashable, Sequence

from treedump.arguments import suggestion
from treedump.data.dataset import Dataset
from treedump.data.names import plain_spelling
from treedump.errors import DataError
from treedump.schema import Features, Ints
from treedump.text import listed, quoted

_INDEX = re.compile(r"index|Unnamed: 0|")
"""What pandas and Polars call a first column of row numbers."""
_SPARSE_RATIO = 4
"""A model with this many unnamed features for each column, as hashing makes, needs only those it reads."""
_NUMBERED = re.compile(r"(\D*)(\d{1,9})")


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
        taken = set(names)
        for position, column in enumerate(header):
            if str(column) not in taken:
                # XGBoost joins the levels of a MultiIndex with spaces.
                levels = column if isinstance(column, tuple) else (column,)
                text = " ".join(map(str, levels))
                # LightGBM has an underscore for every space, even for one at the end or beside another.
                for spelling in {plain_spelling(text), plain_spelling(text.replace(" ", "_"))}:
                    loose[spelling].append(position)
        # One column must not serve two features, such as "Age" and "age".
        spellings = [plain_spelling(name) for name in absent]
        wanted = [position for spelling in spellings for position in loose.get(spelling, ())]
        if len(set(spellings)) < len(spellings) or len(set(wanted)) < len(wanted):
            loose.clear()
    found = [exact.get(name) or loose.get(plain_spelling(name), []) for name in names]
    for name, positions in zip(names, found, strict=True):
        if len(positions) > 1:
            numbers = " and ".join(str(position + 1) for position in sorted(positions))
            raise DataError(
                f"columns {numbers} could each be {name!r} (the first is column 1). Keep only one."
            )
    return [positions[0] if positions else None for positions in found]


def find_targets(header: Sequence[Hashable], names: list[str]) -> dict[str, int | None]:
    """The position of each target. A lone name that is no column may be several, with commas between."""
    if len(names) == 1 and find_columns(header, names) == [None]:
        names = names[0].split(",")
    return dict(zip(names, find_columns(header, names), strict=True))


def match_columns(table: Dataset, features: Features, needed: Ints) -> dict[int, int]:
    """Each feature's position in a DataFrame. A table that lacks a needed feature is refused."""
    header: list[Hashable] = table.rows.columns.tolist()
    if table.origin.has_header and len(header) == features.count and header == features.all_names():
        return {feature: feature for feature in range(features.count)}
    matched = _by_name(table, features)
    if matched is None:
        # A file's reader says this once, and a frame that was made from an array has no names to doubt.
        if not (table.origin.file or table.origin.rows_before) and any(
            isinstance(name, str) for name in header
        ):
            warnings.warn(position_note(table, features), stacklevel=2)
        return _by_position(table, features)
    is_sparse = features.names is None and features.count > _SPARSE_RATIO * len(header) + len(
        features.ignored
    )
    required = range(features.count) if features.complete and not is_sparse else needed.tolist()
    if absent := [one for one in required if one not in matched and one not in features.ignored]:
        lacking = _columns_text([features.name(one) for one in absent])
        if matched:
            taken = set(matched.values())
            spare = [str(name) for at, name in enumerate(header) if at not in taken]
            hint = suggestion(features.name(absent[0]), spare) if len(absent) == 1 else ""
            raise DataError(f"the rows lack {lacking}, which the model needs.{hint}")
        advice = " If the file has no header, give --no-header." if table.origin.text_columns else ""
        raise DataError(
            f"no column of the rows has the name of a feature. The model needs {lacking}. "
            f"The rows have {_columns_text(header)}.{advice}"
        )
    if not features.has_real_names and table.origin.has_order:
        _refuse_other_order(header, features)
    return matched


def is_by_position(table: Dataset, features: Features) -> bool:
    """Whether the table's columns are matched with the features by position, for lack of names."""
    return _by_name(table, features) is None


def position_note(table: Dataset, features: Features) -> str:
    """Which columns are taken for which features, where they are matched by position."""
    positions = _by_position(table, features)
    if not table.origin.has_header:
        return "it has no header, so its columns are taken in the model's order."
    pairs = [
        f"{features.name(feature)} is {str(table.rows.columns[at])!r}" for feature, at in positions.items()
    ]
    return f"the model has no feature names, so columns are matched by position: {listed(pairs, most=8)}."


def number_columns(table: Dataset, features: Features | None) -> list[int]:
    """The positions of the columns that are read as numbers. With no model to say, any of them may be."""
    if features is None:
        return list(range(table.rows.shape[1]))
    positions = _by_name(table, features)
    pairs = enumerate(_free_positions(table)) if positions is None else positions.items()
    unread = features.categories.keys() | features.ignored
    return [at for feature, at in pairs if feature < features.count and feature not in unread]


def _by_name(table: Dataset, features: Features) -> dict[int, int] | None:
    """The position of each feature that the header names. None if the columns go by position instead."""
    header: list[Hashable] = table.rows.columns.tolist()
    is_from_array = header == list(range(len(header))) and "0" not in (features.names or ())
    if is_from_array or not table.origin.has_header:
        return None
    expected: Sequence[int] = range(features.count)
    if features.names is None and features.count > _SPARSE_RATIO * len(header):
        numbers = (int(found[2]) for name in header if (found := _NUMBERED.fullmatch(str(name).strip())))
        expected = sorted({number for number in numbers if number < features.count})
    found_at = find_columns(header, [features.name(feature) for feature in expected])
    matched = {feature: at for feature, at in zip(expected, found_at, strict=True) if at is not None}
    return matched if matched or features.has_real_names else None


def _refuse_other_order(header: list[Hashable], features: Features) -> None:
    """Refuse columns such as f0 and f1 out of order: the library that made them up goes by position."""
    prefix = plain_spelling(features.name(0))[:-1]
    found = (_NUMBERED.fullmatch(plain_spelling(str(name))) for name in header)
    numbers = [int(one[2]) for one in found if one and one[1] == prefix]
    if numbers != sorted(numbers) or (len(numbers) >= features.count and numbers[0]):
        raise DataError(
            f"the model's features have only placeholder names ({features.name(0)} and so on), and the rows "
            f"have {_columns_text(header)}. By name and by position, these match differently. "
            "Give the names in the order of training, with --feature-names (feature_names= in Python)."
        )


def _free_positions(table: Dataset) -> list[int]:
    """The columns that are not the target, an index, or kept for the result."""
    header = table.rows.columns.tolist()
    aside = {*find_targets(header, table.target_names).values(), *find_columns(header, table.kept)}
    first = 1 if header and _INDEX.fullmatch(str(header[0])) else 0
    index = set(table.origin.index)
    return [at for at in range(first, len(header)) if at not in aside and header[at] not in index]


def _by_position(table: Dataset, features: Features) -> dict[int, int]:
    positions = _free_positions(table)
    names = [str(table.rows.columns[at]) for at in positions]
    is_numbered = all(map(str.isdecimal, names))
    if len(positions) != features.count and not is_numbered:
        besides = " besides those to keep" if table.kept else ""
        raise DataError(
            f"the model's {features.count:,} features have no names and are matched by position, "
            f"but the rows have {_columns_text(names)}{besides}. "
            "Give just the features, or name them with --feature-names (feature_names= in Python)."
        )
    check_width(len(positions), features)
    return dict(enumerate(positions[: features.count]))


def _columns_text(names: Sequence[Hashable]) -> str:
    shown = quoted(str(name)[:40] for name in names)
    return f"the column {shown}" if len(names) == 1 else f"{len(names):,} columns: {shown}"
