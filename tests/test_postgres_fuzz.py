"""Cut and corrupted messages give a clean error, or exactly what their bytes say.

The messages come from a real server, and go through all of the log's reader but its socket.
CDC_FUZZ_SEED and CDC_FUZZ_CASES choose another or a longer run.
"""

import copy
import os
import queue
import random
import struct
import traceback
import tracemalloc
from collections import Counter
from dataclasses import dataclass
from unittest.mock import patch

import psycopg
import pyarrow as pa
import pytest

from cdc_assets.model.columnar import plain_value
from cdc_assets.model.config import Config
from cdc_assets.model.errors import CdcError, InDoubtError
from cdc_assets.model.events import Described, Rows, Truncated
from cdc_assets.model.schema import Column
from cdc_assets.model.source import Bookmark
from cdc_assets.sources.postgres import decoder
from cdc_assets.sources.postgres.framing import Framing
from cdc_assets.sources.postgres.positions import flush_position, format_lsn, parse_lsn
from cdc_assets.sources.postgres.source import PostgresSource
from cdc_assets.sources.postgres.stream import Stream
from cdc_assets.sources.postgres.values import decode_column
from tests.support.pgoutput_reference import MalformedError, Reference, Table, read_cell

SEED = int(os.environ.get("CDC_FUZZ_SEED", "1"))
CASES = int(os.environ.get("CDC_FUZZ_CASES", "400"))
MOST_BYTES = 2**20
SECRET = "s3cret"
MICROSECONDS_TO_2000 = 946_684_800 * 10**6

SETUP = """
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE typed (id bigint PRIMARY KEY, price numeric(12,2), seen timestamptz, tags text[]);
CREATE TABLE toasted (id int PRIMARY KEY, body text, mood mood);
CREATE TABLE keyless (n smallint, body text);
CREATE TABLE altered (id int PRIMARY KEY, gone text, kept bool);
CREATE TABLE dropped (id int PRIMARY KEY, body text);
CREATE TABLE emptied (id int PRIMARY KEY);
ALTER TABLE keyless REPLICA IDENTITY FULL;
ALTER TABLE toasted ALTER body SET STORAGE EXTERNAL;
ALTER TABLE keyless ALTER body SET STORAGE EXTERNAL;
SELECT pg_replication_origin_create(current_database());
"""
# Each scene is a list of transactions on tables of its own, so it has its own Relation messages.
SCENES = [
    [
        f"""INSERT INTO typed VALUES (1, 12.5, '2026-02-28 23:59:59.25Z', '{{{SECRET},"é ,"}}'),
            (2, 'NaN', 'infinity', NULL)""",
        "UPDATE typed SET id = 3 WHERE id = 1; DELETE FROM typed WHERE id = 2",
    ],
    [
        f"""SELECT pg_replication_origin_session_setup(current_database());
        INSERT INTO toasted VALUES (1, repeat('{SECRET}', 400), 'calm'), (2, NULL, NULL);
        UPDATE toasted SET mood = 'cross'; UPDATE toasted SET id = 3 WHERE id = 1""",
    ],
    [
        f"INSERT INTO keyless VALUES (1, repeat('{SECRET}', 400)), (NULL, '')",
        "UPDATE keyless SET n = 2; DELETE FROM keyless WHERE body = ''; TRUNCATE keyless",
    ],
    [
        f"""INSERT INTO altered VALUES (1, '{SECRET}', true);
        INSERT INTO dropped VALUES (1, '{SECRET}'); TRUNCATE emptied, dropped""",
        """ALTER TABLE altered DROP gone, ADD added int DEFAULT 7; DROP TABLE dropped;
        INSERT INTO altered VALUES (2, false, 8)""",
    ],
]
VALUES = {
    "boolean": ["t", "f"],
    "smallint": ["-32768", "10000", "0"],
    "bigint": ["9223372036854775807", "-1005"],
    "float": ["3.4028235e+38", "-1.5", "NaN"],
    "double": ["1.7976931348623157e+308", "5e-324", "-Infinity", "0.001"],
    "decimal(12,2)": ["-9999999999.99", "0.50", "NaN"],
    "decimal(38,10)": ["9" * 28 + "." + "9" * 10, "0.0000000001"],
    "string": ["zażółć 🙂", ""],
    "binary": ["\\x00ff10", "\\x"],
    "date": ["2024-02-29", "0001-01-01 BC", "0001-01-01", "5874897-12-31", "infinity"],
    "timestamp": ["2026-12-31 23:59:59.999999+00", "0044-03-15 12:00:00+00 BC", "-infinity"],
    "timestamp_ntz": ["2000-01-01 00:00:00", "294276-12-31 23:59:59.999999"],
    "array<int>": ["{1,NULL,-30}", "{}", "{{1},{2}}", "[0:1]={1,2}"],
    "array<string>": ['{a,"b,c","NULL",NULL,"\\"\\\\","",é}'],
    "array<timestamp>": ['{"2026-01-01 00:00:00+00",infinity}', '{"0001-01-01 00:00:00+00"}'],
}


@dataclass
class Scene:
    start: int
    goal: int
    messages: list


class Replay(Stream):
    def __init__(self, position, parcels):
        self._framing = Framing(position)
        self._parcels = queue.Queue()
        for parcel in parcels:
            self._parcels.put((bytearray().join(parcel), [len(message) for message in parcel]))

    def receive(self, timeout):
        assert not self._parcels.empty(), "it would wait for ever"
        return super().receive(timeout)


class Recording:
    def __init__(self, source, log, limits, url):
        self.log, self.limits = log, limits
        self.catch_up(source)
        self.scenes, messages, receive = [], [], log._stream.receive
        for transactions in SCENES:
            start = self.scenes[-1].goal if self.scenes else log._position
            with psycopg.connect(url, autocommit=True) as connection:
                for transaction in transactions:
                    connection.execute(transaction)
            self.scenes.append(Scene(start, parse_lsn(source.log_end()), []))

        def record(timeout):
            if parcel := receive(timeout):
                spans = zip(parcel.starts, parcel.starts + parcel.sizes, strict=True)
                messages.extend(bytes(parcel.data[start:end]) for start, end in spans)
            return parcel

        with patch.object(log._stream, "receive", record):
            self.catch_up(source)
        self.deal(message for message in messages if message[:1] == b"w")
        self.tables = {oid: self.table(tracked) for oid, tracked in log._tracker.tables.items()}

    def catch_up(self, source):
        goal = source.log_end()
        while not source.reached(list(self.log.read(self.limits, lambda: goal))[-1].offset, goal):
            pass

    def deal(self, messages):
        """When keepalives come depends on timing, so they are put in at fixed places."""
        for message in messages:
            if message[25:26] == b"B":
                commit = int.from_bytes(message[26:34])
                scene = next((scene for scene in self.scenes if commit < scene.goal), None)
                message_and_more = [keepalive(commit), message, keepalive(commit)]
            else:
                message_and_more = [message]
            if scene:
                scene.messages += message_and_more

    def table(self, tracked):
        schema = tracked.info.schema
        table = Table({column.id: column.type for column in schema.columns}, schema.key)
        if tracked.info.name == "altered":
            table.layouts, table.fills = (
                {(23, 25, 16): (1, None, 3), (23, 16, 23): (1, 3, 4)},
                {4: b"7"},
            )
        else:
            table.layouts = {tuple(c.type for c in tracked.table.columns): tuple(table.types)}
        return table

    def decode(self, scene, parcels):
        log = copy.copy(self.log)
        log._tracker = copy.copy(log._tracker)
        log._tracker.tables = dict(log._tracker.tables)
        log._decoder = decoder.Decoder(log._tracker)
        log._stream, log._unread = Replay(scene.start, parcels), None
        log._position, log._in_transaction = scene.start, False
        return list(log.read(self.limits, lambda: format_lsn(scene.goal)))


def keepalive(position):
    return struct.pack(">cQq?", b"k", position, 0, False)


@pytest.fixture
def recording(database, tmp_path):
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute(SETUP)
    keys = {"source": {"url": database}, "target": {"url": str(tmp_path)}}
    # So that only its goal ends a batch.
    keys["batch"] = {"interval": "1h"}
    config = Config.model_validate({"replicators": {"fuzz": keys}}).replicator("fuzz")
    source = PostgresSource(config)
    with source.open_log(Bookmark(), lambda _: None) as log:
        recorded = Recording(source, log, config.batch, database)
        # A damaged transaction id may be one that never becomes visible.
        with patch.object(decoder, "_VISIBILITY_SECONDS", 0):
            yield recorded


def plain_events(events):
    """In the reference's notation."""
    plain = {}
    for event in events:
        if isinstance(event, Truncated):
            plain[event.ordinal] = (int(event.table_id), "truncate", event.transaction_id % 2**32)
        elif isinstance(event, Rows):
            event.events.validate(full=True)
            columns = [map(plain_value, column) for column in event.events.columns]
            for values in zip(*columns, strict=True):
                named = zip(event.events.column_names, values, strict=True)
                row = {name: value for name, value in named if value is not None}
                ordinal = row.pop("_sequence_num")
                assert ordinal not in plain
                plain[ordinal] = (
                    int(event.table_id),
                    row.pop("_operation")[0].upper(),
                    parse_lsn(row.pop("_commit_position")),
                    row.pop("_commit_time") - MICROSECONDS_TO_2000,
                    row.pop("_transaction_id") % 2**32,
                    row.pop("_has_before"),
                    row,
                )
    return plain


def assert_clean(error):
    assert error.problem.message and error.problem.remedy
    assert error.__cause__ is None and error.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(error))


def judge(recording, scene, messages, split):
    """The events, or None after a clean error. Fails on anything else."""
    # An idle server goes on saying how far it has read.
    messages = [*filter(None, messages), keepalive(scene.goal), keepalive(scene.goal)]
    parcels = [parcel for parcel in (messages[:split], messages[split:]) if parcel]
    pool = pa.default_memory_pool()
    allocated = pool.total_bytes_allocated()
    tracemalloc.start()
    try:
        *events, end = recording.decode(scene, parcels)
    except CdcError as error:
        assert error.problem.code == "damaged_log"
        assert_clean(error)
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak + pool.total_bytes_allocated() - allocated < MOST_BYTES

    try:
        expected = Reference(recording.tables, scene.start).read(messages, scene.goal)
    except MalformedError:
        pytest.fail("malformed messages were taken")
    assert parse_lsn(end.offset) == expected.position <= flush_position(recording.log._connection)
    doubts = {int(e.table.id): e.doubt for e in events if isinstance(e, Described) and e.doubt}
    assert expected.unreadable <= doubts.keys()
    assert SECRET not in str(doubts)
    found = plain_events(events)
    # A table in doubt is copied again, so its events may be missing. None may be wrong.
    assert found == {
        ordinal: event
        for ordinal, event in expected.events.items()
        if event[0] not in doubts or ordinal in found
    }
    return None if doubts else found


def replaced(message, start, size, new):
    return message[:start] + new + message[start + size :]


def other_bytes(rng, old, role):
    size = len(old)
    if role == "tag":
        return bytes([rng.choice(rng.choice([b"wkBCRTIUDYOMS", b"NKO", b"tnub", b"dnfi\0\1\4"]))])
    if role in ("count", "oid", "position") and rng.random() < 0.7:
        number, top = int.from_bytes(old), 256**size
        near = number + rng.choice([-5, -1, 1, 3, 5, 64])
        return (rng.choice([near, near, 0, top // 16, top // 2 - 1, top - 1]) % top).to_bytes(size)
    place = rng.randrange(size)
    choices = [old[place] ^ 1 << rng.randrange(8), rng.choice(b'019-+.exX ,"\\{}\0\xff')]
    return replaced(old, place, 1, bytes([rng.choice(choices)]))


def damage(rng, messages, fields):
    """Changes `messages`, and returns the role of the field or the kind of the damage."""
    index = rng.randrange(len(messages))
    message = messages[index]
    way = rng.choice(["cut", "cut", "grow", "splice", "lose", "repeat", *["field"] * 12])
    if way == "field":
        way = rng.choice(
            ["tag"] * 3 + ["count", "value", "position"] * 2 + ["oid", "name", "unused"]
        )
        index, start, size, _ = rng.choice([f for f in fields if f[3] == way and f[2]])
        if old := messages[min(index, len(messages) - 1)][start : start + size]:
            index = min(index, len(messages) - 1)
            messages[index] = replaced(messages[index], start, size, other_bytes(rng, old, way))
    elif way == "cut":
        messages[index] = message[
            : rng.choice([-1, rng.randint(1, 80), rng.randint(0, len(message))])
        ]
    elif way == "grow":
        messages[index] += rng.choice([b"\0", b"n", rng.randbytes(9), rng.choice(messages)])
    elif way == "splice":
        start, new = rng.randint(0, len(message)), rng.randbytes(rng.randrange(5))
        messages[index] = replaced(message, start, rng.randrange(5), new)
    else:
        messages[index : index + 1] = [message] * (2 if way == "repeat" else 0)
    return way


def test_damaged_messages_give_a_clean_error_or_what_they_say(recording):
    intact, fields, kinds = [], [], set()
    for scene in recording.scenes:
        intact.append(judge(recording, scene, scene.messages, split=3))
        assert intact[-1]
        messages = [*scene.messages, keepalive(scene.goal)]
        reading = Reference(recording.tables, scene.start).read(messages, scene.goal)
        fields.append([field for field in reading.fields if field[0] < len(scene.messages)])
        kinds |= {chr(message[25]) for message in scene.messages if len(message) > 25}
    assert kinds == set("BCRTIUDYO")

    outcomes = Counter()
    for case in range(CASES):
        rng, number = random.Random(f"{SEED} {case}"), case % len(SCENES)
        scene = recording.scenes[number]
        messages = list(scene.messages)
        ways = [damage(rng, messages, fields[number]) for _ in range(rng.choice([1, 1, 1, 1, 3]))]
        try:
            found = judge(recording, scene, messages, split=rng.randrange(len(messages)))
            if found is not None and ways == ["value"]:
                assert found.keys() == intact[number].keys()
                assert sum(found[n] != event for n, event in intact[number].items()) <= 1
        except BaseException as error:
            changed = [message[:120] for message in messages if message not in scene.messages]
            error.add_note(f"seed {SEED}, case {case}: {ways} gave {changed}")
            raise
        outcomes["error" if found is None else "same" if found == intact[number] else "other"] += 1
    print(dict(outcomes))
    assert outcomes.keys() == {"error", "same", "other"}


def sweep(scene):
    """Damage that chance seldom hits, done to the first message of each kind."""
    messages = scene.messages
    firsts = {message[25:26]: index for index, message in reversed(list(enumerate(messages)))}
    for index in firsts.values():
        message = messages[index]
        tags = [(0, b"kIY"), (25, b"kBCRTIUDYOMS"), (30, b"NKO")]
        for new in (
            *(replaced(message, place, 1, bytes([tag])) for place, some in tags for tag in some),
            *(message[:size] for size in (0, 1, 25, 26, 33, -1)),
        ):
            yield replaced(messages, index, 1, [new])
        yield replaced(messages, index, 0, [message])
        yield [message, *messages]
    yield [*messages, keepalive(2**62)]
    yield [keepalive(2**63), *messages]


def test_a_wrong_tag_or_a_cut_lost_or_misplaced_message_is_never_passed_over(recording):
    for scene in recording.scenes[1:3]:
        for messages in sweep(scene):
            judge(recording, scene, messages, split=0)


@pytest.mark.parametrize("kind", VALUES)
def test_damaged_values_give_a_clean_error_or_what_they_say(kind):
    column = Column(1, "v", kind, kind, kind.startswith(("array", "decimal", "date", "timestamp")))
    rng = random.Random(f"{SEED} {kind}")
    for case in range(CASES // 2):
        texts = [text.encode() for text in VALUES[kind]]
        index = rng.randrange(len(texts))
        for _ in range(rng.choice([1, 1, 2]) if case else 0):
            text = texts[index] or b" "
            place = rng.randrange(len(text))
            ways = [text[:place], replaced(text, place, 1, b""), text[: place + 1] + text[place:]]
            texts[index] = rng.choice([*ways, *[other_bytes(rng, text, "value")] * 5])
        try:
            cells = decode_column(pa.array(texts, pa.binary()).view(pa.string()), column)
        except InDoubtError as error:
            assert case
            assert_clean(error)
            continue
        for row, text in enumerate(texts):
            found = [(name[0], plain_value(a[row])) for name, a in cells.items() if a[row].is_valid]
            try:
                assert found == [read_cell(text, kind)], text
            except ValueError:
                pytest.fail(f"{text} was taken as {found}")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("smallint", "0xFFFF"),
        ("float", "1e39"),
        ("date", "0000-01-01"),
        ("timestamp", "2026-03-15 12+00:00"),
        ("timestamp_ntz", "12026-03-15"),
        ("array<string>", "{a,}b}"),
        ("array<string>", '{"a",{b}'),
        ("string", "a\0b"),
    ],
)
def test_text_that_only_arrow_would_take_is_refused(kind, text):
    with pytest.raises(InDoubtError):
        decode_column(pa.array([text]), Column(1, "v", kind, kind, rescuable=True))
