"""Three real databases behind one interface: make a table, and evaluate expressions on it."""

import os
import sqlite3
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import psycopg
import pytest

ERRORS = (sqlite3.OperationalError, duckdb.BinderException, psycopg.errors.UndefinedColumn)


class Database:
    def __init__(self, dialect, connection, schema, placeholder):
        self.dialect, self.connection = dialect, connection
        self.schema, self.placeholder = schema, placeholder

    def store(self, names, rows, kind="DOUBLE PRECISION", table="t"):
        """Replace the table. None is stored as NULL, and NaN as NaN where the database has one."""
        table = quoted(table)
        columns = ", ".join(f"{quoted(name)} {kind}" for name in names)
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TEMPORARY TABLE {table} (place INTEGER, {columns})")
        row = f"({', '.join([self.placeholder] * (len(names) + 1))})"
        values = [value for place, cells in enumerate(rows) for value in (place, *cells)]
        self.connection.execute(
            f"INSERT INTO {table} VALUES {', '.join([row] * len(rows))}", values
        )

    def select(self, expression, source="t"):
        rows = self.connection.execute(f"SELECT {expression} FROM {source} ORDER BY place")
        return [value for (value,) in rows.fetchall()]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def connect(dialect):
    if dialect == "postgres":
        if not (address := os.environ.get("ELAM_CVX_POSTGRES")):
            pytest.skip("needs PostgreSQL: set ELAM_CVX_POSTGRES, or run under .ci/with-postgres")
        connection = psycopg.connect(address, autocommit=True)
        connection.execute("SET statement_timeout = '10s'")
        database = Database(dialect, connection, "pg_temp", "%s")
    elif dialect == "duckdb":
        database = Database(dialect, duckdb.connect(config={"threads": 1}), "temp.main", "?")
    else:
        connection = sqlite3.connect(":memory:")
        try:
            connection.execute("SELECT LN(1), EXP(1)")
        except sqlite3.OperationalError:  # a build without the mathematical functions
            connection.create_function("LN", 1, lambda x: x and float(np.log(x)))
            connection.create_function("EXP", 1, lambda x: None if x is None else float(np.exp(x)))
        database = Database(dialect, connection, "temp", "?")
    with closing(database.connection):
        yield database
