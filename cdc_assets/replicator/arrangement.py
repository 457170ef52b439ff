"""What comes before a round's merges: each replica's place, its audit, and the copies due."""

import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from cdc_assets.model.errors import CdcError
from cdc_assets.replicator.attempts import Attempts
from cdc_assets.replicator.bad_values import BAD_VALUE
from cdc_assets.replicator.copier import Copier
from cdc_assets.replicator.placement import Placement
from cdc_assets.replicator.relays import relaying_ancestors
from cdc_assets.replicator.replays import is_replayed
from cdc_assets.state.records import TableRecord, View

# How often the replicas of idle tables are checked for other people's writes.
_AUDIT_SECONDS = 60.0
# How long one round may spend on those checks, since the busy tables wait for it.
_AUDIT_TURN_SECONDS = 0.03


class Arrangement:
    def __init__(
        self, copier: Copier, placement: Placement, attempts: Attempts, heal: bool
    ) -> None:
        """Without `heal`, a replica that is in doubt is left as it is, to be looked at."""
        self.copier = copier
        self.steps = copier.steps
        self.store = copier.store
        self.placement = placement
        self.attempts = attempts
        self.heal = heal
        self.held_back: set[str] = set()
        """The tables whose copies wait for those of others."""
        self._audited_at: dict[str, float] = {}
        self._requests: dict[str, int] = {}

    def arrange(self, view: View, staying: Collection[str] = ()) -> View:
        """The replicas of the `staying` tables keep their places for now."""
        self._heed_requests(view)
        self._audit(self._place(view, staying))
        # Read before the view, which then holds every reason to copy that the backlog had.
        capture, active = self.copier.capture, set(self.copier.active)
        caught_up = capture.caught_up_at is not None and capture.error is None
        view = self.store.view()
        self.copier.withdraw(id_ for id_ in active if not view.wants_copy(view.tables[id_]))
        wanted = [
            table
            for table in self.workable(view)
            if view.wants_copy(table)
            and table.table_id not in active
            and not self.is_left_alone(view, table)
        ]
        self.held_back = {t.table_id for t in wanted if self._awaits_ancestor(view, t.table_id)}
        if caught_up:
            due = [table for table in wanted if table.table_id not in self.held_back]
            if allowed := [table.table_id for table in due if self._may_copy(view, table)]:
                self.copier.start(allowed)
        return view

    def workable(self, view: View, despite: str | None = None) -> list[TableRecord]:
        """`despite` is the code of a failure whose back-off does not count."""
        backlog_end = self.copier.capture.caught_up_at
        has_backlog = backlog_end is None or view.replicator.last_sequence < backlog_end

        def is_due(table_id: str) -> bool:
            error = view.replicas[table_id].error
            if has_backlog and error and error.code == BAD_VALUE:
                # A run tries it once, so not before it has the change that may mend the value.
                return False
            return self.attempts.is_due(table_id) or (error is not None and error.code == despite)

        return [
            table
            for table in view.selected
            if table.flowing
            and not view.holding(table)
            and self.placement.is_placed(view, table)
            and is_due(table.table_id)
        ]

    def is_left_alone(self, view: View, table: TableRecord) -> bool:
        record = view.replicas.get(table.table_id)
        return not self.heal and record is not None and record.doubt is not None

    def _heed_requests(self, view: View) -> None:
        """Whoever asks for a copy, or stops one, should not wait out the table's back-off."""
        for table in view.selected:
            if self._requests.get(table.table_id, 0) != table.last_request:
                self._requests[table.table_id] = table.last_request
                self.attempts.forget(table.table_id)

    def _may_copy(self, view: View, table: TableRecord) -> bool:
        record = view.replicas[table.table_id]
        if not self.copier.replicator.source.capabilities.can_copy:
            return is_replayed(view, table) and table.last_request <= table.last_doubt
        if record.version is None or not self.copier.is_barred(table, record):
            return True
        name = self.store.name
        error = CdcError(
            "copy_needed",
            f"{table.full_name} can be made right only by a copy, and `copy.mode` is `never`."
            f" {record.doubt or 'The log has a gap, or its old rows were altered.'}",
            f"To allow one:  cdc-assets resnapshot {name} {table.full_name}",
        )
        self.attempts.failed(table.table_id, error)
        return False

    def _awaits_ancestor(self, view: View, table_id: str) -> bool:
        """A cascade during a copy can be followed only through ancestors that have replicas."""

        def is_coming(ancestor: TableRecord) -> bool:
            record = view.replicas.get(ancestor.table_id)
            return (
                ancestor.flowing
                and view.wants_copy(ancestor)
                and not (record and record.error)
                and not view.holding(ancestor)
                and not self.attempts.is_exhausted(ancestor.table_id)
                and not self.is_left_alone(view, ancestor)
                and table_id not in relaying_ancestors(self.store, view, ancestor.table_id)
            )

        ancestors = relaying_ancestors(self.store, view, table_id)
        return any(is_coming(view.tables[ancestor]) for ancestor in ancestors)

    def _place(self, view: View, kept: Collection[str]) -> View:
        # A copy may hold its replica for hours, and waiting for it would stop every other table.
        staying = {*self.copier.active, *kept}
        misplaced = self.placement.misplaced(view)
        for table in misplaced:
            id_, set_aside = table.table_id, partial(self.placement.set_aside, table)
            is_due = id_ not in staying and self.attempts.is_due(id_)
            if not (is_due and self.attempts.unless_busy(id_, set_aside)):
                staying.add(id_)
        if misplaced:
            # The same names as above, or a table could take a suffix for one about to be free.
            view = replace(view, replicas=self.store.view().replicas)
        staying |= {hold.table_id for hold in view.holds} & view.replicas.keys()
        unplaced = self.placement.unplaced(view, staying)
        for table in unplaced:
            if self.attempts.is_due(table.table_id):
                self.attempts.unless_busy(table.table_id, partial(self.placement.place, table))
        return self.store.view() if unplaced else view

    def _audit(self, view: View) -> None:
        now = time.monotonic()
        for table in self.workable(view):
            table_id, failing = table.table_id, view.replicas[table.table_id].error
            last = self._audited_at.get(table_id)
            has_time = time.monotonic() < now + _AUDIT_TURN_SECONDS
            is_due = last is None or (has_time and now > last + _AUDIT_SECONDS)
            if table_id not in self.copier.active and (failing or is_due):
                self.attempts.unless_busy(table_id, partial(self._audit_one, view, table))

    def _audit_one(self, view: View, table: TableRecord) -> None:
        table_id = table.table_id
        self.steps.audit(table_id)
        self._audited_at[table_id] = time.monotonic()
        if not (view.wants_copy(table) or view.is_behind(table)):
            if view.replicas[table_id].error:
                self.steps.ledger.clear_error(table_id)
            self.attempts.forget(table_id)
