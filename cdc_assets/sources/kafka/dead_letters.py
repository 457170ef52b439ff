"""The table of the messages that could not be read. It is replicated like any other."""

import time
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cdc_assets.machine.kafka.cluster import Partition
from cdc_assets.model.columnar import arrow_schema
from cdc_assets.model.events import INSERT, Described, Event, Rows, TableInfo
from cdc_assets.model.schema import SEQUENCE_COLUMN, Column, Schema
from cdc_assets.sources.debezium.reader import Unreadable
from cdc_assets.sources.debezium.table import Ordinals

# No topic can have a slash in its name.
ID = "/dead_letters"
NAME = ("cdc_assets", "dead_letters")

_COLUMNS = {"topic": "string", "partition": "int", "offset": "bigint", "reason": "string"}
_COLUMNS |= {"key": "binary", "value": "binary"}
_SCHEMA = Schema(
    tuple(Column(id_, name, kind, kind) for id_, (name, kind) in enumerate(_COLUMNS.items(), 1)),
    key=(1, 2, 3),
)


class DeadLetters:
    def __init__(self, exists: bool, ordinals: Ordinals, *, keeps_messages: bool) -> None:
        """Nothing can be masked in a message that cannot be read."""
        self._exists, self._ordinals, self._keeps_messages = exists, ordinals, keeps_messages
        self._is_emptied = False
        self._letters: list[tuple[object, ...]] = []

    def add(self, partition: Partition, offset: int, message: Unreadable) -> None:
        content = (message.key, message.value) if self._keeps_messages else (None, None)
        self._letters.append((*partition, offset, message.reason, *content))

    def empty(self) -> None:
        self._is_emptied = True

    def events(self) -> Iterator[Event]:
        letters, self._letters = self._letters, []
        if self._is_emptied or (letters and not self._exists):
            self._exists, self._is_emptied = True, False
            yield Described(
                self._ordinals.take(), TableInfo(ID, *NAME, _SCHEMA), None, "It is new."
            )
        if count := len(letters):
            head = {
                SEQUENCE_COLUMN: self._ordinals.take(count) + np.arange(count),
                "_operation": pa.repeat(INSERT, count),
                "_transaction_id": np.zeros(count, np.int64),
                "_commit_position": pa.repeat("", count),
                "_commit_time": pa.array(
                    [int(time.time() * 1e6)] * count, pa.timestamp("us", "UTC")
                ),
                "_has_before": np.zeros(count, bool),
            }
            columns = zip(arrow_schema(_SCHEMA.cells), zip(*letters, strict=True), strict=True)
            yield Rows(
                ID, pa.table(head | {f.name: pa.array(cells, f.type) for f, cells in columns})
            )
