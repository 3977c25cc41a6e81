"""Score rows with a written query or ONNX file, as the engine that serves it does."""

import os
import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import treedump
from tests.support.real_libraries import real_scores

POSTGRES = os.environ.get("TREEDUMP_TEST_POSTGRES")
"""The connection string of a server to test in. `.ci/run` starts one."""
DIALECTS = [
    "duckdb",
    "sqlite",
    pytest.param("postgres", marks=pytest.mark.skipif(not POSTGRES, reason="there is no PostgreSQL server")),
]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def is_text(column):
    return any(isinstance(value, str) for value in column)


def cells(rows):
    """A blank number stays NaN, and blank text becomes NULL."""
    columns = [
        [one if isinstance(one, str) else None for one in column] if is_text(column) else column.tolist()
        for _, column in rows.items()
    ]
    return dict(zip(rows.columns, columns, strict=True))


@cache
def _duckdb():
    """One database, which is slow to start. Each cursor has temporary tables of its own."""
    return duckdb.connect(config={"threads": 1})


def connect(dialect):
    if dialect == "duckdb":
        return _duckdb().cursor()
    if dialect == "sqlite":
        return sqlite3.connect(":memory:")
    import psycopg

    return psycopg.connect(POSTGRES, options="-c jit=off")


def run(query, dialect, rows, table="input"):
    columns = cells(rows)
    kinds = {name: "text" if is_text(rows[name]) else "float8" for name in rows}
    create = f"CREATE TEMP TABLE {quoted(table)} ({', '.join(f'{quoted(n)} {k}' for n, k in kinds.items())})"
    with closing(connect(dialect)) as connection:
        if dialect == "duckdb":
            connection.register(table, pa.table(columns))
        elif dialect == "sqlite":
            connection.execute(create)
            insert = f"INSERT INTO {quoted(table)} VALUES ({', '.join('?' * len(columns))})"
            connection.executemany(insert, zip(*columns.values(), strict=True))
        else:
            connection.execute(create)
            with connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in zip(*columns.values(), strict=True):
                    copy.write_row(row)
        return _frame(connection.execute(query))


def _frame(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def queried(model, folder, dialect, rows, **options):
    path = treedump.save(model, folder / "model.sql", dialect=dialect, **options).path
    return run(path.read_text(encoding="utf-8"), dialect, rows, options.get("table", "input"))


def served_scores(model, folder, engine, rows):
    """`engine` is a dialect, or a layout of ONNX."""
    rows = pd.DataFrame(rows).set_axis(model.feature_names, axis=1)
    if engine in ("columns", "matrix"):
        return real_scores(treedump.save(model, folder / "model.onnx", layout=engine).path, rows)
    return queried(model, folder, engine, rows).iloc[:, -len(model.output_names()) :].to_numpy(np.float64)
