"""Waits for a table's open writers, without a lock that would hold up new ones."""

import time
from collections.abc import Collection, Sequence

from cdc_assets.sources.postgres.catalogue import PARTS
from cdc_assets.sources.postgres.connection import Connection

PREPARED = "prepared"

# A transaction keeps its locks until its commit is visible.
_WRITERS = f"""{PARTS}
SELECT root, l.virtualtransaction, l.pid IS NULL, coalesce(a.state, '') LIKE 'idle%%' FROM parts
JOIN pg_locks l ON l.relation = parts.oid
    AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
LEFT JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.granted AND l.mode IN ('RowExclusiveLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
"""


def open_writers(connection: Connection, roots: Collection[int]) -> dict[int, set[str]]:
    """The transactions that have written to each table. All prepared ones count as one."""
    writers: dict[int, set[str]] = {root: set() for root in roots}
    for root, name, is_prepared, _ in connection.execute(_WRITERS, {"roots": list(roots)}):
        writers[root].add(PREPARED if is_prepared else name)
    return writers


def settled(connection: Connection, table_ids: Sequence[str], timeout: float) -> set[str]:
    def writers() -> set[tuple[str, str]]:
        # One that is idle has not begun to commit, so it is not in the log either.
        rows = connection.execute(_WRITERS, {"roots": list(table_ids)})
        return {(str(root), name) for root, name, _, is_idle in rows if not is_idle}

    deadline = time.monotonic() + timeout
    awaited = writers()
    while awaited and time.monotonic() < deadline:
        time.sleep(0.05)
        awaited &= writers()
    return set(table_ids) - {table_id for table_id, _ in awaited}
