"""A TCP proxy on loopback, between the replicator and a server, that can cut connections."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from chaos.bank import MEMO
from chaos.database import HOST

_ROW = MEMO.encode()


class Proxy:
    def __init__(self, server_port: int, is_commit: Callable[[bytes], bool] | None = None) -> None:
        self._server_port, self._is_commit = server_port, is_commit
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self.row_passed_at = 0.0
        self.cut_next_row = False
        """Set it to cut a connection inside the next row that passes. That unsets it."""
        self.cut_next_commit = False
        """Likewise, once a request to commit has passed and before its answer can."""
        self._clients: set[socket.socket] = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_all(self) -> None:
        for client in self._clients.copy():
            _cut(client)

    def close(self) -> None:
        _cut(self._listener)
        self._listener.close()
        self.cut_all()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        self._clients.add(client)
        with (
            client,
            suppress(OSError),
            socket.create_connection((HOST, self._server_port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=self._pump, args=[client, server, True], daemon=True)
            requests.start()
            self._pump(server, client, False)
            requests.join()
        self._clients.discard(client)

    def _pump(self, sender: socket.socket, receiver: socket.socket, asks: bool) -> None:
        with suppress(OSError):
            while data := sender.recv(2**16):
                row = data.find(_ROW)
                if row >= 0 and self.cut_next_row:
                    receiver.sendall(data[: row + len(_ROW) // 2])
                    self.cut_next_row = False
                    break
                if asks and self.cut_next_commit and self._is_commit and self._is_commit(data):
                    # First, or a quick answer could get through.
                    sender.shutdown(socket.SHUT_WR)
                    receiver.sendall(data)
                    self.cut_next_commit = False
                    break
                receiver.sendall(data)
                if row >= 0:
                    self.row_passed_at = time.time()
        _cut(sender)
        _cut(receiver)


def _cut(end: socket.socket) -> None:
    # Unlike closing, this wakes the thread that waits on it.
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
