"""Spark remembers each table's log by its path, and takes the log there to only ever grow."""

from typing import TYPE_CHECKING

from cdc_assets.machine.places import Place
from cdc_assets.spark.sql import is_connect
from cdc_assets.targets.delta import jvm
from cdc_assets.targets.delta.log import Head

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_seen: dict[Place, Head | None] = {}
_cleared: set[str] = set()
"""The Connect servers that have forgotten every log at our request."""


def forget_if_replaced(spark: "SparkSession", folder: Place, now: Head | None) -> None:
    """Make Spark read the log afresh, unless it is the one that we last saw there."""
    before = _seen.get(folder)
    grown = before and now and before.table_id == now.table_id and before.version <= now.version
    server = spark.client.host if is_connect(spark) else None
    if not grown and (folder in _seen or server not in _cleared):
        jvm.forget_log(spark, folder)
        _cleared.update(filter(None, [server]))
    remember(folder, now)


def remember(folder: Place, now: Head | None) -> None:
    _seen[folder] = now
