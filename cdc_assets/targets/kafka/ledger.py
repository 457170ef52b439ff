"""A compacted topic with an entry for each table's topic, and a record of each shape of row.

An entry is written in the same transaction as the messages that it speaks of.
"""

import json
import threading
from dataclasses import asdict, dataclass, field

from confluent_kafka import Message

from cdc_assets.machine.kafka.cluster import Listed
from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import Json
from cdc_assets.targets.kafka.brokers import Brokers

FORMAT = 1
TOPICS, SHAPES = "topic/", "shape/"
# It is read whole at each start, and only a closed segment is compacted.
SETTINGS = {"cleanup.policy": "compact", "segment.bytes": str(50 * 2**20)}


@dataclass(frozen=True)
class Span:
    """The offsets, by partition, whose messages add up to the table: those since its truncate."""

    starts: list[int]
    ends: list[int]
    messages: int = 0
    """How many of them are ours. With fewer, something has removed some."""
    shapes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Unfinished:
    """A step that takes several transactions."""

    step: int
    events: int
    span: Span


@dataclass(frozen=True)
class Entry:
    writer: str | None
    """None once it is released."""
    identity: str
    """The topic's, which differs if that is deleted and made again."""
    span: Span
    """As of `step`."""
    quiet: list[int]
    """Where the partitions end for as long as nothing else is written."""
    step: int = 0
    unfinished: Unfinished | None = None
    clock: int = 0
    aside: str | None = None
    """Its location, if it was set aside."""

    def is_of(self, writer: str, listed: Listed) -> bool:
        return (self.writer, self.identity, self.aside) == (writer, listed.identity, None)


def ledger_topic(prefix: str) -> str:
    """No pattern for the tables' topics matches it."""
    return f"__cdc-assets.{prefix}"


def encoded(record: Json) -> bytes | None:
    content = asdict(record) if isinstance(record, Entry) else record
    return None if record is None else json.dumps({"format": FORMAT, **content}).encode()


class Ledger:
    """What has been committed to it."""

    def __init__(self, brokers: Brokers, prefix: str) -> None:
        self.topic = ledger_topic(prefix)
        self.entries: dict[str, Entry] = {}
        self.shapes: dict[str, Json] = {}
        self.count = 0
        """Rises with each record that is read."""
        self._brokers = brokers
        self._identity: str | None = None
        self._offset = 0
        self._lock = threading.Lock()

    def catch_up(self) -> "Ledger":
        with self._lock:
            listed = self._brokers.listed(self.topic)
            if (identity := listed.identity if listed else None) != self._identity:
                self.entries, self.shapes, self.count = {}, {}, self.count + 1
                self._identity = None
                self._offset = self._brokers.starts(self.topic, listed)[0] if listed else 0
                self._identity = identity
            if listed:
                end = self._brokers.ends(self.topic, listed)[0]
                for messages in self._brokers.read(self.topic, 0, self._offset, end):
                    for message in messages:
                        self._take(message)
                self._offset = max(self._offset, end)
        return self

    def _take(self, message: Message) -> None:
        try:
            key, value = (message.key() or b"").decode(), message.value()
            record = value and json.loads(value)
            if record and (found := record.pop("format")) > FORMAT:
                raise CdcError(
                    "newer_ledger",
                    f"The topic {self.topic} has format {found}, and this release reads {FORMAT}.",
                    "Upgrade cdc-assets to the release that wrote it.",
                )
            if key.startswith(SHAPES):
                self.shapes[key.removeprefix(SHAPES)] = record
            elif record:
                self.entries[key.removeprefix(TOPICS)] = _entry(**record)
            else:
                self.entries.pop(key.removeprefix(TOPICS), None)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise CdcError(
                "ledger_unreadable",
                f"The message at offset {message.offset()} of {self.topic} is not one of ours.",
                "Let nothing else write there. To start afresh, choose another prefix.",
            ) from None
        self._offset, self.count = (message.offset() or 0) + 1, self.count + 1


def _entry(span: Json, unfinished: Json, **rest: Json) -> Entry:
    begun = unfinished and Unfinished(**unfinished | {"span": Span(**unfinished["span"])})
    return Entry(span=Span(**span), unfinished=begun, **rest)
