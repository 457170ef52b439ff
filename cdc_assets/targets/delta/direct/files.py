"""Reads and writes a replica's Parquet files, a bounded piece at a time."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

from cdc_assets.machine.places import Place
from cdc_assets.model.columnar import shaped, undamaged
from cdc_assets.model.target import UnsuitedError
from cdc_assets.targets.delta.direct.rows import Columns
from cdc_assets.targets.delta.direct.stats import Stats
from cdc_assets.targets.delta.snapshot import DataFile

# Both once decoded.
_GROUP_BYTES = 16 * 2**20
_FILE_BYTES = 256 * 2**20
_KEY_ROWS = 2**18
# A file does not say how large its rows are once decoded.
_PIECE_ROWS = 4096
# Without this, some Sparks read a date before 1582 in the Julian calendar, and others refuse it.
_PROLEPTIC = {"org.apache.spark.version": "4.0.0"}


def write(
    folder: Place, columns: Columns, pieces: Iterable[pa.Table], made: list[str]
) -> list[DataFile]:
    """Each file's name goes into `made` before the file exists."""
    groups, written = _row_groups(pieces), []
    for first in groups:
        name = f"part-{uuid.uuid4()}.parquet"
        made.append(name)
        stats, decoded = Stats(columns.arrow, list(columns.key.values())), 0
        with (folder / name).created() as sink:
            with _writer(sink, columns) as writer:
                for group in chain([first], groups):
                    writer.write_table(group)
                    stats.add(group)
                    if (decoded := decoded + group.nbytes) >= _FILE_BYTES:
                        break
                writer.add_key_value_metadata(_PROLEPTIC)
            size = sink.tell()
        written.append(DataFile(name, size, int(time.time() * 1000), stats.text()))
    return written


def read_keys(folder: Place, file: DataFile, schema: pa.Schema) -> Iterator[pa.Table]:
    with _opened(folder, file, schema) as parquet:
        for batch in parquet.iter_batches(_KEY_ROWS, columns=schema.names, use_threads=False):
            yield shaped(pa.table(batch), schema)


def read_rows(
    folder: Place, file: DataFile, schema: pa.Schema, deleted: BitMap64
) -> Iterator[pa.Table]:
    with _opened(folder, file, schema) as parquet:
        stays = np.ones(parquet.metadata.num_rows, bool)
        stays[np.array(deleted.to_array(), np.int64)] = False
        for batch in parquet.iter_batches(_PIECE_ROWS, use_threads=False):
            yield shaped(pa.table(batch), schema).filter(stays[: len(batch)])
            stays = stays[len(batch) :]


@contextmanager
def _opened(folder: Place, file: DataFile, wanted: pa.Schema) -> Iterator[pq.ParquetFile]:
    place = _place(folder, file)
    with place.opened() as source, undamaged(place):
        parquet = pq.ParquetFile(source, page_checksum_verification=True)
        if any("date" in str(kind) or "timestamp" in str(kind) for kind in wanted.types):
            marks = parquet.metadata.metadata or ()
            is_julian = any(mark.startswith(b"org.apache.spark.legacy") for mark in marks)
            if is_julian or any(leaf.physical_type == "INT96" for leaf in parquet.schema):
                raise UnsuitedError(f"{place} may hold its dates in an older form")
        yield parquet


def _place(folder: Place, file: DataFile) -> Place:
    path = unquote(file.path)
    if ":" in path or path.startswith("/") or ".." in path.split("/"):
        raise UnsuitedError("a data file is outside the table")
    return folder / path


def _row_groups(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    gathered, size = [], 0
    for piece in filter(len, pieces):
        gathered.append(piece)
        if (size := size + piece.nbytes) >= _GROUP_BYTES:
            yield pa.concat_tables(gathered)
            gathered, size = [], 0
    if gathered:
        yield pa.concat_tables(gathered)


def _writer(sink: pa.NativeFile, columns: Columns) -> pq.ParquetWriter:
    # Every step reads the key again, and an integer is read fastest as it lies in memory.
    fields = {field.name: field.type for field in columns.arrow}
    bare = {name for name in columns.key.values() if pa.types.is_integer(fields[name])}
    leaves = [
        leaf for name, kind in fields.items() if name not in bare for leaf in _leaves(name, kind)
    ]
    # Arrow's bounds pass over NaN, which readers take for the greatest and so would skip.
    floats = {name for name, kind in fields.items() if pa.types.is_floating(kind)}
    return pq.ParquetWriter(
        sink,
        columns.arrow,
        compression=dict.fromkeys(leaves, "snappy"),
        use_dictionary=leaves,
        # A column of many distinct values then soon gives its dictionary up.
        dictionary_pagesize_limit=2**16,
        write_statistics=[*bare, *(leaf for leaf in leaves if leaf not in floats)],
        store_decimal_as_integer=True,
        store_schema=False,
        write_page_checksum=True,
    )


def _leaves(name: str, kind: pa.DataType) -> list[str]:
    if pa.types.is_map(kind):
        return [f"{name}.key_value.key", f"{name}.key_value.value"]
    return [f"{name}.list.element" if pa.types.is_list(kind) else name]
