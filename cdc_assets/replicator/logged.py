"""Every event of a merge step, also those that a later truncate has wiped out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, reduce

from pyspark.sql import DataFrame, SparkSession

from cdc_assets.changes.diff import Traits
from cdc_assets.changes.identity import touched
from cdc_assets.changes.shaped import whole_events
from cdc_assets.changes.versions import COMMIT_COLUMNS
from cdc_assets.model.events import EVENT_COLUMNS
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema
from cdc_assets.model.target import Step
from cdc_assets.replicator.cascades import all_events
from cdc_assets.replicator.frames import Staged, locate
from cdc_assets.replicator.steps import Steps
from cdc_assets.replicator.stored import stored_rows
from cdc_assets.spark.sql import read_parquet
from cdc_assets.state.records import ReplicaRecord


def logged_events(
    steps: Steps, spark: SparkSession, record: ReplicaRecord, step: Step
) -> DataFrame:
    """In the step's schema, with cascades derived, left-out values filled and `where` applied."""
    schema = steps.replicator.schema(record.table_id, step.schema_version)
    stretches = Staged.stretches(steps.replicator, record.table_id, step.after, step.through)
    base = touched_rows(spark, record, stretches, schema)
    events, traits = events_of(spark, stretches, schema, base)
    return whole_events(events, schema, traits, base)


def events_of(
    spark: SparkSession, stretches: list[Staged], schema: Schema, base: Callable[[], DataFrame]
) -> tuple[DataFrame, Traits]:
    """As `all_events`, of them all, each with an `_event` of its own."""
    found = [all_events(spark, stretch, schema, base) for stretch in stretches]
    frames = (_dated(spark, rows, each) for (rows, _), each in zip(found, stretches, strict=True))
    # The derived events of each stretch count from the same number.
    apart = (
        rows.withColumn("_event", rows["_event"] * len(found) + n) for n, rows in enumerate(frames)
    )
    traits = replace(
        found[-1][1],
        inserts_only=all(each.inserts_only for _, each in found),
        left_out=any(each.left_out for _, each in found),
    )
    return reduce(lambda one, other: one.unionByName(other), apart), traits


def _dated(spark: SparkSession, events: DataFrame, staged: Staged) -> DataFrame:
    """With `_event`. A derived event belongs to the commit of its cascade."""
    if "_event" not in events.columns:
        return events.selectExpr("*", f"{SEQUENCE_COLUMN} AS _event")
    columns = {name: EVENT_COLUMNS[name] for name in (SEQUENCE_COLUMN, *COMMIT_COLUMNS)}
    commits = read_parquet(spark, locate(staged.replicator, staged.cascades), columns).distinct()
    derived = events.where("_event < 0").drop(*COMMIT_COLUMNS).join(commits, SEQUENCE_COLUMN)
    return events.where("_event > 0").unionByName(derived)


def touched_rows(
    spark: SparkSession, record: ReplicaRecord, stretches: list[Staged], schema: Schema
) -> Callable[[], DataFrame]:
    """Gives the replica's rows, or at least those that the events can touch."""
    [first, *later], version = stretches, record.version
    assert version is not None

    @cache
    def rows() -> DataFrame:
        is_bounded = not (later or first.cascades)
        among = touched(first.events(spark, schema), schema) if is_bounded else None
        return stored_rows(
            first.replicator, spark, first.replicator.replica(record), version, among
        )

    return rows
