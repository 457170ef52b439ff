"""Reads a query's result as columns of bytes, with no Python object for a cell."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pymysql
from numpy.typing import NDArray
from pymysql.constants import COMMAND, CR
from pymysql.err import raise_mysql_exception

from cdc_assets.sources.mysql.connection import Connection

PIECE_BYTES = 4 * 2**20

_HEADER = 4
_FULL = 0xFFFFFF
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_SHORTEST_ROW_LIKE_END = 9
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_read_header = struct.Struct("<I").unpack_from


@dataclass(frozen=True)
class Block:
    """Whole rows as the server sent them."""

    data: bytearray
    starts: NDArray[np.int64]

    def columns(self, count: int) -> Iterator[pa.BinaryArray]:
        data = np.frombuffer(self.data, np.uint8)
        at = self.starts
        every_other = np.arange(0, 2 * len(at), 2)
        for _ in range(count):
            first = data[at]
            null = first == _NULL
            lengths = np.where(null, 0, first).astype(np.int64)
            at = at + 1
            for mark, width in _LENGTH_BYTES.items() if first.max() > _NULL else ():
                long = np.flatnonzero(first == mark)
                places = np.arange(width)
                digits = data[at[long, None] + places].astype(np.int64)
                lengths[long] = (digits << 8 * places).sum(axis=1)
                at[long] += width
            # An array of the cells and of what lies between them, so that Arrow does the copying.
            edges = np.column_stack((at, at + lengths)).ravel()
            buffers = [None, pa.py_buffer(edges), pa.py_buffer(self.data)]
            spans = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
            wanted = pa.array(every_other, mask=null if null.any() else None)
            yield spans.take(wanted).cast(pa.binary())
            at += lengths


def read_blocks(connection: Connection, query: str) -> Iterator[Block]:
    """A connection whose result was not read to its end can only be closed."""
    # The driver sends the query and reads the columns' descriptions. The rows bypass it.
    driver: Any = connection
    driver._execute_command(COMMAND.COM_QUERY, query)
    while not driver._read_packet().is_eof_packet():
        pass
    data, framed = bytearray(), 0
    starts: list[int] = []
    while True:
        data += _receive(driver)
        framed = _frame(data, framed, starts)
        # The server sends nothing after the end or an error, so only the last packet can be one.
        if starts and _is_end(data, starts[-1], framed):
            if len(starts) > 1:
                yield Block(data, np.array(starts[:-1], np.int64))
            return
        if framed >= PIECE_BYTES:
            rest = data[framed:]
            yield Block(data, np.array(starts, np.int64))
            data, framed, starts = rest, 0, []


def _receive(driver: Any) -> bytes:
    try:
        received: bytes = driver._rfile.read1(2**18)
    except OSError as error:
        raise _lost(f" ({error})") from None
    if not received:
        raise _lost("")
    return received


def _lost(why: str) -> pymysql.OperationalError:
    return pymysql.OperationalError(CR.CR_SERVER_LOST, f"Lost the connection during a read{why}")


def _frame(data: bytearray, at: int, starts: list[int]) -> int:
    """Note where each whole row from `at` on starts, and return where the last one ends."""
    size, note = len(data), starts.append
    while (start := at + _HEADER) <= size:
        length = _read_header(data, at)[0] & _FULL
        if length == _FULL:
            if (end := _join(data, at)) is None:
                break
            size = len(data)
        elif (end := start + length) > size:
            break
        note(start)
        at = end
    return at


def _join(data: bytearray, at: int) -> int | None:
    """A row of 16 MB goes on in further packets. Once all are here, cut their headers out."""
    headers = []
    length = _FULL
    while length == _FULL:
        if at + _HEADER > len(data):
            return None
        headers.append(at)
        length = _read_header(data, at)[0] & _FULL
        at += _HEADER + length
    if at > len(data):
        return None
    for header in reversed(headers[1:]):
        del data[header : header + _HEADER]
    return at - _HEADER * (len(headers) - 1)


def _is_end(data: bytearray, start: int, end: int) -> bool:
    if data[start] == _ERROR:
        raise_mysql_exception(bytes(data[start:end]))
    return data[start] == _END and end - start < _SHORTEST_ROW_LIKE_END
