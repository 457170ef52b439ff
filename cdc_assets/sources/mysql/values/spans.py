"""Many stretches of one buffer, read all at once, and Arrow's arrays as numpy sees them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Bytes = NDArray[np.uint8]

PADDING = 256
"""What a buffer needs after its last value, so that a read of fixed width can overshoot."""
MOST_BYTES = 2**31 - 1
"""In one Arrow array."""


def require(condition: object) -> None:
    if not condition:
        raise ValueError("malformed bytes")


def words(data: bytes, dtype: str) -> NDArray[Any]:
    """Item `i` is the number that begins at byte `i`."""
    count = len(data) - np.dtype(dtype).itemsize + 1
    return np.ndarray(count, dtype, data, strides=(1,))


@dataclass(frozen=True)
class Spans:
    """In ascending order, with no overlap."""

    data: bytes
    starts: Numbers
    lengths: Numbers

    def __len__(self) -> int:
        return len(self.starts)

    def only(self, wanted: Mask) -> Self:
        return type(self)(self.data, self.starts[wanted], self.lengths[wanted])

    def numbers(self, dtype: str) -> NDArray[Any]:
        found: NDArray[Any] = words(self.data, dtype)[self.starts]
        return found

    def big_endian(self, size: int, skip: int = 0) -> Numbers:
        """Unsigned, unless `size` is 8."""
        if not size:
            return np.zeros(len(self), np.int64)
        whole = words(self.data, ">u8")[self.starts + skip].astype(np.uint64)
        return (whole >> np.uint64(64 - 8 * size)).view(np.int64)

    def little_endian(self, size: int) -> Numbers:
        """Unsigned, unless `size` is 8."""
        whole: Numbers = self.numbers("<i8")
        return whole if size == 8 else whole & ((1 << 8 * size) - 1)

    def padded(self, width: int) -> Bytes:
        """A row of `width` bytes for each, filled up with zeros."""
        shape = (len(self.data) - width + 1, width)
        matrix: Bytes = np.ndarray(shape, np.uint8, self.data, strides=(1, 1))[self.starts]
        if (self.lengths < width).any():
            matrix[np.arange(width) >= self.lengths[:, None]] = 0
        return matrix

    def binary(self) -> pa.Array:
        # Starts and ends in turn make Arrow offsets, with a value in every other slot.
        bounds = np.zeros(2 * len(self) + 1, np.int32)
        bounds[1::2], bounds[2::2] = self.starts, self.starts + self.lengths
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self.data)]
        slots = pa.Array.from_buffers(pa.binary(), 2 * len(self), buffers)
        return slots.take(np.arange(1, 2 * len(self), 2, dtype=np.int32))

    def each(self) -> list[bytes]:
        bounds = zip(self.starts.tolist(), (self.starts + self.lengths).tolist(), strict=True)
        return [self.data[start:end] for start, end in bounds]


def offsets_of(lengths: NDArray[Any]) -> Numbers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def binary_of(offsets: NDArray[Any], data: Bytes | bytes) -> pa.Array:
    require(offsets[-1] <= MOST_BYTES)
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def spread(values: pa.Array, places: Mask) -> pa.Array:
    """An array with `values` at the places that are true, and NULL at the others."""
    if len(values) == len(places):
        return values
    return values.take(pa.array(np.cumsum(places) - 1, mask=~places))
