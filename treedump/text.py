"""Lists, counts, figures and row numbers, as they stand in a sentence for people."""

import math
from collections.abc import Iterable, Sequence

ROW_COUNTING = "the first row of data is row 0"
"""For a heading or a legend, above bare row numbers."""

_LARGEST_IN_FULL = 1e12
"""From this size on, an exponent is easier to read than the digits."""
_FLOAT64_DIGITS = 17


def listed(words: Sequence[str], last: str = "and", *, most: int | None = None) -> str:
    """Join words as "a, b and c" or, past the first `most`, as "a, b and 3 more"."""
    if most is not None and len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(names: Iterable[object], last: str = "and", *, most: int | None = 5) -> str:
    """`listed`, with each name in quotes."""
    return listed([repr(str(name)) for name in names], last, most=most)


def counted(count: float, noun: str) -> str:
    """A count and its noun, such as "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,.0f} {noun}s"


def number_text(value: float, digits: int = 3, *, signed: bool = False) -> str:
    """A figure rounded to significant `digits`, but never in its whole part. NaN is a dash.

    >>> [number_text(value) for value in (0.204296, 36550.4, 2.0, 0.0000123456)]
    ['0.204', '36,550', '2', '1.23e-05']
    """
    if math.isnan(value):
        return "-"
    sign = "+" if signed and value > 0 else ""
    is_whole = 10 ** (digits - 1) <= abs(value) < _LARGEST_IN_FULL
    return sign + (f"{value:,.0f}" if is_whole else f"{value:z,.{digits}g}")


def distinct_texts(*values: float, digits: int = 3) -> list[str]:
    """`number_text` of each value, with as many more digits as it takes to tell unequal values apart.

    >>> distinct_texts(0.79996, 0.8)
    ['0.79996', '0.8']
    """
    n_distinct = len({value for value in values if not math.isnan(value)})
    for enough in range(digits, _FLOAT64_DIGITS):
        texts = [number_text(value, enough) for value in values]
        if len(set(texts) - {"-"}) == n_distinct:
            return texts
    return [number_text(value, _FLOAT64_DIGITS) for value in values]


def value_text(value: object) -> str:
    """A feature's value with every digit, since the last one may put it past a threshold."""
    if value is None or value != value:
        return "missing"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def bound_text(bound: float, digits: int = 3, *, is_upper: bool = True) -> str:
    """A proved bound to significant `digits`, rounded outward so that it stays true."""
    from decimal import ROUND_CEILING, ROUND_FLOOR, Context

    outward = Context(prec=digits, rounding=ROUND_CEILING if is_upper else ROUND_FLOOR)
    return number_text(float(outward.create_decimal(f"{bound:.12g}")), digits)


def percent_text(share: float, decimals: int = 1) -> str:
    """A share as a percentage. Only none is 0% and only all is 100%. NaN is a dash.

    >>> [percent_text(share) for share in (0.1234, 0.0001, 0.9999, 1)]
    ['12.3%', '<0.1%', '>99.9%', '100.0%']
    """
    if math.isnan(share):
        return "-"
    step = 10.0 ** -(decimals + 2)
    if 0 < share <= step / 2:
        return f"<{step:.{decimals}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{share:z,.{decimals}%}"


def row_text(position: int) -> str:
    """Name a row by its position from 0, as `--row` and `.iloc` take it, and say which row that is.

    The number has no thousands separator, so that it can be pasted.

    >>> row_text(3)
    'row 3 (the 4th row of data)'
    """
    place = position + 1
    ending = "th" if place % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return f"row {position} (the {place:,}{ending} row of data)"


def rows_text(positions: Sequence[int], *, most: int | None = 5) -> str:
    """Name one or more rows, as `row_text` does.

    >>> rows_text([0, 7])
    'rows 0 and 7 (the first row of data is row 0)'
    """
    if len(positions) == 1:
        return row_text(positions[0])
    return f"rows {listed([str(position) for position in positions], most=most)} ({ROW_COUNTING})"
