"""Cut and corrupted streams give clean errors, and never a change that the log did not hold."""

import random
import struct
import tracemalloc
import zlib
from contextlib import closing

import pytest

from cdc_assets.model.errors import CdcError
from cdc_assets.sources.mysql.config import MySqlConfig
from cdc_assets.sources.mysql.connection import Server
from cdc_assets.sources.mysql.offsets import Position
from cdc_assets.sources.mysql.reader import Reader
from cdc_assets.sources.mysql.stream import Stream, events_in
from tests.support.sources import database_at, new_database

HEARTBEAT, XID = 27, 16
WORK = """
CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE m (id int) ENGINE = MyISAM;
INSERT INTO t VALUES (1, 'a'), (2, NULL); FLUSH BINARY LOGS;
BEGIN; UPDATE t SET v = 'b'; SAVEPOINT s; DELETE FROM t;
ROLLBACK TO s; COMMIT; INSERT INTO m VALUES (1);
XA START 'x'; INSERT INTO t VALUES (3, 'c'); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
SET {compression} = ON; INSERT INTO t VALUES (4, repeat('d', 900));
UPDATE t SET id = 5 WHERE id = 4; SET {compression} = OFF;
TRUNCATE t; INSERT INTO t VALUES (6, 'last')
"""
COMPRESSION = {"mysql": "binlog_transaction_compression", "mariadb": "GLOBAL log_bin_compress"}


class Recording:
    def __init__(self, start, events):
        self.start, self.events = str(start), events
        self.whole, error = self.read(framed(events))
        assert error.code == "stream_cut"

    def read(self, data, step=700):
        """The transactions that end, each with its offset; then the error."""
        position, found = Position.parse(self.start), []
        pieces = (data[at : at + step] for at in range(0, len(data), step))
        with pytest.raises(CdcError) as raised:
            for transaction in filter(None, Reader(position).transactions(events_in(pieces))):
                found.append((transaction, str(position)))
        assert raised.value.problem.remedy
        return found, raised.value.problem


def framed(events):
    return b"".join(
        struct.pack("<I", len(event) + 1 | (number & 255) << 24) + b"\0" + event
        for number, event in enumerate(events, 1)
    )


def sealed(event):
    """With the size and the checksum that its bytes call for."""
    body = bytes(event[:9]) + struct.pack("<I", len(event)) + bytes(event[13:-4])
    return body + struct.pack("<I", zlib.crc32(body))


def damaged(data, draw):
    data, at = bytearray(data), draw.randrange(len(data))
    match draw.randrange(4):
        case 0:
            data[at] ^= 1 << draw.randrange(8)
        case 1:
            data[at : at + 4] = draw.choice([b"\xff\xff\xff\xff", b"\xfe\xff\xff\x7f", bytes(4)])
        case 2:
            del data[at : at + draw.randint(1, 40)]
        case 3:
            del data[at:]
    return bytes(data)


@pytest.fixture(scope="module")
def log(mysql_server):
    with new_database(mysql_server) as url:
        server = Server.of(MySqlConfig(url=url))
        with server.session() as connection, closing(Stream(server)) as stream:
            start = Position.end_of_log(connection)
            database_at(url).sql(WORK.format(compression=COMPRESSION[mysql_server.flavour]))
            events = []
            for event in filter(None, stream.from_file(start.file, start.position)):
                events += [event] * (event[4] != HEARTBEAT)
                if event[4] == HEARTBEAT and len(events) > 20:
                    break
    recording = Recording(start, events)
    assert len(recording.whole) == 11
    return recording


def test_a_damaged_stream_gives_only_what_came_before_the_damage(log):
    draw, data, codes = random.Random(1), framed(log.events), set()
    # The first two events say which file follows and how it is checked. They cannot be checked.
    head = len(framed(log.events[:2]))
    for _ in range(2000):
        found, error = log.read(data[:head] + damaged(data[head:], draw), draw.choice([7, 700]))
        assert found == log.whole[: len(found)]
        codes.add(error.code)
    assert {"corrupt_log", "stream_cut"} <= codes


def test_damage_under_a_right_checksum_gives_clean_errors_in_bounded_memory(log):
    draw, codes = random.Random(2), set()
    tracemalloc.start()
    try:
        for _ in range(800):
            events, which = list(log.events), draw.randrange(len(log.events))
            events[which] = sealed(damaged(events[which], draw).ljust(23, b"\0"))
            codes.add(log.read(framed(events))[1].code)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert {"corrupt_log", "unknown_event"} <= codes
    assert peak < 16 * 2**20


@pytest.mark.parametrize("flags", [0, 0x80], ids=["plain", "marked ignorable"])
def test_an_unknown_event_is_never_skipped(log, flags):
    events = list(log.events)
    last = max(at for at, event in enumerate(events) if event[4] == XID)
    stranger = bytearray(events[last])
    stranger[4], stranger[17] = 99, flags
    events.insert(last, sealed(stranger))
    found, error = log.read(framed(events))

    assert (found, error.code) == (log.whole[:-1], "unknown_event")


def test_positions_go_on_past_4_gib(log):
    second = max(at for at, event in enumerate(log.events) if event[4] == 4)
    shift = 2**32 - 1000
    events = list(log.events[second:])
    events[0] = sealed(events[0][:19] + struct.pack("<Q", 4 + shift) + events[0][27:])
    for at, event in enumerate(events[1:], 1):
        [end] = struct.unpack_from("<I", event, 13)
        events[at] = sealed(
            event[:13] + struct.pack("<I", end and (end + shift) % 2**32) + event[17:]
        )
    found, _ = log.read(framed([*log.events[:second], *events]))

    last, expected = (Position.parse(entries[-1][1]) for entries in (found, log.whole))
    assert last.position == expected.position + shift > 2**32
