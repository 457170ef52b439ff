"""Reads the source's side for `verify`, once for all targets."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cdc_assets.model.errors import CdcError
from cdc_assets.replicator.reading import Reading, unsettled
from cdc_assets.replicator.retries import as_cdc_error
from cdc_assets.state.records import Chunk, Copy, TableRecord, View

_SETTLE_SECONDS = 30.0

Read = tuple[Copy, list[Chunk]] | CdcError


def read_tables(reading: Reading, view: View, tables: list[TableRecord]) -> dict[str, Read]:
    if not tables:
        return {}
    source = reading.replicator.source
    reading.await_readers()
    settled = source.settled([table.table_id for table in tables], _SETTLE_SECONDS)
    reads: dict[str, Read] = {}
    with source.snapshot() as snapshot, ThreadPoolExecutor(reading.parallelism) as pool:
        for table in tables:
            try:
                if table.table_id not in settled:
                    raise unsettled(table)
                copy, todo = reading.plan(snapshot, table, view.replicator.last_sequence)
                chunks = list(pool.map(partial(reading.read, snapshot, copy), todo))
                reads[table.table_id] = copy, chunks
            except Exception as error:
                reads[table.table_id] = as_cdc_error(error)
            except BaseException:
                # The pool waits for the chunks in hand, with the source's snapshot open.
                reading.stopping.set()
                reading.engine.cancel()
                raise
    return reads
