"""How a query finds a text label in a column that is not text.

Loaders guess types: DuckDB reads a CSV column of yes and no as booleans, and one of "1.50" as the number 1.5.
Such a value must match its label, or else get no score. It must not pass for an unseen label.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from treedump.data.spellings import as_number
from treedump.schema import Label
from treedump.writers.sql.dialects import Dialect
from treedump.writers.sql.stages import fixed

_TRUTH_VALUES = {"false": "0", "true": "1"}
_BOOLEAN_OF_WORD = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "off"), "false"),
}
_DATE_OR_TIME = re.compile(r"\d+([-/. ])\d+\1\d+|\d+:\d\d")
_AS_ENGINES_SPELL_IT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?|\d\d:\d\d:\d\d")

BARE_TEXT = (
    "CASE WHEN {0} LIKE '%.%' AND {0} NOT LIKE '%e%' THEN RTRIM(RTRIM({0}, '0'), '.') ELSE LOWER({0}) END"
)
"""From the text of a number or a boolean to its bare text: in lower case, with no zeros after the point."""


def text_tests(labels: Sequence[Label], dialect: Dialect) -> dict[str, float]:
    """The code for each test of a column's text, which is `{0}`. Any engine can make these tests.

    Each label's own text comes first, and then the texts that it has in a column of numbers or of booleans:
    the label "15" reads "15.0" or "15.00" there.
    """
    texts = [str(label) for label in labels]
    codes = {f"{{0}} = {fixed(dialect.text(text)).template}": float(code) for code, text in enumerate(texts)}
    numerals = [whole_number(label) for label in labels]
    for code, (text, numeral) in enumerate(zip(texts, numerals, strict=True)):
        if text.lower() in _TRUTH_VALUES:
            codes.setdefault(f"LOWER({{0}}) = '{text.lower()}'", float(code))
        if numeral:
            codes.setdefault(f"{{0}} = '{numeral}' OR RTRIM({{0}}, '0') = '{numeral}.'", float(code))
    if all(numerals):  # The column may hold floats, with NaN for a blank.
        codes["LOWER({0}) IN ('nan', '-nan')"] = math.nan
    return codes


def whole_number(label: Label) -> str | None:
    """The digits of the whole number that a label plainly spells. Some engines keep a boolean as 0 or 1."""
    if re.fullmatch(r"-?[1-9](\.[0-9]{1,4})?e\+(0[5-9]|1[0-4])", str(label)):  # R spells 100000 as 1e+05.
        return str(int(float(label)))
    whole = re.fullmatch(r"(0|-?[1-9][0-9]{0,14})(\.0)?", str(label))
    return whole[1] if whole else _TRUTH_VALUES.get(str(label).lower())


@dataclass(frozen=True)
class Retyping:
    """What becomes of a feature's labels, beyond `text_tests`, in a column of booleans, numbers or dates."""

    codes: dict[str, float]
    """The code for each bare text that can be only one label."""
    doubts: list[str]
    """Tests of the bare text, `{0}`, that find a value whose label cannot be told."""


def retyping(labels: Sequence[Label]) -> Retyping:
    """How to match labels by a column's `BARE_TEXT`. That is right only where the column is not text."""
    by_text = defaultdict(list)
    for code, label in enumerate(labels):
        if (text := _bare_text(label)) is not None:
            by_text[text].append(code)
    codes = {
        text: float(own[0])
        for text, own in by_text.items()
        if len(own) == 1 and whole_number(labels[own[0]]) is None
    }
    if any(text not in ("true", "false") for text in codes):  # Floats have NaN for a blank.
        codes |= dict.fromkeys(("nan", "-nan"), math.nan)
    shared = ", ".join(f"'{text}'" for text, own in by_text.items() if len(own) > 1)
    doubts = [f"{{0}} IN ({shared})"] if shared else []
    if any(_DATE_OR_TIME.match(one) and not _AS_ENGINES_SPELL_IT.fullmatch(one) for one in map(str, labels)):
        doubts.append("({0} LIKE '%-%-%' OR {0} LIKE '%:%')")
    return Retyping(codes, doubts)


def _bare_text(label: Label) -> str | None:
    """The label's bare text once it is read as a boolean or a number. None if it is neither."""
    if boolean := _BOOLEAN_OF_WORD.get(str(label).strip().lower()):
        return boolean
    number = as_number(label)
    return None if number is None else repr(number).removesuffix(".0")
