"""Shares queries out among connections, and gathers their rows in bounded memory."""

import socket
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from queue import Queue
from typing import Any

from cdc_assets.sources.mysql.connection import Connection
from cdc_assets.sources.mysql.copy.result_set import Block, read_blocks


def read_side_by_side(
    connections: Sequence[Connection], queries: Sequence[str]
) -> Generator[Block, None, None]:
    """In no order. If it fails or is closed early, the connections can only be closed."""
    if len(connections) == 1:
        for query in queries:
            yield from read_blocks(connections[0], query)
        return
    todo = deque(queries)
    results: Queue[Block | Exception | None] = Queue(len(connections))

    def work(connection: Connection) -> None:
        try:
            while query := _next(todo):
                for block in read_blocks(connection, query):
                    results.put(block)
        except Exception as error:
            results.put(error)
        finally:
            results.put(None)

    for connection in connections:
        threading.Thread(target=work, args=[connection], name="copy-range", daemon=True).start()
    working = len(connections)
    try:
        while working:
            result = results.get()
            if result is None:
                working -= 1
            elif isinstance(result, Exception):
                raise result
            else:
                yield result
    finally:
        todo.clear()
        for connection in connections if working else ():
            _interrupt(connection)
        while working:
            working -= results.get() is None


def _next(todo: deque[str]) -> str | None:
    try:
        return todo.popleft()
    except IndexError:
        return None


def _interrupt(driver: Any) -> None:
    """Unlike closing it, this wakes the thread that is reading from it."""
    if link := driver._sock:
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)
