"""Which tables there are, and how to ask information_schema about some of them."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import pymysql

from cdc_assets.sources.mysql.connection import Connection, one, quote, rows
from cdc_assets.sources.mysql.definition import Name
from cdc_assets.sources.mysql.failures import DENIED, number_of

SYSTEM_DATABASES = frozenset({"information_schema", "mysql", "performance_schema", "sys"})
TABLE_TYPES = ("BASE TABLE", "SYSTEM VERSIONED")
# No such database, table, table in the engine, or tablespace; and a view that is broken.
_ABSENT = frozenset({1049, 1146, 1932, 1812, 1356})
_NAMES_AT_ONCE = 1000

Row = tuple[Any, ...]


def folds_names(connection: Connection) -> bool:
    """Whether names of databases and tables count in lower case, however they are written."""
    return bool(one(connection, "SELECT @@lower_case_table_names")[0])


def list_tables(connection: Connection, database: str | None) -> list[Name]:
    """Of one database, or of all but the server's own."""
    spelled = str.lower if folds_names(connection) else str
    sql = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type IN %s"
    if database is None:
        found = rows(connection, sql, TABLE_TYPES)
        found = [row for row in found if row[0] not in SYSTEM_DATABASES]
    else:
        found = rows(connection, f"{sql} AND table_schema = %s", TABLE_TYPES, database)
        found = [row for row in found if spelled(row[0]) == spelled(database)]
    return sorted((spelled(schema), spelled(table)) for schema, table in found)


def await_ddl(connection: Connection, name: Name) -> None:
    """Return once DDL on that name that is already in the binlog is visible.

    A statement is logged while it still holds its metadata lock, and this waits for that lock.
    """
    create_statement(connection, name)


def create_statement(connection: Connection, name: Name) -> str | None:
    """None if the table is gone, or if the user has no grant on the whole of it."""
    # MariaDB prints a binary default as it is, which need not be UTF-8.
    driver: Any = connection
    before, driver.use_unicode = driver.use_unicode, False
    try:
        statement: bytes = one(connection, f"SHOW CREATE TABLE {quote(*name)}")[1]
    except pymysql.MySQLError as error:
        if number_of(error) in DENIED | _ABSENT:
            return None
        raise
    finally:
        driver.use_unicode = before
    return statement.decode(errors="replace")


class Listing:
    """Reads views of information_schema for a set of names."""

    def __init__(self, connection: Connection, names: Collection[Name]) -> None:
        self._connection = connection
        self.spelled = str.lower if folds_names(connection) else str
        self._wanted: dict[str, dict[str, list[Name]]] = defaultdict(lambda: defaultdict(list))
        for name in set(names):
            self._wanted[self.spelled(name[0])][self.spelled(name[1])].append(name)

    def read(
        self,
        view: str,
        columns: str,
        condition: str = "TRUE",
        by: tuple[str, str] = ("table_schema", "table_name"),
    ) -> dict[Name, list[Row]]:
        """Rows keep the server's order."""
        # MariaDB opens every database unless it is given just one.
        sql = (
            f"SELECT {by[0]}, {by[1]}, {columns} FROM information_schema.{view} "
            f"WHERE {by[0]} = %s AND {by[1]} IN %s AND {condition}"
        )
        found = defaultdict(list)
        for database, wanted in self._wanted.items():
            tables = [table for table in wanted if can_exist(database) and can_exist(table)]
            for start in range(0, len(tables), _NAMES_AT_ONCE):
                some = {table: wanted[table] for table in tables[start : start + _NAMES_AT_ONCE]}
                for row in rows(self._connection, sql, database, tuple(some)):
                    # The server may have compared without regard to case or accents.
                    if self.spelled(row[0]) == database:
                        for name in some.get(self.spelled(row[1]), ()):
                            found[name].append(row[2:])
        return dict(found)


def can_exist(name: str) -> bool:
    """The server refuses to compare its names with text that utf8mb3 cannot hold."""
    return 0 < len(name) <= 64 and all(c < "\ud800" or "\udfff" < c <= "\uffff" for c in name)
