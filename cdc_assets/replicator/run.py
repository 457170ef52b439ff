"""One run of a replicator, in a thread of its own: take the lease, loop, and let it go."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cdc_assets.model.errors import LeaseLostError, Problem, TransientError
from cdc_assets.model.events import Offset
from cdc_assets.replicator.project import Replicator
from cdc_assets.spark.engine import Engine
from cdc_assets.state.lease import Lease
from cdc_assets.state.records import Cut, TableRecord, View

if TYPE_CHECKING:
    from cdc_assets.replicator.writer import Writer

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 2.0
_STOP_SECONDS = 5.0

_logger = logging.getLogger("cdc_assets")


@dataclass(frozen=True)
class Until:
    """When a run ends by itself. With nothing set, it never does."""

    caught_up: bool = False
    """With the log's end as it stood at the start, first copies included."""
    idle: float | None = None
    """After this many seconds without a change."""
    limit: float | None = None
    """After this many seconds, once no copy is under way."""

    @property
    def never(self) -> bool:
        return self == Until()


class Run:
    def __init__(
        self,
        replicator: Replicator,
        engine: Engine,
        until: Until,
        *,
        label: str | None = None,
        heal: bool = True,
    ) -> None:
        """`label` goes on the lease, to tell others who holds it."""
        self.replicator = replicator
        self.store = replicator.store
        self.engine = engine
        self.until = until
        self.label = label
        self.heal = heal
        self.error: Problem | None = None
        """What ended the whole run. A table's own failure is in the state store."""
        self.waiting = False
        """Whether another process is the writer."""
        self._writer: Writer | None = None
        self._stopping = threading.Event()
        self._ended = threading.Event()

    def start(self) -> "Run":
        threading.Thread(target=self._main, name=self.replicator.name, daemon=True).start()
        return self

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it has ended."""
        return self._ended.wait(timeout)

    def stop(self) -> None:
        """Ask it to end after the round in hand. `Engine.cancel` cuts that round short."""
        self._stopping.set()
        if self._writer:
            self._writer.attempts.stopping = True
            self._writer.news.set()

    def _main(self) -> None:
        from cdc_assets.replicator.retries import as_cdc_error

        try:
            while lease := self._await_lease():
                try:
                    self._write(lease)
                    return
                except LeaseLostError:
                    continue
                finally:
                    lease.release()
        except Exception as error:
            self.error = as_cdc_error(error).problem
        finally:
            self._ended.set()

    def _await_lease(self) -> Lease | None:
        """None if there is no need for it any more."""
        goal: Offset | None = None
        sequence: int | None = None
        while not self._stopping.is_set():
            lease = Lease.acquire(self.store, self.label)
            self.waiting = lease is None
            if lease or not (self.until.caught_up or self.until.never):
                return lease
            view = self.store.view()
            offset = view.replicator.source_offset
            if self.until.caught_up and offset:
                goal = goal or self.replicator.source.log_end()
                if sequence is None and self.replicator.source.reached(offset, goal):
                    sequence = view.replicator.last_sequence
                if sequence is not None and _applied(
                    view, self.store.cut(), sequence, self._has_failed
                ):
                    return None
                if sequence is None and (error := view.replicator.source_error):
                    self.error = error
                    return None
            self._stopping.wait(_POLL_SECONDS)
        return None

    def _has_failed(self, view: View, table: TableRecord) -> bool:
        record = view.replicas.get(table.table_id)
        return record is not None and record.error is not None

    def _write(self, lease: Lease) -> None:
        from cdc_assets.replicator.writer import Writer

        writer = Writer(
            self.replicator, self.engine, lease, persistent=self.until.never, heal=self.heal
        )
        self._writer = writer
        began = worked = time.monotonic()
        try:
            writer.start()
            while not self._stopping.is_set():
                writer.news.clear()
                # Both are read first, so that the round has seen all that they stand for.
                sequence, error = writer.capture.caught_up_at, writer.capture.error
                if lease.lost:
                    lease.check()
                moved = self._round(writer)
                if moved or writer.copier.active:
                    worked = time.monotonic()
                if error and not moved and not writer.copier.active:
                    raise error
                if self._is_over(writer, sequence, began, worked):
                    return
                if not moved:
                    writer.news.wait(1.0)
        finally:
            writer.stop()

    def _round(self, writer: "Writer") -> bool:
        try:
            return writer.round()
        except TransientError as error:
            if not self.until.never:
                raise
            _logger.warning("%s: %s Trying again.", self.replicator.name, error.problem.message)
            self._stopping.wait(_RETRY_SECONDS)
            return False

    def _is_over(self, writer: "Writer", sequence: int | None, began: float, worked: float) -> bool:
        until, now = self.until, time.monotonic()
        if until.never or writer.copier.active:
            return False
        if until.limit is not None and now - began > until.limit:
            return True
        if sequence is None:
            return False

        def given_up(view: View, table: TableRecord) -> bool:
            return writer.attempts.is_exhausted(table.table_id) or writer.is_left_alone(view, table)

        view = self.store.view()
        if until.caught_up:
            return _applied(view, writer.cut, sequence, given_up)
        quiet = now - max(worked, writer.capture.last_event_at)
        if until.idle is None or quiet < until.idle:
            return False
        return _applied(view, writer.cut, view.replicator.last_sequence, given_up)


def stop_runs(runs: Sequence[Run], engine: Engine) -> None:
    for run in runs:
        run.stop()
    deadline = time.monotonic() + _STOP_SECONDS
    for run in runs:
        # Again and again: a round that loses one Spark job may go on to its next.
        while not run.wait(0.1) and time.monotonic() < deadline:
            engine.cancel()


def _applied(
    view: View, cut: Cut | None, sequence: int, given_up: Callable[[View, TableRecord], bool]
) -> bool:
    """Whether all that can be done about the events up to `sequence` has been done."""
    if view.replicator.paused or not sequence:
        return True
    if cut is None or cut.sequence < sequence or view.requested:
        return False

    def is_done(table: TableRecord) -> bool:
        entry = cut.entries.get(table.table_id)
        if entry is None or entry.version is None or view.needs_copy(table):
            return False
        record = view.replicas[table.table_id]
        return record.schema_version == table.schema_version and record.error is None

    return all(table.refusal or is_done(table) or given_up(view, table) for table in view.selected)
