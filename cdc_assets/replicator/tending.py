"""Compacts and vacuums one replica. Spark starts only if there is work that is not yet done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from pyspark.sql import SparkSession

from cdc_assets.model.errors import stopped
from cdc_assets.model.target import Diff, Step, Versioned
from cdc_assets.replicator.frames import no_rows
from cdc_assets.replicator.steps import Prepared
from cdc_assets.state.records import ReplicaRecord
from cdc_assets.state.tending import Tended, adopt, note, tended

if TYPE_CHECKING:
    from cdc_assets.replicator.writer import Writer

LOCK_SECONDS = 30


class BusyError(Exception):
    """The replica's lock stayed taken. The next upkeep does its work."""


def tend(writer: "Writer", table_id: str, oldest: int, horizon: float) -> list[str]:
    """Versions from `oldest` on stay readable. Returns what was done."""
    target = writer.replicator.target
    if not (isinstance(target, Versioned) and _may_write(writer, table_id)):
        return []
    record = writer.store.replica(table_id)
    notes = tended(writer.store, table_id)
    notes = replace(notes, replaced=tuple(each for each in notes.replaced if each[1] > horizon))
    oldest = min([oldest, *(version for version, _ in notes.replaced)])
    if (notes.compacted_step, notes.vacuumed_to) == (record.step, oldest):
        return []
    # Before the lock, which keeps the table from being merged.
    writer.engine.session()
    done = []
    with locked(writer, table_id):
        audit = writer.steps.audit(table_id)
        if not _may_write(writer, table_id):
            return []
        record = audit.record
        replica = writer.replicator.replica(record)
        # After a crash, the step that is open may be our own.
        is_quiet = audit.open_steps in ([], [_empty_step(record)])
        with writer.engine.borrow("merge", writer.store.target) as spark:
            if is_quiet and notes.compacted_step != record.step:
                writer.lease.check()
                target.compact(spark, replica)
                notes = _seal(writer, spark, record, notes)
                done.append("compacted")
            if notes.vacuumed_to != oldest:
                writer.lease.check()
                target.vacuum(spark, replica, oldest)
                note(writer.lease, table_id, replace(notes, vacuumed_to=oldest))
                done.append("vacuumed")
    return done


def _may_write(writer: "Writer", table_id: str) -> bool:
    """A pause or a hold promises that nothing does, and what is wrong is left to be looked at."""
    view = writer.store.view()
    table, record = view.tables[table_id], view.replicas[table_id]
    is_barred = view.replicator.paused or view.holding(table) or record.doubt or record.error
    return not is_barred and writer.placement.is_placed(view, table)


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


def _empty_step(record: ReplicaRecord) -> Step:
    applied = record.latest_applied
    return Step(record.step + 1, "reshape", applied, applied, record.schema_version)


def _seal(writer: "Writer", spark: SparkSession, record: ReplicaRecord, notes: Tended) -> Tended:
    """Give the compacted version a step, and have the cuts name it.

    Or else the last step of an idle table would pin its small files for ever.
    """
    table_id, old, steps = record.table_id, record.version, writer.steps
    assert old is not None
    head = writer.replicator.target.inspect(
        record.location, writer.replicator.writer(table_id), old
    )
    if head is None or head.disturbed or head.step != record.step or head.version == old:
        notes = replace(notes, compacted_step=record.step)
        note(writer.lease, table_id, notes)
        return notes
    step = _empty_step(record)
    nothing = no_rows(spark, writer.replicator.replica(record).schema)
    if not writer.store.open_steps(table_id):
        writer.ledger.begin_step(table_id, step, 0, None)
    steps.commit(Prepared(record, step, Diff(nothing, "append")))
    sealed = writer.store.replica(table_id)
    if sealed.doubt or sealed.version is None:
        return notes
    replaced = (*notes.replaced, (old, time.time()))
    notes = replace(notes, compacted_step=step.number, replaced=replaced)
    adopt(writer.lease, table_id, old, sealed.version, notes)
    # If a round gets in between, it records one cut more than was needed, and that is all.
    if (cut := writer.cut) and (entry := cut.entries.get(table_id)) and entry.version == old:
        cut.entries[table_id] = replace(entry, version=sealed.version)
    return notes
