"""Base64, and the decimals that Debezium sends as bytes."""

import string
from decimal import Decimal

import numpy as np
import pyarrow as pa

from cdc_assets.model.arrays import as_mask, offsets_and_bytes

_PAD, _ILLEGAL = 64, 255
_SIXES = np.full(256, _ILLEGAL, np.uint8)
_SIXES[list(f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/=".encode())] = (
    np.arange(65)
)


def as_bytes(values: pa.Array) -> pa.Array:
    """Decodes them if they are still text."""
    if not pa.types.is_string(values.type):
        return values
    offsets, text = offsets_and_bytes(values)
    sixes, sizes = _SIXES[text], np.diff(offsets)
    if (sizes & 3).any() or (sixes == _ILLEGAL).any():
        raise ValueError("a value is not base64")
    is_pad, ends = sixes == _PAD, offsets[1:][sizes > 0]
    pads = np.zeros(len(values), np.int32)
    pads[sizes > 0] = is_pad[ends - 1].astype(np.int32) + (is_pad[ends - 1] & is_pad[ends - 2])
    if pads.sum() != np.count_nonzero(is_pad):
        raise ValueError("a value is not base64")
    a, b, c, d = (sixes & 63).reshape(-1, 4).T
    triples = np.column_stack((a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d))
    data = triples[~is_pad.reshape(-1, 4)[:, 1:]]
    bounds = np.concatenate(([0], np.cumsum(sizes // 4 * 3 - pads))).astype(np.int32)
    buffers = [_validity(values), pa.py_buffer(bounds), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def decimals(values: pa.Array, precision: int, scale: int) -> pa.Array:
    """From big-endian two's complement."""
    values = as_bytes(values)
    offsets, data = offsets_and_bytes(values)
    sizes, given = np.diff(offsets), as_mask(values.is_valid())
    if sizes.max(initial=0) > 16 or not sizes[given].all():
        raise ValueError("a decimal does not fit its precision")
    cells = np.zeros((len(values), 16), np.uint8)
    if len(data):
        cells[given & (data.take(offsets[:-1], mode="clip") > 127)] = 255
    for place in range(sizes.max(initial=0)):
        rows = np.flatnonzero(sizes > place)
        cells[rows, place] = data[offsets[rows + 1] - 1 - place]
    kind = pa.decimal128(precision, scale)
    found = pa.Array.from_buffers(kind, len(values), [_validity(values), pa.py_buffer(cells)])
    try:
        found.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError("a decimal does not fit its precision") from None
    return found


def decimal_texts(values: pa.Array, scales: list[int | None]) -> pa.Array:
    """For those that have too many digits for Spark, or no fixed scale."""

    def text(value: bytes | None, scale: int | None) -> str | None:
        if value is None:
            return None
        if not value or scale is None or abs(scale) > 200_000:
            raise ValueError("a decimal has no digits or no usable scale")
        sign, digits, _ = Decimal(int.from_bytes(value, signed=True)).as_tuple()
        return format(Decimal((sign, digits, -scale)), "f")

    return pa.array(list(map(text, as_bytes(values).to_pylist(), scales)), pa.string())


def _validity(values: pa.Array) -> pa.Buffer | None:
    return values.is_valid().buffers()[1] if values.null_count else None
