"""Whether a Spark commits to S3 with conditional creates."""

from typing import TYPE_CHECKING

from cdc_assets.machine.log_store import LOG_STORE, LOG_STORE_KEY, log_store_jar
from cdc_assets.model.errors import CdcError
from cdc_assets.spark.sql import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def is_fenced(spark: "SparkSession") -> bool:
    """A Spark that someone else started has Delta's own log store, unless they chose another."""
    # Delta reads the JVM's setting, and not a session's.
    if is_connect(spark):
        from cdc_assets.spark.connect import server_setting

        chosen = server_setting(spark, LOG_STORE_KEY)
    else:
        chosen = spark.sparkContext.getConf().get(LOG_STORE_KEY, None)
    return bool(chosen and not chosen.endswith("S3SingleDriverLogStore"))


def fence_remedy() -> str:
    try:
        jar = str(log_store_jar())
    except CdcError:
        jar = "our log store's jar, which this message names once Java 17 is installed here,"
    return f"Start it with {jar} on its class path, and {LOG_STORE_KEY}={LOG_STORE}."
