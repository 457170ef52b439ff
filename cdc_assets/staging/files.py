"""Writes staged files. Each is whole and on disk before the state store names it."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.schema import Schema

FORMAT = 1
# These take few distinct values. A dictionary on any other column costs more than it saves.
_REPEATING = ["_batch_id", "_operation", "_commit_position", "_schema_version"]


@dataclass(frozen=True)
class Staging:
    """One replicator's part of the staging folder. Paths that it hands out are relative."""

    root: Path
    owner: str

    def event_path(self, table_id: str, batch_id: int) -> str:
        # The random part is what makes a retry, or a stale writer, unable to replace a file.
        folder = table_id if table_id.isalnum() else hashlib.sha256(table_id.encode()).hexdigest()
        return f"{self.owner}/events/{folder}/{batch_id:012}-{uuid.uuid4().hex}.parquet"

    def batch_files(self, batch_id: int) -> list[Path]:
        return list((self.root / self.owner / "events").glob(f"*/{batch_id:012}-*.parquet"))

    def chunk_path(self, copy_id: str) -> str:
        return f"{self.owner}/copies/{copy_id}/{uuid.uuid4().hex}.parquet"

    def write(self, path: str, pieces: Iterable[pa.Table]) -> None:
        """One row group a piece, so a reader's memory is bounded as the writer's is."""
        file = self.root / path
        writer = None
        with self._explained():
            _make_folder(file.parent)
            try:
                for piece in pieces:
                    if writer is None:
                        writer = pq.ParquetWriter(
                            str(file),
                            piece.schema.with_metadata({"cdc_assets.format": str(FORMAT)}),
                            compression="snappy",
                            use_dictionary=_REPEATING,
                            write_statistics=["_sequence_num"],
                        )
                    writer.write_table(piece)
                if writer is None:
                    return
                writer.close()
            except BaseException:
                file.unlink(missing_ok=True)
                raise
            _sync(file)
            _sync(file.parent)

    def locate(self, path: str, format_version: int) -> Path:
        if format_version > FORMAT:
            raise CdcError(
                "newer_staging",
                f"{path} has staging format {format_version}, and this release reads {FORMAT}.",
                "Upgrade cdc-assets to the release that wrote it.",
            )
        return self.root / path

    def remove_copy(self, copy_id: str) -> None:
        shutil.rmtree(self.root / self.owner / "copies" / copy_id, ignore_errors=True)

    def copy_ids(self) -> list[str]:
        return [folder.name for folder in (self.root / self.owner / "copies").glob("*")]

    def prepare(self) -> None:
        with self._explained():
            _make_folder(self.root / self.owner)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise TransientError(
                "staging_failed",
                f"Cannot write to the staging folder {self.root}: {reason}.",
                "Make room there, or make it writable. The source keeps what is not yet staged.",
            ) from error


def count_rescued(rows: pa.Table, schema: Schema) -> int:
    cells = {column.rescue for column in schema.columns} & set(rows.column_names)
    return sum(len(rows) - rows[cell].null_count for cell in cells)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
