"""Opens views of a table at one known point of the log. A table without a key needs that."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pymysql
from pymysql.constants import ER

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.source import Watermark
from cdc_assets.sources.mysql.binlogs import LAST_POSITION, log_end, place
from cdc_assets.sources.mysql.connection import Connection, Server, is_mariadb, quote, rows
from cdc_assets.sources.mysql.definition import Table
from cdc_assets.sources.mysql.failures import DENIED, number_of
from cdc_assets.sources.mysql.visibility import settle, snapshot_position

_TRIES = 10
_SETTLE_SECONDS = 0.1
_XA_SECONDS = 0.1


def open_views(
    server: Server, connections: Sequence[Connection], table: Table
) -> tuple[Watermark, Sequence[Connection]]:
    """The point, and those of the connections that are now in a snapshot at it: at least one."""
    if is_mariadb(connections[0]):
        return _as_reported(connections, table)
    if watermark := _in_a_lull(connections):
        return watermark, connections
    with server.session() as locker:
        # Should this process freeze, the server ends the session and so the lock.
        rows(locker, "SET SESSION wait_timeout = 5")
        with read_lock(locker, table) as watermark:
            _begin(connections)
    return watermark, connections


@contextmanager
def read_lock(connection: Connection, table: Table) -> Iterator[Watermark]:
    """Holds up the table's writers. If the block fails, the caller must close the connection.

    A writer's lock lasts until its commit is visible. MySQL takes one for a cascade from a parent
    too, and keeps it for a prepared XA transaction.
    """
    rows(connection, "SET SESSION lock_wait_timeout = 1")
    try:
        rows(connection, f"LOCK TABLES {quote(*table.name)} READ")
    except pymysql.MySQLError as error:
        if number_of(error) == ER.LOCK_WAIT_TIMEOUT:
            raise _busy(table) from None
        if number_of(error) in DENIED:
            raise CdcError(
                "missing_grant",
                f"{table.full_name} has no key, so its copy needs a read lock, which was refused.",
                f"GRANT SELECT, LOCK TABLES ON {quote(table.name[0])}.* to the source's user, "
                "or give the table a primary key.",
            ) from None
        raise
    yield _watermark(*log_end(connection))
    # That this succeeds proves that the lock has lasted.
    rows(connection, "UNLOCK TABLES")


def _in_a_lull(connections: Sequence[Connection]) -> Watermark | None:
    """All that was logged is visible, and nothing more is logged until the snapshots are open."""
    first = connections[0]
    for _ in range(_TRIES):
        end = log_end(first)
        if settle(first, _SETTLE_SECONDS):
            _begin(connections)
            if log_end(first) == end:
                return _watermark(*end)
            for connection in connections:
                connection.rollback()
    return None


def _as_reported(
    connections: Sequence[Connection], table: Table
) -> tuple[Watermark, Sequence[Connection]]:
    first = connections[0]
    for _ in range(_TRIES):
        prepared = _prepared(first)
        _begin(connections)
        points = [snapshot_position(connection) for connection in connections]
        # The position passes an XA COMMIT just before that is visible, so none may be under way.
        if prepared := prepared | _prepared(first):
            time.sleep(_XA_SECONDS)
        if prepared <= _prepared(first):
            same = [c for c, point in zip(connections, points, strict=True) if point == points[0]]
            return _watermark(*points[0]), same
    raise _busy(table)


def _prepared(connection: Connection) -> set[tuple[object, ...]]:
    return set(rows(connection, "XA RECOVER FORMAT='SQL'"))


def _begin(connections: Sequence[Connection]) -> None:
    for connection in connections:
        rows(connection, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")


def _watermark(file: str, position: int) -> Watermark:
    if position >= LAST_POSITION:
        raise TransientError(
            "no_exact_point",
            f"{file} has outgrown 4 GB, so a table without a key cannot be copied just now.",
            "It is tried again. The server starts a new file once the large transaction is logged.",
        )
    return Watermark(place(file, position))


def _busy(table: Table) -> TransientError:
    return TransientError(
        "no_exact_point",
        f"{table.full_name} has no key, so its copy needs a pause between writes, and found none.",
        "It is tried again. If this lasts, end the long transaction or give the table a key.",
    )
