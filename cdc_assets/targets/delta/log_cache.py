"""Spark remembers each table's log by its path, and takes the log there to only ever grow."""

from pathlib import Path
from typing import TYPE_CHECKING

from cdc_assets.targets.delta.log import Head

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_seen: dict[Path, Head] = {}


def forget_if_replaced(spark: "SparkSession", folder: Path, now: Head | None) -> None:
    """Make Spark read the log afresh, unless it is the one that we last saw there."""
    before = _seen.get(folder)
    grown = before and now and before.table_id == now.table_id and before.version <= now.version
    if not grown and (jvm := getattr(spark, "_jvm", None)) is not None:
        path = getattr(jvm, "org.apache.hadoop.fs.Path")(str(folder))
        delta_log = getattr(jvm, "org.apache.spark.sql.delta.DeltaLog")
        delta_log.invalidateCache(spark._jsparkSession, path)
    remember(folder, now)


def remember(folder: Path, now: Head | None) -> None:
    if now is None:
        _seen.pop(folder, None)
    else:
        _seen[folder] = now
