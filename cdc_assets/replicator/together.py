"""For a target that can: writes all tables' steps in one commit, so that its readers see cuts."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pyspark.sql import SparkSession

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
        after = min(view.replicas[table.table_id].latest_applied for table in tables)
        large = self._store.bytes_between(after, through) > LARGE_BYTES
        try:
            with self._writer.engine.borrow("merge", self._store.target, large=large) as spark:
                last = max((through, *self._open_ends(tables)))
                tables = self._catch_up(spark, tables, last)
                self.commit(self._prepared(spark, tables, last), last)
        except Exception as error:
            for table in tables:
                self._settle(table.table_id, error)
        passing("before_cut")

    def publish(self, spark: SparkSession, own: Prepared) -> None:
        """A step that ends past the last round takes the other tables along. Raises if it fails."""
        table_id, through = own.record.table_id, own.step.through
        behind = self._writer.behind(self._store.view(), through)
        behind = self._catch_up(spark, [t for t in behind if t.table_id != table_id], through)
        others = self._prepared(spark, behind, through)
        outcome, *outcomes = self._write([own, *others], through)
        for prepared, failure in zip(others, outcomes, strict=True):
            self._settle(prepared.record.table_id, failure)
        if outcome:
            raise outcome

    def commit(self, prepared: Sequence[Prepared], through: int) -> None:
        for each, failure in zip(prepared, self._write(prepared, through), strict=True):
            self._settle(each.record.table_id, failure)

    def _open_ends(self, tables: Sequence[TableRecord]) -> set[int]:
        steps = (step for table in tables for step in self._store.open_steps(table.table_id))
        return {step.through for step in steps if step.kind == "merge"}

    def _catch_up(
        self, spark: SparkSession, tables: Sequence[TableRecord], through: int
    ) -> Sequence[TableRecord]:
        """A batch that was cut short keeps its range, so all tables stop there on their way.

        Returns those that can go on.
        """
        floor = max(record.latest_applied for record in self._store.view().replicas.values())
        for end in sorted(end for end in self._open_ends(tables) if floor <= end < through):
            self.commit(self._prepared(spark, tables, end), end)
            view = self._store.view()
            tables = [t for t in tables if self._writer.version_at(view, t, end) is not None]
        return tables

    def _prepared(
        self, spark: SparkSession, tables: Sequence[TableRecord], through: int
    ) -> list[Prepared]:
        def one(table: TableRecord) -> Prepared | None:
            with self._writer.attempts.on(table.table_id):
                return prepare(self._writer.steps, spark, table, through)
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
