"""Our slot and publication: whether they still give an unbroken log, and making them anew."""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import psycopg

from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Bookmark
from cdc_assets.sources.postgres.config import PostgresConfig
from cdc_assets.sources.postgres.connection import APPLICATION, Connection, one
from cdc_assets.sources.postgres.positions import parse_lsn


@dataclass(frozen=True)
class Origin:
    """Which history of which database an offset belongs to."""

    system: str
    timeline: int
    database: int


@dataclass(frozen=True)
class Claim:
    """What we have made, or are about to make, in the source."""

    slot: str
    publication: str
    origin: Origin | None = None
    token: str | None = None
    """The publication's. Stored only once the state holds an offset in this slot."""

    @classmethod
    def remembered(cls, bookmark: Bookmark) -> "Claim | None":
        if (memory := bookmark.memory) is None:
            return None
        return cls(**memory | {"origin": Origin(**memory["origin"])})

    @classmethod
    def wanted(cls, replicator: ReplicatorConfig, bookmark: Bookmark, database: str) -> "Claim":
        """A derived name is kept once it is in use, whatever it was derived from."""
        config, old = replicator.source, cls.remembered(bookmark)
        assert isinstance(config, PostgresConfig)
        identity = "\0".join((replicator.name, database, replicator.target.url))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
        derived = f"cdc_{re.sub('[^a-z0-9]', '_', replicator.name.lower())[:48]}_{digest}"
        slot = config.slot or (old.slot if old else derived)
        publication = config.publication or (old.publication if old else derived)
        if old and (old.slot, old.publication) == (slot, publication):
            return old
        return cls(slot, publication)

    def store(self, remember: Callable[[Json], None]) -> None:
        remember(asdict(self))


@dataclass(frozen=True)
class SlotState:
    confirmed: int | None
    """None if it is of no use: invalidated, half made, or not for this database and plugin."""
    retained_bytes: int | None
    holder: int | None
    held_by_us: bool


class Slot:
    def __init__(self, connection: Connection, name: str) -> None:
        self.connection = connection
        self.name = name

    def state(self) -> SlotState | None:
        row = self.connection.execute(
            """SELECT CASE WHEN database = current_database() AND plugin = 'pgoutput'
                    AND wal_status IS DISTINCT FROM 'lost' AND restart_lsn IS NOT NULL
                    AND to_jsonb(s) ->> 'invalidation_reason' IS NULL
                    THEN confirmed_flush_lsn::text END,
                (pg_current_wal_lsn() - restart_lsn)::int8, active_pid,
                (SELECT application_name = %s FROM pg_stat_activity WHERE pid = active_pid)
            FROM pg_replication_slots s WHERE slot_name = %s""",
            [APPLICATION, self.name],
        ).fetchone()
        if row is None:
            return None
        return SlotState(row[0] and parse_lsn(row[0]), row[1], row[2], bool(row[3]))

    def take(self) -> SlotState | None:
        """We hold the lease, so a session of ours that has the slot is stale or only peeking."""
        deadline = time.monotonic() + 5
        while (state := self.state()) and state.holder:
            if time.monotonic() > deadline:
                raise TransientError(
                    "slot_in_use",
                    f"The server process {state.holder} is using the slot {self.name}.",
                    "Stop the program behind it. A slot can have only one reader.",
                )
            if state.held_by_us:
                self.connection.execute("SELECT pg_terminate_backend(%s)", [state.holder])
            time.sleep(0.05)
        return state

    def create(self) -> int:
        query = "SELECT lsn::text FROM pg_create_logical_replication_slot(%s, 'pgoutput')"
        self.connection.execute("SET lock_timeout = '30s'")
        try:
            return parse_lsn(one(self.connection, query, self.name)[0])
        except psycopg.errors.LockNotAvailable:
            raise TransientError(
                "open_transaction",
                "A slot can be made only once every transaction that has written has ended.",
                "End the long one; see pg_stat_activity and pg_prepared_xacts.",
            ) from None
        finally:
            with suppress(psycopg.Error):
                self.connection.execute("RESET lock_timeout")

    def drop(self) -> None:
        if self.take():
            self.connection.execute("SELECT pg_drop_replication_slot(%s)", [self.name])


def check_origin(claim: Claim, origin: Origin, offset: int, log_end: int) -> None:
    """Copying again unasked would make the replicas follow a restore, or the wrong database."""
    if claim.origin is None or claim.token is None:
        return
    if replace(claim.origin, timeline=origin.timeline) != origin:
        cause = "The source is not the database that was replicated so far."
    elif claim.origin.timeline != origin.timeline:
        cause = f"The source went from timeline {claim.origin.timeline} to {origin.timeline}."
    elif offset > log_end:
        cause = "The source's log ends before our offset."
    else:
        return
    raise CdcError(
        "source_replaced",
        f"{cause} It may have been promoted or restored, and lack rows that the replicas hold.",
        "If the URL is right, give `source.slot` a new name. Every table is then copied again.",
    )
