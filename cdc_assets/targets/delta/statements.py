"""The statements that write a diff, each as one commit that carries the step's number."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from cdc_assets.changes.identity import Cells, identity
from cdc_assets.machine.places import Place
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, Column, Schema, cells_of
from cdc_assets.model.target import Diff, Replica, Step
from cdc_assets.spark.settings import AGE_LIMIT_KEY
from cdc_assets.spark.sql import is_connect, literal, quote
from cdc_assets.targets.delta import partitions
from cdc_assets.targets.delta.columns import DELETE_FLAG, Names, cell_values, from_cells
from cdc_assets.targets.delta.log import Head, head
from cdc_assets.targets.delta.snapshot import deleted_share

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_WRITE = "spark.databricks.delta.write"
_PURGE_ABOVE = 0.1
# By default each OPTIMIZE rewrites all of a clustered table until that has 100 GB.
_CUBE_KEY = "spark.databricks.delta.optimize.clustering.mergeStrategy.minCubeSize"
_CUBE_BYTES = 2**30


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
    folder: Place,
    replica: Replica,
    names: Names,
    diff: Diff,
    step: Step,
    properties: Mapping[str, str],
) -> None:
    """`properties` are for a new table, which takes only Delta's own this way."""
    if diff.method in ("by_key", "by_group"):
        _merge(folder, replica, names, diff, step.number)
        return
    writer = from_cells(diff.rows, replica.schema, names).write.format("delta").mode(diff.method)
    options = {name: value for name, value in properties.items() if name.startswith("delta.")}
    options |= {"txnAppId": replica.writer, "txnVersion": str(step.number)}
    if diff.method == "overwrite":
        options["overwriteSchema"] = "true"
        if partitioning := partitions.columns_of(replica.schema):
            writer = writer.partitionBy(*(names[column.id] for column in partitioning))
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
    set_properties(spark, folder, lacking)


def set_properties(spark: "SparkSession", folder: Place, properties: Mapping[str, str]) -> None:
    if properties:
        pairs = ", ".join(f"{literal(name)} = {literal(v)}" for name, v in properties.items())
        spark.sql(f"ALTER TABLE {table_name(folder)} SET TBLPROPERTIES ({pairs})")


def compact(spark: "SparkSession", folder: Place) -> None:
    with _setting(spark, {} if spark.conf.get(_CUBE_KEY, None) else {_CUBE_KEY: str(_CUBE_BYTES)}):
        spark.sql(f"OPTIMIZE {table_name(folder)}")


def purge(spark: "SparkSession", folder: Place) -> None:
    """OPTIMIZE leaves a file that has no other to be joined with, however much of it is deleted."""
    if (now := head(folder, None)) and deleted_share(folder, now.version) > _PURGE_ABOVE:
        spark.sql(f"REORG TABLE {table_name(folder)} APPLY (PURGE)")


def table_name(folder: Place) -> str:
    return f"delta.{quote(folder.for_spark)}"


@contextmanager
def _setting(spark: "SparkSession", settings: Mapping[str, str]) -> Iterator[None]:
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        # This fails only if the JVM has died, of which the statement's own error says more.
        with suppress(Exception):
            for key in settings:
                spark.conf.unset(key)


def _merge(folder: Place, replica: Replica, names: Names, diff: Diff, number: int) -> None:
    spark = diff.rows.sparkSession
    view = f"diff_{uuid.uuid4().hex}"
    from_cells(diff.rows, replica.schema, names, flagged=True).createTempView(view)
    settings = {f"{_WRITE}.txnAppId": replica.writer, f"{_WRITE}.txnVersion": str(number)}
    if any({".", "`"} & set(names[c.id]) for c in partitions.columns_of(replica.schema)):
        # Delta would parse the column's name.
        settings["spark.databricks.delta.merge.repartitionBeforeWrite.enabled"] = "false"
    try:
        with _setting(spark, settings):
            spark.sql(_merge_sql(folder, replica.schema, names, diff, view))
    finally:
        with suppress(Exception):
            spark.catalog.dropTempView(view)


def matching(schema: Schema, diff: Diff) -> tuple[Cells, Column | None]:
    """The cells by which a diff's row finds the table's, and the column that those have NULL."""
    if diff.method == "by_key":
        return cells_of(schema.key_columns), None
    ending = None if schema.is_unique else schema.ending
    return cells_of(schema.identity if ending else schema.columns), ending


def _merge_sql(folder: Place, schema: Schema, names: Names, diff: Diff, view: str) -> str:
    compared, ending = matching(schema, diff)
    held, given = cell_values(schema, names, "held"), cell_values(schema, names, "given")
    matches = [
        f"{identity(held[name], kind)} <=> {identity(given[name], kind)}"
        for name, kind in compared.items()
    ]
    if ending:
        matches.append(f"{held[ending.cell]} IS NULL")
    delete = f"given.{DELETE_FLAG}"
    # Spelled out, since Delta's expansion of `*` breaks on a name with a backtick.
    quoted = [*map(quote, names.values()), SEQUENCE_COLUMN, RESCUED_COLUMN]
    updates = ", ".join(f"held.{name} = given.{name}" for name in quoted)
    values = ", ".join(f"given.{name}" for name in quoted)
    if diff.method == "by_key":
        matched = f"WHEN MATCHED AND {delete} THEN DELETE WHEN MATCHED THEN UPDATE SET {updates}"
    else:
        matches.append(delete)
        matched = "WHEN MATCHED THEN DELETE"
    return (
        f"MERGE INTO {table_name(folder)} AS held USING {view} AS given"
        f" ON {' AND '.join(matches)} {matched}"
        f" WHEN NOT MATCHED AND NOT {delete} THEN INSERT ({', '.join(quoted)}) VALUES ({values})"
    )
