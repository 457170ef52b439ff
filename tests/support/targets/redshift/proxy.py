"""Lets Amazon's client talk to PostgreSQL, by changing the messages that pass between them."""

import socket
import socketserver
import struct
import threading
from contextlib import suppress

from cdc_assets.machine.server import HOST
from tests.support.targets.redshift.statements import translated

_TLS_REQUEST = struct.pack("!i", 80877103)
_KNOWN = (b"user", b"database", b"application_name")
_SNAPSHOTS = b"default_transaction_isolation\0repeatable read\0"
_BYTEA = 17


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port, s3):
        super().__init__((HOST, 0), None)
        self.port, self._upstream, self._s3 = self.server_address[1], (HOST, port), s3
        self.meddle = lambda sql: None
        """Is shown each statement first. A ValueError becomes the server's error."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        with socket.create_connection(self._upstream) as server, suppress(OSError, struct.error):
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stream = client.makefile("rb")
            while (startup := _body(stream)) == _TLS_REQUEST:
                client.sendall(b"N")
            words = startup[4:].split(b"\0")
            pairs = zip(words[::2], words[1::2], strict=False)
            kept = b"".join(b"%s\0%s\0" % pair for pair in pairs if pair[0] in _KNOWN)
            server.sendall(_message(b"", startup[:4] + kept + _SNAPSHOTS + b"\0"))
            threading.Thread(target=_answer, args=(server, client), daemon=True).start()
            try:
                while kind := stream.read(1):
                    body = _body(stream)
                    server.sendall(_message(kind, self._parse(body) if kind == b"P" else body))
            finally:
                server.shutdown(socket.SHUT_RDWR)

    def _parse(self, body):
        name, sql, types = body.split(b"\0", 2)
        try:
            self.meddle(sql.decode())
            sql = translated(sql.decode(), self._s3)
        except ValueError as error:
            sql = f"DO $$ BEGIN RAISE EXCEPTION USING MESSAGE = $m${error}$m$; END $$"
        return b"\0".join((name, sql.encode(), types))


def _answer(server, client):
    """Redshift prints bytes as bare hexadecimal."""
    stream, types, waiting = server.makefile("rb"), [], []
    with suppress(OSError, struct.error):
        while kind := stream.read(1):
            body = _body(stream)
            if kind == b"T":
                types = list(_types(body))
            elif kind == b"S" and body.startswith(b"server_version\0"):
                body = b"server_version\x008.0.2\0"
            elif kind == b"D" and _BYTEA in types:
                body = body[:2] + b"".join(_cells(body, types))
            waiting.append(_message(kind, body))
            if kind != b"D":
                client.sendall(b"".join(waiting))
                waiting.clear()
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)


def _types(description):
    at = 2
    while at < len(description):
        at = description.index(b"\0", at) + 1
        yield struct.unpack_from("!i", description, at + 6)[0]
        at += 18


def _cells(row, types):
    at = 2
    for kind in types:
        (size,) = struct.unpack_from("!i", row, at)
        end = at + 4 + max(size, 0)
        is_bytes = kind == _BYTEA and size > 0
        yield struct.pack("!i", size - 2) + row[at + 6 : end] if is_bytes else row[at:end]
        at = end


def _body(stream):
    return stream.read(struct.unpack("!i", stream.read(4))[0] - 4)


def _message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body
