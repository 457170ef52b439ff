"""Starts and ends the JVM, of which a Python process has at most one."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from cdc_assets.machine.java import find_java
from cdc_assets.model.config import SparkConfig
from cdc_assets.model.errors import CdcError
from cdc_assets.spark.failures import cause_of
from cdc_assets.spark.settings import (
    CATALOG_KEY,
    DELTA_CATALOG,
    DELTA_EXTENSION,
    is_local,
    spark_settings,
)

# These go on a command line, which every user of the machine can read. The rest may be secret.
_LAUNCHER_KEYS = (
    "spark.master",
    "spark.driver.memory",
    "spark.driver.extraClassPath",
    "spark.driver.extraLibraryPath",
    "spark.driver.defaultJavaOptions",
    "spark.driver.extraJavaOptions",
    "spark.jars",
    "spark.jars.packages",
    "spark.jars.excludes",
    "spark.jars.repositories",
    "spark.jars.ivy",
    "spark.jars.ivySettings",
)
_EXIT_SECONDS = 10
CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"

jvm_lock = threading.RLock()
"""PySpark keeps its JVM in class attributes, which all engines of a process share."""


def start_session(config: SparkConfig, log: Path | None, urls: Sequence[str] = ()) -> SparkSession:
    """The JVM watches a pipe from this process, so it ends with us however we end."""
    settings = spark_settings(config, urls)
    # Spark would make this folder, which stays empty, in the current one.
    scratch = log.parent if log else Path(tempfile.gettempdir())
    settings.setdefault("spark.sql.warehouse.dir", str(scratch / "spark-warehouse"))
    os.environ["JAVA_HOME"] = str(find_java())
    os.environ.pop(CONNECT_MODE, None)
    if settings.get("spark.driver.bindAddress") == "127.0.0.1":
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if is_local(settings["spark.master"]):
        os.environ["PYSPARK_PYTHON"] = sys.executable
    else:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Spark's scripts would look for their own folder with whichever Python is on PATH.
    os.environ.setdefault("PYSPARK_DRIVER_PYTHON", sys.executable)
    silence()
    try:
        if SparkContext._gateway is None:
            SparkContext._ensure_initialized(gateway=_launch(settings, log))
        return SparkSession(SparkContext(conf=SparkConf().setAll(list(settings.items()))))
    except Exception as error:
        cause = cause_of(error)
        end_session(None)
        raise CdcError(
            "spark_start",
            f"Spark did not start: {cause}",
            f"Check the `spark` section of the configuration, and {log or 'the output above'}.",
        ) from error


def silence() -> None:
    """PySpark would print each error that it also raises."""
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True
    logging.getLogger("py4j").setLevel(logging.CRITICAL)


def _launch(settings: dict[str, str], log: Path | None) -> Any:
    conf = SparkConf(loadDefaults=False)
    conf.setAll([(key, settings[key]) for key in _LAUNCHER_KEYS if key in settings])
    with ExitStack() as stack:
        streams = {}
        if log is not None:
            log.parent.mkdir(parents=True, exist_ok=True)
            output = stack.enter_context(log.open("ab"))
            streams = {"stdout": output, "stderr": output}
        return launch_gateway(conf, popen_kwargs=streams)  # type: ignore[no-untyped-call]


def running_session() -> SparkSession | None:
    """A session of the Spark that something else in this process has started, if any."""
    if CONNECT_MODE in os.environ:
        with suppress(Exception):
            return SparkSession.active()
    if SparkContext._active_spark_context is None:
        return None
    spark = SparkSession.builder.getOrCreate()
    return spark if is_alive(spark) else None


def is_alive(spark: SparkSession) -> bool:
    try:
        return not spark.sparkContext._jsc.sc().isStopped()
    except Exception:
        return False


def end_session(spark: SparkSession | None) -> None:
    """End the JVM too, and leave PySpark ready to start another."""
    gateway = SparkContext._gateway
    if spark is not None:
        with suppress(Exception):
            spark.stop()
    SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
    SparkSession._instantiatedSession = SparkSession._activeSession = None
    if gateway is None or gateway.proc is None:
        return
    gateway.shutdown()
    gateway.proc.stdin.close()
    try:
        gateway.proc.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()
        gateway.proc.wait()


def require_delta(spark: SparkSession) -> None:
    extensions = spark.conf.get("spark.sql.extensions", None) or ""
    if DELTA_EXTENSION not in extensions or spark.conf.get(CATALOG_KEY, None) != DELTA_CATALOG:
        raise CdcError(
            "no_delta",
            "The Spark session that was provided is not set up for Delta Lake.",
            f"Give it Delta's jars, spark.sql.extensions={DELTA_EXTENSION} "
            f"and {CATALOG_KEY}={DELTA_CATALOG}.",
        )
