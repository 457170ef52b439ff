"""Keeps connections to a server, and cuts one off once the server has stopped answering.

No time-out can do that: a merge may rightly be silent for an hour, and a frozen server's machine
still answers keep-alives. So while a connection is in use, others are opened beside it.
"""

import os
import socket
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from sqlalchemy import QueuePool

from cdc_assets.model.errors import CdcError, TransientError

PROBE_SECONDS = 15.0
_IDLE_CONNECTIONS = 2
# A driver may remember every statement that a connection has run.
_LIFE_SECONDS = 3600

C = TypeVar("C")


class NoAnswerError(TransientError):
    """A server took too long to connect to. One that refuses is at least alive."""


class Pool(Generic[C]):
    def __init__(
        self, connect: Callable[[], C], fileno: Callable[[C], int], is_alive: Callable[[C], bool]
    ) -> None:
        self._connect: Callable[[], Any] = connect
        self._fileno, self._is_alive = fileno, is_alive
        # What closes the idle connections once this is forgotten must not keep it alive.
        this = weakref.proxy(self)
        self._pool = QueuePool(
            lambda: this._connect(),
            pool_size=_IDLE_CONNECTIONS,
            max_overflow=-1,
            reset_on_return=None,
            recycle=_LIFE_SECONDS,
        )
        weakref.finalize(self, self._pool.dispose)

    @contextmanager
    def connection(self) -> Iterator[C]:
        """One with which anything went wrong is closed, whatever state it is in."""
        while True:
            lent = self._pool.connect()
            connection: Any = lent.dbapi_connection
            was_idle, lent.info["used"] = lent.info.get("used"), True
            try:
                with self._watched(connection):
                    if not was_idle or self._is_alive(connection):
                        yield connection
                        break
            except BaseException:
                lent.invalidate()
                raise
            lent.invalidate()
            self._pool.dispose()
        lent.close()

    @contextmanager
    def _watched(self, connection: C) -> Iterator[None]:
        ended = threading.Event()
        # A copy, since the number of a closed socket may pass to another.
        line = socket.socket(fileno=os.dup(self._fileno(connection)))

        def watch() -> None:
            silences = 0
            while silences < 2 and not ended.wait(PROBE_SECONDS):
                silences = 0 if self._answers() else silences + 1
            if not ended.is_set():
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)

        with line:
            threading.Thread(target=watch, name="target-watch", daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def _answers(self) -> bool:
        try:
            self._connect().close()
        except CdcError as error:
            return not isinstance(error, NoAnswerError)
        return True
