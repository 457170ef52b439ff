"""What capture writes: one batch's files, events and offset, in one transaction."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any

from cdc_assets.model.errors import Problem
from cdc_assets.model.events import BatchEnd
from cdc_assets.model.schema import Json, Schema
from cdc_assets.state import tables as t
from cdc_assets.state.lease import Lease, Transaction
from cdc_assets.state.records import Hold, StagedFile, TableEvent


@dataclass
class Batch:
    id: int
    after: int
    """The last sequence number of the batch before."""
    files: list[StagedFile] = field(default_factory=list)
    events: list[TableEvent] = field(default_factory=list)
    schemas: dict[tuple[str, int], Schema] = field(default_factory=dict)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    """New values for the rows of `source_tables`."""
    altered: list[str] = field(default_factory=list)
    """A table's id for each of its schema changes, renames and truncates."""
    served: list[str] = field(default_factory=list)
    """Ids of the requests that were given a sequence number."""
    lone_requests: dict[tuple[str, str], int] = field(default_factory=dict)
    """The sequence number of each that is for one target, by that target and the table."""
    holds: list[Hold] = field(default_factory=list)
    signal_offsets: Json = None
    """Only if they have moved."""


def commit_batch(lease: Lease, batch: Batch, end: BatchEnd) -> None:
    now = time.time()
    progress: dict[str, Any] = {"source_offset": end.offset, "source_error": None}
    if end.read_through:
        progress["read_through"] = end.read_through
    if end.memory is not None:
        progress["source_memory"] = end.memory
    if batch.signal_offsets is not None:
        progress["signal_offsets"] = batch.signal_offsets
    with lease.transaction() as transaction:
        for table_id, values in batch.tables.items():
            if not transaction.update(t.source_tables, {"table_id": table_id}, **values):
                transaction.insert(t.source_tables, table_id=table_id, **values)
        for (table_id, version), schema in batch.schemas.items():
            transaction.insert(t.schemas, table_id=table_id, version=version, definition=schema)
        for file in batch.files:
            transaction.insert(t.staged_files, **asdict(file))
            counts = {"inserts": file.inserts, "updates": file.updates, "deletes": file.deletes}
            _add(transaction, file.table_id, counts)
        for event in batch.events:
            transaction.insert(t.table_events, **asdict(event))
        for hold in batch.holds:
            transaction.insert(t.holds, **asdict(hold))
        for table_id, values in batch.tables.items():
            if values.get("standing", "selected") != "selected":
                transaction.delete(t.holds, table_id=table_id)
        _serve_requests(transaction, batch)
        _advance_tables(transaction, batch)
        if end.ordinals:
            progress |= {"last_batch": batch.id, "last_sequence": batch.after + end.ordinals}
            transaction.insert(
                t.batches,
                batch_id=batch.id,
                last_sequence=batch.after + end.ordinals,
                source_offset=end.offset,
                source_time=end.read_through or now,
                staged_at=now,
                changes=sum(file.changes for file in batch.files),
                size=sum(file.size for file in batch.files),
            )
        transaction.update(t.replicators, {}, **progress)


def _serve_requests(transaction: Transaction, batch: Batch) -> None:
    for request in batch.served:
        transaction.delete(t.requests, id=request)
    for (target, table_id), sequence in batch.lone_requests.items():
        replica = {"target": target, "table_id": table_id}
        transaction.update(t.replicas, replica, last_request=sequence)
    for table_id, values in batch.tables.items():
        if values.get("last_request") == 0:
            transaction.store.withdraw_lone_copies(transaction.connection, table_id)


def _advance_tables(transaction: Transaction, batch: Batch) -> None:
    marks = [(file.last_sequence, file.table_id, "last_change") for file in batch.files]
    for event in batch.events:
        if column := {"truncate": "last_change", "doubt": "last_doubt"}.get(event.kind):
            marks.append((event.sequence, event.table_id, column))
    for table_id in batch.altered:
        _add(transaction, table_id, {"ddl": 1})
    latest = {(table_id, column): sequence for sequence, table_id, column in sorted(marks)}
    for (table_id, column), sequence in latest.items():
        transaction.update(t.source_tables, {"table_id": table_id}, **{column: sequence})


def _add(transaction: Transaction, table_id: str, counts: dict[str, int]) -> None:
    sums = {name: t.source_tables.c[name] + count for name, count in counts.items()}
    transaction.update(t.source_tables, {"table_id": table_id}, **sums)


def remember_source(lease: Lease, memory: Json) -> None:
    with lease.transaction() as transaction:
        transaction.update(t.replicators, {}, source_memory=memory)


def fail_source(lease: Lease, problem: Problem) -> None:
    with lease.transaction() as transaction:
        transaction.update(t.replicators, {}, source_error=problem)
