"""The lease holder's work: capture, and round after round of copies, merges and cuts."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from cdc_assets.model.errors import CdcError
from cdc_assets.replicator.apply import prepare
from cdc_assets.replicator.assess import obstacles
from cdc_assets.replicator.attempts import Attempts
from cdc_assets.replicator.capture import Capture
from cdc_assets.replicator.copier import Copier
from cdc_assets.replicator.frames import LARGE_BYTES, Staged
from cdc_assets.replicator.placement import Placement
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.relays import relaying_ancestors
from cdc_assets.replicator.steps import Steps
from cdc_assets.spark.engine import Engine
from cdc_assets.state.batch_commit import fail_source
from cdc_assets.state.lease import Lease
from cdc_assets.state.ledger import Ledger
from cdc_assets.state.records import CutEntry, TableRecord, View

# How often the replicas of idle tables are checked for other people's writes.
_AUDIT_SECONDS = 60.0
_MERGE_THREADS = 8


class Writer:
    def __init__(
        self,
        replicator: Replicator,
        engine: Engine,
        lease: Lease,
        *,
        persistent: bool,
        heal: bool = True,
    ) -> None:
        """Without `heal`, a replica that is in doubt is left as it is, to be looked at."""
        self.replicator = replicator
        self.store = replicator.store
        self.engine = engine
        self.lease = lease
        self.heal = heal
        self.news = threading.Event()
        self.ledger = Ledger(lease)
        self.steps = Steps(replicator, self.ledger)
        self.attempts = Attempts(self.ledger, persistent=persistent)
        self.placement = Placement(replicator, self.ledger)
        self.capture = Capture(
            replicator, lease, persistent=persistent, on_rows=self._warm, on_progress=self.news.set
        )
        self.copier = Copier(self.steps, engine, self.capture, self.attempts, self.news.set)
        self.cut = self.store.cut()
        self.held_back: set[str] = set()
        """The tables whose copies wait for those of others."""
        self._audited_at: dict[str, float] = {}
        self._paused = self.store.view().replicator.paused

    def start(self) -> None:
        try:
            # A slot holds the source's log, so none is made for a replicator that cannot run.
            if self.store.bookmark().offset is None:
                for problem in obstacles(self.replicator, self.engine):
                    raise CdcError.of(problem)
            self.replicator.staging.prepare()
        except CdcError as error:
            fail_source(self.lease, error.problem)
            raise
        self.copier.sweep()
        self.capture.start()

    def stop(self) -> None:
        self.copier.stop()
        self.capture.stop()

    def round(self) -> bool:
        """Apply what is staged, up to the limits of a batch. Returns whether the cut moved."""
        view = self.arrange()
        if view.replicator.paused:
            return False
        through = self.frontier(view)
        if behind := self.behind(view, through):
            with ThreadPoolExecutor(_MERGE_THREADS) as pool:
                list(pool.map(partial(self._apply, view, through), behind))
        return self.record_cut(through)

    def arrange(self) -> View:
        """Place and audit the replicas, and start the copies that are due."""
        view = self.store.view()
        self._paused = view.replicator.paused
        if self._paused:
            return view
        self._place(view)
        self._audit(self.store.view())
        # Read before the view, which then holds every reason to copy that the backlog had.
        caught_up = self.capture.caught_up_at is not None and self.capture.error is None
        active = set(self.copier.active)
        view = self.store.view()
        wanted = [
            table.table_id
            for table in self._workable(view)
            if view.needs_copy(table)
            and table.table_id not in active
            and not self.is_left_alone(view, table)
        ]
        self.held_back = {id_ for id_ in wanted if self._awaits_ancestor(view, id_)}
        if caught_up and (due := [id_ for id_ in wanted if id_ not in self.held_back]):
            self.copier.start(due)
        return view

    def frontier(self, view: View) -> int:
        limits, last = self.replicator.config.batch, view.replicator.last_sequence
        after = self.cut.sequence if self.cut else 0
        return self.store.frontier(after, last, limits.max_changes, limits.max_bytes)

    def behind(self, view: View, through: int) -> list[TableRecord]:
        return [
            table
            for table in self._workable(view)
            if not view.needs_copy(table)
            and view.is_behind(table)
            and view.replicas[table.table_id].latest_applied <= through
        ]

    def record_cut(self, through: int) -> bool:
        view = self.store.view()
        entries = {
            table.table_id: CutEntry(table.full_name, self._version_at(view, table, through))
            for table in view.selected
        }
        if not through or (
            self.cut and (self.cut.sequence, self.cut.entries) == (through, entries)
        ):
            return False
        self.cut = self.ledger.record_cut(self.cut, through, entries)
        return True

    def is_left_alone(self, view: View, table: TableRecord) -> bool:
        record = view.replicas.get(table.table_id)
        return not self.heal and record is not None and record.doubt is not None

    def _awaits_ancestor(self, view: View, table_id: str) -> bool:
        """A cascade during a copy can be followed only through ancestors that have replicas."""

        def is_coming(ancestor: TableRecord) -> bool:
            record = view.replicas.get(ancestor.table_id)
            return (
                ancestor.flowing
                and view.needs_copy(ancestor)
                and not (record and record.error)
                and not self.attempts.is_exhausted(ancestor.table_id)
                and not self.is_left_alone(view, ancestor)
                and table_id not in relaying_ancestors(self.store, view, ancestor.table_id)
            )

        ancestors = relaying_ancestors(self.store, view, table_id)
        return any(is_coming(view.tables[ancestor]) for ancestor in ancestors)

    def _workable(self, view: View) -> list[TableRecord]:
        return [
            table
            for table in view.selected
            if table.flowing
            and self.placement.is_placed(view, table)
            and self.attempts.is_due(table.table_id)
        ]

    def _place(self, view: View) -> None:
        # A copy may hold its replica for hours, and waiting for it would stop every other table.
        copying = set(self.copier.active)
        for table in self.placement.misplaced(view):
            if table.table_id not in copying and self.attempts.is_due(table.table_id):
                with self.attempts.on(table.table_id):
                    self.placement.set_aside(table)
        # The same names as above, or a table could take a suffix for one that is about to be free.
        view = replace(view, replicas=self.store.view().replicas)
        for table in self.placement.unplaced(view, copying):
            if self.attempts.is_due(table.table_id):
                with self.attempts.on(table.table_id):
                    self.placement.place(table)

    def _audit(self, view: View) -> None:
        now = time.monotonic()
        for table in self._workable(view):
            table_id, failing = table.table_id, view.replicas[table.table_id].error
            recent = now < self._audited_at.get(table_id, -_AUDIT_SECONDS) + _AUDIT_SECONDS
            if table_id in self.copier.active or (recent and not failing):
                continue
            with self.attempts.on(table_id):
                self.steps.audit(table_id)
                self._audited_at[table_id] = now
                if failing and not view.needs_copy(table) and not view.is_behind(table):
                    self.ledger.clear_error(table_id)
                    self.attempts.succeeded(table_id)

    def _apply(self, view: View, through: int, table: TableRecord) -> None:
        record = view.replicas[table.table_id]
        with self.attempts.on(table.table_id):
            staged = Staged.between(self.replicator, table.table_id, record.latest_applied, through)
            reshaping = record.schema_version != table.schema_version
            if staged or reshaping:
                with self.engine.borrow("merge", large=staged.size > LARGE_BYTES) as spark:
                    if prepared := prepare(self.steps, spark, table, through):
                        self.steps.commit(prepared)
                self.attempts.succeeded(table.table_id)

    def _version_at(self, view: View, table: TableRecord, through: int) -> int | None:
        """The replica's version, if that is the table as it stood at `through`."""
        if not table.flowing or view.needs_copy(table) or not self.placement.is_placed(view, table):
            return None
        record = view.replicas[table.table_id]
        if record.latest_applied > through:
            return None
        if table.last_change > record.latest_applied and Staged.between(
            self.replicator, table.table_id, record.latest_applied, through
        ):
            return None
        return record.version

    def _warm(self) -> None:
        if not self._paused:
            self.engine.warm()
