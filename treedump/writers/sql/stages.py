"""Lay SQL terms out as a chain of SELECTs, so that a term that is read twice is computed once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from treedump.errors import UnsupportedError
from treedump.writers.expressions.language import operands_first
from treedump.writers.sql.dialects import Dialect

TABLE_ALIAS = "t"
"""SQLite takes an unknown name in double quotes for a text, unless a table's name stands before it."""
_MAX_NESTING = 8
"""A term that nests this deep gets a column of its own, since engines limit the depth of an expression."""


@dataclass(frozen=True, eq=False)
class Term:
    """One value of a row. `template` has `{0}`, `{1}` and so on for the operands."""

    template: str
    operands: tuple["Term", ...] = ()
    reads_table: bool = False
    stands_alone: bool = False
    """It is deeply nested, so it gets a column of its own."""


def fixed(text: str, *, reads_table: bool = False) -> Term:
    """A term without operands, whose SQL is this text."""
    return Term(text.replace("{", "{{").replace("}", "}}"), reads_table=reads_table)


@dataclass(frozen=True)
class _Written:
    text: str
    reads: frozenset[str]
    """The columns of earlier stages that the text names."""
    stage: int
    """The first stage in which it can stand. Stage 0 reads the table."""
    nesting: int = 0


def query_of(results: Sequence[tuple[str, Term]], table: str, dialect: Dialect) -> str:
    """A query whose columns are these terms, each under its quoted name."""
    terms = operands_first(term for _, term in results)
    uses = Counter(term for _, term in results)
    for term in terms:
        for position, operand in enumerate(term.operands):
            uses[operand] += 2 if term.stands_alone else term.template.count(f"{{{position}}}")
    written: dict[Term, _Written] = {}
    stages: defaultdict[int, dict[str, _Written]] = defaultdict(dict)
    for term in terms:
        own = _written(term, [written[operand] for operand in term.operands])
        is_shared = uses[term] > 1 and bool(term.operands)
        if term.reads_table or term.stands_alone or is_shared or own.nesting >= _MAX_NESTING:
            stage = own.stage if term.reads_table else max(own.stage, 1)
            name = f"c{stage}_{len(stages[stage])}"
            stages[stage][name] = own
            own = _Written(name, frozenset([name]), stage + 1)
        written[term] = own
    last = {name: written[term] for name, term in results}
    return _chained([*(stages[stage] for stage in range(max(stages, default=0) + 1)), last], table, dialect)


def _written(term: Term, operands: list[_Written]) -> _Written:
    return _Written(
        term.template.format(*(one.text for one in operands)),
        frozenset[str]().union(*(one.reads for one in operands)),
        max((one.stage for one in operands), default=0),
        max((one.nesting + 1 for one in operands), default=0),
    )


def _chained(stages: list[dict[str, _Written]], table: str, dialect: Dialect) -> str:
    """The stages as a chain of SELECTs, each of which passes on the columns that later ones read."""
    selects, needed = [], set[str]()
    for number, stage in reversed(list(enumerate(stages))):
        needed -= stage.keys()
        columns = [*sorted(needed), *(f"{one.text} AS {name}" for name, one in stage.items())] or ["1 AS c"]
        if len(columns) > dialect.max_columns:
            raise UnsupportedError(
                f"its query needs {len(columns):,} columns at once, "
                f"and {dialect.name} allows {dialect.max_columns:,}"
            )
        needed.update(*(one.reads for one in stage.values()))
        source = f"treedump_{number - 1}" if number else f"{table} AS {TABLE_ALIAS}"
        selects.append("SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}")
    *earlier, final = reversed(selects)
    named = (f"treedump_{number} AS (\n{select}{dialect.fence}\n)" for number, select in enumerate(earlier))
    return "WITH " + ", ".join(named) + f"\n{final}\n"
