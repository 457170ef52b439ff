"""Whether a Spark commits to S3 with conditional creates."""

from typing import TYPE_CHECKING

from cdc_assets.machine.log_store import LOG_STORE, LOG_STORE_KEY, log_store_jar
from cdc_assets.spark.sql import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def is_fenced(spark: "SparkSession") -> bool:
    """A Spark that someone else started has Delta's own log store, unless they chose another."""
    # Delta reads the JVM's setting. A Connect session shows that, and we never set it there.
    settings = spark.conf if is_connect(spark) else spark.sparkContext.getConf()
    chosen = settings.get(LOG_STORE_KEY, None)
    return bool(chosen and not chosen.endswith("S3SingleDriverLogStore"))


def fence_remedy() -> str:
    return f"Start it with {log_store_jar()} on its class path, and {LOG_STORE_KEY}={LOG_STORE}."
