"""PostgreSQL 14 and later, through a logical slot and a publication."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import ClassVar

from cdc_assets.model.config import ReplicatorConfig, SourceConfig
from cdc_assets.model.errors import TransientError
from cdc_assets.model.events import Offset
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Assessment, Bookmark, Capabilities, Log, Probe, Snapshot
from cdc_assets.sources.postgres.catalogue import list_tables, read_tables
from cdc_assets.sources.postgres.config import PostgresConfig
from cdc_assets.sources.postgres.connection import Server, major_version, one
from cdc_assets.sources.postgres.positions import flush_position, format_lsn, parse_lsn
from cdc_assets.sources.postgres.requirements import unmet_requirements
from cdc_assets.sources.postgres.slot import Claim, Slot
from cdc_assets.sources.postgres.writers import settled

# A Begin message that is not followed at once by its Commit. PostgreSQL 14 also sends empty ones.
_FIRST_BEGIN = """
SELECT head FROM (
    SELECT substr(data, 1, 17) AS head, lead(get_byte(data, 0)) OVER (ORDER BY place) AS next, place
    FROM pg_logical_slot_peek_binary_changes(
        %s, NULL, 1000, 'proto_version', '1', 'publication_names', %s
    ) WITH ORDINALITY peeked (lsn, xid, data, place)
) messages
WHERE get_byte(head, 0) = ascii('B') AND substr(head, 2, 8) >= int8send(%s::int8)
    AND (next <> ascii('C') OR place > 990)
ORDER BY place LIMIT 1
"""


class PostgresSource:
    """What needs Arrow is imported on use, so that `status` and the sensors start quickly."""

    config_model: ClassVar[type[SourceConfig]] = PostgresConfig
    capabilities: ClassVar[Capabilities] = Capabilities(
        transactions=True, can_copy=True, may_redeliver=False
    )
    kind: ClassVar[str] = "postgres"

    def __init__(self, replicator: ReplicatorConfig) -> None:
        self._replicator = replicator
        self._server = Server.of(replicator.source)

    def assess(self, bookmark: Bookmark) -> Assessment:
        from cdc_assets.sources.postgres.support import describe

        with self._server.session() as connection, connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            claim = Claim.wanted(self._replicator, bookmark, connection.info.dbname)
            problems = unmet_requirements(connection, claim, Claim.remembered(bookmark))
            if major_version(connection) < 14:
                return Assessment(problems)
            listed = list_tables(connection, self._replicator.tables)
            selected = [oid for oid, is_selected in listed.items() if is_selected]
            tables = read_tables(connection, selected, claim.publication, {})
            infos = [describe(table, connection) for table in tables.values()]
        return Assessment(problems, sorted(infos, key=lambda info: (info.schema_name, info.name)))

    @contextmanager
    def open_log(self, bookmark: Bookmark, remember: Callable[[Json], None]) -> Iterator[Log]:
        from cdc_assets.sources.postgres.log import PostgresLog

        with self._server.session() as connection:
            log = PostgresLog(self._server, connection, self._replicator, bookmark, remember)
            with closing(log):
                log.open()
                yield log

    def log_end(self) -> Offset:
        # An asynchronous commit is visible before it is flushed. Committing a marker flushes it.
        with self._server.session() as connection:
            query = "SELECT pg_logical_emit_message(true, 'cdc-assets', ''::text)::text"
            return str(one(connection, query)[0])

    def reached(self, offset: Offset, goal: Offset) -> bool:
        return parse_lsn(offset) >= parse_lsn(goal)

    def probe(self, bookmark: Bookmark) -> Probe:
        claim = Claim.remembered(bookmark)
        with self._server.session() as connection:
            connection.execute("SET statement_timeout = '3s'")
            position = flush_position(connection)
            slot = Slot(connection, claim.slot).state() if claim else None
        # DDL is in the log too, though not decoded, so the position covers the catalogue.
        moved = position != parse_lsn(bookmark.offset or "0/0")
        lost = claim is not None and (slot is None or slot.confirmed is None)
        return Probe(format_lsn(position), slot.retained_bytes if slot else None, moved or lost)

    def oldest_unread(self, bookmark: Bookmark) -> float | None:
        from cdc_assets.sources.postgres.messages import EPOCH

        if (claim := Claim.remembered(bookmark)) is None:
            return None
        offset = parse_lsn(bookmark.offset or "0/0")
        with self._server.session() as connection:
            connection.execute("SET statement_timeout = '2s'")
            slot = Slot(connection, claim.slot).state()
            if slot is None or slot.confirmed is None or slot.confirmed > offset:
                raise TransientError(
                    "slot_lost", f"The slot {claim.slot} is lost.", "The next sync copies again."
                )
            row = connection.execute(
                _FIRST_BEGIN, [claim.slot, claim.publication, offset]
            ).fetchone()
        return EPOCH + struct.unpack_from(">q", row[0], 9)[0] / 1e6 if row else None

    def settled(self, table_ids: Sequence[str], timeout: float) -> set[str]:
        with self._server.session() as connection:
            return settled(connection, table_ids, timeout)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        from cdc_assets.sources.postgres.snapshot import open_snapshot

        return open_snapshot(self._server)
