"""Compacts and vacuums one replica. Spark starts only if there is work that is not yet done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from cdc_assets.model.errors import stopped
from cdc_assets.state.records import ReplicaRecord
from cdc_assets.state.tending import Tended, adopt, note, tended

if TYPE_CHECKING:
    from cdc_assets.replicator.writer import Writer

LOCK_SECONDS = 30


class BusyError(Exception):
    """The replica's lock stayed taken. The next upkeep does its work."""


def tend(writer: "Writer", record: ReplicaRecord, oldest: int, horizon: float) -> list[str]:
    """Versions from `oldest` on stay readable. Returns what was done."""
    table_id, target = record.table_id, writer.replicator.target
    notes = tended(writer.store, table_id)
    notes = replace(notes, replaced=tuple(each for each in notes.replaced if each[1] > horizon))
    oldest = min([oldest, *(version for version, _ in notes.replaced)])
    if (notes.compacted_step, notes.vacuumed_to) == (record.step, oldest):
        return []
    # Before the lock, which keeps the table from being merged.
    writer.engine.session()
    done = []
    with locked(writer, table_id):
        audit, view = writer.steps.audit(table_id), writer.store.view()
        record = audit.record
        if view.replicator.paused or record.doubt or record.moving_to or not record.placed_as:
            return []
        replica = writer.replicator.replica(record)
        with writer.engine.borrow("merge") as spark:
            if notes.compacted_step != record.step and not audit.open_steps:
                writer.lease.check()
                target.compact(spark, replica)
                notes = _after_compaction(writer, record, notes)
                done.append("compacted")
            if notes.vacuumed_to != oldest:
                writer.lease.check()
                target.vacuum(spark, replica, oldest)
                note(writer.lease, table_id, replace(notes, vacuumed_to=oldest))
                done.append("vacuumed")
    return done


@contextmanager
def locked(writer: "Writer", table_id: str) -> Iterator[None]:
    lock = writer.attempts.lock(table_id)
    for _ in range(LOCK_SECONDS):
        if writer.stopping.is_set():
            raise stopped()
        if lock.acquire(timeout=1):
            break
    else:
        raise BusyError
    try:
        yield
    finally:
        lock.release()


def _after_compaction(writer: "Writer", record: ReplicaRecord, notes: Tended) -> Tended:
    """Name the compacted version, or an idle table's cuts would pin its small files for ever."""
    table_id, old = record.table_id, record.version
    assert old is not None
    replicator = writer.replicator
    head = replicator.target.inspect(record.location, replicator.writer(table_id), old)
    notes = replace(notes, compacted_step=record.step)
    if head is None or head.disturbed or head.step != record.step or head.version == old:
        note(writer.lease, table_id, notes)
        return notes
    notes = replace(notes, replaced=(*notes.replaced, (old, time.time())))
    adopt(writer.lease, table_id, old, head.version, notes)
    # If a round gets in between, it records one cut more than was needed, and that is all.
    if (cut := writer.cut) and (entry := cut.entries.get(table_id)) and entry.version == old:
        cut.entries[table_id] = replace(entry, version=head.version)
    return notes
