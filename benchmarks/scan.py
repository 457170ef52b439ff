"""Prints the median seconds that a warm Spark takes to read all of each version of a Delta table.

Usage: python -m benchmarks.scan LOCATION VERSION...
"""

import json
import os
import sys
import tempfile
import time
from statistics import median

from pyspark.sql import SparkSession

from benchmarks.sources import COLUMNS
from cdc_assets.machine.jars import delta_jars

_COLD_TURNS = 3
_WARM_TURNS = 5
_HASH = f"bit_xor(xxhash64({', '.join(COLUMNS.names)}))"
# A reader's Spark, with none of the replicator's settings.
_SETTINGS = {
    "spark.master": "local[*]",
    "spark.driver.memory": "2g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def main(location: str, *versions: str) -> None:
    with tempfile.TemporaryDirectory() as warehouse:
        places = {
            "spark.driver.extraClassPath": os.pathsep.join(map(str, delta_jars())),
            "spark.sql.warehouse.dir": warehouse,
        }
        with SparkSession.builder.config(map=_SETTINGS | places).getOrCreate() as spark:
            # Both are opened off the clock: Delta caches only the newest version's snapshot.
            reader = spark.read.format("delta")
            tables = [reader.option("versionAsOf", version).load(location) for version in versions]
            seconds: list[list[float]] = [[] for _ in versions]
            for _ in range(_COLD_TURNS + _WARM_TURNS):
                for table, times in zip(tables, seconds, strict=True):
                    began = time.perf_counter()
                    table.selectExpr(_HASH).collect()
                    times.append(time.perf_counter() - began)
    print(json.dumps([median(times[_COLD_TURNS:]) for times in seconds]))


if __name__ == "__main__":
    main(*sys.argv[1:])
