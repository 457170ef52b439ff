"""Sends the package's log to standard error, without secrets."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cdc_assets.cli.terminal import printable
from cdc_assets.model.secrets import redact


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: progress bars replace the stream, to keep lines above them.
        with suppress(OSError):
            sys.stderr.write(printable(redact(self.format(record)), lines=True) + "\n")


@contextmanager
def logging_to_stderr(verbose: bool, log_format: str = "text") -> Iterator[None]:
    logger, handler = logging.getLogger("cdc_assets"), _Handler()
    if verbose:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level, propagate = logger.level, logger.propagate
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
