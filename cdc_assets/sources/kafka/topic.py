"""One table's topic: its offsets, its gaps, and its messages on their way to the table."""

import operator
import time
from collections.abc import Iterator
from itertools import zip_longest

from cdc_assets.machine.kafka.cluster import Cluster, Listed, Partition
from cdc_assets.model.debezium.formats import Registry
from cdc_assets.model.errors import Problem
from cdc_assets.model.events import MAY_DIFFER, Event
from cdc_assets.model.schema import Json
from cdc_assets.sources.debezium.columns import NEW_SNAPSHOT
from cdc_assets.sources.debezium.reader import Reader, Unreadable
from cdc_assets.sources.debezium.table import DEAD_LETTERS, LateTruncateError, Table
from cdc_assets.sources.kafka import dead_letters
from cdc_assets.sources.kafka.backlog import Backlog, merged
from cdc_assets.sources.kafka.config import KafkaConfig
from cdc_assets.sources.kafka.lanes import Fetcher
from cdc_assets.sources.kafka.transactions import Gate

_SNAPSHOT_SECONDS = 60.0
_SECOND_ROW_SECONDS = 10.0
_LOST = "position_lost"
_REPLAYING = "Its topic is being read again from the start."


def bad_record(partition: Partition, offset: int, message: Unreadable) -> Problem:
    return Problem(
        "bad_record",
        f"The message at {_where(partition, offset)} cannot be read: {message.reason}.",
        "Mend the cause, or set `source.on_bad_record: dead_letter` to pass over it.",
    )


def _where(partition: Partition, offset: int) -> str:
    return f"topic {partition[0]}, partition {partition[1]}, offset {offset}"


class Topic:
    def __init__(
        self,
        table: Table,
        stored: Json,
        config: KafkaConfig,
        cluster: Cluster,
        fetcher: Fetcher,
        registry: Registry | None,
        letters: dead_letters.DeadLetters,
    ) -> None:
        self.table, self.name = table, table.id
        self.backlogs: list[Backlog] = []
        self.is_done = False
        """Whether the last `release` left nothing for this batch."""
        self._identity: str | None = stored["id"] if stored else None
        self._offsets: list[int] = stored["offsets"] if stored else []
        self._replaying_to: list[int] = stored["replaying_to"] if stored else []
        """Short of these offsets, a replica that is made again would be older than the last."""
        self._config, self._cluster, self._fetcher = config, cluster, fetcher
        self._registry, self._letters = registry, letters
        self._reader = self._new_reader()
        self._obstacle: Problem | None = None
        self._moved_at = time.monotonic()
        table.snapshots_replace = config.on_snapshot == "replace"

    @property
    def positions(self) -> list[int]:
        return [backlog.position for backlog in self.backlogs] or self._offsets

    def memory(self) -> Json:
        offsets = {"offsets": self.positions, "replaying_to": self._replaying_to}
        return {"id": self._identity, "progress": self.table.memory()} | offsets

    def attach(
        self, listed: Listed, starts: dict[Partition, int], ends: dict[Partition, int]
    ) -> None:
        """Go on from our offsets, in every partition that it has now."""
        partitions = [(self.name, number) for number in range(listed.partitions)]
        first, last = [starts[p] for p in partitions], [ends[p] for p in partitions]
        offsets = self.positions + [0] * (listed.partitions - len(self.positions))
        if self._identity is None:
            offsets = first
            if any(first) and first == last:
                self._give_up("Its topic's messages have all expired.")
            elif any(first):
                self._warn("start", "Its topic had lost its first messages before it was read.")
        elif listed.identity != self._identity:
            self._give_up("Its topic was deleted and made again.")
            self._replaying_to = []
            offsets = last if any(first) else first
        elif lost := [n for n, at in enumerate(offsets) if not first[n] <= at <= last[n]]:
            n = lost[0]
            self._give_up(
                f"Partition {n} of {self.name} holds the offsets from {first[n]} to {last[n]}, and"
                f" ours is {offsets[n]}: messages expired before they were read.",
                " To avoid this, raise the topic's `retention.ms`.",
            )
            # What is left may be the end of a snapshot, which must not pass for a whole one.
            offsets = last
        self._identity = listed.identity
        self._open(offsets)

    def is_attached(self, listed: Listed) -> bool:
        return (listed.identity, listed.partitions) == (self._identity, len(self.backlogs))

    def detach(self, obstacle: Problem | None) -> None:
        self._offsets, self._obstacle = self.positions, obstacle
        self._fetcher.drop(backlog.lane.partition for backlog in self.backlogs)
        self.backlogs = []

    def vanish(self) -> None:
        message = f"The topic {self.name} is gone, or may no longer be seen."
        remedy = "Restore it or its grants, or leave the table out with `tables.exclude`."
        self.detach(Problem("no_topic", message, remedy))

    @property
    def is_stuck(self) -> bool:
        return self._obstacle is not None and self._obstacle.code == "bad_record"

    def replay(self, reason: str, *, needed: bool) -> bool:
        partitions = [(self.name, number) for number in range(len(self.positions))]
        broken = self.table.notes.broken
        is_there = (self.backlogs or self.is_stuck) and not (broken and broken.code == _LOST)
        if is_there and not any(self._cluster.starts(partitions).values()):
            self.table.begin_anew(reason)
            self._reader = self._new_reader()
            furthest = zip_longest(self.positions, self._replaying_to, fillvalue=0)
            self._replaying_to = list(map(max, furthest))
            self._open([0] * len(partitions))
            return True
        lost = f"{reason} But its topic no longer has its first messages."
        if needed:
            self.table.begin_anew(reason)
            self._give_up(lost)
        else:
            self.table.notes.warnings["replay"] = f"{lost} {NEW_SNAPSHOT}"
        return needed

    def release(self, ends: dict[Partition, int], gate: Gate | None) -> Iterator[Event]:
        """Pass on to the table all that can be."""
        for backlog in self.backlogs:
            backlog.decode(self._reader)
        while True:
            self._pass_unreadable()
            ready = [b.ready(ends[b.lane.partition], gate) for b in self.backlogs]
            runs, counts = merged(self.backlogs, ready)
            for backlog, count, (parts, _) in zip(self.backlogs, counts, ready, strict=True):
                backlog.take(count)
                for part in parts:
                    if gate:
                        gate.count(backlog.lane.partition, self.table.name, part.events[:count])
                    count = max(0, count - len(part))
            self.is_done = all(is_all for _, is_all in ready)
            try:
                for run in runs:
                    self._moved_at = time.monotonic()
                    yield from self.table.take(run)
            except LateTruncateError:
                floor, self.is_done = self.table.progress.floor, False
                self.replay("A truncate came after changes that followed it.", needed=True)
                if not self.table.notes.broken:
                    progress = self.table.progress
                    progress.floor, progress.high, progress.awaits_floor = floor, floor, True
                    progress.latest = floor.time if floor else 0
            if not any(b.parts and isinstance(b.parts[0][1], Unreadable) for b in self.backlogs):
                return

    def news(self) -> Iterator[Event]:
        if all(map(operator.ge, self.positions, self._replaying_to)):
            self._replaying_to = []
        self.table.waiting = _REPLAYING if self._replaying_to else None
        self.table.refusal = self._obstacle
        progress, quiet = self.table.progress, time.monotonic() - self._moved_at
        if progress.may_be_whole and self.is_done and quiet > _SECOND_ROW_SECONDS:
            progress.in_snapshot = False
        if progress.in_snapshot and quiet > _SNAPSHOT_SECONDS and not self._obstacle:
            self.table.refusal = Problem(
                "snapshot_stalled",
                "Debezium began a snapshot of it, and has sent nothing more for a minute.",
                "See that the connector runs.",
            )
        return self.table.news()

    def _pass_unreadable(self) -> None:
        for backlog in self.backlogs:
            while backlog.parts and isinstance(message := backlog.parts[0][1], Unreadable):
                offset, lane = backlog.position, backlog.lane
                if self._config.on_bad_record == "fail":
                    self.detach(bad_record(lane.partition, offset, message))
                    return
                self._letters.add(lane.partition, offset, message)
                kept_in, where = ".".join(dead_letters.NAME), _where(lane.partition, offset)
                self._warn(DEAD_LETTERS, f"Messages went to {kept_in}, the last at {where}.")
                if len(self.backlogs) > 1:
                    self.table.notes.lettered_at = int(time.time() * 1e6)
                backlog.take(1)

    def _open(self, offsets: list[int]) -> None:
        self.detach(None)
        opened = (self._fetcher.open((self.name, n), offset) for n, offset in enumerate(offsets))
        self.backlogs = list(map(Backlog, opened))

    def _new_reader(self) -> Reader:
        types = self._config.types_of(self.table.name)
        return Reader(self._registry, types, self._config.unavailable_value)

    def _warn(self, kind: str, what: str) -> None:
        self.table.notes.warnings[kind] = f"{MAY_DIFFER} {what} {NEW_SNAPSHOT}"

    def _give_up(self, why: str, advice: str = "") -> None:
        self.table.give_up(Problem(_LOST, why, NEW_SNAPSHOT + advice))
