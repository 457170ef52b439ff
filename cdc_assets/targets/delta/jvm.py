"""What Delta and Hadoop offer only inside the JVM. Each does nothing where there is none."""

from typing import TYPE_CHECKING, Any

from cdc_assets.machine.places import Place
from cdc_assets.machine.stores import FENCE
from cdc_assets.model.errors import CdcError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_DELTA_LOG = "org.apache.spark.sql.delta.DeltaLog"


def forget_log(spark: "SparkSession", folder: Place) -> None:
    if (jvm := getattr(spark, "_jvm", None)) is not None:
        getattr(jvm, _DELTA_LOG).invalidateCache(spark._jsparkSession, _path(jvm, folder))


def checkpoint(spark: "SparkSession", folder: Place, version: int) -> None:
    if (jvm := getattr(spark, "_jvm", None)) is not None:
        session, none = spark._jsparkSession, getattr(jvm, "scala.Option").empty()
        # A DeltaLog finds its session through the thread.
        getattr(jvm, "org.apache.spark.sql.classic.SparkSession").setActiveSession(session)
        log = getattr(jvm, _DELTA_LOG).forTable(session, _path(jvm, folder))
        log.checkpoint(log.getSnapshotAt(version, none, none, False), none)


def require_fence(spark: "SparkSession", folder: Place) -> None:
    """Hadoop keeps a bucket's first settings, which in a user's own Spark may not be ours."""
    if not folder.for_spark.startswith("s3a://") or (jvm := getattr(spark, "_jvm", None)) is None:
        return
    ours = spark._jsparkSession.sessionState().newHadoopConf()
    actual = _path(jvm, folder).getFileSystem(ours).getConf()
    if not all(actual.getBoolean(key, False) for key in FENCE):
        settings = " and ".join(f"spark.hadoop.{key}=true" for key in FENCE)
        raise CdcError(
            "no_fence",
            f"This Spark writes to {folder} without conditional creates, so commits could be lost.",
            f"Start the Spark that you provide with {settings}.",
        )


def _path(jvm: Any, folder: Place) -> Any:
    return getattr(jvm, "org.apache.hadoop.fs.Path")(folder.for_spark)
