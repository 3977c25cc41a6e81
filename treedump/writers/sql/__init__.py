"""Write one SELECT that scores a table. No parser reads SQL, so the query is run and compared instead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treedump.errors import UsageError
from treedump.model import Model
from treedump.packages import require_packages
from treedump.text import listed, quoted
from treedump.writers import caveats
from treedump.writers.expressions.scores import expressible
from treedump.writers.protocol import Request, Trial, Writer
from treedump.writers.sql.dialects import DIALECTS, Dialect
from treedump.writers.sql.engines import ENGINES
from treedump.writers.sql.query import QueryOptions, label_names, query, score_names
from treedump.writers.sql.spellings import retyping, whole_number

if TYPE_CHECKING:
    import pandas as pd

_TRIAL_TABLE = "input"
_ALIASES = {"postgresql": "postgres", "databricks": "spark"}


def _settings(options: Mapping[str, Any]) -> QueryOptions:
    """The options as a query takes them. Raises UsageError for a wrong one."""
    dialect, table = options.get("dialect", "duckdb"), options.get("table", _TRIAL_TABLE)
    name = str(dialect).lower()
    if (name := _ALIASES.get(name, name)) not in DIALECTS:
        raise UsageError(f"there is no SQL dialect {dialect!r}; choose {listed(list(DIALECTS), 'or')}.")
    if not isinstance(table, str) or not all(table.split(".")):
        raise UsageError(f"table must be a name, such as 'applicants' or 'risk.applicants', not {table!r}.")
    keep = options.get("keep", ())
    kept = (keep,) if isinstance(keep, str) else tuple(map(str, keep))
    return QueryOptions(dialect=DIALECTS[name], table=tuple(table.split(".")), keep=kept)


def _encode(model: Model, request: Request) -> bytes:
    settings = _settings(request.options)
    text = query(model, settings)
    if target := settings.dialect.translated_to:
        import sqlglot

        (text,) = sqlglot.transpile(text, "duckdb", target, unsupported_level=sqlglot.ErrorLevel.RAISE)
    return text.encode()


def _try(model: Model, request: Request, data: bytes, rows: pd.DataFrame) -> Trial:
    """Run the query on the rows, without the user's table name, kept columns or translation.

    The rows hold no booleans, and PostgreSQL's way to read one runs in no other engine, so that is left out
    too.
    """
    dialect = replace(_settings(request.options).dialect, boolean_as_number="{0}")
    settings = QueryOptions(dialect=dialect, table=(_TRIAL_TABLE,), keep=())
    is_as_written = settings == _settings(request.options) and not dialect.translated_to
    text = data.decode() if is_as_written else query(model, settings)
    engine, columns = ENGINES[dialect.runs_in](text, _TRIAL_TABLE, rows)
    n_labels = len(label_names(model))
    if dialect.translated_to:
        remark = f"SQLGlot then translated it for {dialect.name}, and that translation was never run."
    else:
        remark = "" if engine.startswith(dialect.name) else f"It was not run in {dialect.name} itself."
    return Trial(
        engine=engine,
        scores=np.array(columns[n_labels:], dtype=np.float64).T,
        labels=np.array(columns[:n_labels], dtype=object).T if n_labels else None,
        tolerance=1e-9,
        remark=remark,
    )


def _conditions(model: Model, request: Request) -> Iterator[str]:
    """Say that numerals match loosely: not every engine lets a query ask whether a column is text."""
    if loose := caveats.numeral_labels(model, lambda label: whole_number(label) is not None):
        name, (label, other) = next(iter(loose.items()))
        yield (
            f"The labels of {quoted(loose)} also match a numeric or boolean column. So in {name!r}, the "
            f"query reads even the text {other!r} as {label!r}, where the source would find an unseen label."
        )


def _caveats(model: Model, copy: Model, request: Request) -> Iterator[str]:
    settings, features = _settings(request.options), model.features
    inputs = model.used_inputs.tolist()
    results = [*settings.keep, *label_names(model), *score_names(model)]
    yield (
        f"The query reads these columns of the table {'.'.join(settings.table)!r}: "
        f"{caveats.needed(map(features.name, inputs)) or 'none'}. Give NULL for a blank. "
        f"It returns {caveats.some(results)}."
    )
    if model.outputs.classes and score_names(model) != [f"score_{one}" for one in model.outputs.score_names]:
        classes = caveats.needed(model.outputs.score_names)
        yield f"The scores are those of the classes {classes}, in that order."
    domains = {features.name(feature): features.domain(feature) for feature in inputs}
    refusing = {
        "a blank": [name for name, one in domains.items() if not one.accepts_blank],
        "an unseen label": [name for name, one in domains.items() if one.unseen == "error"],
    }
    if refusals := [f"{what} in {caveats.some(names)}" for what, names in refusing.items() if names]:
        yield f"The source refuses {', and '.join(refusals)}. The query gives such a row NULL scores."
    if coded := [name for name, one in domains.items() if one.categories and one.labels is None]:
        yield f"The source stores no labels for {caveats.needed(coded)}, so the table must hold their codes."
    yield from _about_types(model, settings.dialect)
    yield from caveats.about_computing(model)
    if settings.dialect is DIALECTS["postgres"]:
        yield "Run SET jit = off first: PostgreSQL can take minutes to compile so long a query."


def _about_types(model: Model, dialect: Dialect) -> Iterator[str]:
    """Name the columns whose labels the query cannot recover once a loader has guessed another type."""
    at_risk = []
    for feature in model.used_inputs.tolist():
        labels = model.features.labels(feature) or ()
        retyped = retyping([label for label in labels if isinstance(label, str)])
        if retyped.doubts or (retyped.codes and not dialect.is_not_text):
            at_risk.append(model.features.name(feature))
    if at_risk:
        harm = "some rows get NULL scores" if dialect.is_not_text else "they count as unseen labels"
        yield (
            f"Load {caveats.needed(at_risk)} as text. If the labels are read as booleans, numbers or dates, "
            f"{harm}."
        )


def _check(options: Mapping[str, Any]) -> None:
    dialect = _settings(options).dialect
    if dialect.translated_to:
        require_packages(f"to be tested and translated, a query for {dialect.name}", "duckdb", "sqlglot")
    elif dialect.runs_in == "duckdb":
        require_packages(f"to be tested, a query for {dialect.name}", "duckdb")


WRITER = Writer(
    check_options=_check,
    prepare=lambda model, inputs: expressible(model),
    encode=_encode,
    read_back=lambda model: None,
    trial=_try,
    conditions=_conditions,
    caveats=_caveats,
)
