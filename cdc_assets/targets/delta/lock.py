"""One writer per table. On a local disk Delta checks and then commits, and two can both win."""

import fcntl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import TransientError
from cdc_assets.spark.sql import is_connect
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
        with ExitStack() as stack:
            if jvm is None:
                file = stack.enter_context(path.open("a+"))
                try_lock: Callable[[], bool] = partial(_try_lock, file)
            else:
                try_lock = stack.enter_context(_jvm_handle(jvm, path))
            while not try_lock():
                if time.monotonic() > deadline:
                    raise _busy(folder)
                time.sleep(0.05)
            if spark is not None and is_connect(spark):
                stack.enter_context(_only_session(spark, file))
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


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextmanager
def _only_session(spark: "SparkSession", file: IO[str]) -> Iterator[None]:
    """A Connect server goes on with a statement whose client has died and lost the lock.

    So the file names the session that may be writing, and the next holder has it ended.
    """
    from cdc_assets.spark import connect

    name = connect.name_of(spark)
    file.seek(0)
    if (other := file.read()) and other != name:
        connect.end_other(spark, other)
    file.truncate(0)
    file.write(name)
    file.flush()
    try:
        yield
    except Exception:
        # A server that answers has ended the statement. One that is cut off may not have.
        if connect.is_alive(spark):
            file.truncate(0)
        raise
    file.truncate(0)


def _busy(folder: Place) -> TransientError:
    return TransientError(
        "replica_locked",
        f"Another writer has held {folder} for more than {TIMEOUT_SECONDS:g} seconds.",
        f"It is tried again. If this lasts, end the process that has {folder / OURS} open.",
    )
