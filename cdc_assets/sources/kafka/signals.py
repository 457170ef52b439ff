"""A topic of Debezium's signals, which a replicator of any source may heed."""

from functools import cached_property
from typing import ClassVar

from confluent_kafka import Message

from cdc_assets.machine.kafka.clients import Clients
from cdc_assets.machine.kafka.cluster import Cluster, partitions_of
from cdc_assets.model.config import ServerConfig
from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import Json
from cdc_assets.sources.kafka.config import SignalTopicConfig
from cdc_assets.sources.kafka.samples import first_messages

_AT_ONCE = 1000


class KafkaSignals:
    config_model: ClassVar[type[ServerConfig]] = SignalTopicConfig

    def __init__(self, config: SignalTopicConfig) -> None:
        self._topic, self._key = config.address.path, config.key
        self._clients = Clients(config)

    def read(self, offsets: Json) -> tuple[list[bytes], Json]:
        try:
            return self._read(offsets or {})
        except CdcError:
            # A new connection takes a new password.
            vars(self).pop("_cluster", None)
            raise

    def _read(self, stored: Json) -> tuple[list[bytes], Json]:
        if not (listed := self._cluster.topics(self._topic.__eq__)):
            remedy = "Create it, and grant Describe and Read on it."
            raise CdcError("no_topic", f"There is no topic {self._topic}.", remedy)
        identity, ends = listed[self._topic].identity, self._cluster.ends(partitions_of(listed))
        known = dict(enumerate(stored["offsets"] if stored.get("id") == identity else ()))
        behind = {p: known.get(p[1], 0) for p, end in ends.items() if known.get(p[1], 0) < end}
        found: list[Message] = []
        for partition, messages in first_messages(self._clients, behind, _AT_ONCE).items():
            last = (messages[-1].offset() or 0) + 1 if messages else 0
            ends[partition] = last if len(messages) == _AT_ONCE else max(last, ends[partition])
            found += (m for m in messages if self._key is None or m.key() == self._key.encode())
        values = [message.value() for message in sorted(found, key=lambda m: m.timestamp())]
        return list(filter(None, values)), {
            "id": identity,
            "offsets": [*map(ends.get, sorted(ends))],
        }

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._clients)
