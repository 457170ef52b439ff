"""A commit is logged before it is visible: for as long as semi-synchronous replication waits."""

import time
from collections import deque
from collections.abc import Callable

import pymysql

from cdc_assets.model.errors import TransientError
from cdc_assets.sources.mysql.binlogs import file_number, log_end
from cdc_assets.sources.mysql.connection import Connection, is_mariadb, one, rows
from cdc_assets.sources.mysql.failures import DENIED, number_of

_COMMITTING = """
SELECT id FROM information_schema.processlist
WHERE id <> CONNECTION_ID() AND command NOT LIKE 'Binlog Dump%'
    AND state REGEXP 'commit|semi-sync|query end|^starting'
"""
_LONGEST_PAUSE = 0.05
_AGREEING_READINGS = 8
_MOST_READINGS = 200


def settle(connection: Connection, timeout: float) -> bool:
    """Whether all that is in the log now becomes visible within `timeout`. It takes no lock.

    The connection must be outside a transaction.
    """
    deadline = time.monotonic() + timeout
    is_settled = _by_position(connection) if is_mariadb(connection) else _by_owners(connection)
    pause = 0.001
    while not is_settled():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return True


def snapshot_position(connection: Connection) -> tuple[str, int]:
    """MariaDB only: where in the log the connection's open snapshot is.

    The server passes the answer through a variable that all sessions share, so a SHOW STATUS
    elsewhere now and then makes a reading another session's.
    """
    readings: deque[tuple[str, int]] = deque(maxlen=_AGREEING_READINGS)
    for _ in range(_MOST_READINGS):
        readings.append(_reported(connection))
        if readings.count(readings[0]) == _AGREEING_READINGS:
            return readings[0]
    raise TransientError(
        "no_exact_point", "The server does not say where its snapshot is.", "It is tried again."
    )


def _reported(connection: Connection) -> tuple[str, int]:
    """Outside a snapshot, where a new one would be. Another session's answer is no later."""
    status = dict(rows(connection, "SHOW SESSION STATUS LIKE 'Binlog_snapshot_%'"))
    return status["Binlog_snapshot_file"], int(status["Binlog_snapshot_position"])


def _by_position(connection: Connection) -> Callable[[], bool]:
    end = _order(*log_end(connection))
    return lambda: _order(*_reported(connection)) >= end


def _order(file: str, position: int) -> tuple[int, int]:
    return file_number(file), position


def _by_owners(connection: Connection) -> Callable[[], bool]:
    """A session owns its GTID, or is counted as anonymous, from before it logs until it is seen."""
    owned = _owned(connection)
    anonymous = _anonymous(connection) > 0
    # A busy server's count may never be 0, but each of its sessions soon moves on.
    committing = _committing(connection) if anonymous and _sees_all(connection) else None

    def is_settled() -> bool:
        nonlocal anonymous
        if owned:
            owned.intersection_update(_owned(connection))
        if anonymous and committing:
            committing.intersection_update(_committing(connection))
        anonymous = anonymous and committing != set() and _anonymous(connection) > 0
        return not owned and not anonymous

    return is_settled


def _owned(connection: Connection) -> set[tuple[str, str]]:
    """The text is like `uuid:13#15:14#16,uuid:tag:2#17`: numbers, each with its session."""
    sources = [
        s.strip().split(":") for s in one(connection, "SELECT @@GLOBAL.gtid_owned")[0].split(",")
    ]
    return {(source, gtid) for source, *gtids in sources for gtid in gtids if "#" in gtid}


def _anonymous(connection: Connection) -> int:
    return int(one(connection, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")[1])


def _committing(connection: Connection) -> set[int]:
    return {session for (session,) in rows(connection, _COMMITTING)}


def _sees_all(connection: Connection) -> bool:
    """Without PROCESS the list of sessions is silently cut short, while this table is refused."""
    try:
        rows(connection, "SELECT 1 FROM information_schema.innodb_cmp")
    except pymysql.MySQLError as error:
        if number_of(error) not in DENIED:
            raise
        return False
    return True
