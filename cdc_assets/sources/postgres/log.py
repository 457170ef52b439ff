"""Reads the slot in batches that end between transactions."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import psycopg

from cdc_assets.model.config import BatchConfig, ReplicatorConfig
from cdc_assets.model.errors import CdcError, stopped
from cdc_assets.model.events import BatchEnd, Event, Offset
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Bookmark
from cdc_assets.sources.postgres.connection import Connection, Server, one
from cdc_assets.sources.postgres.decoder import Decoder
from cdc_assets.sources.postgres.messages import Messages, expect
from cdc_assets.sources.postgres.positions import flush_position, format_lsn, parse_lsn
from cdc_assets.sources.postgres.publication import Publication
from cdc_assets.sources.postgres.requirements import unmet_requirements
from cdc_assets.sources.postgres.slot import Claim, Origin, Slot, check_origin
from cdc_assets.sources.postgres.stream import Stream
from cdc_assets.sources.postgres.tracker import Tracker

# How much is decoded, and written to one file for each table, at a time.
_SPILL_BYTES = 24 * 2**20
_POLL_SECONDS = 0.05
_NOWHERE = 2**63 - 1


@dataclass
class _Tally:
    changes: int = 0
    size: int = 0


class PostgresLog:
    def __init__(
        self,
        server: Server,
        connection: Connection,
        replicator: ReplicatorConfig,
        bookmark: Bookmark,
        remember: Callable[[Json], None],
    ) -> None:
        self._server = server
        self._connection = connection
        self._remember = remember
        self._ours = Claim.remembered(bookmark)
        self._claim = Claim.wanted(replicator, bookmark, connection.info.dbname)
        self._publication = Publication(connection, self._claim.publication)
        self._tracker = Tracker(self._publication, replicator.tables, bookmark.tables)
        self._decoder = Decoder(self._tracker)
        self._position = parse_lsn(bookmark.offset or "0/0")
        self._stream: Stream | None = None
        self._unread: Messages | None = None
        self._in_transaction = False
        self._interrupted = False

    def open(self) -> None:
        for problem in unmet_requirements(self._connection, self._claim, self._ours):
            raise CdcError.of(problem)
        if self._ours:
            self._follow()

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def interrupt(self) -> None:
        self._interrupted = True
        if self._connection.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=2)

    def acknowledge(self, offset: Offset) -> None:
        if self._stream:
            if self._claim.token is None:
                self._claim = replace(self._claim, token=self._tracker.token)
                self._claim.store(self._remember)
            self._stream.confirm(parse_lsn(offset))

    def read(
        self, limits: BatchConfig, goal: Callable[[], Offset | None]
    ) -> Iterator[Event | BatchEnd]:
        self._decoder.ordinals = 0
        if self._stream is None:
            # A slot holds the server's log, so there is none until some table can use it.
            deadline = time.monotonic() + limits.interval
            while not goal() and time.monotonic() < deadline:
                self._check_interrupt()
                time.sleep(_POLL_SECONDS)
            self._position, moment = self._log_end()
            yield from self._decoder.catalogue_news(self._position)
            if not self._tracker.wants_log:
                yield BatchEnd(format_lsn(self._position), self._decoder.ordinals, moment)
                return
            self._follow()
        yield from self._read_stream(limits, goal)

    def _read_stream(
        self, limits: BatchConfig, goal: Callable[[], Offset | None]
    ) -> Iterator[Event | BatchEnd]:
        offset, tally = self._position, _Tally()
        deadline = time.monotonic() + limits.interval
        log_end: tuple[int, float] | None = None
        spill: list[Messages] = []
        spilled, ended = 0, False
        while not ended:
            self._check_interrupt()
            wanted, now = goal(), time.monotonic()
            if log_end is None and (wanted or now >= deadline):
                log_end = self._log_end()
            target = parse_lsn(wanted) if wanted else log_end[0] if log_end else _NOWHERE
            if not self._in_transaction and self._position >= target:
                break
            if messages := self._next(asking=log_end is not None):
                messages, ended = self._take(messages, target, limits, tally)
                spill.append(messages)
            # The server may be long over other databases' log. Ending lets it release that part.
            ended |= not self._in_transaction and not tally.changes and now > deadline + 1
            if tally.size - spilled >= _SPILL_BYTES and not ended:
                yield from self._decoder.decode(Messages.joined(spill), offset)
                spill, spilled = [], tally.size
        if spill:
            yield from self._decoder.decode(Messages.joined(spill), offset)
        else:
            yield from self._decoder.catalogue_news(offset)
        if self._position > (log_end[0] if log_end else offset):
            # Nothing in the stream vouches for a keepalive, and the server takes any confirmation.
            is_written = self._position <= flush_position(self._connection)
            expect(is_written, "a position is beyond the end of the log")
        if log_end and self._position >= log_end[0]:
            read_through: float | None = log_end[1]
        else:
            read_through = self._decoder.transactions.last_time if tally.changes else None
        yield BatchEnd(format_lsn(self._position), self._decoder.ordinals, read_through)

    def _next(self, asking: bool) -> Messages | None:
        assert self._stream is not None
        messages, self._unread = self._unread, None
        messages = messages or self._stream.receive(_POLL_SECONDS)
        if messages is None and asking:
            self._stream.ask_position()
        return messages

    def _take(
        self, messages: Messages, target: int, limits: BatchConfig, tally: _Tally
    ) -> tuple[Messages, bool]:
        """Those of the messages that belong to this batch, and whether they end it."""
        pauses, positions, self._in_transaction = messages.pauses(self._in_transaction)
        changes = tally.changes + np.cumsum(messages.is_row)
        sizes = tally.size + np.cumsum(messages.sizes)
        is_full = (changes[pauses] >= limits.max_changes) | (sizes[pauses] >= limits.max_bytes)
        ends = np.flatnonzero(is_full | (positions >= target))
        if len(ends):
            count = pauses[ends[0]] + 1
            messages, self._unread = messages[:count], messages[count:]
            positions, self._in_transaction = positions[: ends[0] + 1], False
        self._position = int(positions.max(initial=self._position))
        tally.changes, tally.size = int(changes[len(messages) - 1]), int(sizes[len(messages) - 1])
        return messages, bool(len(ends))

    def _follow(self) -> None:
        self._stream = Stream(self._server)
        system, timeline, log_end = self._stream.identify()
        query = "SELECT oid FROM pg_database WHERE datname = current_database()"
        origin = Origin(system, timeline, one(self._connection, query)[0])
        check_origin(self._claim, origin, self._position, log_end)
        slot = Slot(self._connection, self._claim.slot)
        # Fails if the lease has passed on, before we could take the slot from its new holder.
        (self._ours or replace(self._claim, origin=origin)).store(self._remember)
        state, token = slot.take(), self._publication.token()
        intact = state and state.confirmed is not None and state.confirmed <= self._position
        anew = not (intact and token and token == self._claim.token)
        if anew:
            self._start_anew(slot, origin)
        self._tracker.follow(self._publication.token() or "", anew=anew)
        self._stream.start(slot.name, self._publication.name, self._position)

    def _start_anew(self, slot: Slot, origin: Origin) -> None:
        old = self._ours
        if old and old.origin and old.origin.system == origin.system:
            if old.slot != slot.name:
                Slot(self._connection, old.slot).drop()
            if old.publication != self._publication.name:
                Publication(self._connection, old.publication).drop()
        self._claim = Claim(slot.name, self._publication.name, origin)
        self._claim.store(self._remember)
        slot.drop()
        self._publication.drop()
        # The slot decodes with the catalogue of the past, so the publication must be the older.
        self._publication.create()
        try:
            self._position = slot.create()
        except Exception:
            with suppress(psycopg.Error):
                self._publication.drop()
            raise

    def _log_end(self) -> tuple[int, float]:
        moment = time.time()
        return flush_position(self._connection), moment

    def _check_interrupt(self) -> None:
        if self._interrupted:
            raise stopped()
