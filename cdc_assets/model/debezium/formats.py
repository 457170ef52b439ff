"""Takes the schema off a message: Connect's JSON with or without one, or Avro in its framing."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Protocol

from cdc_assets.model.debezium.fields import Field, from_connect
from cdc_assets.model.debezium.wire import loads
from cdc_assets.model.schema import Json

FAULTS = (
    *(ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError),
    NotImplementedError,
)
"""What decoding raises for a message that is not as it should be."""

_SCHEMA_FIRST = re.compile(r'\s*\{\s*"schema"\s*:\s*')
_THEN_PAYLOAD = re.compile(r'\s*,\s*"payload"\s*:\s*')
_FRAMED = (b'{"schema"', b"\0")
_MOST_SCHEMAS = 8


class Registry(Protocol):
    def schema(self, schema_id: int) -> tuple[Field, Callable[[bytes], Json]]:
        """With a function that reads a datum. Raises ValueError if there is no such schema."""


@dataclass(frozen=True)
class Format:
    """What a run of messages has in common."""

    schema: Field | None
    prefix: bytes = b""
    read_avro: Callable[[bytes], Json] | None = None
    is_irregular: bool = False
    """The JSON has `schema` and `payload`, but not in the layout that can be cut."""

    def payloads(self, messages: Sequence[bytes | None]) -> list[bytes] | None:
        """Their JSON, with an empty object for a null. None if it needs `documents`."""
        if self.read_avro or self.is_irregular:
            return None
        if not (start := len(self.prefix)):
            return [b"{}" if message is None else message for message in messages]
        return [b"{}" if message is None else message[start:-1] for message in messages]

    def documents(self, messages: Sequence[bytes | None]) -> list[Json]:
        return [None if message is None else self._document(message) for message in messages]

    def _document(self, message: bytes) -> Json:
        if self.read_avro:
            return self.read_avro(message[len(self.prefix) :])
        if self.prefix:
            return loads(message[len(self.prefix) :].rstrip()[:-1])
        document = loads(message)
        return document["payload"] if self._is_wrapped(document) else document

    def _is_wrapped(self, document: Json) -> bool:
        if _has_schema(document) and not self.is_irregular:
            raise ValueError("it has a schema, and those before it have none")
        return self.is_irregular

    def run(self, messages: Sequence[bytes | None], first: int) -> int:
        """How many in a row can have it. That at `first` has, and those before are null."""
        rest = messages[first + 1 :]
        if self.is_irregular:
            others = (at for at, message in enumerate(rest) if message is not None)
            return first + 1 + next(others, len(rest))
        given = [self.prefix if message is None else message for message in rest]
        starts = list(map(bytes.startswith, given, repeat(self.prefix or _FRAMED)))
        is_other = not self.prefix
        return first + 1 + (starts.index(is_other) if is_other in starts else len(rest))


class Formats:
    """For the keys, or the values, of one topic. Their schemas seldom change."""

    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._known: list[Format] = []

    def leading(self, messages: Sequence[bytes | None]) -> tuple[Format | None, int]:
        """The format of the first that is not null, and how many of them in a row can have it."""
        given = ((at, message) for at, message in enumerate(messages) if message is not None)
        if (first := next(given, None)) is None:
            return None, len(messages)
        try:
            found = self.of(first[1])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if first[0]:
                return None, first[0]
            raise
        return found, found.run(messages, first[0])

    def of(self, message: bytes) -> Format:
        for known in self._known:
            if message.startswith(known.prefix):
                return known
        found = self._examine(message)
        if found.prefix:
            self._known = [found, *self._known[:_MOST_SCHEMAS]]
        return found

    def document(self, message: bytes) -> Json:
        return self.of(message).documents([message])[0]

    def _examine(self, message: bytes) -> Format:
        if message.startswith(b"\0") and len(message) >= 5:
            if self._registry is None:
                raise ValueError("it looks like Avro, and `source.registry.url` is not set")
            schema, read = self._registry.schema(int.from_bytes(message[1:5]))
            return Format(schema, message[:5], read)
        text = message.decode()
        if opening := _SCHEMA_FIRST.match(text):
            given, end = json.JSONDecoder().raw_decode(text, opening.end())
            if isinstance(given, dict) and (middle := _THEN_PAYLOAD.match(text, end)):
                return Format(from_connect(given), text[: middle.end()].encode())
        if '"payload"' in text and _has_schema(document := json.loads(text)):
            given = document["schema"]
            return Format(from_connect(given) if given else None, is_irregular=True)
        return Format(None)


def _has_schema(document: Json) -> bool:
    if not (isinstance(document, dict) and document.keys() == {"schema", "payload"}):
        return False
    return document["schema"] is None or isinstance(document["schema"], dict)
