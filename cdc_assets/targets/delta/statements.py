"""The statements that write a diff, each as one commit that carries the step's number."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from cdc_assets.changes.identity import identity
from cdc_assets.machine.places import Place
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, Schema, cells_of
from cdc_assets.model.target import Diff, Replica, Step
from cdc_assets.spark.settings import AGE_LIMIT_KEY
from cdc_assets.spark.sql import is_connect, literal, quote
from cdc_assets.targets.delta.columns import DELETE_FLAG, cell_values, column_names, from_cells
from cdc_assets.targets.delta.log import Head, head
from cdc_assets.targets.delta.snapshot import deleted_share

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_WRITE = "spark.databricks.delta.write"
_PURGE_ABOVE = 0.1


def read(spark: "SparkSession", folder: Place, version: int) -> "DataFrame":
    reader = spark.read.format("delta").option("versionAsOf", version)
    if (theirs := spark.conf.get(AGE_LIMIT_KEY, None)) == "false":
        return reader.load(folder.for_spark)
    # A user's own session, which is left as it was.
    spark.conf.set(AGE_LIMIT_KEY, "false")
    if is_connect(spark):
        # But a Connect server resolves the table anew at each action, so it keeps the setting.
        return reader.load(folder.for_spark)
    try:
        return reader.load(folder.for_spark)
    finally:
        spark.conf.unset(AGE_LIMIT_KEY) if theirs is None else spark.conf.set(AGE_LIMIT_KEY, theirs)


def commit(
    folder: Place, replica: Replica, diff: Diff, step: Step, properties: Mapping[str, str]
) -> None:
    """`properties` are for a new table, which takes only Delta's own this way."""
    if diff.method in ("by_key", "by_group"):
        _merge(folder, replica, diff, step.number)
        return
    writer = from_cells(diff.rows, replica.schema).write.format("delta").mode(diff.method)
    options = {name: value for name, value in properties.items() if name.startswith("delta.")}
    options |= {"txnAppId": replica.writer, "txnVersion": str(step.number)}
    if diff.method == "overwrite":
        options["overwriteSchema"] = "true"
    elif step.kind == "reshape":
        options["mergeSchema"] = "true"
    writer.options(**options).save(folder.for_spark)


def configure(
    spark: "SparkSession", folder: Place, held: Head, properties: Mapping[str, str], schema: Schema
) -> None:
    """Give the table the properties that it lacks, in a commit that changes no row."""
    lacking = {name: v for name, v in properties.items() if held.properties.get(name) != v}
    # Delta gives a new table the features that its columns need, but not an existing one.
    needed = any("timestamp_ntz" in column.type for column in schema.columns)
    if needed and "timestampNtz" not in held.features:
        lacking["delta.feature.timestampNtz"] = "supported"
    if lacking:
        pairs = ", ".join(f"{literal(name)} = {literal(value)}" for name, value in lacking.items())
        spark.sql(f"ALTER TABLE {_name(folder)} SET TBLPROPERTIES ({pairs})")


def compact(spark: "SparkSession", folder: Place) -> None:
    spark.sql(f"OPTIMIZE {_name(folder)}")


def purge(spark: "SparkSession", folder: Place) -> None:
    """OPTIMIZE leaves a file that has no other to be joined with, however much of it is deleted."""
    if (now := head(folder, None)) and deleted_share(folder, now.version) > _PURGE_ABOVE:
        spark.sql(f"REORG TABLE {_name(folder)} APPLY (PURGE)")


def _name(folder: Place) -> str:
    return f"delta.{quote(folder.for_spark)}"


def _merge(folder: Place, replica: Replica, diff: Diff, number: int) -> None:
    spark = diff.rows.sparkSession
    view = f"diff_{uuid.uuid4().hex}"
    from_cells(diff.rows, replica.schema, flagged=True).createTempView(view)
    settings = {f"{_WRITE}.txnAppId": replica.writer, f"{_WRITE}.txnVersion": str(number)}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        spark.sql(_merge_sql(folder, replica, diff, view))
    finally:
        # These fail only if the JVM has died, of which the MERGE's own error says more.
        with suppress(Exception):
            for key in settings:
                spark.conf.unset(key)
            spark.catalog.dropTempView(view)


def _merge_sql(folder: Place, replica: Replica, diff: Diff, view: str) -> str:
    schema = replica.schema
    keyed = diff.method == "by_key"
    ending = None if keyed or schema.is_unique else schema.ending
    compared = schema.key_columns if keyed else schema.identity if ending else schema.columns
    held, given = cell_values(schema, "held"), cell_values(schema, "given")
    matches = [
        f"{identity(held[name], kind)} <=> {identity(given[name], kind)}"
        for name, kind in cells_of(compared).items()
    ]
    if ending:
        matches.append(f"{held[ending.cell]} IS NULL")
    delete = f"given.{DELETE_FLAG}"
    # Spelled out, since Delta's expansion of `*` breaks on a name with a backtick.
    names = [*map(quote, column_names(schema).values()), SEQUENCE_COLUMN, RESCUED_COLUMN]
    updates = ", ".join(f"held.{name} = given.{name}" for name in names)
    values = ", ".join(f"given.{name}" for name in names)
    if keyed:
        matched = f"WHEN MATCHED AND {delete} THEN DELETE WHEN MATCHED THEN UPDATE SET {updates}"
    else:
        matches.append(delete)
        matched = "WHEN MATCHED THEN DELETE"
    return (
        f"MERGE INTO {_name(folder)} AS held USING {view} AS given"
        f" ON {' AND '.join(matches)} {matched}"
        f" WHEN NOT MATCHED AND NOT {delete} THEN INSERT ({', '.join(names)}) VALUES ({values})"
    )
