"""Reads a replica with deltalake, which shares no code with either of our ways to write it."""

from collections.abc import Iterator

import pyarrow as pa
from deltalake import QueryBuilder

from cdc_assets.machine.places import Place
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import UnsuitedError
from cdc_assets.targets.delta import log
from cdc_assets.targets.delta.direct.rows import Columns

_ROWS = 32768


def scan(folder: Place, schema: Schema, version: int) -> Iterator[pa.Table]:
    columns = Columns(schema)
    try:
        query = QueryBuilder({"datafusion.execution.batch_size": str(_ROWS)})
        query.register("replica", log.open_table(folder, version))
        batches = pa.RecordBatchReader.from_stream(query.execute("SELECT * FROM replica"))
        if set(batches.schema.names) != set(columns.arrow.names):
            raise ValueError("its columns are not those written")
        for batch in batches:
            yield columns.to_cells(pa.table(batch))
    except Exception as error:
        raise UnsuitedError(log.unreadable(folder, str(error)).problem.message) from None
