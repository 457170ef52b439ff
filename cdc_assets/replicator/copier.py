"""Copies tables in the background, beside capture and the other tables' merges."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property

from cdc_assets.model.crash_points import passing
from cdc_assets.model.errors import CdcError, InDoubtError, stopped
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Snapshot
from cdc_assets.replicator.attempts import Attempts
from cdc_assets.replicator.bad_values import BAD_VALUE
from cdc_assets.replicator.capture import Capture
from cdc_assets.replicator.publish import outdated, publish, start_empty
from cdc_assets.replicator.reading import Reading, needs_one_point, unsettled
from cdc_assets.replicator.replays import copy_of_replay
from cdc_assets.replicator.retries import as_cdc_error
from cdc_assets.replicator.steps import Steps
from cdc_assets.spark.engine import Engine
from cdc_assets.state.records import Copy, ReplicaRecord, TableRecord

_SETTLE_SECONDS = 10.0


class Copier:
    def __init__(
        self,
        steps: Steps,
        engine: Engine,
        capture: Capture,
        attempts: Attempts,
        on_done: Callable[[], None],
    ) -> None:
        self.steps = steps
        self.replicator = steps.replicator
        self.store = steps.store
        self.engine = engine
        self.capture = capture
        self.attempts = attempts
        self.on_done = on_done
        self.active: set[str] = set()
        self.publishing: set[str] = set()
        """Those of the active tables whose replicas may be written at any moment."""
        self._withdrawn: set[str] = set()
        self._reading = Reading(self.replicator, engine, self.replicator.staging, set())
        self._publishers = ThreadPoolExecutor(4, f"{self.replicator.name}-publish")

    def start(self, table_ids: list[str]) -> None:
        """These tables will share one snapshot."""
        self._withdrawn.difference_update(table_ids)
        self.active.update(table_ids)
        name = f"{self.replicator.name}-copy"
        threading.Thread(target=self._copy, args=[table_ids], name=name, daemon=True).start()

    def withdraw(self, table_ids: Iterable[str]) -> None:
        """End these tables' copies after the chunks in hand."""
        self._withdrawn.update(table_ids)

    def is_barred(self, table: TableRecord, record: ReplicaRecord) -> bool:
        """Whether `copy.mode: never` keeps the table from being read."""
        is_asked = table.last_request > record.copied_after
        return self.replicator.config.copying.mode == "never" and not (record.copies or is_asked)

    def stop(self) -> None:
        self._reading.stopping.set()
        self._publishers.shutdown(wait=False, cancel_futures=True)

    def discard_outdated(self) -> None:
        """Forget the copies that will never be finished. Not while any is active."""
        view = self.store.view()
        for copy in self.store.copies():
            table = view.tables[copy.table_id]
            if outdated(self.replicator, copy, table) or not view.wants_copy(table):
                self.steps.ledger.discard_copy(copy)

    @cached_property
    def _connections(self) -> threading.Semaphore:
        return threading.Semaphore(self._reading.parallelism)

    @cached_property
    def _spare_cores(self) -> threading.Semaphore:
        """A chunk in Spark keeps its core until it ends, so one core is left to the merges."""
        return threading.Semaphore(max(1, self.engine.cores - 1))

    def _copy(self, table_ids: list[str]) -> None:
        unfinished = set(table_ids)
        try:
            self._reading.await_readers()
            view = self.store.view()
            for table_id in table_ids:
                if self.is_barred(view.tables[table_id], view.replicas[table_id]):
                    self._publishers.submit(self._write, table_id, self._start_empty)
                    unfinished.remove(table_id)
            if not (table_ids := [id_ for id_ in table_ids if id_ in unfinished]):
                return
            if not self.replicator.source.capabilities.can_copy:
                for table_id in table_ids:
                    self._write_replayed(view.tables[table_id])
                    unfinished.remove(table_id)
                return
            merging = not all(map(view.needs_copy, view.selected))
            beside = merging and self.replicator.config.copying.mode != "only"
            beside &= not self.engine.direct
            settled = self.replicator.source.settled(table_ids, _SETTLE_SECONDS)
            with (
                self.replicator.source.snapshot() as snapshot,
                ThreadPoolExecutor(self._reading.parallelism) as pool,
            ):
                reads: dict[str, list[Future[None]]] = {}
                for table_id in table_ids:
                    with self._ending_on_failure(table_id, unfinished):
                        table = view.tables[table_id]
                        if table_id not in settled:
                            raise unsettled(table)
                        copy, todo = self._plan(snapshot, table, view.replicator.last_sequence)
                        failed = threading.Event()
                        reads[table_id] = [
                            pool.submit(self._read, snapshot, copy, bounds, beside, failed)
                            for bounds in todo
                        ]
                for table_id, futures in reads.items():
                    with self._ending_on_failure(table_id, unfinished):
                        _finish(futures)
                        self._publishers.submit(self._write, table_id, self._publish)
                        unfinished.remove(table_id)
        except Exception as error:
            for table_id in unfinished:
                self._end(table_id, error)

    def _write_replayed(self, table: TableRecord) -> None:
        begun = self.store.copy(table.table_id)
        if begun and begun[0].after != table.last_doubt:
            self._discard(begun[0])
            begun = None
        copy = begun[0] if begun else copy_of_replay(table)
        self.steps.ledger.save_copy(replace(copy, schema_version=table.schema_version))
        self._publishers.submit(self._write, table.table_id, self._publish)

    def _plan(self, snapshot: Snapshot, table: TableRecord, after: int) -> tuple[Copy, list[Json]]:
        plan = self._resume(snapshot, table) or self._reading.plan(snapshot, table, after)
        self.steps.ledger.save_copy(plan[0])
        return plan

    def _resume(self, snapshot: Snapshot, table: TableRecord) -> tuple[Copy, list[Json]] | None:
        if (begun := self.store.copy(table.table_id)) is None:
            return None
        copy, chunks = begun
        if not outdated(self.replicator, copy, table) and table.last_request <= copy.after:
            if len(chunks) == copy.chunks:
                return copy, []
            finished = [chunk.bounds for chunk in chunks]
            request = self._reading.request(copy.table_id, copy.schema_version, finished)
            # Without a key, a row that moved between two snapshots cannot be told from its twin.
            same_point = copy.watermark.exact and snapshot.watermark == copy.watermark
            if chunks and None not in finished and (request.schema.key or same_point):
                with suppress(InDoubtError):
                    todo = snapshot.plan(request)
                    return replace(copy, chunks=len(chunks) + len(todo)), todo
        self._discard(copy)
        return None

    def _read(
        self,
        snapshot: Snapshot,
        copy: Copy,
        bounds: Json,
        beside_merges: bool,
        failed: threading.Event,
    ) -> None:
        """Once one chunk has `failed`, the others would only fail in turn, each as slowly."""
        with self._spare_cores if beside_merges else nullcontext(), self._connections:
            if failed.is_set():
                return
            if copy.table_id in self._withdrawn or self._reading.stopping.is_set():
                raise stopped()
            self.steps.ledger.lease.check()
            try:
                chunk = self._reading.read(snapshot, copy, bounds)
            except Exception:
                failed.set()
                raise
            passing("after_chunk")
            self.steps.ledger.finish_chunk(copy, chunk)

    def _write(self, table_id: str, write: Callable[[str], None]) -> None:
        try:
            self.capture.catch_up()
            with self.steps.turn(), self.attempts.lock(table_id):
                # Before the pause is read, so that whoever pauses either stops this or awaits it.
                self.publishing.add(table_id)
                write(table_id)
        except Exception as error:
            self._end(table_id, error)
        else:
            self._end(table_id, None)

    def _publish(self, table_id: str) -> None:
        if (begun := self.store.copy(table_id)) is None:
            return
        view = self.store.view()
        if not view.wants_copy(view.tables[table_id]):
            self._discard(begun[0])
            return
        passing("before_publish")
        if publish(self.steps, self.engine, *begun, self._reading.stopping):
            self.replicator.staging.remove_copy(begun[0].id)

    def _start_empty(self, table_id: str) -> None:
        view = self.store.view()
        if not view.replicator.paused:
            start_empty(self.steps, self.engine, view.tables[table_id])

    @contextmanager
    def _ending_on_failure(self, table_id: str, unfinished: set[str]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            unfinished.remove(table_id)
            self._end(table_id, error)

    def _end(self, table_id: str, cause: Exception | None) -> None:
        if cause is None:
            self.attempts.succeeded(table_id)
        elif not self._reading.stopping.is_set():
            error, is_withdrawn = as_cdc_error(cause), table_id in self._withdrawn
            if needs_one_point(error):
                self._reading.at_one_point.add(table_id)
            with suppress(CdcError):
                is_spoilt = isinstance(error, InDoubtError) or error.problem.code == BAD_VALUE
                is_useless = is_withdrawn or is_spoilt
                if is_useless and (begun := self.store.copy(table_id)):
                    self._discard(begun[0])
            if not is_withdrawn:
                self.attempts.failed(table_id, error)
        self.publishing.discard(table_id)
        self.active.discard(table_id)
        self.on_done()

    def _discard(self, copy: Copy) -> None:
        self.steps.ledger.discard_copy(copy)
        self.replicator.staging.remove_copy(copy.id)


def _finish(futures: list[Future[None]]) -> None:
    """Raise the first failure, once no chunk of the table is being read any more."""
    try:
        for future in futures:
            future.result()
    finally:
        wait([future for future in futures if not future.cancel()])
