"""A sum of row hashes, which is the same for the same rows in any order and in any pieces.

Equal sums stand for equal multisets, but for a chance of about one in 2**64. The seed is new each
time, so no pair of tables is always mistaken.
"""

import hashlib
import secrets
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Words = NDArray[np.uint64]

# So that the words of a column stay in the processor's cache.
_ROWS = 32768
# Longer values are hashed one by one, and shorter ones a word at a time, side by side.
_LONG_BYTES = 256
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class Digest:
    def __init__(self) -> None:
        self._seed, self._null = (np.uint64(secrets.randbits(64)) for _ in range(2))

    def of(self, pieces: Iterable[pa.Table]) -> tuple[int, int]:
        """The number of rows, and their sum. Every piece has the same columns in the same order."""
        count = total = 0
        for piece in pieces:
            for rows in piece.to_batches(_ROWS):
                hashes = np.full(len(rows), self._seed)
                for column in rows.columns:
                    hashes = _mixed(hashes ^ self._words(column))
                count, total = count + len(rows), total + int(hashes.sum())
        return count, total % 2**64

    def _words(self, values: pa.Array) -> Words:
        if values.null_count == len(values):
            return np.full(len(values), self._null)
        kind = values.type
        if pa.types.is_list(kind):
            words = self._of_lists(values)
        elif pa.types.is_string(kind) or pa.types.is_binary(kind):
            words = self._of_bytes(values)
        elif pa.types.is_boolean(kind):
            words = _fixed(values.cast(pa.int8()), "u1", 1)
        elif pa.types.is_decimal(kind):
            halves = _fixed(values, "u8", 2)
            words = _mixed(halves[::2] ^ self._seed) ^ halves[1::2]
        else:
            words = _fixed(values, f"u{kind.byte_width}", 1)
        if values.null_count:
            return np.where(values.is_null().to_numpy(zero_copy_only=False), self._null, words)
        return words

    def _of_lists(self, values: pa.Array) -> Words:
        sizes = pc.list_value_length(values).fill_null(0).to_numpy().astype(np.int64)
        ends = np.cumsum(sizes)
        places = (np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)).astype(np.uint64)
        items = _mixed(_mixed(places ^ self._seed) ^ self._words(values.flatten()))
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(items)])
        words: Words = sums[ends] - sums[ends - sizes]
        return words

    def _of_bytes(self, values: pa.Array) -> Words:
        offsets = np.frombuffer(values.buffers()[1], "i4", len(values) + 1, 4 * values.offset)
        first, last = int(offsets[0]), int(offsets[-1])
        data = bytes(memoryview(values.buffers()[2] or b"")[first:last]) + bytes(8)
        word_at: Words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
        starts, sizes = offsets[:-1].astype(np.int64) - first, np.diff(offsets)
        hashes = _mixed(sizes.astype(np.uint64) ^ self._seed)
        for row in np.flatnonzero(sizes > _LONG_BYTES):
            value = memoryview(data)[starts[row] : starts[row] + sizes[row]]
            long = hashlib.blake2b(value, digest_size=8, key=self._seed.tobytes())
            hashes[row] = int.from_bytes(long.digest())
        rows, done = np.flatnonzero((sizes > 0) & (sizes <= _LONG_BYTES)), 0
        while len(rows):
            left = sizes[rows] - done
            word = word_at[starts[rows] + done] & _MASKS[np.minimum(left, 8)]
            hashes[rows] = _mixed(hashes[rows] ^ word)
            rows, done = rows[left > 8], done + 8
        return hashes


def _fixed(values: pa.Array, unit: str, units: int) -> Words:
    """The values' bits, so that -0.0 is not 0.0."""
    start = values.offset * units * np.dtype(unit).itemsize
    bits = np.frombuffer(values.buffers()[1], unit, len(values) * units, start)
    return bits.astype(np.uint64, copy=False)


def _mixed(words: Words) -> Words:
    """SplitMix64's finaliser, in place: one to one, and every bit depends on every other."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words
