"""For a target that can: writes all tables' steps in one commit, so that its readers see cuts."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from cdc_assets.model.crash_points import passing
from cdc_assets.model.target import Point
from cdc_assets.replicator.apply import prepare
from cdc_assets.replicator.frames import LARGE_BYTES
from cdc_assets.replicator.steps import Prepared
from cdc_assets.state.records import TableRecord, View

if TYPE_CHECKING:
    from cdc_assets.replicator.writer import Writer

_THREADS = 4


class Together:
    """Its callers have the steps' `turn`, so no other thread writes to the target."""

    def __init__(self, writer: "Writer") -> None:
        self._writer = writer
        self._store = writer.store

    def merge(self, view: View, tables: Sequence[TableRecord], through: int) -> None:
        try:
            last = max((through, *self._open_ends(tables)))
            tables = self.catch_up(tables, last)
            self._bring(tables, last)
        except Exception as error:
            for table in tables:
                self._settle(table.table_id, error)
        passing("before_cut")

    def publish(self, own: Prepared) -> None:
        """A step that ends past the last round takes the other tables along. Raises if it fails."""
        table_id, through = own.record.table_id, own.step.through
        behind = [
            t for t in self._writer.behind(self._store.view(), through) if t.table_id != table_id
        ]
        others = self._prepared(self.catch_up(behind, through), through)
        outcome, *outcomes = self._write([own, *others], through)
        for prepared, failure in zip(others, outcomes, strict=True):
            self._settle(prepared.record.table_id, failure)
        if outcome:
            raise outcome

    def commit(self, prepared: Sequence[Prepared], through: int) -> None:
        for each, failure in zip(prepared, self._write(prepared, through), strict=True):
            self._settle(each.record.table_id, failure)

    def _bring(self, tables: Sequence[TableRecord], through: int) -> None:
        if prepared := self._prepared(tables, through):
            # So that stopping the run cancels the jobs that write the diffs out.
            with self._writer.engine.shared():
                self.commit(prepared, through)

    def _open_ends(self, tables: Sequence[TableRecord]) -> set[int]:
        steps = (step for table in tables for step in self._store.open_steps(table.table_id))
        return {step.through for step in steps if step.kind == "merge"}

    def catch_up(self, tables: Sequence[TableRecord], through: int) -> Sequence[TableRecord]:
        """A batch that was cut short keeps its range, so all tables stop there on their way.

        Returns those that can go on.
        """
        floor = max(record.latest_applied for record in self._store.view().replicas.values())
        for end in sorted(end for end in self._open_ends(tables) if floor <= end < through):
            self._bring(tables, end)
            view = self._store.view()
            tables = [t for t in tables if self._writer.version_at(view, t, end) is not None]
        return tables

    def _prepared(self, tables: Sequence[TableRecord], through: int) -> list[Prepared]:
        writer, replicas = self._writer, self._store.view().replicas
        after = min((replicas[table.table_id].latest_applied for table in tables), default=through)
        large = self._store.bytes_between(after, through) > LARGE_BYTES

        def one(table: TableRecord) -> Prepared | None:
            # A session serves one thread. Its frames stay good once it is given back.
            with (
                writer.attempts.on(table.table_id),
                writer.engine.borrow("merge", self._store.target, large=large) as spark,
            ):
                return prepare(writer.steps, spark, table, through)
            return None

        with ThreadPoolExecutor(_THREADS) as pool:
            return list(filter(None, pool.map(one, tables)))

    def _write(self, prepared: Sequence[Prepared], through: int) -> list[Exception | None]:
        if not prepared:
            return []
        view, written = self._store.view(), {each.record.table_id for each in prepared}
        others = (table for table in view.selected if table.table_id not in written)
        lacks = (t.full_name for t in others if self._writer.version_at(view, t, through) is None)
        end = self._store.batch_end(through) or (view.replicator.source_offset or "", time.time())
        point = Point(self._store.name, through, *end, tuple(lacks))
        try:
            return self._writer.steps.commit_all(prepared, point)
        except Exception as error:
            return [error] * len(prepared)

    def _settle(self, table_id: str, failure: Exception | None) -> None:
        attempts = self._writer.attempts
        with attempts.on(table_id):
            if failure:
                raise failure
            view = self._store.view()
            if not view.wants_copy(view.tables[table_id]):
                attempts.succeeded(table_id)
            passing("after_merge")
