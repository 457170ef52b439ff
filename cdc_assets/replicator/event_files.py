"""Writes a file of events, and says what the state store must know of it."""

import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.events import DELETE, INSERT, UPDATE
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema
from cdc_assets.staging.files import FORMAT, Staging, count_rescued
from cdc_assets.state.records import StagedFile


def write_events(
    staging: Staging, table_id: str, events: pa.Table, schema: Schema, *, cascades: bool
) -> StagedFile:
    """The events are numbered, and all of one batch and one version of the schema."""
    path = staging.event_path(table_id, events["_batch_id"][0].as_py())
    staging.write(path, [events])
    # A cascade's operation and values are its parent's, and say nothing of this table's rows.
    own = events.slice(0, 0) if cascades else events
    counts = {
        entry["values"]: entry["counts"] for entry in pc.value_counts(own["_operation"]).to_pylist()
    }
    has_left_out = "_left_out" in own.column_names
    return StagedFile(
        table_id=table_id,
        path=path,
        format=FORMAT,
        first_sequence=pc.min(events[SEQUENCE_COLUMN]).as_py(),
        last_sequence=pc.max(events[SEQUENCE_COLUMN]).as_py(),
        schema_version=events["_schema_version"][0].as_py(),
        size=events.nbytes,
        inserts=counts.get(INSERT, 0),
        updates=counts.get(UPDATE, 0),
        deletes=counts.get(DELETE, 0),
        left_out=len(own) - own["_left_out"].null_count if has_left_out else 0,
        rescued=count_rescued(own, schema),
        first_commit_time=pc.min(events["_commit_time"]).value / 1e6,
        cascades=len(events) - len(own),
    )
