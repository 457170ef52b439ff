"""The statements that write a diff, each as one commit that carries the step's number."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from cdc_assets.changes.identity import identity
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, cells_of
from cdc_assets.model.target import Diff, Replica, Step
from cdc_assets.spark.sql import quote
from cdc_assets.targets.delta.columns import DELETE_FLAG, cell_values, column_names, from_cells

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_WRITE = "spark.databricks.delta.write"


def commit(replica: Replica, diff: Diff, step: Step) -> None:
    if diff.method in ("by_key", "by_group"):
        _merge(replica, diff, step.number)
        return
    writer = from_cells(diff.rows, replica.schema).write.format("delta").mode(diff.method)
    options = {"txnAppId": replica.writer, "txnVersion": str(step.number)}
    if diff.method == "overwrite":
        options |= {"overwriteSchema": "true", "delta.enableDeletionVectors": "true"}
    elif step.kind == "reshape":
        options["mergeSchema"] = "true"
    writer.options(**options).save(replica.location)


def allow_types(spark: "SparkSession", replica: Replica, features: Collection[str]) -> None:
    """Delta gives a new table the features that its columns need, but not an existing one."""
    needed = any("timestamp_ntz" in column.type for column in replica.schema.columns)
    if needed and "timestampNtz" not in features:
        spark.sql(
            f"ALTER TABLE delta.{quote(replica.location)}"
            " SET TBLPROPERTIES ('delta.feature.timestampNtz' = 'supported')"
        )


def compact(spark: "SparkSession", location: str) -> None:
    spark.sql(f"OPTIMIZE delta.{quote(location)}")


def _merge(replica: Replica, diff: Diff, number: int) -> None:
    spark = diff.rows.sparkSession
    view = f"diff_{uuid.uuid4().hex}"
    from_cells(diff.rows, replica.schema, flagged=True).createTempView(view)
    settings = {f"{_WRITE}.txnAppId": replica.writer, f"{_WRITE}.txnVersion": str(number)}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        spark.sql(_merge_sql(replica, diff, view))
    finally:
        # These fail only if the JVM has died, of which the MERGE's own error says more.
        with suppress(Exception):
            for key in settings:
                spark.conf.unset(key)
            spark.catalog.dropTempView(view)


def _merge_sql(replica: Replica, diff: Diff, view: str) -> str:
    schema = replica.schema
    keyed = diff.method == "by_key"
    held, given = cell_values(schema, "held"), cell_values(schema, "given")
    matches = [
        f"{identity(held[name], kind)} <=> {identity(given[name], kind)}"
        for name, kind in cells_of(schema.key_columns if keyed else schema.columns).items()
    ]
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
        f"MERGE INTO delta.{quote(replica.location)} AS held USING {view} AS given"
        f" ON {' AND '.join(matches)} {matched}"
        f" WHEN NOT MATCHED AND NOT {delete} THEN INSERT ({', '.join(names)}) VALUES ({values})"
    )
