"""Redshift's DDL, which commits with the rows. It has no savepoints, so nothing here may fail."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from redshift_connector.core import Connection
from redshift_connector.cursor import Cursor
from redshift_connector.pg_types import PGVarchar

from cdc_assets.targets.redshift.cluster import Cluster
from cdc_assets.targets.sql.catalogue import Found, Value
from cdc_assets.targets.sql.dialect import Dialect
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.warehouse import WarehouseSession

_DESCRIBE = """
    SELECT CAST(c.oid AS bigint), c.relkind = 'r', attname, format_type(atttypid, atttypmod)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE nspname = %s AND relname = %s ORDER BY attnum
"""
_TABLES = """
    SELECT relname FROM pg_catalog.pg_namespace n
    LEFT JOIN pg_catalog.pg_class ON relnamespace = n.oid AND relkind <> 'i' WHERE nspname = %s
"""
_FUNCTIONS = """
    SELECT proname FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace
    WHERE nspname = %s LIMIT 1
"""


class RedshiftCatalogue(WarehouseSession):
    undoes_ddl = True
    renames_columns = True

    def __init__(self, dialect: Dialect, cluster: Cluster, connection: Connection) -> None:
        super().__init__(dialect)
        self._cluster, self._connection = cluster, connection
        self._is_in_transaction = False

    def run(self, sql: str, values: Sequence[Value] = ()) -> int:
        return self._executed(sql, values).rowcount

    def query(self, sql: str, values: Sequence[Value] = ()) -> Sequence[Sequence[Any]]:
        return self._executed(sql, values).fetchall()

    def describe(self, name: Name) -> Found | None:
        if not (rows := self.query(_DESCRIBE, name)):
            return None
        types = {column: kind for _, is_table, column, kind in rows if is_table and column}
        return Found(types, str(rows[0][0]))

    def tables(self, schema: str) -> list[str] | None:
        rows = self.query(_TABLES, [schema])
        return [name for (name,) in rows if name] if rows else None

    def atomically(self, *names: Name) -> AbstractContextManager[object]:
        return self.transaction()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._is_in_transaction:
            yield
            return
        self._is_in_transaction = True
        try:
            with super().transaction():
                yield
        finally:
            self._is_in_transaction = False

    @contextmanager
    def snapshot(self, name: Name) -> Iterator[bool]:
        with self.transaction():
            yield True

    def drop_schema(self, schema: str) -> bool:
        return not self.query(_FUNCTIONS, [schema]) and super().drop_schema(schema)

    def rename(self, old: Name, new: Name) -> None:
        if old.schema == new.schema:
            self.run(f"ALTER TABLE {self.full(old)} RENAME TO {self.quote(new.table)}")
            return
        # There is no SET SCHEMA, and ALTER TABLE APPEND cannot be part of a transaction.
        self.run(f"CREATE TABLE {self.full(new)} (LIKE {self.full(old)})")
        self.run(f"INSERT INTO {self.full(new)} SELECT * FROM {self.full(old)}")
        self.drop(old)

    def _executed(self, sql: str, values: Sequence[Value]) -> Cursor:
        # A plain string goes with no type, and Redshift does not always infer one.
        typed = [PGVarchar(value) if isinstance(value, str) else value for value in values]
        with self._cluster.translated():
            cursor: Cursor = self._connection.cursor().execute(sql, typed or None)
        return cursor
