"""A copy's chunks, brought up to date with the staged events."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

from cdc_assets.changes.cascades.terms import Reading
from cdc_assets.changes.conform import conform
from cdc_assets.changes.fold import fold, without_vanished
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema
from cdc_assets.model.source import Watermark
from cdc_assets.replicator.cascades import all_events
from cdc_assets.replicator.frames import Staged, locate
from cdc_assets.spark.sql import read_parquet
from cdc_assets.state.records import Chunk, Copy


def point_of(copy: Copy, chunks: Sequence[Chunk]) -> Watermark:
    """The transactions that the copy's first view of the table holds."""
    alone = len(chunks) == 1 and not copy.watermark.exact
    return chunks[0].watermark if alone else copy.watermark


def is_resumed(copy: Copy, chunks: Sequence[Chunk]) -> bool:
    """Whether some chunk was read at another point than `point_of`, or at no known one."""
    point = point_of(copy, chunks)
    return any(_is_later(chunk, point) for chunk in chunks)


def _is_later(chunk: Chunk, point: Watermark) -> bool:
    return chunk.watermark != point or not point.exact


def copied_rows(
    spark: SparkSession, copy: Copy, chunks: Sequence[Chunk], staged: Staged, schema: Schema
) -> DataFrame:
    """The whole table: the chunks, with the events that they lack folded in."""
    replicator = staged.replicator
    copied_in = replicator.store.schema(copy.table_id, copy.schema_version)
    point = point_of(copy, chunks)

    def read(later: bool) -> DataFrame:
        part = [chunk for chunk in chunks if chunk.rows and _is_later(chunk, point) == later]
        # A file needs a column, and a table may have none.
        rows = read_parquet(spark, locate(replicator, part), {"_row": "boolean"} | copied_in.cells)
        sequence = f"{copy.after}L AS {SEQUENCE_COLUMN}"
        return rows.selectExpr(*copied_in.cells, sequence, f"{later} AS _later")

    resumed = is_resumed(copy, chunks)
    rows = read(later=False).unionByName(read(later=True)) if resumed else read(later=False)
    if copied_in != schema:
        rows = conform(rows, copied_in, schema)
    if not staged:
        return fold(rows, None, schema, staged.traits, resumed)
    reading: Reading = "exact" if not resumed else "at once" if len(chunks) == 1 else "in pieces"
    events, traits = all_events(spark, staged, schema, lambda: rows, reading)
    if resumed and staged.cascades and staged.traits.left_out:
        events = without_vanished(events, rows, schema)
    return fold(rows, events, schema, traits, resumed)
