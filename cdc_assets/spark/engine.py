"""One Spark for the whole process: started when first needed, and lent out session by session."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cdc_assets.machine.java import find_java
from cdc_assets.model.config import SparkConfig
from cdc_assets.model.errors import CdcError
from cdc_assets.spark.failures import explain
from cdc_assets.spark.link import Link
from cdc_assets.spark.needs import REFUSED, Needs
from cdc_assets.spark.settings import (
    allows_direct,
    class_path,
    local_cores,
    refuse_inexact,
    size_settings,
)
from cdc_assets.spark.sql import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Lane = Literal["merge", "copy"]

_LANE_WIDTHS: dict[Lane, int] = {"merge": 4, "copy": 2}
# For this long a cluster's refusal stands, so that each table does not wait for one of its own.
_REFUSAL_SECONDS = 30.0
_RECOUNT_SECONDS = 10.0


@dataclass
class _Running:
    link: Link
    cores: int
    counted_at: float = field(default_factory=time.monotonic)
    idle: list["SparkSession"] = field(default_factory=list)


class Engine:
    def __init__(
        self,
        config: SparkConfig,
        log: Path | None,
        provide: "Callable[[], SparkSession] | None" = None,
        urls: Sequence[str] = (),
        needs: Callable[[], Needs] = Needs,
    ) -> None:
        """`log` takes the JVM's output. `provide` gives a user's session in place of ours.

        `urls` are the places in object stores that Spark must reach. A cluster is tried for
        the `needs` each time that Spark starts.
        """
        refuse_inexact(config)
        self._config, self._log, self._provide = config, log, provide
        self._urls, self.needs = urls, needs
        self.direct = provide is None and allows_direct(config)
        """Whether this process does the simple work itself, so that Spark may never start."""
        self._lanes = dict[tuple[Lane, str], threading.Semaphore]()
        self._lock = threading.Lock()
        self._start: Future[_Running] | None = None
        self._ending = threading.Event()
        self._refused_until = 0.0

    def check(self) -> None:
        """Raise if Spark could not start for want of Java or jars. Starts no JVM."""
        if self._provide is None and not self._config.remote:
            find_java()
            class_path(self._urls)

    def check_cluster(self) -> None:
        """Raise if Spark runs elsewhere and lacks something. Only starting it can tell."""
        if self._provide or local_cores(self._config) is None:
            self._running()

    def warm(self) -> None:
        """Start Spark in the background."""
        self._starting()

    def session(self) -> "SparkSession":
        """A session that is shared, and so only for reading. Writers `borrow` one."""
        return self._running().link.spark

    @property
    def started(self) -> bool:
        return _outcome(self._start) is not None

    @property
    def cores(self) -> int:
        return (local_cores(self._config) if self.direct else None) or self._running().cores

    @contextmanager
    def borrow(
        self, lane: Lane, target: str = "", *, large: bool = False
    ) -> Iterator["SparkSession"]:
        """A session for this thread alone, since a write's step number is a session's setting.

        Each target has its own lanes, so that one which hangs keeps no other waiting.
        """
        with self._lanes.setdefault((lane, target), threading.Semaphore(_LANE_WIDTHS[lane])):
            running = self._running()
            spark = self._idle(running) or running.link.new_session()
            self._size(spark, running.cores, large=large)
            try:
                with running.link.lent(spark):
                    yield spark
            finally:
                running.idle.append(spark)

    @contextmanager
    def shared(self) -> Iterator["SparkSession"]:
        """The shared session, for jobs that `cancel` should end."""
        link = self._running().link
        with link.lent(link.spark):
            yield link.spark

    def cancel(self) -> None:
        """Cancel the jobs that are running under `borrow` or `shared`."""
        if running := _outcome(self._start):
            with suppress(Exception):
                running.link.cancel()

    def stop(self) -> None:
        """Wait for a start that is under way, and end Spark if it was we who started it."""
        with self._lock:
            start, self._start = self._start, None
            self._ending.set()
        if start is not None and start.exception() is None:
            start.result().link.end()

    def _starting(self) -> Future[_Running]:
        with self._lock:
            if self._start is None:
                self._start, self._ending = Future(), threading.Event()
                # On the main thread PySpark would also take over the handling of Ctrl-C.
                threading.Thread(
                    target=self._launch,
                    args=(self._start, self._ending),
                    name="spark-start",
                    daemon=True,
                ).start()
            return self._start

    def _running(self) -> _Running:
        if self._refused_until and time.monotonic() > self._refused_until:
            self._refused_until = 0.0
            self._forget(self._start)
        start = self._starting()
        if start.exception() is not None and not self._refused_until:
            self._forget(start)
        running = start.result()
        if running.link.is_alive(running.link.spark):
            if time.monotonic() > running.counted_at + _RECOUNT_SECONDS:
                running.counted_at, running.cores = time.monotonic(), running.link.cores()
            return running
        with self._lock:
            if self._start is start:
                running.link.end()
                self._start = None
        return self._starting().result()

    def _forget(self, start: Future[_Running] | None) -> None:
        with self._lock:
            if self._start is start and start and start.done() and start.exception():
                self._start = None

    def _idle(self, running: _Running) -> "SparkSession | None":
        """A Connect server lets a session expire that has not been used for an hour."""
        with suppress(IndexError):
            while True:
                spark = running.idle.pop()
                if not is_connect(spark) or running.link.is_alive(spark):
                    return spark
        return None

    def _launch(self, start: Future[_Running], ending: threading.Event) -> None:
        link = None
        try:
            link = self._link()
            if link.is_cluster:
                from cdc_assets.spark.probe import probe

                probe(link, self._config, self.needs(), ending)
            cores = link.cores()
            self._size(link.spark, cores, large=False)
            start.set_result(_Running(link, cores))
        except BaseException as error:
            failure = explain(error) if link and isinstance(error, Exception) else error
            if link:
                with suppress(Exception):
                    link.end()
            if isinstance(failure, CdcError) and failure.problem.code == REFUSED:
                self._refused_until = time.monotonic() + _REFUSAL_SECONDS
            start.set_exception(failure)

    def _link(self) -> Link:
        from cdc_assets.spark.classic import Classic
        from cdc_assets.spark.session import jvm_lock, running_session

        remote = self._config.remote
        with jvm_lock:
            theirs = self._provide() if self._provide else None if remote else running_session()
            if not (is_connect(theirs) if theirs else remote):
                return Classic(self._config, self._urls, self._log, theirs)
        from cdc_assets.spark.connect import Connect

        return Connect(self._config, self._urls, theirs)

    def _size(self, spark: "SparkSession", cores: int, *, large: bool) -> None:
        for key, value in size_settings(self._config, cores, large=large).items():
            spark.conf.set(key, value)


def _outcome(start: Future[_Running] | None) -> _Running | None:
    return start.result() if start and start.done() and start.exception() is None else None
