"""Plays a topic back into the rows that its readers end up with."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from confluent_kafka import Message

from cdc_assets.changes.diff import Traits, diff
from cdc_assets.changes.doubts import doubt_in
from cdc_assets.machine.kafka.cluster import Listed
from cdc_assets.model.columnar import arrow_schema, shaped
from cdc_assets.model.debezium.formats import FAULTS, Formats, Registry
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.events import event_columns
from cdc_assets.model.schema import SEQUENCE_COLUMN, Json, Schema
from cdc_assets.spark.sql import read_parquet
from cdc_assets.staging.files import Staging
from cdc_assets.targets.kafka.decoding import Decoder
from cdc_assets.targets.kafka.ledger import Span
from cdc_assets.targets.kafka.rows import SHAPE
from cdc_assets.targets.kafka.topics import Topics
from cdc_assets.targets.sql.transfer import PIECE_BYTES, frame, gathered

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_SEND_AGAIN = "`cdc-assets resnapshot` sends a truncate and the whole table again."


class Playback:
    def __init__(
        self, topics: Topics, registry: Registry | None, topic: str, schema: Schema, present: Json
    ) -> None:
        """Messages that are not ours are read in the `present` shape."""
        self._topics, self._topic, self._schema, self._present = topics, topic, schema, present
        self._formats = Formats(registry)
        self._decoders: dict[bytes | None, Decoder] = {}
        self._ours = 0
        self._has_left_out = False

    def rows(
        self, spark: "SparkSession", scratch: Staging, listed: Listed, span: Span
    ) -> "DataFrame":
        schema, pieces = self._schema, gathered(self._events(listed, span))
        events = frame(spark, scratch, pieces, event_columns(schema))
        if self._ours != span.messages:
            raise InDoubtError(
                "topic_incomplete",
                f"The topic {self._topic} has {self._ours} of the {span.messages} messages that add"
                f" up to its table, so it cannot be compared with the source. {_SEND_AGAIN}",
                "To keep it whole, set its `retention.ms` to -1.",
            )
        nothing = read_parquet(spark, [], schema.cells | {SEQUENCE_COLUMN: "bigint"})
        traits = Traits(False, self._has_left_out, truncated=False, partial=True)
        try:
            rows = diff(events, schema, traits, lambda: nothing).rows.where("NOT _delete")
            # Computed here, where a doubt makes a copy replace the topic rather than fail.
            return rows.selectExpr(*schema.cells, f"0L AS {SEQUENCE_COLUMN}").localCheckpoint()
        except Exception as error:
            raise doubt_in(error) or error from None

    def _events(self, listed: Listed, span: Span) -> Iterator[pa.Table]:
        brokers, topic = self._topics.brokers, self._topic
        shape, added = arrow_schema(event_columns(self._schema)), [0] * listed.partitions
        # The ledger may show a commit a moment before the topic does.
        written = list(map(min, span.ends, brokers.ends(topic, listed, committed=False)))
        brokers.await_(
            lambda: all(map(int.__le__, written, brokers.ends(topic, listed))),
            f"a transaction on {topic} stays open",
        )
        ranges = brokers.starts(topic, listed), span.starts + added, span.ends + added
        for number, (end, kept, start, step_end) in enumerate(
            zip(brokers.ends(topic, listed), *ranges, strict=False)
        ):
            last = 0
            polled = brokers.read(topic, number, max(kept, start), end)
            for name, values, headers in self._runs(polled, step_end):
                for events in filter(len, self._decoded(name, values, headers)):
                    # Our times rise by themselves. Another writer's must not pass ours by.
                    times, steps = events[SEQUENCE_COLUMN].to_numpy(), np.arange(len(events))
                    order = np.maximum.accumulate(np.maximum(times - steps, last + 1)) + steps
                    last = order[-1]
                    self._has_left_out |= "_left_out" in events.column_names
                    yield shaped(events.set_column(0, SEQUENCE_COLUMN, pa.array(order)), shape)

    def _runs(
        self, polled: Iterable[list[Message]], step_end: int
    ) -> Iterator[tuple[bytes | None, list[bytes], list[Json]]]:
        """Envelopes of one shape, without those of our later steps."""
        held: list[tuple[Json, bytes, Json]] = []
        size, last_key = 0, None
        for messages in chain(polled, [[]]):
            for message in messages:
                headers, value = dict(message.headers() or ()), message.value()
                if (name := headers.get(SHAPE)) and (message.offset() or 0) >= step_end:
                    continue
                self._ours += bool(name)
                if value is not None:
                    held.append((name, value, headers))
                    size += len(value)
                elif not name and message.key() != last_key:
                    raise self._unreadable()
                last_key = None if name else message.key()
            if size > PIECE_BYTES or not messages:
                for name, run in groupby(held, lambda each: each[0]):
                    _, values, their_headers = zip(*run, strict=True)
                    yield name, list(values), list(their_headers)
                held, size = [], 0

    def _decoded(
        self, name: bytes | None, values: list[bytes], headers: list[Json]
    ) -> Iterator[pa.Table]:
        try:
            if name not in self._decoders:
                shape = self._topics.ledger.shapes[name.decode()] if name else self._present
                self._decoders[name] = Decoder(shape, self._schema)
            while values:
                found, count = self._formats.leading(values)
                assert found
                yield self._decoders[name].events(found, values[:count], headers[:count])
                values, headers = values[count:], headers[count:]
        except FAULTS:
            # The cause may quote a value.
            raise self._unreadable() from None

    def _unreadable(self) -> InDoubtError:
        message = f"The topic {self._topic} has a message that is no change to its table."
        return InDoubtError(
            "topic_incomplete", f"{message} {_SEND_AGAIN}", "Let nothing else write there."
        )
