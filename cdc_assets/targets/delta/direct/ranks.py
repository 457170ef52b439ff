"""Remembers the keys of data files that are in key order, so that steps need not read them again.

In such a file a row's position is its key's rank, and a serial key takes about a bit a row.
"""

import threading
import time
from array import array
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap

_FEWEST_ROWS = 2**16
# Keys that lie further apart than this, on average, take too much room.
_WIDEST_GAP = 8
_MOST_BYTES = 32 * 2**20
# Then all is read again, which finds a damaged file and frees what dropped tables have left.
_KEPT_SECONDS = 600.0


@dataclass(frozen=True)
class Ranks:
    least: int
    offsets: BitMap
    """Each key, less `least`."""
    size: int

    def positions(self, keys: NDArray[np.int64]) -> list[int]:
        near = keys[(keys >= self.least) & (keys <= self.least + self.offsets.max())]
        return [self.offsets.rank(key) - 1 for key in _bitmap(near - self.least) & self.offsets]


class Ranking:
    """Is shown a file's keys piece by piece, and gives up as soon as they do not suit."""

    def __init__(self, rows: int) -> None:
        self._span = min(rows * _WIDEST_GAP, 2**32)
        self._offsets = BitMap() if rows >= _FEWEST_ROWS else None
        self._least = self._last = 0

    def add(self, column: pa.ChunkedArray) -> None:
        if self._offsets is None or not len(column):
            return
        if column.null_count or not pa.types.is_signed_integer(column.type):
            self._offsets = None
            return
        keys = column.to_numpy().astype(np.int64, copy=False)
        first, last = int(keys[0]), int(keys[-1])
        if not self._offsets:
            self._least, self._last = first, first - 1
        is_near = self._last < first and last - self._least < self._span
        if is_near and (keys[:-1] < keys[1:]).all():
            self._offsets |= _bitmap(keys - self._least)
            self._last = last
        else:
            self._offsets = None

    def finish(self) -> Ranks | None:
        if not self._offsets:
            return None
        self._offsets.run_optimize()
        return Ranks(self._least, self._offsets, len(self._offsets.serialize()))


class Remembered:
    """By table and file. A data file never changes, and its name is never used again."""

    def __init__(self) -> None:
        self._tables: dict[str, dict[tuple[str, str], Ranks]] = {}
        self._size = 0
        self._since = time.monotonic()
        self._lock = threading.Lock()

    def get(self, table: str, path: str, column: str) -> Ranks | None:
        return self._tables.get(table, {}).get((path, column))

    def put(self, table: str, path: str, column: str, ranks: Ranks) -> None:
        """Nothing is evicted for it: steps go round all the files, so that would keep none."""
        with self._lock:
            known = self._tables.setdefault(table, {})
            if (path, column) not in known and self._size + ranks.size <= _MOST_BYTES:
                known[path, column] = ranks
                self._size += ranks.size

    def keep_only(self, table: str, paths: Collection[str]) -> None:
        with self._lock:
            if (now := time.monotonic()) >= self._since + _KEPT_SECONDS:
                self._tables, self._size, self._since = {}, 0, now
            known = self._tables.get(table, {})
            for entry in [entry for entry in known if entry[0] not in paths]:
                self._size -= known.pop(entry).size


def _bitmap(offsets: NDArray[np.int64]) -> BitMap:
    return BitMap(array("I", offsets.astype(np.uint32).tobytes()))
