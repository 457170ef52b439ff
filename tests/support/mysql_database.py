"""MySQL and MariaDB, as the contract suite drives them."""

from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import pymysql
from pymysql.constants import CLIENT, ER

from tests.support.database import Database
from tests.support.dialects import MARIADB, MYSQL
from tests.support.mysql_truth import mysql_truth
from tests.support.patience import eventually

SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")


class MySqlDatabase(Database):
    dialect = MYSQL

    @property
    def schema(self):
        return self.name

    @contextmanager
    def session(self):
        def run(script, values=None):
            cursor.execute(script, values)
            while True:
                rows = list(cursor.fetchall()) if cursor.description else None
                if not cursor.nextset():
                    return rows

        with (
            self._connect(client_flag=CLIENT.MULTI_STATEMENTS) as connection,
            connection.cursor() as cursor,
        ):
            yield run

    def play(self, script):
        with self.session() as run:
            [(session,)] = run("SELECT connection_id()")
            run(script)
        # Until the server has noticed, no other session can finish an XA transaction of this one.
        alive = f"SELECT 1 FROM information_schema.processlist WHERE id = {session}"
        eventually(lambda: not self.sql(alive), "the session ends")

    def create(self, name, role=None, encoding=None):
        self.sql(f"CREATE DATABASE {name}" + (f" CHARACTER SET {encoding}" if encoding else ""))
        if role:
            self.sql(
                f"CREATE USER {name}@localhost; GRANT {role} ON *.* TO {name}@localhost;"
                f"GRANT ALL ON {name}.* TO {name}@localhost"
            )

    def drop(self, name):
        self._kill("db = %s", [name])
        self.sql(f"SET lock_wait_timeout = 60; DROP DATABASE IF EXISTS {name}")
        if self.sql("SELECT 1 FROM mysql.user WHERE user = %s AND host = 'localhost'", [name]):
            self.sql(f"DROP USER {name}@localhost")

    def table_names(self):
        rows = self.sql(
            "SELECT table_schema, table_name FROM information_schema.tables"
            " WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
        )
        return [
            f"{schema}.{table}"
            for schema, table in rows
            if (schema == self.name if self.name else schema not in SYSTEM_SCHEMAS)
        ]

    @contextmanager
    def truth(self, table_status):
        # With encoders alone, every value arrives as the text or the bytes that the server sent.
        with self._connect(conv=pymysql.converters.encoders) as connection:
            yield mysql_truth(connection, table_status)

    def lose_position(self):
        self.sql("FLUSH BINARY LOGS")
        self.purge_log()

    def purge_log(self):
        """Removes every file of the log but the newest."""

        # The server keeps a file that a reader has open, or that recovery may still need.
        def purged():
            self.cut_log_readers()
            newest = self.sql("SHOW BINARY LOGS")[-1][0]
            self.sql("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS; PURGE BINARY LOGS TO %s", [newest])
            return len(self.sql("SHOW BINARY LOGS")) == 1

        eventually(purged, "the old files of the log are purged")

    def cut_log_readers(self):
        self._kill("command LIKE %s", ["Binlog Dump%"])

    def _kill(self, condition, values):
        with self.session() as run:
            others = "SELECT id FROM information_schema.processlist WHERE id <> connection_id()"
            for (session,) in run(f"{others} AND {condition}", values):
                try:
                    run(f"KILL {session}")
                except pymysql.MySQLError as error:
                    if error.args[0] != ER.NO_SUCH_THREAD:
                        raise

    def _connect(self, **options):
        parts = urlsplit(self.url)
        return pymysql.connect(
            host=parts.hostname,
            port=parts.port,
            user=unquote(parts.username),
            password=unquote(parts.password or ""),
            database=self.name or None,
            autocommit=True,
            **options,
        )


class MariaDbDatabase(MySqlDatabase):
    dialect = MARIADB
