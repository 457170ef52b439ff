"""Looks at a few messages, without following their topics."""

import time
from contextlib import closing

from confluent_kafka import KafkaError, Message, TopicPartition

from cdc_assets.machine.kafka.clients import Clients
from cdc_assets.machine.kafka.cluster import Partition

_TIMEOUT_SECONDS = 6.0


def first_messages(
    clients: Clients, offsets: dict[Partition, int], count: int
) -> dict[Partition, list[Message]]:
    """Up to `count` from each of those offsets on, or from the oldest that is left."""
    found: dict[Partition, list[Message]] = {partition: [] for partition in offsets}
    if not (wanted := set(offsets)):
        return found
    settings = {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 2**16}
    with closing(clients.consumer(**settings)) as consumer:
        consumer.assign([TopicPartition(*partition, at) for partition, at in offsets.items()])
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while wanted:
            if (message := consumer.poll(max(0.0, deadline - time.monotonic()))) is None:
                raise clients.failure(KafkaError(KafkaError._TIMED_OUT, "no message has come"))
            partition, error = (message.topic() or "", message.partition() or 0), message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise clients.failure(error)
            if partition in wanted:
                found[partition] += [] if error else [message]
                if error or len(found[partition]) == count:
                    wanted.remove(partition)
                    consumer.pause([TopicPartition(*partition)])
                deadline = time.monotonic() + _TIMEOUT_SECONDS
    return found
