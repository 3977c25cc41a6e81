"""Run a query in a database in memory, on a table that holds given rows."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from treedump.errors import UnsupportedError
from treedump.writers.sql.dialects import quoted_name

if TYPE_CHECKING:
    import pandas as pd


def run_in_duckdb(query: str, table: str, rows: pd.DataFrame) -> tuple[str, list[Sequence[object]]]:
    """Run the query on the rows. Returns the engine's name and version, and the result's columns."""
    import duckdb
    import pyarrow as pa

    columns = {name: pa.array(rows[name].to_numpy(), from_pandas=rows[name].dtype == object) for name in rows}
    # Neither optimizer changes a value. The first would make joins of the long lists after IN that other
    # engines' queries have, and the second takes half of the time that a large query needs to plan.
    skipped = "in_clause,common_subexpressions"
    database = duckdb.connect(config={"enable_external_access": False, "disabled_optimizers": skipped})
    with closing(database) as connection:
        connection.register(table, pa.table(columns))
        try:
            result = connection.execute(query).fetchnumpy()
        except duckdb.Error as error:
            raise UnsupportedError(f"DuckDB could not run the query ({str(error)[:200]})") from error
    return f"DuckDB {duckdb.__version__}", [column.tolist() for column in result.values()]


def run_in_sqlite(query: str, table: str, rows: pd.DataFrame) -> tuple[str, list[Sequence[object]]]:
    """Run the query on the rows. Returns the engine's name and version, and the result's columns."""
    names, places = ", ".join(map(quoted_name, rows.columns)), ", ".join("?" * rows.shape[1])
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(f"CREATE TABLE {quoted_name(table)} ({names})")
            connection.executemany(
                f"INSERT INTO {quoted_name(table)} VALUES ({places})", rows.astype(object).to_numpy()
            )
            result = connection.execute(query).fetchall()
        except sqlite3.Error as error:
            raise UnsupportedError(f"SQLite could not run the query ({str(error)[:200]})") from error
    return f"SQLite {sqlite3.sqlite_version}", list(zip(*result, strict=True))


ENGINES = {"duckdb": run_in_duckdb, "sqlite": run_in_sqlite}
