"""Physical standbys: as the place to copy from, and as the source's successors."""

import time

from psycopg import sql

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.source import Watermark
from cdc_assets.sources.postgres.connection import Connection, one
from cdc_assets.sources.postgres.origin import Origin
from cdc_assets.sources.postgres.positions import format_lsn, is_standby, mark, present_position

_PATIENCE_SECONDS = 30.0
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"

# The states of the transactions that were open a moment ago, and of those that have begun since.
_STATES = """
SELECT xmax, coalesce(array_agg(id) FILTER (WHERE state = 'in progress'), '{{}}'),
    count(*) FILTER (WHERE state = 'committed')
FROM (
    SELECT pg_snapshot_xmin(s)::text::int8 AS xmin, pg_snapshot_xmax(s)::text::int8 AS xmax
    FROM pg_current_snapshot() s
) bounds LEFT JOIN LATERAL (
    SELECT id, pg_xact_status(id::text::xid8) AS state FROM (
        SELECT unnest({open}::int8[])
        UNION ALL SELECT generate_series(coalesce({horizon}::int8, xmin), xmax - 1)
    ) ids (id)
) states ON true
GROUP BY xmax
"""
_SUCCESSORS = """
SELECT slot_name FROM pg_replication_slots
WHERE slot_name = ANY (
        regexp_split_to_array(current_setting('synchronized_standby_slots', true), '[ ,"]+'))
    AND coalesce(restart_lsn < %s::pg_lsn, true)
    AND EXISTS (
        SELECT FROM pg_replication_slots s
        WHERE database = current_database() AND to_jsonb(s) ->> 'failover' = 'true')
"""


def check_kin(source: Connection, copy: Connection) -> None:
    """Page ranges, table ids and transaction ids mean the same only within one cluster."""
    ours, theirs = Origin.of(source), Origin.of(copy)
    started = "SELECT pg_postmaster_start_time()"
    if not ours.is_same_database(theirs):
        cause = "is not the source's database on a physical standby of its server"
    elif theirs.timeline > ours.timeline:
        cause = f"is on timeline {theirs.timeline}, and the source on {ours.timeline}"
    elif not is_standby(copy) and one(source, started) != one(copy, started):
        cause = "is a copy of the source's server that no longer follows it"
    else:
        return
    raise CdcError(
        "wrong_copy_url",
        f"`source.copy_url` {cause}.",
        "Point it at a streaming standby of the source, or remove it.",
    )


def await_replay(standby: Connection, position: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (replayed := present_position(standby)) < position:
        if time.monotonic() > deadline:
            raise TransientError(
                "standby_behind",
                f"The standby at `source.copy_url` has replayed the log to {format_lsn(replayed)}, "
                f"and a copy needs {format_lsn(position)}.",
                "See that it streams from the source, and that its replay is not paused.",
            )
        time.sleep(0.02)


def check_timeline(source: Connection, standby: Connection) -> None:
    """Positions on two timelines compare, and yet stand for different commits."""
    ours, theirs = Origin.of(source).timeline, Origin.of(standby).timeline
    # The control file lags until a restartpoint, and the receiver shows only to a monitoring role.
    receiving = one(standby, "SELECT (SELECT received_tli FROM pg_stat_wal_receiver)")[0]
    if ours not in (theirs, receiving):
        raise TransientError(
            "standby_behind",
            f"The standby at `source.copy_url` is on timeline {theirs}, and the source on {ours}.",
            "Make it follow the source. If it does, run CHECKPOINT on the source and then on it.",
        )


def await_successors(source: Connection) -> None:
    """Wait until the standbys that may take over have every commit that can be seen now.

    The server holds a failover slot's stream back in the same way. Otherwise a copy that outlives
    a failover could hold a commit that the new primary has never had.
    """
    if not source.execute(_SUCCESSORS, ["FFFFFFFF/0"]).fetchone():
        return
    deadline, position = time.monotonic() + _PATIENCE_SECONDS, format_lsn(mark(source))
    while row := source.execute(_SUCCESSORS, [position]).fetchone():
        if time.monotonic() > deadline:
            raise TransientError(
                "standby_behind",
                f"The standby on the slot {row[0]} has not received the log up to {position}.",
                "Start it, or take it out of synchronized_standby_slots.",
            )
        time.sleep(0.02)


def begin_on_standby(standby: Connection) -> Watermark:
    """Begin a transaction, and tell exactly which others its snapshot holds.

    A standby's snapshot prints none of the transactions in progress, and their state can be asked
    only afterwards. So snapshots are taken until no commit falls between two such askings.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    horizon, still_open, opening = None, list[int](), _BEGIN
    while time.monotonic() < deadline:
        # In one round trip, to give a commit the least time.
        script = sql.SQL(f"{opening}; {_STATES}").format(open=still_open, horizon=horizon)
        cursor = standby.execute(script, prepare=False)
        while cursor.nextset():
            pass
        [(horizon, still_open, committed)] = cursor.fetchall()
        if not committed:
            return Watermark(horizon, tuple(sorted(still_open)))
        opening = f"ROLLBACK; {_BEGIN}"
    raise TransientError(
        "standby_busy",
        "The standby at `source.copy_url` replays commits too fast to give an exact snapshot.",
        "Let it catch up, or remove `source.copy_url`.",
    )
