"""The state store's time, so that hosts whose clocks disagree still agree on a lease."""

import threading
import time

_last = threading.local()


def now() -> float:
    """By the clock of the store with which this thread had its last transaction."""
    skew: float = getattr(_last, "skew", 0.0)
    return time.time() + skew


def set_by(server_time: float | None) -> None:
    """None for a store with no clock of its own."""
    _last.skew = 0.0 if server_time is None else server_time - time.time()
