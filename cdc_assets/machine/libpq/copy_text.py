"""Reads a query's result as columns of text, through COPY."""

import select
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psycopg
import pyarrow as pa
from psycopg import pq, sql
from psycopg.pq.abc import PGconn, PGresult
from pyarrow import csv

_COPY = sql.SQL("COPY ({}) TO STDOUT (FORMAT csv, FORCE_QUOTE *)")
_END_OF_COPY = -1
# TLS can hold bytes that the socket no longer shows, so no wait is for ever.
_WAIT_MILLISECONDS = 100
_GATHER_SECONDS = 0.001


def read_text(
    connection: psycopg.Connection[Any],
    query: sql.Composable,
    columns: int,
    piece_bytes: int = 8 * 2**20,
) -> Iterator[list[pa.StringArray]]:
    """Yield `columns + 1` arrays for each piece of about `piece_bytes`, and nothing for no rows.

    `query` selects the constant 0 and then the wanted columns. With that in front no line is
    empty, and no value's first character can be taken for a byte order mark.
    Closing the iterator early cancels the query, which may abort the transaction.
    """
    with connection.cursor() as cursor, cursor.copy(_COPY.format(query)):
        for piece in _pieces(connection.pgconn, piece_bytes):
            yield _parse(piece, columns + 1)


def _pieces(pgconn: PGconn, piece_bytes: int) -> Iterator[bytearray]:
    """Each message is one row, so a piece ends where a row does."""
    # psycopg's own iterator takes several times as long for each row.
    next_row = pgconn.get_copy_data
    piece = bytearray()
    while True:
        size, row = next_row(1)
        if size > 0:
            piece += row
            if len(piece) >= piece_bytes:
                yield piece
                piece = bytearray()
        elif size == _END_OF_COPY:
            break
        else:
            _receive(pgconn)
    _finish(pgconn)
    if piece:
        yield piece


def _receive(pgconn: PGconn) -> None:
    """Wait here rather than in libpq, where neither a signal nor another thread would get in."""
    socket = select.poll()
    socket.register(pgconn.socket, select.POLLIN)
    if not socket.poll(0):
        # The server sends 8 kB at a time, and waking us for each slows both sides.
        time.sleep(_GATHER_SECONDS)
        socket.poll(_WAIT_MILLISECONDS)
    pgconn.consume_input()


def _finish(pgconn: PGconn) -> None:
    """The rows end in the same way whether or not the query failed: only its result tells."""
    while (result := _next_result(pgconn)) is not None:
        if result.status != pq.ExecStatus.COMMAND_OK:
            error = psycopg.errors.error_from_result(result)
            # After a fatal error the server hangs up, which says less than the error did.
            with suppress(psycopg.OperationalError):
                _next_result(pgconn)
            raise error


def _next_result(pgconn: PGconn) -> PGresult | None:
    while pgconn.is_busy():
        _receive(pgconn)
    return pgconn.get_result()


def _parse(piece: bytearray, width: int) -> list[pa.StringArray]:
    names = [str(index) for index in range(width)]
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(piece)),
        # One block, because Arrow refuses a row that spans several.
        csv.ReadOptions(column_names=names, block_size=len(piece) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        # Every value is quoted, so only NULL is bare. The server has checked the encoding.
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=False,
        ),
    )
    return [column.chunk(0) for column in table.combine_chunks().columns]
