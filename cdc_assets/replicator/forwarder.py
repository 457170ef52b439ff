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
        unsent = self._send_last_changes(before)
        # With the same view, or a table that has left meanwhile would be moved too early.
        view = writer.arrangement.arrange(before, unsent)
        moved = [
            id_
            for id_, was in before.replicas.items()
            if was.version is not None and id_ in view.replicas
            if view.replicas[id_].placed_as not in (None, was.placed_as)
        ]
        # The new place has none of the rows, and an idle table's audit may be a minute away.
        for id_ in moved:
            attempts.unless_busy(id_, partial(writer.steps.audit, id_))
        return self.arrange(writer.store.view()) if moved else view

    def _send_last_changes(self, view: View) -> set[str]:
        """Returns the tables that have yet to."""
        writer, through = self._writer, view.replicator.last_sequence
        leaving = {table.table_id for table in writer.placement.misplaced(view)}
        leaving |= {id_ for id_, table in view.tables.items() if table.standing == "dropped"}

        def is_behind(table: TableRecord) -> bool:
            if view.needs_copy(table) or view.holding(table):
                return False
            record = view.replicas[table.table_id]
            return bool(record.placed_as) and record.latest_applied < table.last_change

        unsent = {id_ for id_ in leaving if is_behind(view.tables[id_])}

        def send(table: TableRecord) -> None:
            forward(writer.steps, writer.engine, table, through, writer.stopping)
            unsent.remove(table.table_id)

        for id_ in filter(writer.attempts.is_due, sorted(unsent)):
            writer.attempts.unless_busy(id_, partial(send, view.tables[id_]))
        return unsent
