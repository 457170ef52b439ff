"""Before a copy lands on a replica that shows every change, the staged ones are written to it.

A copy would reduce them to their outcome.
"""

import threading
from dataclasses import replace

from sqlalchemy import func, select

from cdc_assets.changes.filters import BAD_WHERE
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.forwarding import Forwarding
from cdc_assets.replicator.apply import prepare
from cdc_assets.replicator.bad_values import BAD_VALUE
from cdc_assets.replicator.forwarding import forward
from cdc_assets.replicator.retries import as_cdc_error
from cdc_assets.replicator.steps import Steps
from cdc_assets.spark.engine import Engine
from cdc_assets.state import tables as t
from cdc_assets.state.records import TableRecord, View
from cdc_assets.state.store import Store


def catch_up(
    steps: Steps, engine: Engine, view: View, table: TableRecord, stopping: threading.Event
) -> bool:
    """As far as they can be trusted. Returns whether it has tried to.

    What keeps it from that, the copy is there to mend.
    """
    record, through = view.replicas[table.table_id], view.replicator.last_sequence
    if record.version is None or record.doubt or not view.is_behind(table):
        return False
    is_log = isinstance(steps.replicator.target, Forwarding)
    if not (is_log or steps.replicator.replica(record).schema.ending):
        return False
    try:
        if in_doubt := view.needs_copy(table):
            through = _before_doubt(steps.store, table.table_id, record.copied_after)
            files, _ = steps.store.staged(table.table_id, record.latest_applied, through)
            versions = [record.schema_version, *(file.schema_version for file in files)]
            table = replace(table, schema_version=max(versions))
        if is_log:
            forward(steps, engine, table, through, stopping)
            return True
        with engine.borrow("copy", steps.store.target) as spark:
            if prepared := prepare(steps, spark, table, through):
                steps.commit(prepared) if in_doubt else steps.publish(prepared)
    except Exception as cause:
        error = as_cdc_error(cause)
        if not isinstance(error, InDoubtError) and error.problem.code not in (BAD_VALUE, BAD_WHERE):
            raise
    return True


def _before_doubt(store: Store, table_id: str, after: int) -> int:
    """The end of the batch before that of the table's first doubt past `after`."""
    events, batches = t.table_events.c, t.batches.c
    doubt = select(func.min(events.sequence)).where(
        *store.ours(t.table_events, table_id=table_id, kind="doubt"), events.sequence > after
    )
    query = select(func.max(batches.last_sequence)).where(
        *store.ours(t.batches), batches.last_sequence < doubt.scalar_subquery()
    )
    with store.database.read() as connection:
        return int(connection.scalar(query) or 0)
