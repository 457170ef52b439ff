"""The one place that decides what is tried again, and when."""

import logging
import time
from dataclasses import dataclass

from cdc_assets.changes.doubts import doubt_in
from cdc_assets.model.errors import CdcError, InDoubtError, TransientError
from cdc_assets.model.secrets import redact
from cdc_assets.spark.failures import explain

logger = logging.getLogger("cdc_assets")

_LONGEST_WAIT = 30.0
_TRIES = {InDoubtError: 6, TransientError: 4}


@dataclass
class Retry:
    """The failures in a row of one piece of work."""

    attempts: int = 0
    not_before: float = 0.0
    exhausted: bool = False
    """A run that must end gives up here. One that follows the log goes on trying, slowly."""

    def failed(self, error: CdcError) -> None:
        self.attempts += 1
        allowed = next((n for kind, n in _TRIES.items() if isinstance(error, kind)), 1)
        self.exhausted = self.attempts >= allowed
        wait = _LONGEST_WAIT if self.exhausted else 0.25 * 2**self.attempts
        self.not_before = time.monotonic() + wait

    @property
    def wait(self) -> float:
        return max(0.0, self.not_before - time.monotonic())


def as_cdc_error(error: Exception) -> CdcError:
    if isinstance(error, CdcError):
        return error
    logger.debug("Unexpected error", exc_info=error)
    if type(error).__module__.startswith(("py4j", "pyspark")):
        return doubt_in(error) or explain(error)
    return TransientError(
        "unexpected",
        redact(f"{type(error).__name__}: {error}")[:500],
        "Run again with --verbose to see where it came from. Nothing is lost.",
    )
