"""When a value is one of a model's labels in another spelling. The rule is the same for every library.

Spellings are *near* if they are the same number, or the same text but for case, spacing, Unicode form and
closing punctuation. Of those, some can only be the same label; the rest are in doubt.
"""

import re
import unicodedata
from collections.abc import Hashable

from treedump.data.origin import DecimalMark
from treedump.schema import Label

_NUMBER = re.compile(r"[-+]?(?:([0-9]{1,99})(?:\.0*)?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)")
_PLAIN_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.0+)?")
_FLAGS = {"false": 0, "true": 1}
_WIDEST_PADDING = 10


def as_number(label: object) -> float | int | None:
    """The number that a label is or spells, whole numbers exactly."""
    if not isinstance(label, str):
        return label if isinstance(label, int | float) else None
    text = label.strip().lower()
    if found := _NUMBER.fullmatch(text):
        return int(text.partition(".")[0]) if found[1] else float(text)
    return _FLAGS.get(text)


def is_flag(value: object) -> bool:
    """Whether the value is the word true or false, in any case."""
    return str(value).strip().lower() in _FLAGS


def readings(value: Label, decimal: DecimalMark) -> list[Label]:
    """A file's number with a decimal point and no thousands marks, in each way that it can be read.

    Anything else stays as it is.
    """
    if not isinstance(value, str):
        return [value]
    found: list[Label] = []
    for mark in decimal if decimal in (".", ",") else ".,":
        group = "," if mark == "." else "."
        is_grouped = re.fullmatch(rf"\s*-?[1-9]\d{{0,2}}([{group}]\d{{3}})+\s*", value)
        if is_grouped and not (decimal == "plain" and group == "."):
            found.append(value.replace(group, ""))
        elif re.fullmatch(rf"\s*-?\d+[{mark}]\d+\s*", value):
            found.append(value.replace(mark, "."))
    return found or [value]


def near_key(label: object) -> Hashable:
    """A key that all near spellings of a label share."""
    if (number := as_number(label)) is not None:
        return number
    return " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".,;")


def is_same_text(value: object, label: Label) -> bool:
    """Whether two texts differ at most in stray spaces and in the way that an accent is stored."""
    if not (isinstance(value, str) and isinstance(label, str)):
        return False
    return unicodedata.normalize("NFC", value.strip()) == unicodedata.normalize("NFC", label.strip())


def is_same_number(value: object, label: Label) -> bool:
    """Whether a near spelling is the label after it was taken for a number.

    A program that takes the text "007" for a number writes 7 or 7.0, but never 07.
    """
    if not (isinstance(value, str) and isinstance(label, str)):
        return True
    return is_flag(value) or bool(_PLAIN_WHOLE_NUMBER.fullmatch(value.strip()))


def tidy_spellings(value: object) -> list[Label]:
    """The value's plainest spellings: the whole number that pandas would read, if any, and the bare text."""
    number = as_number(value)
    return (
        [int(number), str(value).strip()] if number is not None and number % 1 == 0 else [str(value).strip()]
    )


def likely_spellings(value: object) -> list[Label]:
    """Near spellings that training may have seen, to try where a model keeps only its labels' hashes."""
    tidy, number = tidy_spellings(value), as_number(value)
    text = str(tidy[-1] if isinstance(value, str) else tidy[0])
    texts = [f" {text}", f"{text} ", text.lower(), text.upper(), text.title(), text.capitalize()]
    texts += [unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]
    if isinstance(whole := tidy[0], int):
        texts += [f"{whole}.0", *(str(whole).zfill(width) for width in range(_WIDEST_PADDING + 1))]
        words = [word for word, flag in _FLAGS.items() if flag == whole]
        texts += [cased for word in words for cased in (word, word.title(), word.upper())]
    elif number is not None:
        texts.append(repr(number))
    return list(dict.fromkeys([*tidy, *texts]))
