"""MySQL 8.0 and MariaDB 10.11, and later ones, through the binary log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from typing import ClassVar

from cdc_assets.model.config import ReplicatorConfig, SourceConfig
from cdc_assets.model.errors import TransientError
from cdc_assets.model.events import Offset
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Assessment, Bookmark, Capabilities, Log, Probe, Snapshot
from cdc_assets.sources.mysql import collations
from cdc_assets.sources.mysql.binlogs import file_number, log_files
from cdc_assets.sources.mysql.config import MySqlConfig
from cdc_assets.sources.mysql.connection import Server
from cdc_assets.sources.mysql.offsets import Position
from cdc_assets.sources.mysql.requirements import unmet_requirements
from cdc_assets.sources.mysql.visibility import settle

_PROBE_SECONDS = 3.0


class MySqlSource:
    """What needs Arrow is imported on use, so that `status` and the sensors start quickly."""

    config_model: ClassVar[type[SourceConfig]] = MySqlConfig
    capabilities: ClassVar[Capabilities] = Capabilities(
        transactions=True, can_copy=True, may_redeliver=False
    )
    kind: ClassVar[str] = "mysql"

    def __init__(self, replicator: ReplicatorConfig) -> None:
        assert isinstance(replicator.source, MySqlConfig)
        self._replicator = replicator
        self._generation = replicator.source.generation
        self._server = Server.of(replicator.source)

    def assess(self, bookmark: Bookmark) -> Assessment:
        from cdc_assets.sources.mysql.selection import Selection
        from cdc_assets.sources.mysql.tracked import describe

        with self._server.session() as connection:
            problems = unmet_requirements(connection, self._server.database)
            selection = Selection(connection, self._server.database, self._replicator.tables)
            look = selection.look(selection.names())
        ids = {tuple(memory["name"]): id_ for id_, memory in bookmark.tables.items()}
        tables = {
            name: replace(table, id=ids.get(name, table.full_name))
            for name, table in sorted(look.items())
            if table
        }
        return Assessment(problems, [describe(t, tables) for t in tables.values() if t.selected])

    @contextmanager
    def open_log(self, bookmark: Bookmark, remember: Callable[[Json], None]) -> Iterator[Log]:
        from cdc_assets.sources.mysql.log import MySqlLog

        with (
            self._server.session() as connection,
            closing(MySqlLog(self._server, connection, self._replicator, bookmark)) as log,
        ):
            yield log

    def log_end(self) -> Offset:
        with self._server.session() as connection:
            return str(Position.end_of_log(connection))

    def reached(self, offset: Offset, goal: Offset) -> bool:
        return Position.parse(offset).has_reached(Position.parse(goal))

    def probe(self, bookmark: Bookmark) -> Probe:
        with self._server.session(_PROBE_SECONDS) as connection:
            end, files = Position.end_of_log(connection), log_files(connection)
        at = Position.parse(bookmark.offset) if bookmark.offset else None
        if at is None or at.server != end.server:
            return Probe(str(end), None, has_news=True)
        unread = sum(size for file, size in files if file_number(file) >= file_number(at.file))
        unread -= at.position if at.file in dict(files) else 0
        given_up = bookmark.memory["generation"] != self._generation
        adrift = any(memory["adrift"] for memory in bookmark.tables.values())
        moved = at.order != end.order or at.unlogged_at(end) is not None
        return Probe(str(end), max(unread, 0), moved or given_up or adrift)

    def oldest_unread(self, bookmark: Bookmark) -> float | None:
        from cdc_assets.sources.mysql.events import Statement
        from cdc_assets.sources.mysql.feed import resumed

        if bookmark.offset is None:
            return None
        with self._server.session(_PROBE_SECONDS) as connection:
            end, at = Position.end_of_log(connection), Position.parse(bookmark.offset)
            feed = resumed(self._server, connection, at, bookmark.memory["born"])
        if feed is None:
            raise TransientError(
                "log_lost", "The log no longer has our offset.", "The next sync copies again."
            )
        tracked = (*bookmark.tables.values(), *bookmark.memory["unselected"])
        names = {tuple(memory["name"]) for memory in tracked}
        deadline = time.monotonic() + _PROBE_SECONDS
        with closing(feed):
            while not feed.position.has_reached(end):
                transaction = next(feed.transactions)
                if transaction and (
                    transaction.names & names
                    or transaction.fate == "commits"
                    or any(isinstance(step, Statement) for step in transaction.steps)
                ):
                    return transaction.time / 1e6
                if time.monotonic() > deadline:
                    raise TransientError("log_long", "The unread log is long.", "Run a sync.")
        return None

    def settled(self, table_ids: Sequence[str], timeout: float) -> set[str]:
        with self._server.session() as connection:
            return set(table_ids) if settle(connection, timeout) else set()

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        from cdc_assets.sources.mysql.snapshot import open_snapshot

        return open_snapshot(self._server, self._replicator.tables)

    def collate(self, collation: str, texts: Sequence[str]) -> list[bytes]:
        with self._server.session() as connection:
            return collations.collate(connection, collation, texts)

    def folds_ascii(self, collation: str) -> bool:
        return collations.folds_ascii(collation)


class MariaDbSource(MySqlSource):
    """Only the tag differs: what the server is, it says itself."""

    kind: ClassVar[str] = "mariadb"
