"""MariaDB's COMPRESSED columns, whose values the log has as they are stored."""

import zlib

import pyarrow as pa

from cdc_assets.sources.mysql.values.spans import MOST_BYTES, Spans, require

_ZLIB, _NO_WRAPPER, _SIZE_BYTES = 8, 0x08, 0x07


def inflated(spans: Spans) -> pa.Array:
    values, room = [], MOST_BYTES - 1
    for stored in spans.each():
        values.append(_inflate(stored, room) if stored and stored[0] else stored[1:])
        room -= len(values[-1])
    require(room >= 0)
    return pa.array(values, pa.binary())


def _inflate(stored: bytes, room: int) -> bytes:
    header = stored[0]
    start = 1 + (header & _SIZE_BYTES)
    size = int.from_bytes(stored[1:start], "big")
    require(header >> 4 == _ZLIB and size <= room)
    stream = zlib.decompressobj(-zlib.MAX_WBITS if header & _NO_WRAPPER else zlib.MAX_WBITS)
    try:
        value = stream.decompress(stored[start:], size + 1)
    except zlib.error:
        raise ValueError("malformed bytes") from None
    require(stream.eof and len(value) == size)
    return value
