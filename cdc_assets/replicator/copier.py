"""Copies tables in the background, beside capture and the other tables' merges."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from cdc_assets.model.errors import CdcError, InDoubtError
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Snapshot
from cdc_assets.replicator.attempts import Attempts
from cdc_assets.replicator.capture import Capture
from cdc_assets.replicator.publish import outdated, publish
from cdc_assets.replicator.reading import Reading, unsettled
from cdc_assets.replicator.retries import as_cdc_error
from cdc_assets.replicator.steps import Steps
from cdc_assets.spark.engine import Engine
from cdc_assets.state.records import Copy, TableRecord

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
        self._reading = Reading(self.replicator, engine, self.replicator.staging)
        self._publishers = ThreadPoolExecutor(4, f"{self.replicator.name}-publish")

    def start(self, table_ids: list[str]) -> None:
        """These tables will share one snapshot."""
        self.active.update(table_ids)
        name = f"{self.replicator.name}-copy"
        threading.Thread(target=self._copy, args=[table_ids], name=name, daemon=True).start()

    def stop(self) -> None:
        self._reading.stopping.set()
        self._publishers.shutdown(wait=False, cancel_futures=True)

    def sweep(self) -> None:
        """Remove the chunks of copies that will never be finished. Not while any is active."""
        view = self.store.view()
        kept = set()
        for copy in self.store.copies():
            if outdated(self.replicator, copy, view.tables[copy.table_id]):
                self.steps.ledger.discard_copy(copy)
            else:
                kept.add(copy.id)
        for copy_id in set(self.replicator.staging.copy_ids()) - kept:
            self.replicator.staging.remove_copy(copy_id)

    @cached_property
    def _connections(self) -> threading.Semaphore:
        return threading.Semaphore(self._reading.parallelism)

    def _copy(self, table_ids: list[str]) -> None:
        unfinished = set(table_ids)
        try:
            # An open snapshot holds back the source's vacuum, so it does not wait for Spark.
            self.engine.session()
            view = self.store.view()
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
                        reads[table_id] = [
                            pool.submit(self._read, snapshot, copy, bounds) for bounds in todo
                        ]
                for table_id, futures in reads.items():
                    with self._ending_on_failure(table_id, unfinished):
                        _finish(futures)
                        self._publishers.submit(self._publish, table_id)
                        unfinished.remove(table_id)
        except Exception as error:
            for table_id in unfinished:
                self._end(table_id, error)

    def _plan(self, snapshot: Snapshot, table: TableRecord, after: int) -> tuple[Copy, list[Json]]:
        plan = self._resume(snapshot, table) or self._reading.plan(snapshot, table, after)
        self.steps.ledger.save_copy(plan[0])
        return plan

    def _resume(self, snapshot: Snapshot, table: TableRecord) -> tuple[Copy, list[Json]] | None:
        if (begun := self.store.copy(table.table_id)) is None:
            return None
        copy, chunks = begun
        if not outdated(self.replicator, copy, table):
            if len(chunks) == copy.chunks:
                return copy, []
            finished = [chunk.bounds for chunk in chunks]
            request = self._reading.request(copy.table_id, copy.schema_version, finished)
            # Without a key, a row that moved between two snapshots cannot be told from its twin.
            same_point = copy.watermark.exact and snapshot.watermark == copy.watermark
            if chunks and (request.schema.key or same_point):
                with suppress(InDoubtError):
                    todo = snapshot.plan(request)
                    return replace(copy, chunks=len(chunks) + len(todo)), todo
        self._discard(copy)
        return None

    def _read(self, snapshot: Snapshot, copy: Copy, bounds: Json) -> None:
        with self._connections:
            self.steps.ledger.lease.check()
            self.steps.ledger.finish_chunk(copy, self._reading.read(snapshot, copy, bounds))

    def _publish(self, table_id: str) -> None:
        try:
            self.capture.catch_up()
            with self.attempts.lock(table_id):
                if begun := self.store.copy(table_id):
                    publish(self.steps, self.engine, *begun)
                    self.replicator.staging.remove_copy(begun[0].id)
        except Exception as error:
            self._end(table_id, error)
        else:
            self._end(table_id, None)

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
            error = as_cdc_error(cause)
            with suppress(CdcError):
                if isinstance(error, InDoubtError) and (begun := self.store.copy(table_id)):
                    self._discard(begun[0])
            self.attempts.failed(table_id, error)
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
