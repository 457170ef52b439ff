"""Columns of bytes: base64, Avro's varints, and decimals in two's complement."""

import string

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cdc_assets.model.arrays import offsets_and_bytes

_ALPHABET = np.frombuffer(
    f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/".encode(), np.uint8
)


def base64(values: pa.Array) -> pa.Array:
    values = values.fill_null(b"")
    pads = pa.array(-pc.binary_length(values).to_numpy() % 3)
    whole = pc.binary_join_element_wise(values, pa.array([b"", b"\0", b"\0\0"]).take(pads), b"")
    offsets, data = offsets_and_bytes(whole)
    a, b, c = data.reshape(-1, 3).T
    text = _ALPHABET[np.column_stack((a >> 2, a << 4 | b >> 4, b << 2 | c >> 6, c)).ravel() & 63]
    offsets = offsets // 3 * 4
    for count in (1, 2):
        text[offsets[1:][pads.to_numpy() >= count] - count] = ord("=")
    return _cut(text, np.diff(offsets)).cast(pa.string())


def varints(numbers: NDArray[np.integer]) -> pa.Array:
    signed = numbers.astype(np.int64)
    zigzag = (signed << 1 ^ signed >> 63).view(np.uint64)
    width = max(1, -(-int(zigzag.max(initial=0)).bit_length() // 7))
    rests = zigzag[:, None] >> np.arange(0, 7 * width, 7, dtype=np.uint64)
    used = rests > 0
    used[:, 0] = True
    octets = (rests & 127 | np.where(rests > 127, 128, 0).astype(np.uint64)).astype(np.uint8)
    return _cut(octets[used], used.sum(axis=1))


def little_endian(numbers: NDArray[np.number]) -> pa.Array:
    octets = numbers.astype(numbers.dtype.newbyteorder("<")).view(np.uint8)
    return _cut(octets, np.full(len(numbers), numbers.itemsize))


def unscaled(decimals: pa.Array) -> pa.Array:
    """Big-endian, in as few bytes as hold the sign, as Java's BigInteger gives them."""
    if not len(decimals):
        return pa.array([], pa.binary())
    cells = np.frombuffer(decimals.buffers()[1], np.uint8, 16 * len(decimals), 16 * decimals.offset)
    octets = cells.reshape(-1, 16)[:, ::-1]
    is_spare = octets[:, :-1] == np.where(octets[:, 1:] > 127, 255, 0)
    used = np.ones(octets.shape, bool)
    used[:, :-1] = ~np.logical_and.accumulate(is_spare, axis=1)
    return pc.if_else(decimals.is_valid(), _cut(octets[used], used.sum(axis=1)), None)


def signed_bytes(number: int) -> bytes:
    """As `unscaled`, of any size."""
    return number.to_bytes((number + (number < 0)).bit_length() // 8 + 1, signed=True)


def _cut(octets: NDArray[np.uint8], sizes: NDArray[np.integer]) -> pa.Array:
    offsets = np.concatenate(([0], np.cumsum(sizes))).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(octets)]
    return pa.Array.from_buffers(pa.binary(), len(sizes), buffers)
