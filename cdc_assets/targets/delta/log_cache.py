"""Spark remembers each table's log by its path, and takes the log there to only ever grow."""

from typing import TYPE_CHECKING

from cdc_assets.machine.places import Place
from cdc_assets.targets.delta import jvm
from cdc_assets.targets.delta.log import Head

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_seen: dict[Place, Head] = {}


def forget_if_replaced(spark: "SparkSession", folder: Place, now: Head | None) -> None:
    """Make Spark read the log afresh, unless it is the one that we last saw there."""
    before = _seen.get(folder)
    grown = before and now and before.table_id == now.table_id and before.version <= now.version
    if not grown:
        jvm.forget_log(spark, folder)
    remember(folder, now)


def remember(folder: Place, now: Head | None) -> None:
    if now is None:
        _seen.pop(folder, None)
    else:
        _seen[folder] = now
