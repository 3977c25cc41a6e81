"""Turn the labels of a categorical feature into the codes that its splits test, and back."""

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
    is_flag,
    is_same_number,
    is_same_text,
    likely_spellings,
    near_key,
    readings,
    tidy_spellings,
)
from treedump.errors import DataError
from treedump.schema import UNSEEN, Categories, Features, Floats, Label
from treedump.schema.categories import UNLISTED
from treedump.schema.labels import decoded
from treedump.text import listed

if TYPE_CHECKING:
    import pandas as pd

_GIVE_LEVELS = "Give the levels in R's order with --levels NAME=A,B,C (levels= in Python)."
_FEW_HASHES = 1000
"""Among more hashes than this, an unusual spelling may match one by chance, so such a match is refused."""


@dataclass(frozen=True)
class LabelFinder:
    """Finds a value's code: it matches what can only mean one label, and refuses what is in doubt."""

    categories: Categories
    is_text_column: bool = False
    """The values have lost their types in a file. Otherwise text is what the library would be given."""
    decimal: DecimalMark = "plain"
    accepts_blank: bool = True

    def exact(self, value: Label) -> int | None:
        """The code of the label that is exactly this value, or None."""
        code = self.categories.codes.get(label_hash(value) if self.categories.hashed else value)
        return self._shown_codes.get(value) if code is None and self.categories.may_be_misplaced else code

    @cached_property
    def _shown_codes(self) -> dict[Label, int]:
        """Example rows hold "code 2" for a label that may be another feature's, and can be scored."""
        return {self.categories.text(code): code for code in self.categories.codes.values()}

    def code(self, value: Label) -> float:
        """The value's code: NaN if it is missing, and for an unknown label what `categories` says.

        It depends on this value alone, so that a row is read alike in any batch.
        """
        if (code := self.exact(value)) is not None:
            return code
        near = {code: label for code, label in self._near(value).items() if is_same_text(value, label)}
        same = {code for code, label in near.items() if self._is_certain(value, label)}
        for reading in [] if near else readings(value, self.decimal):
            found = self._near(reading)
            same |= {
                code
                for code, label in found.items()
                if is_same_number(reading, label) and self._is_certain(reading, label)
            }
            near |= found
        if len(same) == 1:
            return same.pop()
        if near:
            known = listed([repr(label) for label in near.values()], most=5)
            raise DataError(
                f"the model knows {known}, and {value!r} may or may not mean the same. Spell it as the model "
                "does. If it is a label of its own, give the column as text in a DataFrame or a Parquet file."
            )
        return self._unknown(value)

    def _near(self, value: Label) -> dict[int, Label]:
        """By code, the labels that are near spellings of the value."""
        is_exact_text = isinstance(value, str) and not self.is_text_column
        if not self.categories.hashed:
            near = self._by_key.get(near_key(value), ())
            return {code: label for code, label in near if not (is_exact_text and isinstance(label, str))}
        tried = [] if is_exact_text else likely_spellings(value)
        return {code: label for label in reversed(tried) if (code := self.exact(label)) is not None}

    def _is_certain(self, value: Label, label: Label) -> bool:
        """Whether a value that spells a label in another way can be taken for that label."""
        if self.categories.hides_spellings:
            # Training may have had "07" beside "7". So only what CatBoost spells alike is one label.
            return _catboost_text(bool(as_number(value)) if is_flag(value) else value) == _catboost_text(
                label
            )
        if self.categories.hashed and len(self.categories.codes) > _FEW_HASHES:
            return label in tidy_spellings(value)
        return True

    def _unknown(self, value: Label) -> float:
        """The code of a value that is no known label, unless it must be refused."""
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
        if self.categories.lacks_labels:
            raise DataError(
                f"the model's file lacks this factor's levels, and {value!r} is not one of the codes that it "
                f"shows (whole numbers up to {len(labels) - 1}). {_GIVE_LEVELS}"
            )
        number = None if is_hashed else as_number(value)
        is_code = (
            number is not None and 0 <= number < len(labels) and number % 1 == 0 and self._has_only_words
        )
        if is_code or self.categories.unseen == "error":
            known = listed([repr(label) for label in labels], most=8)
            if self.categories.unseen == "error":
                is_coded = isinstance(value, str) and number is None and labels == tuple(range(len(labels)))
                remedy = " It was trained on numbers: encode this column as you did then." if is_coded else ""
                raise DataError(f"{value!r} is not a label that the model knows ({known}).{remedy}")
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


def _catboost_text(value: object) -> str:
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return str(value)


def label_hash(value: Label) -> int:
    """The hash of a value's text, as CatBoost spells it."""
    return category_hash(_catboost_text(value))


def texts_by_hash(column: pd.Series | NDArray[Any]) -> dict[int, str]:
    """The text behind the hash of each of a column's values, with and without the spaces around it."""
    import pandas as pd

    try:
        texts = [_catboost_text(_as_label(value)) for value in pd.factorize(column)[1].tolist()]
    except (TypeError, NotImplementedError):  # `label_codes` refuses such a column.
        return {}
    return {category_hash(one): one for text in texts for one in (text, text.strip())}


def _as_label(value: Any) -> Any:
    """A cell as text or a number. Databases and spreadsheets have types of their own for those."""
    if isinstance(value, bytes):
        return decoded(value, "a label", DataError)
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() and value.is_finite() else float(value)
    return str(value) if isinstance(value, date) else value


def label_codes(
    column: pd.Series | NDArray[Any],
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
    if (
        categories.lacks_labels
        and not finder.is_text_column
        and isinstance(column.dtype, pd.CategoricalDtype)
    ):
        levels = list(map(str, column.dtype.categories))
        if levels != [str(code) for code in range(1, len(levels) + 1)]:
            raise DataError(
                f"column {name!r} is a factor, whose levels the model's file lacks. {_GIVE_LEVELS}"
            )
    # A file cannot tell a blank from the label "", which is what many models were given for a blank.
    blank = finder.exact("") if finder.is_text_column else None
    codes = []
    for position, value in enumerate(distinct.tolist()):
        try:
            codes.append(finder.code(_as_label(value)))
        except DataError as error:
            raise CellError(int((cell_of == position).argmax()), name, str(error)) from None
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
