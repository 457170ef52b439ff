"""Compares replicas with their source while writes go on.

The source is read as for a copy. The replicas then catch up past that snapshot, and the events
in between are folded into what was read, so that both sides stand at the same commit.
"""

import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from cdc_assets.changes.compare import compare
from cdc_assets.model.errors import CdcError, InDoubtError, Problem
from cdc_assets.model.schema import Json
from cdc_assets.replicator.copied import copied_rows, point_of
from cdc_assets.replicator.frames import LARGE_BYTES, Staged
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.publish import outdated
from cdc_assets.replicator.reading import Reading, unsettled
from cdc_assets.replicator.retries import as_cdc_error
from cdc_assets.replicator.run import Run, Until
from cdc_assets.spark.engine import Engine
from cdc_assets.state.records import Chunk, Copy, TableRecord, View

_SETTLE_SECONDS = 30.0


@dataclass(frozen=True)
class Verdict:
    schema: str
    table: str
    rows: int = 0
    """How many the source had."""
    missing: int = 0
    extra: int = 0
    different: int = 0
    samples: list[Json] = field(default_factory=list)
    error: Problem | None = None
    """Why it could not be checked."""

    @property
    def equal(self) -> bool:
        return not (self.error or self.missing or self.extra or self.different)


def verify(replicator: Replicator, engine: Engine) -> list[Verdict]:
    """One verdict for each selected table. Raises CdcError if none can be checked."""
    engine.warm()
    _catch_up(replicator, engine)
    staging = replicator.staging
    scratch = replace(staging, owner=f"{staging.owner}/verify/{uuid.uuid4().hex}")
    try:
        copies = _read(Reading(replicator, engine, scratch))
        view = _catch_up(replicator, engine)
        verdicts = []
        for table in view.selected:
            try:
                verdicts.append(_judge(replicator, engine, view, table, copies.get(table.table_id)))
            except Exception as error:
                problem = as_cdc_error(error).problem
                verdicts.append(Verdict(table.schema_name, table.name, error=problem))
        return verdicts
    finally:
        shutil.rmtree(scratch.root / scratch.owner, ignore_errors=True)


def _catch_up(replicator: Replicator, engine: Engine) -> View:
    run = Run(replicator, engine, Until(caught_up=True), label="verify", heal=False).start()
    try:
        run.wait()
    finally:
        run.stop()
    if run.error:
        raise CdcError.of(run.error)
    view = replicator.store.view()
    if view.replicator.paused:
        raise CdcError(
            "paused",
            f"{replicator.name} is paused, so its replicas are not meant to be current.",
            f"Switch on the sensor {replicator.name}_changes, then verify again.",
        )
    return view


def _read(reading: Reading) -> dict[str, tuple[Copy, list[Chunk]] | CdcError]:
    source = reading.replicator.source
    reading.engine.session()
    view = reading.replicator.store.view()
    tables = [table for table in view.selected if table.flowing]
    settled = source.settled([table.table_id for table in tables], _SETTLE_SECONDS)
    copies: dict[str, tuple[Copy, list[Chunk]] | CdcError] = {}
    with source.snapshot() as snapshot, ThreadPoolExecutor(reading.parallelism) as pool:
        for table in tables:
            try:
                if table.table_id not in settled:
                    raise unsettled(table)
                copy, todo = reading.plan(snapshot, table, view.replicator.last_sequence)
                chunks = list(pool.map(partial(reading.read, snapshot, copy), todo))
                copies[table.table_id] = copy, chunks
            except Exception as error:
                copies[table.table_id] = as_cdc_error(error)
    return copies


def _judge(
    replicator: Replicator,
    engine: Engine,
    view: View,
    table: TableRecord,
    read: tuple[Copy, list[Chunk]] | CdcError | None,
) -> Verdict:
    record = view.replicas.get(table.table_id)
    if problem := table.refusal or (record.error if record else None):
        return Verdict(table.schema_name, table.name, error=problem)
    if isinstance(read, CdcError):
        raise read
    if not (read and record and record.version is not None) or outdated(replicator, read[0], table):
        raise InDoubtError(
            "changed_during_verify", f"{table.full_name} was altered meanwhile.", "Verify again."
        )
    copy, chunks = read
    replica, version, through = replicator.replica(record), record.version, record.latest_applied
    rows = sum(chunk.rows for chunk in chunks)
    written = replicator.target.inspect(replica.location, replica.writer, version)
    if written is None:
        return Verdict(table.schema_name, table.name, rows, missing=rows)
    if written.disturbed or record.doubt:
        # What its readers get is the newest version, whoever wrote it.
        version, through = written.version, view.replicator.last_sequence
    staged = Staged.between(replicator, table.table_id, copy.after, through, point_of(copy, chunks))
    with engine.borrow("copy", large=sum(chunk.size for chunk in chunks) > LARGE_BYTES) as spark:
        try:
            wanted = copied_rows(spark, copy, chunks, staged, replica.schema)
        except InDoubtError as error:
            raise InDoubtError.of(replace(error.problem, remedy="Verify again.")) from error
        found = compare(wanted, replicator.target.read(spark, replica, version), replica.schema)
    counts = (found.missing, found.extra, found.different)
    return Verdict(table.schema_name, table.name, rows, *counts, samples=found.samples)
