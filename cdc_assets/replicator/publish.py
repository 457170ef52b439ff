"""Makes a finished copy visible, in one step."""

from cdc_assets.changes.compare import reconcile
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.target import Diff, Step
from cdc_assets.replicator.apply import stored_alike
from cdc_assets.replicator.copied import copied_rows, point_of
from cdc_assets.replicator.frames import LARGE_BYTES, Staged
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.steps import Prepared, Steps
from cdc_assets.spark.engine import Engine
from cdc_assets.state.records import Chunk, Copy, TableRecord


def outdated(replicator: Replicator, copy: Copy, table: TableRecord) -> bool:
    """Whether something has happened to the table that the copy cannot be brought through."""
    if not table.flowing or table.last_doubt > copy.after:
        return True
    # Any of the names that the chunks asked for may have meant something else by then.
    if not copy.watermark.exact and replicator.store.altered_since(table.table_id, copy.after):
        return True
    copied_in = replicator.store.schema(table.table_id, copy.schema_version)
    now = replicator.store.schema(table.table_id, table.schema_version)
    # The snapshot may hold values in a column that the chunks did not ask for, or had no room for.
    return not now.cells.items() <= copied_in.cells.items()


def publish(steps: Steps, engine: Engine, copy: Copy, chunks: list[Chunk]) -> None:
    """Capture must have staged every commit that any of the chunks could see."""
    replicator, table_id = steps.replicator, copy.table_id
    audit = steps.audit(table_id)
    if replicator.store.copy(table_id) is None:
        # It had landed just before a crash, and the audit has finished it.
        return
    view = replicator.store.view()
    table, record, through = view.tables[table_id], audit.record, view.replicator.last_sequence
    if outdated(replicator, copy, table):
        raise InDoubtError("changed_during_copy", f"{table.full_name} was altered during its copy.")
    schema = replicator.store.schema(table_id, table.schema_version)
    staged = Staged.between(replicator, table_id, copy.after, through, point_of(copy, chunks))
    size = staged.size + sum(chunk.size for chunk in chunks)
    with engine.borrow("copy", large=size > LARGE_BYTES) as spark:
        diff = Diff(copied_rows(spark, copy, chunks, staged, schema), "overwrite")
        # Differences are right only against a replica that nobody else has written or may yet.
        if record.version is not None and not record.doubt and not audit.open_steps:
            replica = replicator.replica(record)
            if stored_alike(steps, replica.schema, schema):
                held = replicator.target.read(spark, replica, record.version)
                diff = reconcile(diff.rows, held, schema)
        step = Step(audit.next_number, "copy", copy.after, through, table.schema_version)
        rescued = staged.rescued + sum(chunk.rescued for chunk in chunks)
        steps.ledger.begin_step(table_id, step, rescued, copy.id)
        steps.commit(Prepared(record, step, diff))
