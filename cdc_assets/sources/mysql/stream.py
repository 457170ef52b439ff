"""A connection on which the server sends its binary log, event by event."""

import secrets
import struct
import time
from collections.abc import Iterator
from typing import Any

import pymysql

from cdc_assets.model.errors import TransientError
from cdc_assets.model.secrets import redact
from cdc_assets.sources.mysql.binlogs import LAST_POSITION
from cdc_assets.sources.mysql.connection import Server, close, rows, translated
from cdc_assets.sources.mysql.failures import failure
from cdc_assets.sources.mysql.gtids import Gtids, MySqlGtids

FIRST_POSITION = 4

_DUMP, _DUMP_BY_GTID = 0x12, 0x1E
_CANNOT_READ_LOG = 1236
_FULL_PACKET = 2**24 - 1
_POLL_SECONDS = 0.05
_SILENCE_SECONDS = 60.0
# The checksum named here is only that of the events which come before a file's own description.
_SETTINGS = """
SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE',
    @master_heartbeat_period = 200000000, @source_heartbeat_period = 200000000,
    @mariadb_slave_capability = 4
"""


class UnreadableLogError(TransientError):
    """The server cannot send its log from where it was asked to."""


class Stream:
    """It never reconnects: only capture knows the last commit that is staged."""

    def __init__(self, server: Server) -> None:
        self._connection = server.connect()
        # A server ends the stream of any other reader with the same id.
        self._id = 2**31 + secrets.randbelow(2**31)

    def close(self) -> None:
        close(self._connection)

    def from_file(self, file: str, position: int) -> Iterator[bytes | None]:
        """A position beyond 4 GiB cannot be asked for, so that file is sent from its start."""
        position = position if position <= LAST_POSITION else FIRST_POSITION
        return self._dump(_DUMP, struct.pack("<IHI", position, 0, self._id) + file.encode())

    def after(self, gtids: Gtids) -> Iterator[bytes | None]:
        if isinstance(gtids, MySqlGtids):
            packed = gtids.packed()
            head = struct.pack("<HIIQI", 0, self._id, 0, FIRST_POSITION, len(packed))
            return self._dump(_DUMP_BY_GTID, head + packed)
        with translated():
            rows(self._connection, "SET @slave_connect_state = %s", str(gtids))
        return self.from_file("", FIRST_POSITION)

    def _dump(self, command: int, request: bytes) -> Iterator[bytes | None]:
        # The driver has no public way to send a command, and reads one packet at a time.
        driver: Any = self._connection
        with translated():
            rows(driver, _SETTINGS)
            driver._execute_command(command, request)
        driver._sock.settimeout(_POLL_SECONDS)
        return events_in(_received(driver._sock))


def _received(link: Any) -> Iterator[bytes]:
    """Empty whenever nothing has come for a moment."""
    heard_at = time.monotonic()
    while True:
        try:
            data = link.recv(2**20)
        except TimeoutError:
            if time.monotonic() - heard_at > _SILENCE_SECONDS:
                raise _cut("the server has fallen silent") from None
            yield b""
            continue
        except OSError as error:
            raise _cut(error.strerror or "the connection failed") from None
        if not data:
            return
        yield data
        heard_at = time.monotonic()


def events_in(received: Iterator[bytes]) -> Iterator[bytes | None]:
    """Each event of the packets, and None whenever all that has come is used up."""
    held = bytearray()
    parts: list[bytes] = []
    number, needed = 1, 4
    for data in received:
        held += data
        if len(held) >= needed:
            packets, at = bytes(held), 0
            while len(packets) - at >= (needed := 4):
                size = packets[at] | packets[at + 1] << 8 | packets[at + 2] << 16
                if len(packets) - at < (needed := 4 + size):
                    break
                start, at = at + 4, at + needed
                if not parts and (not size or packets[start]):
                    raise _refusal(packets[start:at])
                if packets[start - 1] != number:
                    raise _cut("a packet is missing")
                number = (number + 1) & 255
                if size == _FULL_PACKET or parts:
                    parts.append(packets[start if parts else start + 1 : at])
                    if size < _FULL_PACKET:
                        event, parts = b"".join(parts), []
                        yield event
                else:
                    yield packets[start + 1 : at]
            del held[:at]
        yield None
    raise _cut("the server closed the connection")


def _refusal(packet: bytes) -> Exception:
    if packet[:1] != b"\xff" or len(packet) < 9:
        return _cut("the server ended it")
    code, text = int.from_bytes(packet[1:3], "little"), packet[9:].decode(errors="replace")
    if code == _CANNOT_READ_LOG:
        return UnreadableLogError(
            "unreadable_log",
            f"The server cannot send its binary log: {redact(text)[:300].rstrip('.')}.",
            "If this lasts, raise `source.generation` by one. Every table is then copied again.",
        )
    return failure(pymysql.OperationalError(code, text))


def _cut(reason: str) -> TransientError:
    return TransientError(
        "stream_cut",
        f"The stream of the binary log broke off: {reason}.",
        "If this lasts, look in the server's log. Reading resumes at the last staged commit.",
    )
