"""Labels to their codes, and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treedump.data.cityhash import category_hash
from treedump.data.origin import CellError, DecimalMark, Origin
from treedump.data.spellings import (
    as_number,
    is_same_number,
    is_same_text,
    likely_spellings,
    near_key,
    readings,
    tidy_spellings,
)
from treedump.errors import DataError
from treedump.schema import UNSEEN, Categories, Features, Floats, Label
from treedump.schema.features import UNLISTED
from treedump.schema.labels import decoded
from treedump.text import listed

if TYPE_CHECKING:
    import pandas as pd

_FEW_HASHES = 1000
"""Among more hashes than this, the spellings that are tried would now and then match one by chance."""
_UNKNOWN_TRIED, _TOO_MANY_FOR_CHANCE = 100, 5
_IN_DOUBT = "the model knows {}. Spell {!r} like that, or as a label of its own."


@dataclass(frozen=True)
class LabelFinder:
    """Finds a value's code: it matches what can only mean one label, and refuses what is in doubt."""

    categories: Categories
    is_text_column: bool = False
    """The values have lost their types in a file. Otherwise text is what the library would be given."""
    decimal: DecimalMark = "plain"
    accepts_blank: bool = True

    def exact(self, value: Any) -> int | None:
        return self.categories.codes.get(label_hash(value) if self.categories.hashed else value)

    def code(self, value: Any) -> float:
        """NaN if the value is missing, and for an unknown label what `categories` says."""
        if (code := self.exact(value)) is not None:
            return code
        near = {code: label for code, label in self._near(value).items() if is_same_text(value, label)}
        # Where "a " may have been a label beside "a", it is in doubt in any batch.
        is_in_doubt = self.categories.hides_spellings and as_number(value) is None
        same = [] if is_in_doubt else list(near)
        for reading in [] if near else readings(value, self.decimal):
            found = self._near(reading)
            same += [code for code in found if is_same_number(reading, found[code]) and code not in same]
            near |= found
        if len(same) == 1:
            return same[0]
        if near:
            known = listed([repr(label) for label in near.values()], most=5)
            raise DataError(_IN_DOUBT.format(known, value))
        return self._unknown(value)

    def _near(self, value: Any) -> dict[int, Label]:
        """By code, the labels that are near spellings of the value."""
        is_exact_text = isinstance(value, str) and not self.is_text_column
        if not self.categories.hashed:
            near = self._by_key.get(near_key(value), ())
            return {code: label for code, label in near if not (is_exact_text and isinstance(label, str))}
        if is_exact_text:
            return {}
        tried = (
            likely_spellings(value) if len(self.categories.codes) <= _FEW_HASHES else tidy_spellings(value)
        )
        return {code: label for label in reversed(tried) if (code := self.exact(label)) is not None}

    def misspelled(self, unknown: list[Any]) -> tuple[Any, Label] | None:
        """Among many hashes, a value and its label, if more unknown values have one than chance allows."""
        if len(self.categories.codes) <= _FEW_HASHES:
            return None
        tried = [
            value for value in unknown[:_UNKNOWN_TRIED] if self.is_text_column or not isinstance(value, str)
        ]
        found = {
            value: label
            for value in tried
            for label in likely_spellings(value)
            if self.exact(label) is not None
        }
        return next(iter(found.items())) if len(found) >= _TOO_MANY_FOR_CHANCE else None

    def _unknown(self, value: Any) -> float:
        from treedump.data.numbers import MISSING_WORDS, sheet_error

        labels, is_hashed = self.categories.labels or (), self.categories.hashed
        if isinstance(value, str) and self.is_text_column:
            # CatBoost takes no blanks, so with no imputer before it, "NA" can only be a label.
            if value.strip().lower() in MISSING_WORDS and (self.accepts_blank or not is_hashed):
                if is_hashed and not self.categories.lists_training_labels:
                    raise DataError(
                        f"{value!r} may be a blank, or a label that the model's file does not list. "
                        "Leave a blank's cell empty, or give a DataFrame or a Parquet file."
                    )
                return np.nan
            if fault := sheet_error(value):
                raise DataError(fault)
        number = None if is_hashed else as_number(value)
        is_code = (
            number is not None and 0 <= number < len(labels) and number % 1 == 0 and self._has_only_words
        )
        if is_code or self.categories.unseen == "error":
            known = listed([repr(label) for label in labels], most=8)
            if self.categories.unseen == "error":
                raise DataError(f"{value!r} is not a label that the model knows ({known}).")
            raise DataError(f"{value!r} looks like a code, but the model needs its labels ({known}).")
        if self.categories.keeps_hash:
            return UNLISTED - label_hash(value)
        return np.nan if self.categories.unseen == "missing" else UNSEEN

    @cached_property
    def _by_key(self) -> dict[Hashable, list[tuple[int, Label]]]:
        by_key = defaultdict(list)
        for label, code in self.categories.codes.items():
            by_key[near_key(label)].append((code, label))
        return by_key

    @cached_property
    def _has_only_words(self) -> bool:
        return all(isinstance(key, str) for key in self._by_key)


def _catboost_text(value: Any) -> str:
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return str(int(value) if is_whole else value)


def label_hash(value: Any) -> int:
    """The hash of a value's text, as CatBoost spells it."""
    return category_hash(_catboost_text(value))


def texts_by_hash(column: pd.Series[Any] | NDArray[Any]) -> dict[int, str]:
    """The text behind the hash of each of a column's values, with and without the spaces around it."""
    import pandas as pd

    try:
        texts = [_catboost_text(_as_label(value)) for value in pd.factorize(column)[1].tolist()]
    except (TypeError, NotImplementedError):  # `label_codes` refuses such a column.
        return {}
    return {category_hash(one): one for text in texts for one in (text, text.strip())}


def _as_label(value: Any) -> Any:
    """Databases and spreadsheets have types of their own for what a model knows as text or a number."""
    if isinstance(value, bytes):
        return decoded(value, "a label", DataError)
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() and value.is_finite() else float(value)
    return str(value) if isinstance(value, date) else value


def label_codes(
    column: pd.Series[Any] | NDArray[Any],
    categories: Categories,
    name: str,
    origin: Origin,
    accepts_blank: bool = True,
) -> Floats:
    """The code of each value: NaN where it is missing, and for an unknown label what `categories` says."""
    import pandas as pd

    try:
        cell_of, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise DataError(f"column {name!r} holds lists or records, not labels.") from None
    finder = LabelFinder(categories, name in origin.text_columns, origin.decimal(name), accepts_blank)
    # A file cannot tell a blank from the label "", which is what many models were given for a blank.
    blank = finder.exact("") if finder.is_text_column else None
    values, codes = [_as_label(value) for value in distinct.tolist()], list[float]()
    spelling_of: dict[float, Any] = {}
    for position, value in enumerate(values):
        try:
            codes.append(finder.code(value))
            # A file's "07" is taken for 7, unless the column itself shows that they may be two labels.
            is_known = codes[-1] >= 0
            if categories.hides_spellings and is_known and spelling_of.setdefault(codes[-1], value) != value:
                raise DataError(f"{value!r} and {spelling_of[codes[-1]]!r} could be one label or two.")
        except DataError as error:
            raise CellError(int((cell_of == position).argmax()), name, str(error)) from None
    unknown = (
        [value for value, code in zip(values, codes, strict=True) if code < 0] if categories.hashed else []
    )
    if found := finder.misspelled(unknown):
        row = int((cell_of == values.index(found[0])).argmax())
        raise CellError(row, name, _IN_DOUBT.format(repr(found[1]), found[0]))
    return np.array([*codes, np.nan if blank is None else blank], dtype=np.float64)[cell_of]


def array_holds_labels(categories: Categories, features: Features) -> bool:
    """Whether a bare numeric array needs recoding for such a feature."""
    labels = categories.labels
    if labels is None or not features.arrays_hold_codes:
        return labels is not None
    return labels != tuple(range(len(labels))) and not all(isinstance(label, str) for label in labels)


def array_codes(column: Floats, features: Features, feature: int) -> Floats:
    """The codes for an array's column, where the labels are numbers. A booster itself would read codes."""
    categories, name = features.categories[feature], features.name(feature)
    if not features.arrays_hold_codes:
        return label_codes(column, categories, name, Origin())
    labels = categories.labels or ()
    for code, label in enumerate(labels):
        if label != code and not isinstance(label, str) and 0 <= label < len(labels) and label % 1 == 0:
            raise DataError(
                f"in an array, a {label!r} for {name!r} could be that label, or the code of the label "
                f"{labels[int(label)]!r}, as the model's library would read it. Give a table with the labels."
            )
    is_code = np.isin(column, np.arange(len(labels)))
    return np.where(
        is_code, column, label_codes(np.where(is_code, np.nan, column), categories, name, Origin())
    )


def labels_for(codes: Floats, categories: Categories) -> NDArray[np.object_]:
    """The label of each code, NaN where it is missing, and a made-up label for any other code."""
    labels = categories.labels or ()
    numbers = [label for label in labels if not isinstance(label, str)]
    if numbers and not categories.hashed:
        other: Label = int(max(numbers)) + 1
    else:
        other = next(name for name in ("unseen" + "_" * extra for extra in count()) if name not in labels)
    if categories.hashed:
        labels = tuple(map(categories.text, range(len(labels))))
    choices = np.array([*labels, other, np.nan], dtype=object)
    is_label = (codes >= 0) & (codes < len(labels))
    return choices[np.where(is_label, codes, len(labels) + np.isnan(codes)).astype(np.intp)]
