"""The lease holder's work: capture, and round after round of copies, merges and cuts."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cdc_assets.model.crash_points import passing
from cdc_assets.model.errors import CdcError, stopped
from cdc_assets.replicator.apply import apply_directly, prepare
from cdc_assets.replicator.arrangement import Arrangement
from cdc_assets.replicator.assess import obstacles
from cdc_assets.replicator.attempts import Attempts
from cdc_assets.replicator.capture import Capture
from cdc_assets.replicator.copier import Copier
from cdc_assets.replicator.desk import Desk
from cdc_assets.replicator.direct import is_direct
from cdc_assets.replicator.frames import LARGE_BYTES, Staged
from cdc_assets.replicator.holds import lapsed
from cdc_assets.replicator.placement import Placement
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.retries import Patience
from cdc_assets.replicator.steps import Steps
from cdc_assets.spark.engine import Engine
from cdc_assets.state.batch_commit import fail_source
from cdc_assets.state.lease import Lease
from cdc_assets.state.ledger import Ledger
from cdc_assets.state.records import CutEntry, TableRecord, View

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
        """`persistent` is for a run that follows the log. For `heal`, see Arrangement."""
        self.replicator = replicator
        self.store = replicator.store
        self.engine = engine
        self.lease = lease
        self.patience = Patience.of(replicator.config, following=persistent)
        self.news = threading.Event()
        self.stopping = threading.Event()
        self.ledger = Ledger(lease)
        self.steps = Steps(replicator, self.ledger)
        self.attempts = Attempts(self.ledger, self.patience, self.stopping)
        self.placement = Placement(replicator, self.ledger)
        self.capture = Capture(
            replicator, lease, self.patience, on_rows=self._warm, on_progress=self.news.set
        )
        self.copier = Copier(self.steps, engine, self.capture, self.attempts, self.news.set)
        self.arrangement = Arrangement(self.copier, self.placement, self.attempts, heal)
        self.desk = Desk(self)
        self.cut = self.store.cut()
        self._is_direct = is_direct(replicator, engine)
        self._is_sure = True
        """False after a round that failed: a commit whose answer was lost may have made a cut."""
        self._uncut = 0
        """The sequence number that the last round reached, if it made no cut there."""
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
        if holds := lapsed(self.replicator.config, self.store.view()):
            self.store.approve(holds)
        self.copier.sweep()
        self.capture.start()

    def stop(self) -> None:
        self.stopping.set()
        self.copier.stop()
        self.capture.stop()
        self.desk.stop()

    def await_news(self) -> None:
        self.news.wait(0.5)
        self.news.clear()

    def await_backlog(self) -> int:
        """Wait until the log is staged as it stood at the start. Returns that sequence number."""
        while (sequence := self.capture.caught_up_at) is None:
            if self.capture.error or self.stopping.is_set():
                raise self.capture.error or stopped()
            self.await_news()
        return sequence

    def round(self) -> bool:
        """Apply what is staged, up to the limits of a batch. Returns whether that moved on."""
        if not self._is_sure:
            self.cut, self._uncut = self.store.cut(), 0
        self._is_sure = False
        moved = self._round()
        self._is_sure = True
        return moved

    def _round(self) -> bool:
        cut = self.cut
        self.desk.serve()
        if self.cut is not cut:
            # It was rewound.
            self._uncut = 0
        view = self.arrange()
        if view.replicator.paused:
            return False
        limits, last = self.replicator.config.batch, view.replicator.last_sequence
        after = max(self._uncut, self.cut.sequence if self.cut else 0)
        through = self.store.frontier(after, last, limits.max_changes, limits.max_bytes)
        # A table that is being compacted or published soon rejoins. Until then, its readers are
        # better served by the last cut than by one that lacks it.
        if not self.merge(view, self.behind(view, through), through) or self._is_ahead(through):
            self._uncut = through
            return through > after
        self._uncut = 0
        return self.record_cut(through)

    def arrange(self) -> View:
        """Place and audit the replicas, and start the copies that are due."""
        view = self.store.view()
        self._paused = view.replicator.paused
        return view if self._paused else self.arrangement.arrange(view)

    def behind(self, view: View, through: int) -> list[TableRecord]:
        def can_merge(table: TableRecord) -> bool:
            record = view.replicas[table.table_id]
            if view.needs_copy(table) or record.latest_applied > through:
                return False
            # A merge would clear the error of a copy that has failed.
            copy_failed = view.wants_copy(table) and record.error is not None
            return view.is_behind(table) and (table.table_id in active or not copy_failed)

        active = set(self.copier.active)
        return list(filter(can_merge, self.arrangement.workable(view)))

    def merge(self, view: View, tables: list[TableRecord], through: int) -> bool:
        """Side by side. Returns whether none was passed over because another thread has it."""
        if not tables:
            return True

        def attempt(table: TableRecord) -> bool:
            work = partial(self._apply, view, through, table)
            return self.attempts.unless_busy(table.table_id, work)

        with ThreadPoolExecutor(_MERGE_THREADS) as pool:
            free = list(pool.map(attempt, tables))
        passing("before_cut")
        return all(free)

    def record_cut(self, through: int) -> bool:
        view = self.store.view()
        self.replicator.registry.follow(view, self.engine)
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

    def _is_ahead(self, through: int) -> bool:
        """Whether a copy has taken a table of the last cut past `through`."""
        view = self.store.view()
        entries = self.cut.entries if self.cut else {}
        return any(
            entry.version is not None and view.replicas[id_].latest_applied > through
            for id_, entry in entries.items()
            if id_ in view.replicas
        )

    def _apply(self, view: View, through: int, table: TableRecord) -> None:
        record = view.replicas[table.table_id]
        staged = Staged.between(self.replicator, table.table_id, record.latest_applied, through)
        if staged or record.schema_version != table.schema_version:
            if not (self._is_direct and apply_directly(self.steps, table, through, self.stopping)):
                with self.engine.borrow("merge", large=staged.size > LARGE_BYTES) as spark:
                    if prepared := prepare(self.steps, spark, table, through):
                        self.steps.commit(prepared)
            if not view.wants_copy(table):
                self.attempts.succeeded(table.table_id)
            passing("after_merge")

    def _version_at(self, view: View, table: TableRecord, through: int) -> int | None:
        """The replica's version, if that is the table as it stood at `through`."""
        if not table.flowing or view.needs_copy(table) or not self.placement.is_placed(view, table):
            return None
        record = view.replicas[table.table_id]
        if record.latest_applied > through:
            return None
        if any(hold.sequence <= through for hold in view.holding(table)):
            return None
        if table.last_change > record.latest_applied and (
            record.latest_applied < table.pruned_through
            or Staged.between(self.replicator, table.table_id, record.latest_applied, through)
        ):
            return None
        return record.version

    def _warm(self) -> None:
        if not (self._paused or self._is_direct):
            self.engine.warm()
