"""Debezium's topics on Kafka."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from cdc_assets.machine.kafka.clients import Clients
from cdc_assets.machine.kafka.cluster import Cluster, Partition, partitions_of
from cdc_assets.model.config import ReplicatorConfig, SourceConfig
from cdc_assets.model.errors import ConfigError
from cdc_assets.model.events import Offset
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Assessment, Bookmark, Capabilities, Log, Probe, Snapshot
from cdc_assets.sources.kafka.config import KafkaConfig, is_followed
from cdc_assets.sources.kafka.samples import first_messages

if TYPE_CHECKING:
    from cdc_assets.staging.files import Staging


class KafkaSource:
    """What needs Arrow is imported on use, so that `status` and the sensors start quickly."""

    config_model: ClassVar[type[SourceConfig]] = KafkaConfig
    capabilities: ClassVar[Capabilities] = Capabilities(
        transactions=False, can_copy=False, may_redeliver=True
    )
    kind: ClassVar[str] = "kafka"

    def __init__(self, replicator: ReplicatorConfig) -> None:
        assert isinstance(replicator.source, KafkaConfig)
        self._replicator = replicator
        self._clients = Clients(replicator.source)

    def keep_files_in(self, staging: "Callable[[], Staging]") -> None:
        self._staging = staging

    def assess(self, bookmark: Bookmark) -> Assessment:
        from cdc_assets.sources.kafka.assess import assess

        return assess(self._replicator, self._clients, bookmark)

    @contextmanager
    def open_log(self, bookmark: Bookmark, remember: Callable[[Json], None]) -> Iterator[Log]:
        from cdc_assets.sources.kafka.log import KafkaLog

        log = KafkaLog(self._replicator, self._clients, self._staging(), bookmark, remember)
        with closing(log):
            yield log

    def log_end(self) -> Offset:
        return str(sum(self._ends().values()))

    def reached(self, offset: Offset, goal: Offset) -> bool:
        return int(offset) >= int(goal)

    def is_within(self, commit_position: str, position: str) -> bool:
        raise _no_positions()

    def goal_at(self, position: str) -> Offset:
        raise _no_positions()

    def probe(self, bookmark: Bookmark) -> Probe:
        end = self.log_end()
        return Probe(end, None, end != bookmark.offset)

    def oldest_unread(self, bookmark: Bookmark) -> float | None:
        """By Kafka's times. How far Debezium itself lags shows only once it has sent a change."""
        assert isinstance(self._replicator.source, KafkaConfig)
        topics = (bookmark.memory or {}).get("topics", {})
        ours = {(name, n): at for name, t in topics.items() for n, at in enumerate(t["offsets"])}
        behind = {
            partition: ours.get(partition, 0)
            for partition, end in self._ends().items()
            if ours.get(partition, 0) < end and partition[0] != self._replicator.source.transactions
        }
        messages = first_messages(self._clients, behind, 1).values()
        return min((some[0].timestamp()[1] / 1000 for some in messages if some), default=None)

    def settled(self, table_ids: Sequence[str], timeout: float) -> set[str]:
        raise NotImplementedError("it cannot copy")

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        raise NotImplementedError("it cannot copy")

    def release(self, bookmark: Bookmark) -> list[str]:
        return []

    def _ends(self) -> dict[Partition, int]:
        cluster = Cluster(self._clients)
        return cluster.ends(partitions_of(cluster.topics(partial(is_followed, self._replicator))))


def _no_positions() -> ConfigError:
    return ConfigError(
        "no_positions",
        "Kafka's partitions have no one order, so there is no position to stop at.",
        "Run a plain `cdc-assets sync`, and then `cdc-assets rewind` to a time.",
    )
