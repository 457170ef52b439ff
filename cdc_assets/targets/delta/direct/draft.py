"""A table's next version, while its files are being written. No reader sees it until its commit."""

import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyroaring import BitMap64

from cdc_assets.changes.direct.keys import KeySet
from cdc_assets.machine.places import Place
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.target import UnsuitedError
from cdc_assets.targets.delta import log
from cdc_assets.targets.delta.direct import files, vectors
from cdc_assets.targets.delta.direct.ranks import Ranking, Remembered
from cdc_assets.targets.delta.direct.rows import Columns
from cdc_assets.targets.delta.direct.stats import to_text
from cdc_assets.targets.delta.snapshot import DataFile, vector_file

_THREADS = min(pa.cpu_count(), 8)
# Less than this is read sooner than threads are started.
_PARALLEL_ROWS = 2**20
# Looking one key up by its rank costs as much as reading this many.
_ROWS_PER_RANK = 16

_ranks = Remembered()


class Draft:
    def __init__(self, folder: Place, columns: Columns, held: Sequence[DataFile]) -> None:
        if not all(file.rows for file in held):
            raise UnsuitedError("a data file is empty, or the log does not count its rows")
        self.folder = folder
        self.columns = columns
        self.held = {file.path: file for file in held}
        self.made: list[str] = []
        """The files written for it, which are waste unless it is committed."""
        self._files = dict(self.held)
        self._deleted: dict[str, BitMap64] = {}
        """Of the files whose vectors change, the whole new vector."""
        _ranks.keep_only(folder.url, self.held)

    def add(self, runs: Sequence[Iterable[pa.Table]]) -> None:
        write = partial(files.write, self.folder, self.columns, made=self.made)
        with ThreadPoolExecutor(_THREADS) as pool:
            for written in (pool.map if len(runs) > 1 else map)(write, runs):
                self._files |= {file.path: file for file in written}

    def delete(self, keys: KeySet) -> None:
        """Every row that has one of the keys, also among those just added."""
        near = [file for file in self._files.values() if _may_hold(file, keys)]
        is_large = self.folder.access or sum(file.rows for file in near) > _PARALLEL_ROWS
        with ThreadPoolExecutor(_THREADS) as pool:
            list((pool.map if is_large else map)(partial(self._delete_from, keys), near))

    def rewrite(self, chosen: Sequence[DataFile], unsuited: set[str]) -> None:
        """Put their remaining rows into new files. One that we cannot read joins `unsuited`."""

        def pieces() -> Iterator[pa.Table]:
            for file in chosen:
                try:
                    deleted = vectors.read(self.folder, file.vector)
                    yield from files.read_rows(self.folder, file, self.columns.arrow, deleted)
                except (UnsuitedError, InDoubtError):
                    unsuited.add(file.path)
                    raise

        self.add([pieces()])
        for file in chosen:
            del self._files[file.path]

    def actions(self, *, changes_rows: bool) -> log.Actions:
        """Writes the deletion vectors, and returns what the commit must say of the files."""
        self._settle_vectors()
        gone = {"deletionTimestamp": int(time.time() * 1000), "extendedFileMetadata": True}
        return [
            {"remove": _described(file, changes_rows) | gone}
            for path, file in self.held.items()
            if self._files.get(path) is not file
        ] + [
            {
                "add": _described(file, changes_rows)
                | {"modificationTime": file.modified, "stats": file.stats_text}
            }
            for path, file in self._files.items()
            if self.held.get(path) is not file
        ]

    def _delete_from(self, keys: KeySet, file: DataFile) -> None:
        if found := self._find(keys, file):
            before = self._deleted.get(file.path) or vectors.read(self.folder, file.vector)
            if not found.issubset(before):
                self._deleted[file.path] = before | found

    def _find(self, keys: KeySet, file: DataFile) -> BitMap64:
        name, integers = keys.names[0], keys.integers
        ranking = None
        if integers is not None and len(integers) * _ROWS_PER_RANK <= file.rows:
            if ranks := _ranks.get(self.folder.url, file.path, name):
                return BitMap64(ranks.positions(integers))
            ranking = Ranking(file.rows)
        schema = pa.schema(map(self.columns.arrow.field, keys.names))
        found, start = BitMap64(), 0
        for rows in files.read_keys(self.folder, file, schema):
            found.update(array("Q", (keys.find(rows) + start).tobytes()))
            start += len(rows)
            if ranking:
                ranking.add(rows[name])
        if start != file.rows:
            raise UnsuitedError(f"{file.path} does not have the rows that the log counts")
        if ranking and (ranks := ranking.finish()):
            _ranks.put(self.folder.url, file.path, name, ranks)
        return found

    def _settle_vectors(self) -> None:
        partly = {}
        for path, deleted in self._deleted.items():
            if len(deleted) < self._files[path].rows:
                partly[path] = deleted
                continue
            del self._files[path]
            if path not in self.held:
                self.folder.remove([path])
        if not partly:
            return
        content, described = vectors.encode(list(partly.values()))
        self.made.append(name := vector_file(described[0]))
        with (self.folder / name).created() as sink:
            sink.write(content)
        for path, vector in zip(partly, described, strict=True):
            file = self._files[path]
            # A reader may otherwise answer `max` with the value of a deleted row.
            stats = to_text(file.stats | {"tightBounds": False})
            self._files[path] = replace(file, stats_text=stats, vector=vector)


def _may_hold(file: DataFile, keys: KeySet) -> bool:
    least, most = (file.stats.get(side) or {} for side in ("minValues", "maxValues"))
    return all(keys.may_lie_between(name, least.get(name), most.get(name)) for name in keys.names)


def _described(file: DataFile, changes_rows: bool) -> dict[str, Any]:
    vector = {"deletionVector": file.vector} if file.vector else {}
    plain = {"path": file.path, "partitionValues": {}, "size": file.size}
    return plain | {"dataChange": changes_rows} | vector
