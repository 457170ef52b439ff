"""Stages one batch: numbers its events, writes its files and commits them with the offset."""

import time
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.events import (
    DELETE,
    INSERT,
    UPDATE,
    BatchEnd,
    Cascades,
    Described,
    Gone,
    Offset,
    Rows,
    Truncated,
)
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema
from cdc_assets.model.source import Log
from cdc_assets.replicator.project import Replicator
from cdc_assets.staging.files import FORMAT, count_rescued
from cdc_assets.state.batch_commit import Batch, commit_batch
from cdc_assets.state.lease import Lease
from cdc_assets.state.records import EventKind, StagedFile, TableEvent

# How stale `read_through` may grow before a batch that holds nothing else is worth a commit.
_IDLE_COMMIT_SECONDS = 5.0


def stage_batch(
    replicator: Replicator,
    lease: Lease,
    log: Log,
    goal: Callable[[], Offset | None],
    on_rows: Callable[[], None],
) -> BatchEnd:
    """`on_rows` is called as rows arrive, so that Spark can start while the rest is read."""
    builder = _Builder(replicator)
    for event in log.read(replicator.config.batch, goal):
        match event:
            case Rows() | Cascades():
                on_rows()
                builder.write(event)
            case Described():
                builder.describe(event)
            case Truncated():
                builder.truncate(event)
            case Gone():
                builder.remove(event)
            case BatchEnd():
                end = builder.serve_requests(event)
    if builder.is_news(end):
        commit_batch(lease, builder.batch, end)
    # From here on staging holds the only copy of these changes.
    log.acknowledge(end.offset)
    return end


def remove_uncommitted(replicator: Replicator, lease: Lease) -> None:
    """Remove the files of a batch that was cut short."""
    files = replicator.staging.batch_files(replicator.store.view().replicator.last_batch + 1)
    # Listed before this check, so none of them can be a successor's.
    if lease.is_ours():
        for file in files:
            file.unlink(missing_ok=True)


class _Builder:
    def __init__(self, replicator: Replicator) -> None:
        self.store = replicator.store
        self.staging = replicator.staging
        view = self.store.view()
        self.before = view.replicator
        self.batch = Batch(self.before.last_batch + 1, self.before.last_sequence)
        self.versions = {id_: table.schema_version for id_, table in view.tables.items()}
        self.names = {id_: (table.schema_name, table.name) for id_, table in view.tables.items()}

    def write(self, rows: Rows | Cascades) -> None:
        events, version = rows.events, self.versions[rows.table_id]
        numbers = pc.add(events[SEQUENCE_COLUMN], self.batch.after + 1)
        events = (
            events.drop_columns(SEQUENCE_COLUMN)
            .add_column(0, "_batch_id", pa.repeat(self.batch.id, len(events)))
            .add_column(1, SEQUENCE_COLUMN, numbers)
            .add_column(2, "_schema_version", pa.repeat(pa.scalar(version, "int32"), len(events)))
        )
        path = self.staging.event_path(rows.table_id, self.batch.id)
        self.staging.write(path, [events])
        # A cascade's operation and values are its parent's, and say nothing of this table's rows.
        own = events if isinstance(rows, Rows) else events.slice(0, 0)
        counts = {
            entry["values"]: entry["counts"]
            for entry in pc.value_counts(own["_operation"]).to_pylist()
        }
        has_left_out = "_left_out" in own.column_names
        self.batch.files.append(
            StagedFile(
                table_id=rows.table_id,
                path=path,
                format=FORMAT,
                first_sequence=pc.min(numbers).as_py(),
                last_sequence=pc.max(numbers).as_py(),
                schema_version=version,
                size=events.nbytes,
                inserts=counts.get(INSERT, 0),
                updates=counts.get(UPDATE, 0),
                deletes=counts.get(DELETE, 0),
                left_out=len(own) - own["_left_out"].null_count if has_left_out else 0,
                rescued=count_rescued(own, self._schema(rows.table_id)),
                first_commit_time=pc.min(events["_commit_time"]).value / 1e6,
                cascades=len(events) - len(own),
            )
        )

    def describe(self, event: Described) -> None:
        table = event.table
        is_new = table.id not in self.versions
        reshaped = is_new or table.schema != self._schema(table.id)
        if reshaped:
            self.versions[table.id] = self.versions.get(table.id, 0) + 1
            self.batch.schemas[table.id, self.versions[table.id]] = table.schema
        names = (table.schema_name, table.name)
        renamed = self.names.get(table.id, names) != names
        self.names[table.id] = names
        self.batch.tables.setdefault(table.id, {}).update(
            schema_name=table.schema_name,
            name=table.name,
            standing="selected",
            schema_version=self.versions[table.id],
            refusal=table.refusal,
            waiting=table.waiting,
            warnings=table.warnings,
            memory=event.memory,
        )
        altered = not is_new and (reshaped or renamed)
        if altered:
            self.batch.altered.append(table.id)
        if event.doubt or altered:
            kind: EventKind = "doubt" if event.doubt else "schema" if reshaped else "rename"
            sequence = self._sequence(event.ordinal)
            self.batch.events.append(
                TableEvent(table.id, sequence, kind, time.time(), detail=event.doubt)
            )

    def truncate(self, event: Truncated) -> None:
        sequence = self._sequence(event.ordinal)
        self.batch.altered.append(event.table_id)
        self.batch.events.append(
            TableEvent(
                event.table_id, sequence, "truncate", event.commit_time, event.transaction_id
            )
        )

    def remove(self, event: Gone) -> None:
        sequence = self._sequence(event.ordinal)
        self.batch.tables.setdefault(event.table_id, {}).update(standing=event.standing)
        self.batch.events.append(TableEvent(event.table_id, sequence, event.standing, time.time()))

    def serve_requests(self, end: BatchEnd) -> BatchEnd:
        """Give each request for a copy its place in the sequence."""
        ordinal = end.ordinals
        for request, table_id in self.store.requests().items():
            self.batch.served.append(request)
            sequence, reason = self._sequence(ordinal), "A copy was asked for."
            self.batch.events.append(
                TableEvent(table_id, sequence, "doubt", time.time(), detail=reason)
            )
            ordinal += 1
        return replace(end, ordinals=ordinal)

    def is_news(self, end: BatchEnd) -> bool:
        before = self.before
        moved = end.ordinals or end.offset != before.source_offset or end.memory is not None
        if moved or before.source_error:
            return True
        return (end.read_through or 0) - (before.read_through or 0) > _IDLE_COMMIT_SECONDS

    def _sequence(self, ordinal: int) -> int:
        return self.batch.after + 1 + ordinal

    def _schema(self, table_id: str) -> Schema:
        key = (table_id, self.versions[table_id])
        return self.batch.schemas.get(key) or self.store.schema(*key)
