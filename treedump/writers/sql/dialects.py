"""How each SQL engine spells a number, a text, a name and the few functions in which they differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from treedump.errors import UnsupportedError

_LARGEST_SHIFT = 62
"""The largest power of two that is an integer literal."""


def quoted_name(name: str) -> str:
    """The name of a table or column, in double quotes."""
    return _quoted(name, '"')


def quoted_text(text: str) -> str:
    """A text literal, in single quotes."""
    return _quoted(text, "'")


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise UnsupportedError(f"SQL cannot hold the null character in {text!r}")
    return quote + text.replace(quote, 2 * quote) + quote


def _with_exponent(value: float) -> str:
    """A float literal. Without an exponent, most engines take it for a decimal and round it their own way."""
    if math.isinf(value):
        return f"CAST('{'' if value > 0 else '-'}Infinity' AS DOUBLE)"
    text = repr(value).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


def _as_float8(value: float) -> str:
    return f"'{repr(value).replace('inf', 'Infinity')}'::float8"


def _sqlite_number(value: float) -> str:
    return repr(value).replace("inf", "9e999")


def _sqlite_exact(value: float) -> str:
    """An exact float for SQLite, which can misread a decimal's last bit: an integer times a power of two."""
    if math.isinf(value) or (abs(value) < 2**53 and Fraction(repr(value)) == value):
        return _sqlite_number(value)
    fraction, exponent = math.frexp(value)
    whole, shift = int(fraction * 2**53), exponent - 53
    n_full, rest = divmod(abs(shift), _LARGEST_SHIFT)
    factors = [2**_LARGEST_SHIFT] * n_full + [2**rest]
    return f"({(' / ' if shift < 0 else ' * ').join([f'{whole} * 1.0', *map(str, factors)])})"


def _postgres_text(text: str) -> str:
    """A text literal that reads the same whether or not the server takes a backslash for an escape."""
    return "E" + quoted_text(text.replace("\\", "\\\\")) if "\\" in text else quoted_text(text)


# PostgreSQL casts no boolean to a float, and checks every branch of a CASE, so the value goes by way of text.
# A server can be set to cut a float's text short. The cast then fails, and its error quotes the remedy.
_POSTGRES_DIGITS = (
    "CASE WHEN pg_typeof(COALESCE({0}, NULL)) IN ('float4'::regtype, 'float8'::regtype) "
    "AND current_setting('extra_float_digits')::int < 1 "
    "THEN 'run SET extra_float_digits = 1 first' ELSE {0}::text END"
)
_POSTGRES_NUMBER_OR_BOOLEAN = (
    "CASE WHEN {0}::text IN ('true', '1') THEN 1 WHEN {0}::text IN ('false', '0') THEN 0 "
    "WHEN {0} IS NULL THEN NULL "
    f"WHEN pg_typeof(COALESCE({{0}}, NULL)) = 'float4'::regtype THEN ({_POSTGRES_DIGITS})::float4::float8 "
    f"ELSE ({_POSTGRES_DIGITS})::float8 END"
)
_POSTGRES_NOT_TEXT = "boolean|smallint|integer|bigint|numeric|real|double precision|date|time(stamp)? with.*"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How to write for one SQL engine. In a template, `{0}` stands for a column."""

    name: str
    """The engine's name, for people."""
    number: Callable[[float], str] = _with_exponent
    """For leaves, whose last bit does not count."""
    exact: Callable[[float], str] = _with_exponent
    text: Callable[[str], str] = quoted_text
    double: str = "DOUBLE"
    as_number: str = "NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE))"
    """A column of any numeric type as a double, with NULL for NaN."""
    boolean_as_number: str = "{0}"
    """What a column that may be boolean goes through before `as_number`."""
    empty_is_blank: bool = False
    """Empty text stands for a blank, as it does in a CSV file that the engine imported."""
    is_no_number: str = ""
    """Where the cast of text that is no number raises no error, the condition that finds such text."""
    is_not_text: str = ""
    """The condition that a column holds booleans, numbers or dates, if the engine lets a query ask."""
    greatest: str = "GREATEST"
    fence: str = ""
    """What keeps the engine from copying a subquery's expressions into each place that reads them."""
    max_listed: int | None = None
    """The most values after one IN, where a longer list is slow."""
    terms_per_sum: int = 2
    """The most trees that are added in one bracket. DuckDB's time to plan a sum grows with its depth."""
    max_columns: int = 10_000
    max_name_bytes: int = 255
    runs_in: str = "duckdb"
    """The dialect of the engine in which the query is run for its proof."""
    translated_to: str | None = None
    """SQLGlot's name for the dialect, if the query is translated from DuckDB's."""


# NaN equals itself in Snowflake and Spark, and not in BigQuery.
_WAREHOUSE = Dialect(
    name="a warehouse",
    as_number="NULLIF(CASE WHEN {0} = {0} THEN CAST({0} AS DOUBLE) END, CAST('NaN' AS DOUBLE))",
)
DIALECTS = {
    # DuckDB plans a join for each longer list, and takes minutes over a thousand joins.
    "duckdb": Dialect(
        name="DuckDB",
        is_not_text="typeof({0}) <> 'VARCHAR' AND typeof({0}) NOT LIKE 'ENUM%'",
        max_listed=4,
        max_columns=1_000_000,
    ),
    "postgres": Dialect(
        name="PostgreSQL",
        number=_as_float8,
        exact=_as_float8,
        text=_postgres_text,
        double="float8",
        as_number="NULLIF(CAST({0} AS float8), 'NaN'::float8)",
        boolean_as_number=_POSTGRES_NUMBER_OR_BOOLEAN,
        is_not_text=f"pg_typeof({{0}})::text ~ '^({_POSTGRES_NOT_TEXT})$'",
        fence=" OFFSET 0",
        max_columns=1_664,
        max_name_bytes=63,
    ),
    "sqlite": Dialect(
        name="SQLite",
        number=_sqlite_number,
        exact=_sqlite_exact,
        double="REAL",
        as_number="CAST(NULLIF({0}, '') AS REAL)",
        empty_is_blank=True,
        is_no_number="CAST({0} AS REAL) <> NULLIF({0}, '') AND typeof({0}) <> 'integer'",
        is_not_text="typeof({0}) IN ('integer', 'real')",
        greatest="MAX",
        fence=" LIMIT -1 OFFSET 0",
        terms_per_sum=100,  # Its parser's stack has no room for many brackets around a deep tree.
        max_columns=2_000,
        runs_in="sqlite",
    ),
    "snowflake": replace(_WAREHOUSE, name="Snowflake", translated_to="snowflake"),
    "bigquery": replace(_WAREHOUSE, name="BigQuery", translated_to="bigquery"),
    "spark": replace(_WAREHOUSE, name="Spark SQL", translated_to="spark"),
}
