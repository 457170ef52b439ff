"""A database of each kind, with the workload's table of ten mixed columns."""

import os
import subprocess
from collections.abc import Iterator
from typing import IO

import psycopg
import pyarrow as pa
from pyarrow import csv

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.machine.postgres import ThrowawayPostgres

COLUMNS = pa.schema(
    {
        "id": pa.int64(),
        "customer": pa.int32(),
        "quantity": pa.int16(),
        "price": pa.decimal128(12, 2),
        "weight": pa.float64(),
        "paid": pa.bool_(),
        "status": pa.string(),
        "note": pa.string(),
        "due": pa.date32(),
        "changed_at": pa.timestamp("us"),
    }
)


class Postgres:
    CREATE = """
    CREATE TABLE {table} (
        id bigint, customer int, quantity smallint, price numeric(12,2), weight float8,
        paid boolean, status text, note text, due date, changed_at timestamptz
    ) WITH (autovacuum_enabled = false)
    """
    INSERT = """
    INSERT INTO {table}
    SELECT n, n % 50000, n % 20, n % 99991 / 100.0, n / 7.0, n % 2 = 0,
        (ARRAY['new', 'paid', 'sent', 'done'])[1 + n % 4], md5(n::text),
        date '2026-01-01' + n % 365, timestamptz '2026-01-01 00:00+00' + n * interval '1.000001 s'
    FROM generate_series({first}, {last}) n
    """
    schema = "public"

    def __init__(self, server: ThrowawayPostgres, database: str) -> None:
        self.url = server.url(database)
        self._psql = server.bin / "psql"
        self._connection = psycopg.connect(self.url, autocommit=True, prepare_threshold=None)

    def execute(self, statement: str) -> int:
        return self._connection.execute(statement.encode()).rowcount

    def fill(self, table: str, rows: int) -> None:
        self.execute(self.CREATE.format(table=table))
        self.execute(self.INSERT.format(table=table, first=1, last=rows))
        self.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
        # Otherwise the first reader would pay for setting every row's hint bits.
        self.execute(f"VACUUM (FREEZE, ANALYZE) {table}")

    def settle(self) -> None:
        """Write out now what would otherwise be written on some route's clock."""
        self.execute("CHECKPOINT")
        os.sync()

    def read(self, table: str) -> Iterator[pa.RecordBatch]:
        columns = ", ".join(COLUMNS.names).replace("changed_at", "changed_at AT TIME ZONE 'UTC'")
        query = f"COPY (SELECT {columns} FROM {table}) TO STDOUT (FORMAT csv)"
        command = [self._psql, "--no-psqlrc", "--dbname", self.url, "--command", query]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as psql:
            yield from _parsed(psql.stdout)
        if psql.returncode != 0:
            raise subprocess.CalledProcessError(psql.returncode, command)

    def close(self) -> None:
        self._connection.close()


class MySql:
    CREATE = """
    CREATE TABLE {table} (
        id bigint PRIMARY KEY, customer int, quantity smallint, price decimal(12,2), weight double,
        paid boolean, status text, note text, due date, changed_at timestamp(6) NULL
    )
    """
    INSERT = """
    INSERT INTO {table}
    WITH RECURSIVE series (n) AS (
        SELECT {first} UNION ALL SELECT n + 1 FROM series WHERE n < {last}
    )
    SELECT n, n % 50000, n % 20, n % 99991 / 100.0, n / 7e0, n % 2 = 0,
        elt(1 + n % 4, 'new', 'paid', 'sent', 'done'), md5(n),
        date '2026-01-01' + interval n % 365 day,
        timestamp '2026-01-01 00:00:00' + interval n * 1000001 microsecond
    FROM series
    """
    _ROWS_AT_ONCE = 10_000

    def __init__(self, server: ThrowawayMySql, database: str) -> None:
        self.url = server.url(database)
        self.schema = database
        self._export = server.data / "export.csv"
        self._connection = server.connect(database)
        self._cursor = self._connection.cursor()
        self.execute(f"SET time_zone = '+00:00', cte_max_recursion_depth = {self._ROWS_AT_ONCE}")

    def execute(self, statement: str) -> int:
        return self._cursor.execute(statement)

    def fill(self, table: str, rows: int) -> None:
        self.execute(self.CREATE.format(table=table))
        for first in range(1, rows + 1, self._ROWS_AT_ONCE):
            last = min(first + self._ROWS_AT_ONCE - 1, rows)
            self.execute(self.INSERT.format(table=table, first=first, last=last))
        self.execute(f"ANALYZE TABLE {table}")
        # So that no route has to find its place in a file that the filling made long.
        self.execute("FLUSH BINARY LOGS")

    def settle(self) -> None:
        """Write out now what would otherwise be written on some route's clock."""
        self.execute("SHOW TABLES")
        for (table,) in self._cursor.fetchall():
            self.execute(f"FLUSH LOCAL TABLES {table} FOR EXPORT")
            self.execute("UNLOCK TABLES")
        os.sync()

    def read(self, table: str) -> Iterator[pa.RecordBatch]:
        query = f"SELECT * FROM {table} INTO OUTFILE %s FIELDS TERMINATED BY ','"
        self._cursor.execute(query, [str(self._export)])
        with self._export.open("rb") as file:
            self._export.unlink()
            yield from _parsed(file)

    def close(self) -> None:
        self._connection.close()


Source = Postgres | MySql


def _parsed(file: IO[bytes] | None) -> Iterator[pa.RecordBatch]:
    yield from csv.open_csv(
        file,
        csv.ReadOptions(column_names=COLUMNS.names, block_size=2**24),
        convert_options=csv.ConvertOptions(
            column_types=COLUMNS, true_values=["t", "1"], false_values=["f", "0"]
        ),
    )
