"""PostgreSQL, as the contract suite drives it."""

import os
import subprocess
from contextlib import contextmanager
from functools import cache

import psycopg

from cdc_assets.machine.postgres import postgres_bin
from tests.support.database import Database
from tests.support.dialects import POSTGRES
from tests.support.postgres_truth import postgres_truth

OUR_SLOTS = "FROM pg_replication_slots WHERE database = current_database()"


@cache
def _psql():
    return postgres_bin() / "psql"


class PostgresDatabase(Database):
    dialect = POSTGRES
    schema = "public"

    @contextmanager
    def session(self):
        def run(script, values=None):
            cursor = connection.execute(script, values)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else None

        with psycopg.connect(self.url, autocommit=True, client_encoding="UTF8") as connection:
            yield run

    def play(self, script):
        done = subprocess.run(
            [_psql(), "--no-psqlrc", "--set=ON_ERROR_STOP=1", self.url],
            input=script,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PGCLIENTENCODING": "UTF8"},
            timeout=120,
        )
        assert done.returncode == 0, done.stderr

    def create(self, name, role=None, encoding=None):
        options = f"TEMPLATE template0 LOCALE 'C' ENCODING {encoding}" if encoding else ""
        if role:
            self.sql(f"CREATE ROLE {name} LOGIN {role}")
            options += f" OWNER {name}"
        self.sql(f"CREATE DATABASE {name} {options}")

    def drop(self, name):
        with self.session() as run:
            sessions = "FROM pg_stat_activity WHERE datname = %s"
            run(f"SELECT pg_terminate_backend(pid, 5000) {sessions}", [name])
            run(f"DROP DATABASE {name} (FORCE)")
            run(f"DROP ROLE IF EXISTS {name}")

    def table_names(self):
        rows = self.sql(
            "SELECT schemaname || '.' || s.relname FROM pg_stat_user_tables s"
            " JOIN pg_class c ON c.oid = relid WHERE NOT relispartition AND relpersistence <> 't'"
        )
        return [name for (name,) in rows]

    def truth(self, table_status):
        return postgres_truth(self.url, table_status)

    def lose_position(self):
        self.sql(f"SELECT pg_drop_replication_slot(slot_name) {OUR_SLOTS}")

    def cut_log_readers(self):
        self.sql(f"SELECT pg_terminate_backend(active_pid) {OUR_SLOTS}")
