"""Keeps one table's failures to that table."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cdc_assets.model.errors import CdcError, InDoubtError
from cdc_assets.replicator.retries import Retry, as_cdc_error, logger
from cdc_assets.state.ledger import Ledger


class Attempts:
    def __init__(self, ledger: Ledger, *, persistent: bool) -> None:
        """Unless `persistent`, a table whose retries are exhausted is not tried again."""
        self.ledger = ledger
        self.persistent = persistent
        self.stopping = False
        """Set when the run is told to end: work that is then cut short is no table's failure."""
        self._retries: dict[str, Retry] = {}
        self._locks: dict[str, threading.Lock] = {}

    def lock(self, table_id: str) -> threading.Lock:
        """Held by whichever thread writes or moves the replica."""
        return self._locks.setdefault(table_id, threading.Lock())

    def is_due(self, table_id: str) -> bool:
        retry = self._retries.get(table_id)
        return retry is None or (not retry.wait and (self.persistent or not retry.exhausted))

    def is_exhausted(self, table_id: str) -> bool:
        retry = self._retries.get(table_id)
        return retry is not None and retry.exhausted

    @contextmanager
    def on(self, table_id: str) -> Iterator[None]:
        """Work on a replica. What goes wrong is recorded, not raised."""
        try:
            with self.lock(table_id):
                try:
                    yield
                except Exception as cause:
                    error = as_cdc_error(cause)
                    if not isinstance(error, InDoubtError):
                        raise error from cause
                    self.ledger.doubt(table_id, error.problem.message)
        except CdcError as error:
            self.failed(table_id, error)

    def succeeded(self, table_id: str) -> None:
        self._retries.pop(table_id, None)

    def failed(self, table_id: str, error: CdcError) -> None:
        retry = self._retries.get(table_id, Retry())
        retry.failed(error)
        # A copy that has to start again is no failure, unless it keeps having to.
        if not self.stopping and (retry.exhausted or not isinstance(error, InDoubtError)):
            with suppress(CdcError):
                self.ledger.fail(table_id, error.problem)
                if self.persistent or not retry.exhausted:
                    name = self.ledger.store.name
                    logger.warning("%s: %s Trying again.", name, error.problem.message)
        self._retries[table_id] = retry
