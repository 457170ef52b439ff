"""Makes a staged batch two, so that a step can end inside it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Select

from cdc_assets.model.events import Offset
from cdc_assets.state import tables as t
from cdc_assets.state.lease import Lease
from cdc_assets.state.records import StagedFile
from cdc_assets.state.store import Store


def offset_at(store: Store, sequence: int) -> Offset | None:
    """Where in the log the first kept batch ends that reaches this sequence number."""
    with store.database.read() as connection:
        batch = connection.execute(_reaching(store, sequence)).first()
    return batch.source_offset if batch else None


def split_batch(
    lease: Lease,
    through: int,
    offset: Offset,
    source_time: float,
    halves: Mapping[StagedFile, Sequence[StagedFile]],
) -> None:
    """`halves` replace each file that has events on both sides of `through`."""
    with lease.transaction() as transaction:
        whole = transaction.connection.execute(_reaching(lease.store, through)).mappings().one()
        if whole["last_sequence"] == through:
            return
        for file, parts in halves.items():
            transaction.delete(
                t.staged_files, table_id=file.table_id, last_sequence=file.last_sequence
            )
            for part in parts:
                transaction.insert(t.staged_files, **asdict(part))
        transaction.insert(
            t.batches,
            batch_id=whole["batch_id"],
            last_sequence=through,
            source_offset=offset,
            source_time=source_time or whole["source_time"],
            staged_at=whole["staged_at"],
        )


def _reaching(store: Store, sequence: int) -> Select[Any]:
    last = t.batches.c.last_sequence
    return store.rows(t.batches).where(last >= sequence).order_by(last).limit(1)
