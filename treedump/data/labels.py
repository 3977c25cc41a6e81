"""Labels to their codes, and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treedump.data.cityhash import category_hash
from treedump.data.origin import CellError, Origin
from treedump.errors import DataError
from treedump.schema import UNSEEN, Categories, Features, Floats, Label
from treedump.schema.labels import decoded

if TYPE_CHECKING:
    import pandas as pd


def _as_number(label: Any) -> float | int | None:
    """The number that a label is or spells, whole numbers exactly."""
    if not isinstance(label, str):
        return label if isinstance(label, int | float) else None
    text = label.strip().lower()
    if text in ("true", "false"):
        return text == "true"
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return None


def _as_label(value: Any) -> Any:
    """Databases and spreadsheets have types of their own for what a model knows as text or a number."""
    if isinstance(value, bytes):
        return decoded(value, "a label", DataError)
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() and value.is_finite() else float(value)
    return str(value) if isinstance(value, date) else value


def _with_point(text: str, origin: Origin) -> str:
    """A number as the file spells it, without thousands marks and with a decimal point."""
    group = "." if origin.decimal == "," else ","
    if origin.decimal in (".", ",") and re.fullmatch(rf"\s*-?[1-9]\d{{0,2}}([{group}]\d{{3}})+\s*", text):
        return text.replace(group, "")
    is_comma = origin.decimal != "." and (origin.decimal == "," or not re.search(r",\d{3}\s*$", text))
    return text.replace(",", ".") if is_comma else text


def _finder(labels: Sequence[Label], origin: Origin) -> Callable[[Any], float | None]:
    """A function from a value to its code; NaN if it is missing and None if it is no label."""
    from treedump.data.numbers import MISSING_WORDS

    exact = {label: code for code, label in enumerate(labels)}

    @cache
    def numbers() -> dict[float | None, int]:
        return {_as_number(label): code for code, label in enumerate(labels)}

    @cache
    def trimmed() -> dict[str, int]:
        return {label.strip(): code for code, label in enumerate(labels) if isinstance(label, str)}

    def find(value: Any) -> float | None:
        if value in exact:
            return exact[value]
        if isinstance(value, str) and origin.is_typed_by_hand:
            if value.strip() in trimmed():
                return trimmed()[value.strip()]
            if value.strip().lower() in MISSING_WORDS:
                return np.nan
        number = _as_number(_with_point(value, origin) if isinstance(value, str) else value)
        code = None if number is None else numbers().get(number)
        # A number may have been saved as text, or text as a number; but "01" is not the text "1".
        is_other_text = code is not None and isinstance(value, str) and isinstance(labels[code], str)
        return None if is_other_text else code

    return find


def _hashed(value: Any, origin: Origin) -> int:
    is_whole = isinstance(value, float) and value.is_integer()
    text = str(int(value) if is_whole else value)
    return category_hash(text.strip() if origin.is_typed_by_hand else text)


def label_codes(
    column: pd.Series[Any] | NDArray[Any], categories: Categories, name: str, origin: Origin
) -> Floats:
    """The code of each value: NaN where it is missing, and for an unknown label what `categories` says."""
    import pandas as pd

    labels = categories.labels or ()
    try:
        cell_of, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise DataError(f"column {name!r} holds lists or records, not labels.") from None
    values = [_as_label(value) for value in distinct.tolist()]
    find = _finder(labels, origin)
    codes = [find(_hashed(value, origin) if categories.hashed else value) for value in values]
    unknown = [position for position, code in enumerate(codes) if code is None]
    if (
        unknown
        and not categories.hashed
        and (found := _fault([values[at] for at in unknown], categories, origin))
    ):
        raise CellError(int((cell_of == unknown[found[0]]).argmax()), name, found[1])
    otherwise = np.nan if categories.unseen == "missing" else UNSEEN
    return np.array([otherwise if code is None else code for code in [*codes, np.nan]], dtype=np.float64)[
        cell_of
    ]


def _fault(unknown: list[Any], categories: Categories, origin: Origin) -> tuple[int, str] | None:
    """The first unknown value that cannot pass for a new category, and why."""
    labels = categories.labels or ()
    listed = ", ".join(repr(label) for label in labels[:8]) + (", ..." if len(labels) > 8 else "")
    if categories.unseen == "error":
        return 0, f"{unknown[0]!r} is not a label that the model knows ({listed})."
    if labels and all(_as_number(label) is None for label in labels):
        for position, value in enumerate(unknown):
            if _as_number(value) in range(len(labels)):
                return position, f"{value!r} looks like a code, but the model needs its labels ({listed})."
    if origin.is_typed_by_hand:
        spelled = {label.strip().casefold(): label for label in labels if isinstance(label, str)}
        for position, value in enumerate(unknown):
            if label := spelled.get(str(value).strip().casefold()):
                return position, f"the model knows {label!r}, and would take {value!r} for another category."
    return None


def array_holds_labels(categories: Categories, features: Features) -> bool:
    """Whether a bare numeric array needs recoding for such a feature."""
    labels = categories.labels
    if labels is None or not features.arrays_hold_codes:
        return labels is not None
    return labels != tuple(range(len(labels))) and not all(isinstance(label, str) for label in labels)


def array_codes(column: Floats, features: Features, feature: int) -> Floats:
    categories, name = features.categories[feature], features.name(feature)
    if features.arrays_hold_codes:
        _refuse_codes_for_numbers(column, categories.labels or (), name)
    return label_codes(column, categories, name, Origin())


def _refuse_codes_for_numbers(column: Floats, labels: Sequence[Label], name: str) -> None:
    """The labels are numbers, and the library reads an array as codes: refuse one that looks like them."""
    is_code = np.isin(column, np.arange(len(labels)))
    is_label = np.isin(column, [label for label in labels if not isinstance(label, str)])
    if (is_code | np.isnan(column)).all() and (is_code & ~is_label).any():
        row = int((is_code & ~is_label).argmax())
        raise CellError(row, name, f"{column[row]:g} looks like a code, but the model needs its labels.")


def labels_for(codes: Floats, categories: Categories) -> NDArray[np.object_]:
    """The label of each code, None where it is missing, and a made-up label for any other code."""
    labels = categories.labels or ()
    numbers = [label for label in labels if not isinstance(label, str)]
    if numbers and not categories.hashed:
        other: Label = int(max(numbers)) + 1
    else:
        other = next(name for name in ("unseen" + "_" * extra for extra in count()) if name not in labels)
    choices = np.array([*labels, other, None], dtype=object)
    is_label = (codes >= 0) & (codes < len(labels))
    return choices[np.where(is_label, codes, len(labels) + np.isnan(codes)).astype(np.intp)]
