"""Rows pass between Spark and this process as Parquet files in the scratch folder."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar, cast

import pyarrow as pa
import pyarrow.parquet as pq

from cdc_assets.machine.places import Place
from cdc_assets.model.columnar import arrow_schema
from cdc_assets.model.errors import CdcError
from cdc_assets.spark.sql import is_connect, read_parquet
from cdc_assets.staging.files import FORMAT, Staging

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

PIECE_BYTES = 8 * 2**20
_PIECE_ROWS = 65_536
_PIECES_A_FILE = 64

F = TypeVar("F", bound=Callable[..., object])


def spool(
    scratch: Staging, rows: "DataFrame", cells: dict[str, str]
) -> tuple[int, Callable[[], Iterator[pa.Table]]]:
    """Compute those cells now. Returns how many rows there are, and a reader of them."""
    folder = Place.at(scratch.root, scratch.stores) / f"{scratch.owner}/{uuid.uuid4().hex}"
    typed = rows.selectExpr(*(f"CAST({name} AS {kind}) AS {name}" for name, kind in cells.items()))
    # With no dictionary, a row group's size tells how much memory its rows take.
    options = {"parquet.block.size": str(2 * PIECE_BYTES), "parquet.enable.dictionary": "false"}
    typed.write.options(**options).parquet(folder.for_spark)
    paths = sorted(file.path for file in folder.files() if file.path.startswith("part-"))
    if not paths:
        raise CdcError(
            "files_missing",
            f"The files that Spark wrote to {folder} are not there.",
            "Have every Spark worker mount the staging folder, or use an object store.",
        )

    def count(path: str) -> int:
        with (folder / path).opened() as source:
            return int(pq.read_metadata(source).num_rows)

    def pieces() -> Iterator[pa.Table]:
        schema = arrow_schema(cells)
        read = (piece.cast(schema) for path in paths for piece in _pieces(folder / path))
        return gathered(read)

    return sum(folder.each(count, paths)), pieces


def frame(
    spark: "SparkSession", scratch: Staging, pieces: Iterable[pa.Table], cells: dict[str, str]
) -> "DataFrame":
    """Spark takes the rows in at once, so the frame outlives the scratch folder."""
    pieces, paths = iter(pieces), []
    for first in pieces:
        paths.append(f"{scratch.owner}/{uuid.uuid4().hex}.parquet")
        scratch.write(paths[-1], chain([first], islice(pieces, _PIECES_A_FILE - 1)))
    rows = read_parquet(spark, [scratch.locate(path, FORMAT) for path in paths], cells)
    return rows.localCheckpoint() if paths else rows


def as_this_thread(rows: "DataFrame", work: F) -> F:
    """For another thread, whose jobs are then scheduled and cancelled with this one's."""
    from pyspark import inheritable_thread_target

    spark = rows.sparkSession
    return work if is_connect(spark) else cast(F, inheritable_thread_target(spark)(work))


def gathered(pieces: Iterable[pa.Table], size: int = PIECE_BYTES // 2) -> Iterator[pa.Table]:
    """Small pieces joined until they have that many bytes. None is empty."""
    held: list[pa.Table] = []
    total = 0
    for piece in filter(len, pieces):
        held.append(piece)
        total += piece.nbytes
        if total >= size:
            yield pa.concat_tables(held).combine_chunks()
            held, total = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


def _pieces(place: Place) -> Iterator[pa.Table]:
    with place.opened() as source:
        file = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", buffer_size=2**20)
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            rows = group.num_rows * PIECE_BYTES // max(group.total_byte_size, 1)
            size = min(max(rows, 1), _PIECE_ROWS)
            for batch in file.iter_batches(size, [number], use_threads=False):
                yield pa.Table.from_batches([batch])
