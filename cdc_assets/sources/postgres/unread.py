"""Peeks into an idle slot for the time of its oldest change."""

import struct

from cdc_assets.model.config import TablesConfig
from cdc_assets.model.errors import TransientError
from cdc_assets.sources.postgres.catalogue import PARTS, list_tables
from cdc_assets.sources.postgres.connection import Connection
from cdc_assets.sources.postgres.messages import EPOCH
from cdc_assets.sources.postgres.slot import Claim, Slot

# The Begin of a transaction that has changed a table of ours. PostgreSQL 14 also sends empty ones,
# and a DBA's publication may hold other tables. If the peek was cut short, its last one counts.
_FIRST_BEGIN = f"""{PARTS}, peeked AS MATERIALIZED (
    SELECT substr(data, 1, 17) AS head, chr(get_byte(data, 0)) AS kind, xid::text, place
    FROM pg_logical_slot_peek_binary_changes(
        %(slot)s, NULL, 1000, 'proto_version', '1', 'publication_names', %(publication)s
    ) WITH ORDINALITY peeked (lsn, xid, data, place)
)
SELECT head FROM peeked
WHERE kind = 'B' AND substr(head, 2, 8) >= int8send(%(offset)s::int8) AND xid IN (
    SELECT xid FROM peeked WHERE place >= 1000 OR kind = 'T' OR kind IN ('I', 'U', 'D')
        AND substr(head, 2, 4) NOT IN (SELECT oidsend(oid) FROM parts))
ORDER BY place LIMIT 1
"""


def oldest_unread(
    connection: Connection, claim: Claim, selection: TablesConfig, offset: int
) -> float | None:
    connection.execute("SET statement_timeout = '2s'")
    slot = Slot(connection, claim.slot).state()
    if slot is None or slot.confirmed is None or slot.confirmed > offset:
        raise TransientError(
            "slot_lost", f"The slot {claim.slot} is lost.", "The next sync copies again."
        )
    others = [oid for oid, selected in list_tables(connection, selection).items() if not selected]
    values = {"slot": claim.slot, "publication": claim.publication, "offset": offset}
    row = connection.execute(_FIRST_BEGIN, values | {"roots": others}).fetchone()
    return EPOCH + struct.unpack_from(">q", row[0], 9)[0] / 1e6 if row else None
