"""One Spark for the whole process: started when first needed, and lent out session by session."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cdc_assets.machine.java import find_java
from cdc_assets.model.config import SparkConfig
from cdc_assets.spark.settings import (
    allows_direct,
    class_path,
    hadoop_settings,
    local_cores,
    refuse_inexact,
    session_settings,
    size_settings,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Lane = Literal["merge", "copy"]

_LANE_WIDTHS: dict[Lane, int] = {"merge": 4, "copy": 2}
_POOL_PROPERTY = "spark.scheduler.pool"
# Spark calls a key modifiable only once the class that declares it has been loaded.
_UNREGISTERED = ("spark.sql.catalog.", "spark.databricks.delta.")

# PySpark keeps its JVM in class attributes, which all engines of a process share.
_jvm_lock = threading.Lock()


@dataclass
class _Running:
    spark: "SparkSession"
    ours: bool
    cores: int
    idle: list["SparkSession"] = field(default_factory=list)


class Engine:
    def __init__(
        self,
        config: SparkConfig,
        log: Path | None,
        provide: "Callable[[], SparkSession] | None" = None,
        urls: Sequence[str] = (),
    ) -> None:
        """`log` takes the JVM's output. `provide` gives a user's session in place of ours.

        `urls` are the places in object stores that Spark must reach.
        """
        refuse_inexact(config)
        self._config, self._log, self._provide = config, log, provide
        self._urls = urls
        self.direct = provide is None and allows_direct(config)
        """Whether this process does the simple work itself, so that Spark may never start."""
        self._tag = f"cdc-assets-{uuid.uuid4().hex}"
        self._lanes = {lane: threading.Semaphore(width) for lane, width in _LANE_WIDTHS.items()}
        self._lock = threading.Lock()
        self._start: Future[_Running] | None = None

    def check(self) -> None:
        """Raise if Spark could not start for want of Java or jars. Starts no JVM."""
        if self._provide is None:
            find_java()
            class_path(self._urls)

    def warm(self) -> None:
        """Start Spark in the background."""
        self._starting()

    def session(self) -> "SparkSession":
        """A session that is shared, and so only for reading. Writers `borrow` one."""
        return self._running().spark

    @property
    def started(self) -> bool:
        return _outcome(self._start) is not None

    @property
    def cores(self) -> int:
        return (local_cores(self._config) if self.direct else None) or self._running().cores

    @contextmanager
    def borrow(self, lane: Lane, *, large: bool = False) -> Iterator["SparkSession"]:
        """A session for this thread alone, since a write's step number is a session's setting."""
        with self._lanes[lane]:
            running = self._running()
            with self._lock:
                idle = running.idle.pop() if running.idle else None
            spark = idle or self._new_session(running.spark, ours=running.ours)
            self._size(spark, running.cores, large=large)
            context = spark.sparkContext
            pool = context.getLocalProperty(_POOL_PROPERTY)
            # The scheduler is fair between pools, and first come first served within one.
            context.setLocalProperty(_POOL_PROPERTY, f"cdc-assets-{id(spark)}")
            context.addJobTag(self._tag)
            try:
                yield spark
            finally:
                # If the JVM has died, the borrower's own error says more than ours would.
                with suppress(Exception):
                    context.removeJobTag(self._tag)
                    context.setLocalProperty(_POOL_PROPERTY, pool)  # type: ignore[arg-type]
                    running.idle.append(spark)

    def cancel(self) -> None:
        """Cancel the jobs that are running in borrowed sessions."""
        if running := _outcome(self._start):
            with suppress(Exception):
                running.spark.sparkContext.cancelJobsWithTag(self._tag)

    def stop(self) -> None:
        """Wait for a start that is under way, and end Spark if it was we who started it."""
        with self._lock:
            start, self._start = self._start, None
        if start is not None and start.exception() is None:
            _end(start.result())

    def _starting(self) -> Future[_Running]:
        with self._lock:
            if self._start is None:
                self._start = Future()
                # On the main thread PySpark would also take over the handling of Ctrl-C.
                threading.Thread(
                    target=self._launch, args=(self._start,), name="spark-start", daemon=True
                ).start()
            return self._start

    def _running(self) -> _Running:
        start = self._starting()
        if start.exception() is not None:
            self._forget(start)
        running = start.result()

        from cdc_assets.spark.session import is_alive

        if is_alive(running.spark):
            return running
        with self._lock:
            if self._start is start:
                _end(running)
                self._start = None
        return self._starting().result()

    def _forget(self, start: Future[_Running]) -> None:
        with self._lock:
            if self._start is start:
                self._start = None

    def _launch(self, start: Future[_Running]) -> None:
        try:
            from cdc_assets.spark.session import require_delta, running_session, start_session

            with _jvm_lock:
                theirs = self._provide() if self._provide else running_session()
                if theirs is None:
                    spark = start_session(self._config, self._log, self._urls)
                else:
                    require_delta(theirs)
                    spark = self._new_session(theirs, ours=False)
            cores = spark.sparkContext.defaultParallelism
            self._size(spark, cores, large=False)
            start.set_result(_Running(spark, theirs is None, cores))
        except BaseException as error:
            start.set_exception(error)

    def _new_session(self, parent: "SparkSession", *, ours: bool) -> "SparkSession":
        spark = parent.newSession()
        if not ours:
            for key, value in session_settings(self._config).items():
                if spark.conf.isModifiable(key) or key.startswith(_UNREGISTERED):
                    spark.conf.set(key, value)
            # A session's settings are added to Hadoop's for its own queries.
            if self._urls:
                for key, value in hadoop_settings(self._config, self._urls).items():
                    spark.conf.set(key, value)
        return spark

    def _size(self, spark: "SparkSession", cores: int, *, large: bool) -> None:
        for key, value in size_settings(self._config, cores, large=large).items():
            spark.conf.set(key, value)


def _outcome(start: Future[_Running] | None) -> _Running | None:
    return start.result() if start and start.done() and start.exception() is None else None


def _end(running: _Running) -> None:
    if running.ours:
        from cdc_assets.spark.session import end_session

        with _jvm_lock:
            end_session(running.spark)
