"""Reads the topics in batches, each up to the partitions' ends as they stood at its start.

Our offset is the sum of those ends. Since none of them ever falls, a sum that is no less than
another covers it. Each partition's own offset is in the source's memory.
"""

import time
from collections.abc import Callable, Generator, Iterator

from cdc_assets.machine.kafka.clients import Clients
from cdc_assets.machine.kafka.cluster import Partition
from cdc_assets.model.config import BatchConfig, ReplicatorConfig
from cdc_assets.model.errors import stopped
from cdc_assets.model.events import BatchEnd, Event, Offset
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Bookmark
from cdc_assets.sources.kafka.subscription import Subscription, topics_changed
from cdc_assets.staging.files import Staging

# How much is decoded, and written to one file for each table, at a time.
_SPILL_MESSAGES = 40_000
_SPILL_BYTES = 48 * 2**20
# Once this much waits on other partitions, those that have a good part of it are paused.
_HELD_BYTES = 96 * 2**20
_LANE_BYTES = 2**19
# On a large cluster, listing the topics takes no more than this share of the time.
_DISCOVERY_SHARE = 0.05
_NAP_SECONDS = 0.02
_STALL_SECONDS = 0.25


class KafkaLog:
    def __init__(
        self,
        replicator: ReplicatorConfig,
        clients: Clients,
        staging: Staging,
        bookmark: Bookmark,
        remember: Callable[[Json], None],
    ) -> None:
        self._subscription = Subscription(replicator, clients, staging, bookmark, remember)
        self._offset = int(bookmark.offset or 0)
        self._stored = bookmark.memory
        self._greatest_end = 0
        self._ended_at = self._discover_at = float("-inf")
        self._interrupted = False

    def close(self) -> None:
        self._subscription.fetcher.close()

    def interrupt(self) -> None:
        self._interrupted = True

    def acknowledge(self, offset: Offset) -> None:
        """Kafka keeps its messages whatever we have read."""
        self._subscription.marks.committed()

    def replay(self, table_id: str, *, needed: bool) -> bool:
        return self._subscription.replay(table_id, needed=needed)

    def read(
        self, limits: BatchConfig, goal: Callable[[], Offset | None]
    ) -> Iterator[Event | BatchEnd]:
        subscription = self._subscription
        subscription.ordinals.used = 0
        while not goal() and time.monotonic() < self._ended_at + limits.interval:
            self._check_interrupt()
            time.sleep(_NAP_SECONDS)
        wanted, moment = int(goal() or 0), time.time()
        if wanted or time.monotonic() > self._discover_at:
            self._discover()
        ends = subscription.ends()
        if (total := sum(ends.values())) < max(wanted, self._greatest_end):
            # On a new connection, capture gives up the goals that can no longer be reached.
            raise topics_changed()
        is_through = yield from self._read_to(ends, limits)
        yield from subscription.news()
        self._greatest_end = total
        self._offset = total if is_through else min(self._offset, subscription.taken())
        self._ended_at = time.monotonic() if is_through else float("-inf")
        memory, stored = subscription.memory(), self._stored
        self._stored = memory
        yield BatchEnd(
            str(self._offset),
            subscription.ordinals.used,
            moment if is_through else None,
            None if memory == stored else memory,
        )

    def _read_to(
        self, ends: dict[Partition, int], limits: BatchConfig
    ) -> Generator[Event, None, bool]:
        """Returns whether it got there, rather than to a limit."""
        subscription, fetcher = self._subscription, self._subscription.fetcher
        changes = size = fresh_changes = fresh_size = 0
        heard_at, is_idle = time.monotonic(), True
        fetcher.expect()
        while True:
            self._check_interrupt()
            gate, lanes = subscription.gate, fetcher.lanes.values()
            is_fetched = all(lane.fetched >= ends[lane.partition] for lane in lanes)
            is_large = fresh_changes >= min(_SPILL_MESSAGES, limits.max_changes)
            is_large |= fresh_size >= min(_SPILL_BYTES, limits.max_bytes)
            if is_large or is_fetched or is_idle:
                is_full = changes >= limits.max_changes or size >= limits.max_bytes
                if gate and not (is_full and gate.changes):
                    gate.admit(ends, limits.max_changes)
                yield from subscription.release(ends)
                fresh_changes = fresh_size = 0
                if not (gate and gate.awaited):
                    if subscription.is_done and (not gate or gate.is_through(ends)):
                        return True
                    if is_full or (gate and gate.changes >= limits.max_changes):
                        return False
                elif is_idle or gate.stalled() > _STALL_SECONDS:
                    self._await_changes(ends, limits)
                subscription.pace(_HELD_BYTES, _LANE_BYTES)
            count, fetched = fetcher.poll(limits.max_changes)
            changes, fresh_changes = changes + count, fresh_changes + count
            size, fresh_size = size + fetched, fresh_size + fetched
            if count:
                heard_at = time.monotonic()
            # A lull in a backlog is no reason for a small file.
            is_idle = not count and (is_fetched or time.monotonic() > heard_at + 0.25)

    def _await_changes(self, ends: dict[Partition, int], limits: BatchConfig) -> None:
        """An END has come before all of its changes, perhaps before their topic."""
        subscription, gate = self._subscription, self._subscription.gate
        assert gate
        if time.monotonic() > self._discover_at:
            self._discover()
            ends |= {p: 0 for p in subscription.fetcher.lanes if p not in ends}
        gate.forgive(subscription.is_quiet)
        if gate.awaited and gate.stalled() > _STALL_SECONDS and subscription.is_blocked:
            # What Debezium sends again stands behind later changes, which need their own ENDs.
            ends |= {lane.partition: max(lane.fetched, ends[lane.partition]) for lane in gate.lanes}
            gate.admit(ends, gate.changes + limits.max_changes)

    def _discover(self) -> None:
        began = time.monotonic()
        self._subscription.discover()
        self._discover_at = began + min((time.monotonic() - began) / _DISCOVERY_SHARE, 30)

    def _check_interrupt(self) -> None:
        if self._interrupted:
            raise stopped()
