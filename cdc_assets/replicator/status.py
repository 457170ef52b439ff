"""What `status` reports. Starts no Spark. The fields are the keys of `status --json`."""

import time
from dataclasses import dataclass, replace
from typing import Literal

from cdc_assets.model.config import TARGET_NAME
from cdc_assets.model.errors import CdcError, Problem
from cdc_assets.replicator.project import Replicator
from cdc_assets.state.lease import is_live
from cdc_assets.state.records import ReplicaRecord, TableRecord, View

_THROUGHPUT_SECONDS = 60


@dataclass(frozen=True)
class CopyProgress:
    chunks_done: int
    chunks: int
    rows: int


@dataclass(frozen=True)
class TableStatus:
    id: str
    schema: str
    table: str
    target: str
    state: Literal["SNAPSHOTTING", "REPLICATING", "FAILING"]
    error: Problem | None
    location: str | None
    version: int | None
    columns: dict[str, str]
    copies: int
    copied_rows: int
    copy: CopyProgress | None
    latest_applied: int
    backlog: int
    """Row events that are staged but not yet applied."""
    lag_seconds: float
    failures: int
    rescued_values: int
    metrics: dict[str, int]
    warnings: list[str]

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.table}"


@dataclass(frozen=True)
class SourceStatus:
    state: Literal["OK", "FAILING"]
    error: Problem | None
    position: str | None
    """Our offset: all before it is staged."""
    retained_log_bytes: int | None


@dataclass(frozen=True)
class Status:
    name: str
    paused: bool
    running: bool
    changes_per_second: float
    source: SourceStatus
    tables: list[TableStatus]

    @property
    def failing(self) -> bool:
        return bool(self.source.error) or any(table.error for table in self.tables)


def status(replicator: Replicator, *, ask_source: bool = True) -> Status:
    """Without `ask_source` it reads only the state store, and lag counts only what is staged."""
    store, now = replicator.store, time.time()
    view = store.view()
    record, running = view.replicator, is_live(store.holder())
    error = record.source_error
    source = SourceStatus("FAILING" if error else "OK", error, record.source_offset, None)
    unread_since = None
    if ask_source and record.source_offset:
        source, unread_since = _ask_source(replicator, view, source, running)
    changes = store.changes_since(now - _THROUGHPUT_SECONDS) if view.tables else 0
    return Status(
        name=replicator.name,
        paused=record.paused,
        running=running,
        changes_per_second=round(changes / _THROUGHPUT_SECONDS, 1),
        source=source,
        tables=[_table(replicator, view, table, unread_since) for table in view.selected],
    )


def has_work(replicator: Replicator) -> bool:
    """Whether the state store alone gives a run something to do."""
    view = replicator.store.view()
    if view.replicator.source_offset is None or view.requested:
        return True
    if view.replicator.paused:
        return False
    cut = replicator.store.cut()
    return (cut.sequence if cut else 0) < view.replicator.last_sequence or any(
        view.needs_copy(table) or view.is_behind(table) or view.replicas[table.table_id].error
        for table in view.selected
        if not table.refusal
    )


def _ask_source(
    replicator: Replicator, view: View, source: SourceStatus, running: bool
) -> tuple[SourceStatus, float | None]:
    """Also returns the time of the oldest commit not yet staged, or the earliest it can be."""
    bookmark, read_through = replicator.store.bookmark(), view.replicator.read_through
    try:
        probe = replicator.source.probe(bookmark)
    except CdcError as error:
        return replace(source, state="FAILING", error=error.problem), read_through
    source = replace(source, retained_log_bytes=probe.retained_log_bytes)
    if not probe.has_news:
        return source, None
    try:
        return source, read_through if running else replicator.source.oldest_unread(bookmark)
    except CdcError:
        return source, read_through


def _table(
    replicator: Replicator, view: View, table: TableRecord, unread_since: float | None
) -> TableStatus:
    store, table_id = replicator.store, table.table_id
    record = view.replicas.get(table_id) or ReplicaRecord(table_id, "")
    error = table.refusal or record.error
    copying = view.needs_copy(table) or not table.flowing or table_id in view.requested
    backlog, oldest = 0, None
    if copying or view.is_behind(table):
        backlog, oldest = store.backlog(table_id, record.latest_applied)
    oldest = min(filter(None, (oldest, unread_since)), default=None)
    schema = store.schema(table_id, record.schema_version or table.schema_version)
    names = replicator.target.column_names(schema)
    progress = None
    if copying and (begun := store.copy(table_id)):
        copy, chunks = begun
        progress = CopyProgress(len(chunks), copy.chunks, sum(chunk.rows for chunk in chunks))
    warnings = [*table.warnings, *filter(None, (table.waiting, record.doubt))]
    if record.rescued:
        warnings.append(f"{record.rescued} values did not fit their column. See `_rescued`.")
    return TableStatus(
        id=table_id,
        schema=table.schema_name,
        table=table.name,
        target=TARGET_NAME,
        state="FAILING" if error else "SNAPSHOTTING" if copying else "REPLICATING",
        error=error,
        location=record.location or None,
        version=record.version,
        columns={column.name: names[column.id] for column in schema.columns},
        copies=record.copies,
        copied_rows=record.copied_rows,
        copy=progress,
        latest_applied=record.latest_applied,
        backlog=backlog,
        lag_seconds=round(max(0.0, time.time() - oldest), 3) if oldest else 0.0,
        failures=record.failures,
        rescued_values=record.rescued,
        metrics={
            "dml.insert": table.inserts,
            "dml.update": table.updates,
            "dml.delete": table.deletes,
            "ddl": table.ddl,
        },
        warnings=warnings,
    )
