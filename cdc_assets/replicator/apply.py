"""Brings one replica to a sequence number: first to the newest schema, then through its events."""

import threading
from dataclasses import replace
from functools import cache

from pyspark.sql import DataFrame, SparkSession

from cdc_assets.changes.conform import conform
from cdc_assets.changes.diff import diff
from cdc_assets.changes.identity import touched
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Diff, Step
from cdc_assets.replicator.cascades import all_events
from cdc_assets.replicator.direct import Changes, unless_unsuited
from cdc_assets.replicator.frames import Staged, no_rows
from cdc_assets.replicator.steps import Prepared, Steps
from cdc_assets.replicator.stored import stored_rows
from cdc_assets.state.records import ReplicaRecord, TableRecord


def prepare(steps: Steps, spark: SparkSession, table: TableRecord, through: int) -> Prepared | None:
    """The merge that takes the replica to `through`, if one is due. Steps before it are written."""
    while due := _next_step(steps, table, through):
        record, step = due
        build = _reshaped if step.kind == "reshape" else _merged
        prepared = Prepared(record, step, build(steps, spark, record, step))
        if step.kind == "merge" and step.through >= through:
            return prepared
        steps.commit(prepared)
    return None


def apply_directly(
    steps: Steps, table: TableRecord, through: int, stopping: threading.Event
) -> bool:
    """Write the steps that need no Spark. Returns whether that was all of them."""
    with unless_unsuited(table.full_name):
        while due := _next_step(steps, table, through):
            record, step = due
            if step.kind != "merge":
                return False
            staged = Staged.between(steps.replicator, table.table_id, step.after, step.through)
            steps.commit_parts(record, step, Changes(staged, step.schema_version, stopping).parts())
            if step.through >= through:
                break
        return True
    return False


def _next_step(steps: Steps, table: TableRecord, through: int) -> tuple[ReplicaRecord, Step] | None:
    audit = steps.audit(table.table_id)
    record, applied = audit.record, audit.record.latest_applied
    if record.doubt:
        return None
    if any(step.kind in ("copy", "rewind") for step in audit.open_steps):
        raise InDoubtError("step_cut_short", "A copy or a rewind of it was cut short.")
    if audit.open_steps:
        # A number stands for one range for ever, so whoever lands it writes the same.
        return record, audit.open_steps[0]
    if record.schema_version < table.schema_version:
        step, rescued = (
            Step(audit.next_number, "reshape", applied, applied, table.schema_version),
            0,
        )
    elif staged := Staged.between(steps.replicator, table.table_id, applied, through):
        step = Step(audit.next_number, "merge", applied, through, record.schema_version)
        rescued = staged.rescued
    else:
        return None
    steps.ledger.begin_step(table.table_id, step, rescued, None)
    return record, step


def _merged(steps: Steps, spark: SparkSession, record: ReplicaRecord, step: Step) -> Diff:
    schema = steps.store.schema(record.table_id, step.schema_version)
    staged = Staged.between(steps.replicator, record.table_id, step.after, step.through)

    @cache
    def base() -> DataFrame:
        # A cascade may reach any row.
        among = None if staged.cascades else touched(staged.events(spark, schema), schema)
        return _held(steps, spark, record, among)

    events, traits = all_events(spark, staged, schema, base)
    return diff(events, schema, replace(traits, partial=not record.copies), base)


def _reshaped(steps: Steps, spark: SparkSession, record: ReplicaRecord, step: Step) -> Diff:
    old = steps.store.schema(record.table_id, record.schema_version).stored
    new = steps.store.schema(record.table_id, step.schema_version).stored
    # Old rows read as NULL in a column that their files lack, so such a column needs no rewrite.
    filled = tuple(column for column in new.columns if column.id in old.ids or column.fill)
    if stored_alike(steps, old, replace(new, columns=filled)):
        return Diff(no_rows(spark, new), "append")
    return Diff(conform(_held(steps, spark, record), old, new), "overwrite")


def stored_alike(steps: Steps, old: Schema, new: Schema) -> bool:
    """Whether a replica in the one schema is, as it stands, a replica in the other."""
    target = steps.replicator.target
    is_named_alike = target.column_names(old) == target.column_names(new)
    return old.cells == new.cells and is_named_alike and target.layout(old) == target.layout(new)


def _held(
    steps: Steps, spark: SparkSession, record: ReplicaRecord, among: DataFrame | None = None
) -> DataFrame:
    assert record.version is not None
    replica = steps.replicator.replica(record)
    return stored_rows(steps.replicator, spark, replica, record.version, among)
