"""A PostgreSQL source driven through the Source protocol alone, with replicas kept in memory.

It copies and folds as a replicator does, but needs no Spark. Values must not be left out.
"""

from collections import Counter
from contextlib import contextmanager

from cdc_assets.model.config import Config
from cdc_assets.model.events import BatchEnd, Described, Gone, Rows, Truncated
from cdc_assets.model.source import Bookmark, CopyRequest
from cdc_assets.sources.postgres.source import PostgresSource
from tests.support.patience import eventually
from tests.support.postgres_database import OUR_SLOTS, PostgresDatabase


class Follower:
    def __init__(self, url, folder, admin_url=None, **keys):
        self.url, self.folder = url, folder
        self.database = PostgresDatabase(admin_url or url)
        self.sql, self.value = self.database.sql, self.database.value
        self.offset = self.memory = None
        self.notes, self.infos, self.rows, self.watermarks = {}, {}, {}, {}
        self.copies, self.lost, self.events, self.truncates = Counter(), [], [], []
        self.configure(**keys)

    def configure(self, source=None, **keys):
        keys |= {"source": {"url": self.url, **(source or {})}, "target": {"url": "lake"}}
        config = Config.model_validate(
            {"replicators": {"f": keys}}, context={"folder": self.folder}
        )
        self.config = config.replicator("f")
        self.source = PostgresSource(self.config)

    @property
    def bookmark(self):
        return Bookmark(self.offset, self.memory, dict(self.notes))

    def info(self, name):
        return next(info for info in self.infos.values() if info.name == name)

    def slots(self):
        return self.value(f"SELECT count(*) {OUR_SLOTS}")

    def publications(self):
        return self.value("SELECT count(*) FROM pg_publication")

    @contextmanager
    def reading(self):
        """Gives a function that captures up to the log's present end, on one open log."""

        def catch_up():
            goal = self.source.log_end()
            eventually(lambda: self.source.reached(self._batch(log, goal), goal), "the log's end")

        with self.source.open_log(self.bookmark, lambda m: setattr(self, "memory", m)) as log:
            yield catch_up

    def capture(self):
        with self.reading() as catch_up:
            catch_up()

    def sync(self):
        self.capture()
        self.copy()
        return self

    def copy(self):
        """Copies the tables that are in doubt. Capture then folds in what the snapshot lacks."""
        due = [
            info
            for info in self.infos.values()
            if info.id not in self.rows and not (info.refusal or info.waiting)
        ]
        if due:
            ids = [info.id for info in due]
            assert self.source.settled(ids, 60) == set(ids)
            with self.source.snapshot() as snapshot:
                for info in due:
                    self.rows[info.id] = self.read(snapshot, info)
                    self.watermarks[info.id] = snapshot.watermark
                    self.copies[info.name] += 1

    def read(self, snapshot, info):
        request = CopyRequest(info.id, info.schema, 100_000)
        readers = [snapshot.reader(request, bounds) for bounds in snapshot.plan(request)]
        rows = [row for reader in readers for piece in reader() for row in piece.to_pylist()]
        return Counter(_values(row, info) for row in rows)

    def assert_equal(self, *names):
        for name in names:
            info = self.info(name)
            assert not (info.refusal or info.waiting), info
            truth = Counter(self.sql(f'SELECT * FROM "{info.schema_name}"."{name}"'))
            assert self.rows[info.id] == truth

    def _batch(self, log, goal):
        changes = []
        for event in list(log.read(self.config.batch, lambda: goal)):
            match event:
                case Described():
                    self._describe(event)
                case Gone():
                    for held in (self.infos, self.notes, self.rows):
                        held.pop(event.table_id, None)
                case Rows():
                    rows = event.events.to_pylist()
                    self.events += rows
                    changes += [(row["_sequence_num"], event.table_id, row) for row in rows]
                case Truncated():
                    self.truncates.append(event)
                    row = {"_operation": "truncate", "_transaction_id": event.transaction_id}
                    changes.append((event.ordinal, event.table_id, row))
                case BatchEnd():
                    self.offset, self.memory = event.offset, event.memory or self.memory
        for _, table_id, row in sorted(changes, key=lambda change: change[0]):
            if table_id in self.rows and not self.watermarks[table_id].holds(
                row["_transaction_id"]
            ):
                _apply(self.rows[table_id], row, self.infos[table_id])
        log.acknowledge(self.offset)
        return self.offset

    def _describe(self, event):
        table = event.table
        self.infos[table.id], self.notes[table.id] = table, event.memory
        if event.doubt:
            self.rows.pop(table.id, None)
        if event.lost_position:
            self.lost.append(table.name)


def _values(row, info, prefix=""):
    return tuple(row.get(prefix + column.cell) for column in info.schema.columns)


def _apply(rows, event, info):
    """A key, if there is one, must be the first column."""
    operation = event["_operation"]
    if operation == "truncate":
        rows.clear()
    if operation in ("update", "delete"):
        old = _values(event, info, "_before_" if event["_has_before"] else "")
        if info.schema.key:
            [old] = (row for row in +rows if row[0] == old[0])
        rows[old] -= 1
    if operation in ("insert", "update"):
        rows[_values(event, info)] += 1
