"""The peers' Spark programs. Run as a script, on a JSON file that describes the job."""

import json
import signal
import sys
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame, Observation, SparkSession, Window
from pyspark.sql import functions as f

# A hash join spares MERGE the sorting of the table, but cannot spill.
_HASH_JOIN_ROWS = 1_000_000


def copy(spark: SparkSession, job: dict[str, Any]) -> None:
    rows = spark.read.format("jdbc").options(**job["reader"]).load()
    rows.write.format("delta").save(job["location"])


def stream(spark: SparkSession, job: dict[str, Any]) -> None:
    replica = Replica(spark, job["location"], job["key"], dict(job["columns"]))
    messages = spark.readStream.format("kafka").options(**job["reader"]).load()
    writer = messages.select("offset", f.col("value").cast("string")).writeStream
    query = writer.foreachBatch(replica.apply).option("checkpointLocation", "checkpoint").start()
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    while not signals:
        query.awaitTermination(1)
    # A batch that is cut short would be applied again at the next start.
    query.processAllAvailable()
    query.stop()


class Replica:
    def __init__(self, spark: SparkSession, location: str, key: str, types: dict[str, str]) -> None:
        self._location, self._key, self._types = location, key, types
        # Only a table that this run made is sure to hold none of the snapshot's rows.
        self._in_snapshot = not Path(location, "_delta_log").exists()
        table = f"delta.{_quoted(location)}"
        if self._in_snapshot:
            columns = ", ".join(f"{_quoted(name)} {kind}" for name, kind in types.items())
            spark.sql(f"CREATE TABLE {table} ({columns}) USING delta")
        self._merge = f"""
            MERGE INTO {table} t USING changes s ON t.{_quoted(key)} = s.{_quoted(key)}
            WHEN MATCHED AND s.__op = 'd' THEN DELETE
            WHEN MATCHED THEN UPDATE SET *
            WHEN NOT MATCHED AND s.__op <> 'd' THEN INSERT *
        """

    def apply(self, messages: DataFrame, number: int) -> None:
        if self._in_snapshot:
            # The snapshot's reads come before every change, and hold each key once.
            is_read = f.col("value").contains('"__op":"r"')
            seen = Observation()
            reads = messages.observe(seen, f.count_if(~is_read).alias("changes")).where(is_read)
            rows = self._parsed(reads).drop("offset", "__op")
            rows.write.format("delta").mode("append").save(self._location)
            if not seen.get["changes"]:
                return
            self._in_snapshot = False
            messages = messages.where(~is_read)
        self._merge_last_changes(self._parsed(messages))

    def _merge_last_changes(self, changes: DataFrame) -> None:
        age = f.row_number().over(Window.partitionBy(self._key).orderBy(f.desc("offset")))
        last = changes.withColumn("__age", age).where("__age = 1").drop("__age", "offset")
        # MERGE reads its source twice, and refuses a persisted one unless it may copy it again.
        last = last.localCheckpoint(eager=False)
        if count := last.count():
            join = "shuffle_hash" if count <= _HASH_JOIN_ROWS else "merge"
            last.hint(join).createOrReplaceTempView("changes")
            last.sparkSession.sql(self._merge)

    def _parsed(self, messages: DataFrame) -> DataFrame:
        fields = [f"{_quoted(name)} {_json_type(kind)}" for name, kind in self._types.items()]
        row = f.from_json("value", ", ".join([*fields, "__op string"]), {"mode": "FAILFAST"})
        values = [_value(f.col("row")[n], kind).alias(n) for n, kind in self._types.items()]
        return messages.select("offset", row.alias("row")).select("offset", "row.__op", *values)


def _json_type(kind: str) -> str:
    """Debezium writes a date as a count of days, and decimals and instants as text."""
    if kind == "date":
        return "int"
    return "string" if kind.startswith(("decimal", "timestamp")) else kind


def _value(field: Column, kind: str) -> Column:
    return f.date_from_unix_date(field) if kind == "date" else field.cast(kind)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def main(description: Path) -> None:
    job = json.loads(description.read_text())
    spark = SparkSession.builder.config(map=job["settings"]).getOrCreate()
    {"copy": copy, "stream": stream}[job["program"]](spark, job)
    spark.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
