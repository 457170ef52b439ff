"""Keeps one table's failures to that table."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cdc_assets.model.errors import CdcError, InDoubtError, LeaseLostError
from cdc_assets.replicator.retries import Patience, Retry, as_cdc_error
from cdc_assets.state.ledger import Ledger


class Attempts:
    def __init__(self, ledger: Ledger, patience: Patience, stopping: threading.Event) -> None:
        """Work that is cut short once `stopping` is set is no table's failure."""
        self.ledger = ledger
        self.patience = patience
        self.stopping = stopping
        self._retries: dict[str, Retry] = {}
        self._worked: set[str] = set()
        self._locks: dict[str, threading.Lock] = {}

    def lock(self, table_id: str) -> threading.Lock:
        """Held by whichever thread writes or moves the replica."""
        return self._locks.setdefault(table_id, threading.Lock())

    def is_due(self, table_id: str) -> bool:
        """A run that follows the log never gives a table up, since no later run will try it."""
        retry = self._retries.get(table_id)
        return not retry or (not retry.wait and (self.patience.following or not retry.exhausted))

    def is_retried(self, table_id: str) -> bool:
        retry = self._retries.get(table_id)
        return retry is not None and not retry.exhausted

    def is_exhausted(self, table_id: str) -> bool:
        retry = self._retries.get(table_id)
        return retry is not None and retry.exhausted

    @contextmanager
    def on(self, table_id: str) -> Iterator[None]:
        """Work on a replica. What goes wrong is recorded, not raised."""
        with self.lock(table_id), self._recording(table_id):
            yield

    def unless_busy(self, table_id: str, work: Callable[[], object]) -> bool:
        """As `on`, but a replica that another thread has is passed over. Says if it was free."""
        lock = self.lock(table_id)
        if not lock.acquire(blocking=False):
            return False
        try:
            with self._recording(table_id):
                work()
        finally:
            lock.release()
        return True

    def succeeded(self, table_id: str) -> None:
        self._worked.add(table_id)
        self.forget(table_id)

    def forget(self, table_id: str) -> None:
        self._retries.pop(table_id, None)

    def failed(self, table_id: str, error: CdcError) -> None:
        retry = self._retries.get(table_id)
        retry = retry or self.patience.retry(has_worked=table_id in self._worked)
        retry.failed(error)
        is_ours = not (self.stopping.is_set() or isinstance(error, LeaseLostError))
        # A copy that has to start again is no failure, unless it keeps having to.
        if is_ours and (retry.exhausted or not isinstance(error, InDoubtError)):
            with suppress(CdcError):
                self.ledger.fail(table_id, error.problem)
                if self.patience.following or not retry.exhausted:
                    retry.announce(f"{self.ledger.store.view().tables[table_id].full_name}: ")
        self._retries[table_id] = retry

    def record_given_up(self) -> None:
        """No table may be left looking well, as when the state store failed along with it."""
        replicas = self.ledger.store.view().replicas
        for table_id, retry in list(self._retries.items()):
            record = replicas.get(table_id)
            if retry.exhausted and retry.error and not (record and record.error):
                if record is None:
                    raise CdcError.of(retry.error.problem)
                self.ledger.fail(table_id, retry.error.problem)

    @contextmanager
    def _recording(self, table_id: str) -> Iterator[None]:
        try:
            try:
                yield
            except Exception as cause:
                error = as_cdc_error(cause)
                if not isinstance(error, InDoubtError):
                    raise error from cause
                self.ledger.doubt(table_id, error.problem.message)
        except CdcError as error:
            self.failed(table_id, error)
