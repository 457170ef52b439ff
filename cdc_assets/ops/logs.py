"""What an op tells its run's page while the work goes on."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue

from dagster import OpExecutionContext

from cdc_assets.model.secrets import redact

_HEARTBEAT_SECONDS = 60.0


class _ToRun(logging.Handler):
    def __init__(self, log: logging.Logger) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._log.log(record.levelno, redact(record.getMessage()))
        except Exception:
            self.handleError(record)


@contextmanager
def relaying(context: OpExecutionContext) -> Iterator[None]:
    """Through a queue, so that no thread of the loop waits for Dagster's storage."""
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logger, handler = logging.getLogger("cdc_assets"), QueueHandler(records)
    handler.setLevel(logging.INFO)
    listener, level = QueueListener(records, _ToRun(context.log)), logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    listener.start()
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        listener.stop()


@contextmanager
def heartbeat(context: OpExecutionContext, message: str) -> Iterator[None]:
    """For long work without the lease: the sensor takes a silent run for a dead one."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            # An event, since the instance's log level may filter a record out.
            context.instance.report_engine_event(message, context.run)

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
