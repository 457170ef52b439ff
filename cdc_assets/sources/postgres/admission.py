"""Tells when the log is whole for a table that someone else has published, with no lock.

A writer that was open on the table at that moment has its earlier rows left out, so it must end
before the copy. Before the minor releases of May 2025, a stream that has decoded such a writer
goes on leaving the table out. So the table is followed only by a stream that starts after it.
"""

import time
from dataclasses import dataclass, field, replace

from cdc_assets.model.errors import Problem
from cdc_assets.model.events import TableInfo
from cdc_assets.sources.postgres.catalogue import Table
from cdc_assets.sources.postgres.connection import Connection
from cdc_assets.sources.postgres.positions import mark
from cdc_assets.sources.postgres.writers import PREPARED, open_writers

PATIENCE_SECONDS = 60.0


@dataclass
class _Entry:
    routes: list[object]
    """How it is published. If that changes, the wait starts again."""
    since: float = field(default_factory=time.monotonic)
    writers: set[str] | None = None
    clear_at: int | None = None
    """A position past the commits of all those writers."""
    admitted: bool = False


class Admissions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._entries: dict[int, _Entry] = {}
        self._kept_waiting: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def clear_at(self) -> int | None:
        """A stream that starts here or later lets some table in."""
        return min((e.clear_at for e in self._entries.values() if e.clear_at), default=None)

    def admit(self, start: int) -> None:
        """A new stream has started at that position."""
        for entry in self._entries.values():
            entry.admitted = entry.clear_at is not None and entry.clear_at <= start

    def judged(self, table: Table, info: TableInfo) -> TableInfo:
        """`info`, waiting unless the table may be followed from now on."""
        routes: list[object] = [(p.oid, p.link, p.membership, p.cover) for p in table.parts]
        entry = self._entries.get(table.root.oid)
        if entry is None or entry.routes != routes:
            entry = self._entries[table.root.oid] = _Entry(routes)
        if entry.admitted:
            return info
        self._kept_waiting.add(table.root.oid)
        if not entry.writers:
            return replace(info, waiting="It is about to be followed.")
        name = table.root.full_name
        reason = f"A transaction that may be older than the publishing of {name} is open on it."
        return busy(info, reason, entry.since)

    def poll(self) -> None:
        """Called after each look at the catalogue, once its tables have been judged."""
        self._entries = {oid: self._entries[oid] for oid in self._kept_waiting}
        self._kept_waiting = set()
        unclear = {oid: entry for oid, entry in self._entries.items() if entry.clear_at is None}
        if not unclear:
            return
        now = open_writers(self._connection, unclear)
        for oid, entry in unclear.items():
            # PREPARE gives a writer's locks another name, so any prepared one may be awaited.
            known = now[oid] if entry.writers is None else entry.writers | {PREPARED}
            entry.writers = known & now[oid]
        if cleared := [entry for entry in unclear.values() if not entry.writers]:
            position = mark(self._connection)
            for entry in cleared:
                entry.clear_at = position


def busy(info: TableInfo, reason: str, since: float) -> TableInfo:
    if time.monotonic() - since < PATIENCE_SECONDS:
        return replace(info, waiting=reason)
    remedy = "End the long transaction; pg_locks names it. The table then follows by itself."
    return replace(info, refusal=Problem("table_busy", reason, remedy))
