"""Waits for a table's open writers, without a lock that would hold up new ones."""

import time
from collections.abc import Sequence

from cdc_assets.sources.postgres.catalogue import PARTS
from cdc_assets.sources.postgres.connection import Connection

# A transaction keeps its locks until its commit is visible. One that is idle has not begun to
# commit, so it is not in the log either, and need not be waited for.
_WRITERS = f"""{PARTS}
SELECT root::text, l.virtualtransaction FROM parts
JOIN pg_locks l ON l.relation = parts.oid
    AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
LEFT JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.granted AND l.mode IN ('RowExclusiveLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')
    AND coalesce(a.state, '') NOT LIKE 'idle%%'
"""


def settled(connection: Connection, table_ids: Sequence[str], timeout: float) -> set[str]:
    def writers() -> set[tuple[str, str]]:
        return set(connection.execute(_WRITERS, {"roots": list(table_ids)}))

    deadline = time.monotonic() + timeout
    awaited = writers()
    while awaited and time.monotonic() < deadline:
        time.sleep(0.05)
        awaited &= writers()
    return set(table_ids) - {table_id for table_id, _ in awaited}
