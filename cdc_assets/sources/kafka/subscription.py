"""The topics that a log follows, as they come and go."""

from collections.abc import Callable, Iterator
from functools import partial

from cdc_assets.machine.kafka.clients import Clients
from cdc_assets.machine.kafka.cluster import Cluster, Listed, Partition, partitions_of
from cdc_assets.machine.kafka.registry import SchemaRegistry
from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.errors import TransientError
from cdc_assets.model.events import Event, Gone
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Bookmark
from cdc_assets.sources.debezium.marks import Marks
from cdc_assets.sources.debezium.notes import FORMAT, require_known
from cdc_assets.sources.debezium.table import Ordinals, Table
from cdc_assets.sources.kafka import dead_letters
from cdc_assets.sources.kafka.backlog import Backlog
from cdc_assets.sources.kafka.config import KafkaConfig, is_followed
from cdc_assets.sources.kafka.lanes import Fetcher, Lane
from cdc_assets.sources.kafka.topic import Topic
from cdc_assets.sources.kafka.transactions import Gate, Name
from cdc_assets.staging.files import Staging


def topics_changed() -> TransientError:
    return TransientError("topics_changed", "The set of topics has changed.", "None is needed.")


class Subscription:
    def __init__(
        self,
        replicator: ReplicatorConfig,
        clients: Clients,
        staging: Staging,
        bookmark: Bookmark,
        remember: Callable[[Json], None],
    ) -> None:
        assert isinstance(replicator.source, KafkaConfig)
        require_known(memory := bookmark.memory or {})
        self._replicator, self._config = replicator, replicator.source
        self._registry = SchemaRegistry(self._config.registry) if self._config.registry else None
        self._cluster = Cluster(clients)
        self._listed: dict[str, Listed] = {}
        self._transactions = memory.get("transactions") or {}
        self._topics: dict[str, Topic] = {}
        self.ordinals = Ordinals()
        self.gate: Gate | None = None
        self.marks = Marks(staging, memory.get("marks"), self._epochs)
        self._letters = dead_letters.DeadLetters(
            dead_letters.ID in bookmark.tables,
            self.ordinals,
            keeps_messages=not any(options.hides for options in replicator.tables.options.values()),
        )
        self._unselected = set(bookmark.tables) - {dead_letters.ID}
        has_marks = self.marks.tidy(partial(remember, bookmark.memory))
        self.fetcher = Fetcher(clients)
        try:
            for name, stored in memory.get("topics", {}).items():
                if is_followed(replicator, name):
                    self._add(name, bookmark.tables.get(name), stored)
                    self._unselected.discard(name)
            self.discover()
            for topic in () if has_marks else self._topics.values():
                topic.replay("The files that order its changes are gone from staging.", needed=True)
        except BaseException:
            self.fetcher.close()
            raise

    @property
    def is_done(self) -> bool:
        return all(topic.is_done for topic in self._topics.values())

    def discover(self) -> None:
        listed = self._listed = self._cluster.topics(partial(is_followed, self._replicator))
        for name in listed.keys() - self._topics.keys() - {self._config.transactions}:
            self._add(name, None, None)
        changed = {}
        for name, topic in self._topics.items():
            if name not in listed:
                topic.vanish()
            elif not (topic.is_attached(listed[name]) or topic.is_stuck):
                changed[name] = listed[name]
        partitions = partitions_of(changed)
        starts, ends = self._cluster.starts(partitions), self._cluster.ends(partitions)
        for name, found in changed.items():
            self._topics[name].attach(found, starts, ends)
        self._follow_transactions(listed.get(self._config.transactions))

    def ends(self) -> dict[Partition, int]:
        return self._cluster.ends(partitions_of(self._listed))

    def taken(self) -> int:
        offsets = [backlog.position for backlog in self._backlogs]
        return sum(offsets) + sum(lane.next_offset for lane in self._gate_lanes)

    def replay(self, table_id: str, *, needed: bool) -> bool:
        if table_id == dead_letters.ID:
            self._letters.empty()
            return True
        reason = "Its replica must be made again." if needed else "A copy of it was asked for."
        return table_id not in self._topics or self._topics[table_id].replay(reason, needed=needed)

    def release(self, ends: dict[Partition, int]) -> Iterator[Event]:
        for topic in self._topics.values():
            yield from topic.release(ends, self.gate)
        if self.gate:
            lost = {topic.table.name for topic in self._topics.values() if not topic.backlogs}
            self.gate.excuse(lost)
        yield from self._letters.events()

    def is_quiet(self, name: Name) -> bool:
        """Whether none of that table's partitions has more to give."""
        topics = [topic for topic in self._topics.values() if topic.table.name == name]
        return all(b.parts or b.lane.is_drained for topic in topics for b in topic.backlogs)

    @property
    def is_blocked(self) -> bool:
        """Whether some change that is fetched may not be taken yet."""
        return any(backlog.parts for backlog in self._backlogs)

    def pace(self, most_bytes: int, lane_bytes: int) -> None:
        held = [(backlog.lane, backlog.size) for backlog in self._backlogs]
        held += [(lane, lane.size) for lane in self._gate_lanes]
        is_much = sum(size for _, size in held) > most_bytes
        for lane, size in held:
            self.fetcher.pause(lane, size > lane_bytes and (is_much or lane.is_paused))

    def news(self) -> Iterator[Event]:
        for name in sorted(self._unselected):
            yield Gone(self.ordinals.take(), name, "unselected")
        self._unselected = set()
        for topic in self._topics.values():
            yield from topic.news()

    def memory(self) -> Json:
        """It ends the batch."""
        if self.gate:
            offsets = [lane.next_offset for lane in self.gate.lanes]
            self._transactions |= {"offsets": offsets, "admitted": self.gate.end_batch()}
        return {
            "format": FORMAT,
            "topics": {name: topic.memory() for name, topic in self._topics.items()},
            "transactions": dict(self._transactions),
            "marks": self.marks.memory(),
        }

    def _add(self, name: str, notes: Json, stored: Json) -> None:
        table_name = self._config.table_of(name)
        assert table_name
        progress = stored and stored["progress"]
        table = Table(name, table_name, notes, progress, self.marks, self.ordinals)
        table.hides_columns = self._replicator.tables.options_of(*table_name).hides
        self._topics[name] = Topic(
            table, stored, self._config, self._cluster, self.fetcher, self._registry, self._letters
        )

    def _follow_transactions(self, listed: Listed | None) -> None:
        known, gate = self._transactions, self.gate
        if (
            gate
            and listed
            and (listed.identity, listed.partitions) == (known["id"], len(gate.lanes))
        ):
            return
        if gate or (listed and any(b.position < b.lane.fetched for b in self._backlogs)):
            # What is fetched and not yet taken was read for the old arrangement.
            raise topics_changed()
        if not listed:
            return
        partitions = partitions_of({self._config.transactions: listed})
        starts, ends = self._cluster.starts(partitions), self._cluster.ends(partitions)
        offsets = dict(enumerate(known["offsets"] if known.get("id") == listed.identity else ()))
        self._transactions = known | {"id": listed.identity}
        self.fetcher.stamping = True
        self.gate = Gate(known.get("admitted"), self._registry, self._replicator.tables.selects)
        for partition in partitions:
            offset = min(max(offsets.get(partition[1], 0), starts[partition]), ends[partition])
            self.gate.lanes.append(self.fetcher.open(partition, offset))

    @property
    def _backlogs(self) -> list[Backlog]:
        return [backlog for topic in self._topics.values() for backlog in topic.backlogs]

    @property
    def _gate_lanes(self) -> list[Lane]:
        return self.gate.lanes if self.gate else []

    def _epochs(self) -> list[bytes]:
        return [topic.table.progress.epoch for topic in self._topics.values()]
