"""Ends a read that holds up another session.

A read blocks only DDL and flushes, but every later query of the table queues behind those.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pymysql

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.sources.mysql.connection import Connection, Server, is_mariadb, one, rows
from cdc_assets.sources.mysql.definition import Table
from cdc_assets.sources.mysql.failures import DENIED, number_of

_WATCH_SECONDS = 0.2
_INSTRUMENTED = """
SELECT COUNT(*) FROM performance_schema.metadata_locks WHERE object_name = 'metadata_locks'
"""
_PENDING = """
SELECT COUNT(*) FROM performance_schema.metadata_locks
WHERE object_type = 'TABLE' AND object_schema = %s AND object_name = %s
    AND lock_status = 'PENDING' AND lock_type IN ('EXCLUSIVE', 'SHARED_NO_READ_WRITE')
"""
_WAITING = """
SELECT db, CAST(LEFT(info, 4096) AS BINARY) FROM information_schema.processlist
WHERE state = 'Waiting for table metadata lock'
"""
# A flush waits only for the statements that are older than it.
_FLUSHING = """
SELECT COUNT(*) FROM information_schema.processlist waiter, information_schema.processlist ours
WHERE waiter.state = 'Waiting for table flush' AND ours.id IN %s
    AND ours.command = 'Query' AND ours.time >= waiter.time
"""


@contextmanager
def giving_way(server: Server, table: Table, readers: Sequence[Connection]) -> Iterator[None]:
    """It sees other users' sessions only with PROCESS, or with SELECT on performance_schema."""
    sessions = [one(reader, "SELECT CONNECTION_ID()")[0] for reader in readers]
    done, gave_way = threading.Event(), threading.Event()

    def watch() -> None:
        # Most reads end before the first look, and so cost no second connection.
        while not done.wait(_WATCH_SECONDS):
            with suppress(CdcError), server.session(timeout=5) as connection:
                exact = _sees_locks(connection)
                while not _blocks(connection, table, sessions, exact):
                    if done.wait(_WATCH_SECONDS):
                        return
                gave_way.set()
                for session in sessions:
                    with suppress(pymysql.MySQLError):
                        rows(connection, f"KILL CONNECTION {session}")
            done.wait(5)

    watcher = threading.Thread(target=watch, name="copy-watch", daemon=True)
    watcher.start()
    try:
        yield
    except pymysql.MySQLError:
        if not gave_way.is_set():
            raise
        raise TransientError(
            "gave_way",
            f"The copy of {table.full_name} gave way to a session that was waiting for the table.",
            "It is tried again.",
        ) from None
    finally:
        done.set()
        watcher.join()


def _sees_locks(connection: Connection) -> bool:
    """If locks are recorded, this query finds its own."""
    try:
        return not is_mariadb(connection) and bool(one(connection, _INSTRUMENTED)[0])
    except pymysql.MySQLError as error:
        if number_of(error) not in DENIED:
            raise
        return False


def _blocks(connection: Connection, table: Table, sessions: list[int], exact: bool) -> bool:
    if one(connection, _FLUSHING, sessions)[0]:
        return True
    if exact:
        return bool(one(connection, _PENDING, *table.name)[0])
    database, name = table.name
    for default, raw in rows(connection, _WAITING):
        statement = (raw or b"").decode(errors="replace")
        if _names(statement, name) and (default == database or _names(statement, database)):
            return True
    return False


def _names(statement: str, name: str) -> bool:
    spelled = re.escape(name).replace("`", "`+")
    return bool(re.search(rf"(?<![\w$]){spelled}(?![\w$])", statement, re.IGNORECASE))
