"""One turn of the loop, in three parts that a scheduler can call one after another."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self

from cdc_assets.model.errors import TransientError
from cdc_assets.replicator.apply import prepare
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.steps import Prepared
from cdc_assets.replicator.writer import Writer
from cdc_assets.spark.engine import Engine
from cdc_assets.state.lease import Lease
from cdc_assets.state.records import Cut


@dataclass(frozen=True)
class Diffs:
    through: int
    prepared: list[Prepared] = field(default_factory=list)


class MicroBatch:
    """Holds the lease from entry to exit. A table's failure is recorded, not raised."""

    def __init__(self, replicator: Replicator, engine: Engine, label: str | None = None) -> None:
        self.replicator = replicator
        self.engine = engine
        self.label = label
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        lease = Lease.acquire(self.replicator.store, self.label)
        if lease is None:
            raise TransientError(
                "busy",
                f"Another process is replicating {self.replicator.name}.",
                "Leave the work to it, or stop it first.",
            )
        with ExitStack() as stack:
            stack.callback(lease.release)
            self._writer = Writer(self.replicator, self.engine, lease, persistent=False)
            stack.callback(self._writer.stop)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def stage(self) -> int:
        """Stage the log up to its present end, and return the last sequence number."""
        self._writer.start()
        return self._writer.await_backlog()

    def diff(self) -> Diffs:
        """Finish the copies that are due, then reduce each table's events to a diff."""
        writer = self._writer
        writer.arrange()
        while writer.copier.active:
            writer.await_news()
            if writer.arrangement.held_back and not writer.copier.active:
                writer.arrange()
        view = self.replicator.store.view()
        if view.replicator.paused:
            return Diffs(0)
        diffs = Diffs(view.replicator.last_sequence)
        if behind := writer.behind(view, diffs.through):
            spark = self._stack.enter_context(self.engine.borrow("merge"))
            for table in behind:
                with writer.attempts.on(table.table_id):
                    if prepared := prepare(writer.steps, spark, table, diffs.through):
                        diffs.prepared.append(prepared)
        return diffs

    def merge(self, diffs: Diffs) -> Cut | None:
        writer = self._writer
        for prepared in diffs.prepared:
            with writer.attempts.on(prepared.record.table_id):
                writer.steps.commit(prepared)
        writer.record_cut(diffs.through)
        return writer.cut
