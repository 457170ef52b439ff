"""A writer's work for a target that is a log, where a replica cannot move."""

from functools import partial
from typing import TYPE_CHECKING

from cdc_assets.model.forwarding import Forwarding
from cdc_assets.replicator.forwarding import forward, forward_steps, upstream_of
from cdc_assets.state.records import TableRecord, View

if TYPE_CHECKING:
    from cdc_assets.replicator.writer import Writer


class Forwarder:
    def __init__(self, writer: "Writer") -> None:
        self._writer = writer
        target = writer.replicator.target
        assert isinstance(target, Forwarding)
        target.use_upstream(upstream_of(writer.replicator))

    def forward(self, table: TableRecord, through: int) -> None:
        writer = self._writer
        forward_steps(writer.steps, writer.engine, table, through, writer.stopping)

    def arrange(self, before: View) -> View:
        """As `Arrangement.arrange`. A table that leaves its place first sends its last changes."""
        writer, attempts = self._writer, self._writer.attempts
        through = before.replicator.last_sequence
        leaving = {table.table_id for table in writer.placement.misplaced(before)}
        for id_, table in before.tables.items():
            record = before.replicas.get(id_)
            if not (
                record and record.placed_as and (id_ in leaving or table.standing == "dropped")
            ):
                continue
            is_behind = record.latest_applied < table.last_change and not before.needs_copy(table)
            if is_behind and attempts.is_due(id_) and not before.holding(table):
                work = partial(
                    forward, writer.steps, writer.engine, table, through, writer.stopping
                )
                attempts.unless_busy(id_, work)
        # With the same view, or a table that has left meanwhile would be moved too early.
        view = writer.arrangement.arrange(before)
        moved = [
            id_
            for id_, was in before.replicas.items()
            if was.version is not None and id_ in view.replicas
            if view.replicas[id_].placed_as not in (None, was.placed_as)
        ]
        # The new place has none of the rows, and an idle table's audit may be a minute away.
        for id_ in moved:
            attempts.unless_busy(id_, partial(writer.steps.audit, id_))
        return writer.arrangement.arrange(writer.store.view()) if moved else view
