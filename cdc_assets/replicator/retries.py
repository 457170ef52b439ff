"""The one place that decides what is tried again, and when."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from cdc_assets.changes.doubts import doubt_in
from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.errors import CdcError, InDoubtError, LeaseLostError, TransientError
from cdc_assets.model.secrets import redact
from cdc_assets.spark.failures import explain

T = TypeVar("T")

logger = logging.getLogger("cdc_assets")

_LONGEST_WAIT = 30.0
_TRIES_IN_DOUBT = 6
BRIEF_TRIES = 4


@dataclass(frozen=True)
class Patience:
    """How long one run bears with a failure."""

    name: str
    seconds: float
    following: bool
    """Whether the run has no end of its own."""
    attended: bool
    """Whether someone awaits the run's end, and has not said how long they will wait."""

    @classmethod
    def of(cls, config: ReplicatorConfig, *, following: bool) -> "Patience":
        attended = not (following or config.retry.model_fields_set)
        return cls(config.name, config.retry.patience, following, attended)

    def retry(self, *, has_worked: bool, brief_tries: int = BRIEF_TRIES) -> "Retry":
        """What fails from the start is more often set up wrongly than out of service."""
        return Retry(self, has_worked, brief_tries)

    def bear(self, work: Callable[[], T], stopping: threading.Event, *, has_worked: bool) -> T:
        """Do the work, waiting out an outage."""
        retry = self.retry(has_worked=has_worked)
        while True:
            try:
                return work()
            except TransientError as error:
                retry.failed(error)
                if retry.exhausted or stopping.is_set():
                    raise
                retry.announce()
                stopping.wait(retry.wait)


@dataclass
class Retry:
    """The failures in a row of one piece of work."""

    patience: Patience
    has_worked: bool
    brief_tries: int
    error: CdcError | None = None
    attempts: int = 0
    since: float = 0.0
    not_before: float = 0.0
    exhausted: bool = False

    def failed(self, error: CdcError) -> None:
        now = time.monotonic()
        self.since = self.since if self.attempts else now
        self.error, self.attempts = error, self.attempts + 1
        left = self.since + self.patience.seconds - now
        if isinstance(error, InDoubtError):
            self.exhausted, left = self.attempts >= _TRIES_IN_DOUBT, _LONGEST_WAIT
        elif isinstance(error, TransientError):
            is_brief = self.patience.attended and not self.has_worked
            self.exhausted = left <= 0 or (is_brief and self.attempts >= self.brief_tries)
        else:
            # Only a person can mend it. A run that follows the log gives them the time to.
            can_wait = self.patience.following and self.has_worked
            self.exhausted = left <= 0 or not can_wait or isinstance(error, LeaseLostError)
        backoff = min(0.25 * 2 ** min(self.attempts, 8), _LONGEST_WAIT, left)
        self.not_before = now + (_LONGEST_WAIT if self.exhausted else backoff)

    def announce(self, subject: str = "") -> None:
        assert self.error
        problem = self.error.problem
        advice = f"{problem.remedy} " if self.attempts == 1 else ""
        logger.warning(
            "%s: %s%s %sTrying again.", self.patience.name, subject, problem.message, advice
        )

    @property
    def wait(self) -> float:
        return max(0.0, self.not_before - time.monotonic())


def as_cdc_error(error: Exception) -> CdcError:
    if isinstance(error, CdcError):
        return error
    logger.debug("Unexpected error", exc_info=error)
    if type(error).__module__.startswith(("py4j", "pyspark", "grpc")):
        return doubt_in(error) or explain(error)
    return TransientError(
        "unexpected",
        redact(f"{type(error).__name__}: {error}")[:500],
        "Run again with --verbose to see where it came from. Nothing is lost.",
    )
