"""One writer per table. On a local disk Delta checks and then commits, and two can both win."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import TransientError
from cdc_assets.targets.delta.folders import writing
from cdc_assets.targets.delta.markers import OURS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TIMEOUT_SECONDS = 60.0

# A POSIX lock is the whole process's, and closing any handle on the file releases it. So our own
# threads take turns before one of them opens the file.
_turns: dict[Place, threading.Lock] = {}


@contextmanager
def table_lock(spark: "SparkSession | None", folder: Place) -> Iterator[None]:
    """Held by the JVM if there is one, since it can still commit after its Python has died.

    An object store needs no lock between processes: it lets only one create a version's commit.
    """
    deadline = time.monotonic() + TIMEOUT_SECONDS
    turn = _turns.setdefault(folder, threading.Lock())
    if not turn.acquire(timeout=TIMEOUT_SECONDS):
        raise _busy(folder)
    try:
        if (path := (folder / OURS).local) is None:
            yield
            return
        with writing(folder):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        jvm = getattr(spark, "_jvm", None)
        with _python_handle(path) if jvm is None else _jvm_handle(jvm, path) as try_lock:
            while not try_lock():
                if time.monotonic() > deadline:
                    raise _busy(folder)
                time.sleep(0.05)
            yield
    finally:
        turn.release()


@contextmanager
def _jvm_handle(jvm: Any, path: Path) -> Iterator[Callable[[], bool]]:
    channel = getattr(jvm, "java.io.RandomAccessFile")(str(path), "rw").getChannel()
    try:
        yield lambda: channel.tryLock() is not None
    finally:
        # A JVM that does not answer has died, and its lock with it.
        with suppress(Exception):
            channel.close()


@contextmanager
def _python_handle(path: Path) -> Iterator[Callable[[], bool]]:
    with path.open("a") as file:

        def try_lock() -> bool:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return False
            return True

        yield try_lock


def _busy(folder: Place) -> TransientError:
    return TransientError(
        "replica_locked",
        f"Another writer has held {folder} for more than {TIMEOUT_SECONDS:g} seconds.",
        f"It is tried again. If this lasts, end the process that has {folder / OURS} open.",
    )
