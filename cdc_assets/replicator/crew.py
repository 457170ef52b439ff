"""The lease holder's threads: one capture, and a writer for each target."""

import threading

from cdc_assets.model.errors import CdcError, stopped
from cdc_assets.replicator.assess import obstacles
from cdc_assets.replicator.capture import Capture
from cdc_assets.replicator.holds import lapsed
from cdc_assets.replicator.orphans import remove_abandoned_copies
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.retries import Patience
from cdc_assets.replicator.writer import Writer
from cdc_assets.spark.engine import Engine
from cdc_assets.state.batch_commit import fail_source
from cdc_assets.state.lease import Lease


class Crew:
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
        self.replicator = replicator.main
        self.engine = engine
        self.lease = lease
        self.patience = Patience.of(replicator.config, following=persistent)
        self.stopping = threading.Event()
        self.pruning = threading.Lock()
        """Held while a target's upkeep removes what the others share."""
        self.capture = Capture(
            self.replicator, lease, self.patience, on_rows=self._warm, on_progress=self.wake
        )
        self.writers = [Writer(self, each, heal=heal) for each in replicator.each_target]

    def start(self) -> None:
        store = self.replicator.store
        try:
            # A slot holds the source's log, so none is made for a replicator that cannot run.
            if store.bookmark().offset is None:
                for problem in obstacles(self.replicator, self.engine):
                    raise CdcError.of(problem)
            self.replicator.staging.prepare()
        except CdcError as error:
            fail_source(self.lease, error.problem)
            raise
        if holds := lapsed(self.replicator.config, store.view()):
            store.approve(holds)
        for writer in self.writers:
            writer.copier.discard_outdated()
        remove_abandoned_copies(self.replicator)
        self.capture.start()

    def stop(self) -> None:
        self.stopping.set()
        for writer in self.writers:
            writer.copier.stop()
        self.capture.stop()
        for writer in self.writers:
            writer.desk.stop()

    def wake(self) -> None:
        for writer in self.writers:
            writer.news.set()

    def await_backlog(self) -> int:
        """Wait until the log is staged as it stood at the start. Returns that sequence number."""
        while (sequence := self.capture.caught_up_at) is None:
            if self.capture.error or self.stopping.is_set():
                raise self.capture.error or stopped()
            self.writers[0].await_news()
        return sequence

    def _warm(self) -> None:
        if any(writer.will_need_spark for writer in self.writers):
            self.engine.warm()
