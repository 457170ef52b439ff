"""What the routes need to know of the source table."""

from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import psycopg
import pymysql

from cdc_assets.model.errors import CdcError

KEY = "id"

_COLUMNS = """
SELECT column_name, data_type, numeric_precision, numeric_scale FROM information_schema.columns
WHERE table_schema = %s AND table_name = %s ORDER BY ordinal_position
"""
_TYPES = {
    "bigint": "bigint",
    "integer": "int",
    "int": "int",
    "smallint": "smallint",
    # MySQL's boolean.
    "tinyint": "tinyint",
    "numeric": "decimal({},{})",
    "decimal": "decimal({},{})",
    "double precision": "double",
    "double": "double",
    "boolean": "boolean",
    "text": "string",
    "character varying": "string",
    "varchar": "string",
    "date": "date",
    "timestamp with time zone": "timestamp",
    "timestamp": "timestamp",
}


class Column(NamedTuple):
    name: str
    spark_type: str


class Source:
    def __init__(self, url: str, table: str) -> None:
        parts = urlsplit(url)
        self.is_mysql = parts.scheme == "mysql"
        self.kind = "mysql" if self.is_mysql else "postgresql"
        self.host = parts.hostname or "127.0.0.1"
        self.port = parts.port or (3306 if self.is_mysql else 5432)
        self.user = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        self.database = unquote(parts.path.removeprefix("/"))
        self.schema = self.database if self.is_mysql else "public"
        self.table = table
        self.quoted_table = f"{self.quoted(self.schema)}.{self.quoted(table)}"

    def quoted(self, name: str) -> str:
        mark = "`" if self.is_mysql else '"'
        return mark + name.replace(mark, 2 * mark) + mark

    def columns(self) -> list[Column]:
        rows = self.run(_COLUMNS, self.schema, self.table)
        if KEY not in [row[0] for row in rows] or any(row[1] not in _TYPES for row in rows):
            raise CdcError(
                "peer_table",
                f"The peers cannot copy {self.quoted_table}.",
                f"Give them a table with the key {KEY}, and only these types: {', '.join(_TYPES)}.",
            )
        return [Column(name, _TYPES[kind].format(*size)) for name, kind, *size in rows]

    def run(self, statement: str, *values: str) -> list[tuple[Any, ...]]:
        with closing(self._connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall()) if cursor.description else []

    def _connect(self) -> Any:
        login: dict[str, Any] = {"host": self.host, "port": self.port, "autocommit": True}
        login |= {"user": self.user, "password": self.password}
        if self.is_mysql:
            return pymysql.connect(database=self.database, **login)
        return psycopg.connect(dbname=self.database, **login)
