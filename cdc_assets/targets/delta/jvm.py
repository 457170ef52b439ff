"""What Delta and Hadoop offer only inside the JVM, which Spark Connect hides."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cdc_assets.machine.places import Place
from cdc_assets.model.errors import CdcError
from cdc_assets.spark.fence import fence_remedy, is_fenced
from cdc_assets.spark.sql import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_DELTA_LOG = "org.apache.spark.sql.delta.DeltaLog"


def forget_log(spark: "SparkSession", folder: Place) -> None:
    if (jvm := getattr(spark, "_jvm", None)) is not None:
        getattr(jvm, _DELTA_LOG).invalidateCache(spark._jsparkSession, _path(jvm, folder))
    elif is_connect(spark):
        # SQL can only have every log forgotten. Over VALUES, it is the driver that makes the call.
        # A server that forbids it is left with Delta's own check for a table that was replaced.
        with suppress(Exception):
            spark.sql(f"SELECT reflect('{_DELTA_LOG}', 'clearCache') FROM VALUES (1)").collect()


def checkpoint(spark: "SparkSession", folder: Place, version: int) -> None:
    """Does nothing under Connect, where the log is kept from Delta's own last checkpoint on."""
    if (jvm := getattr(spark, "_jvm", None)) is not None:
        session, none = spark._jsparkSession, getattr(jvm, "scala.Option").empty()
        # A DeltaLog finds its session through the thread.
        getattr(jvm, "org.apache.spark.sql.classic.SparkSession").setActiveSession(session)
        log = getattr(jvm, _DELTA_LOG).forTable(session, _path(jvm, folder))
        log.checkpoint(log.getSnapshotAt(version, none, none, False), none)


def require_fence(spark: "SparkSession", folder: Place) -> None:
    if folder.for_spark.startswith("s3a://") and not is_fenced(spark):
        raise CdcError(
            "no_fence",
            f"This Spark writes to {folder} without conditional creates, so commits could be lost.",
            fence_remedy(),
        )


def _path(jvm: Any, folder: Place) -> Any:
    return getattr(jvm, "org.apache.hadoop.fs.Path")(folder.for_spark)
