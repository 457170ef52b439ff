"""Stands in for the log under `copy.mode: only`: it describes tables, and makes nothing."""

import time
from collections.abc import Callable, Iterator

from cdc_assets.model.config import BatchConfig, ReplicatorConfig
from cdc_assets.model.errors import stopped
from cdc_assets.model.events import BatchEnd, Described, Event, Gone, Offset
from cdc_assets.model.source import Bookmark
from cdc_assets.sources.postgres.catalogue import list_tables, read_tables
from cdc_assets.sources.postgres.connection import Connection
from cdc_assets.sources.postgres.drift import doubt_between
from cdc_assets.sources.postgres.positions import format_lsn, present_position
from cdc_assets.sources.postgres.support import describe, use_of
from cdc_assets.sources.postgres.tracked import Tracked
from cdc_assets.sources.postgres.tracker import MEMORY

_POLL_SECONDS = 0.05


class Listing:
    """No table has a floor, so each is copied again once a log is followed."""

    def __init__(
        self, connection: Connection, replicator: ReplicatorConfig, bookmark: Bookmark
    ) -> None:
        self._connection = connection
        self._selection = replicator.tables
        self._use = use_of(replicator, connection)
        self._tables = {int(i): MEMORY.validate_python(m) for i, m in bookmark.tables.items()}
        self._interrupted = False

    def read(
        self, limits: BatchConfig, goal: Callable[[], Offset | None]
    ) -> Iterator[Event | BatchEnd]:
        deadline = time.monotonic() + limits.interval
        while not goal() and time.monotonic() < deadline and not self._interrupted:
            time.sleep(_POLL_SECONDS)
        if self._interrupted:
            raise stopped()
        moment, position = time.time(), present_position(self._connection)
        events = self._news()
        yield from events
        yield BatchEnd(format_lsn(position), len(events), moment)

    def acknowledge(self, offset: Offset) -> None:
        pass

    def interrupt(self) -> None:
        self._interrupted = True

    def _news(self) -> list[Event]:
        connection, before = self._connection, self._tables
        with connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            listed = list_tables(connection, self._selection)
            selected = [oid for oid, is_selected in listed.items() if is_selected]
            known = {oid: tracked.table for oid, tracked in before.items()}
            tables = read_tables(connection, selected, "", known)
        self._tables = {
            oid: Tracked(table, describe(table, connection, self._use), None)
            for oid, table in tables.items()
        }
        events: list[Event] = [
            Gone(ordinal, str(oid), "unselected" if oid in listed else "dropped")
            for ordinal, oid in enumerate(before.keys() - tables.keys())
        ]
        for oid, tracked in self._tables.items():
            if tracked != before.get(oid):
                memory = MEMORY.dump_python(tracked, mode="json")
                doubt = _doubt(before.get(oid), tracked)
                events.append(Described(len(events), tracked.info, memory, doubt))
        return events


def _doubt(old: Tracked | None, new: Tracked) -> str | None:
    if old is None or old.floor is not None or old.info.refusal or old.info.waiting:
        return "No log is read, so only a copy gives its rows."
    return doubt_between(old.table, new.table)
