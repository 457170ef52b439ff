"""The lease holder's side of errands."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from croniter import croniter

from cdc_assets.model.errors import CdcError, LeaseLostError
from cdc_assets.model.schema import Json
from cdc_assets.replicator.retries import as_cdc_error, logger
from cdc_assets.state.errands import ask, errands, finish
from cdc_assets.state.records import Errand

if TYPE_CHECKING:
    from cdc_assets.replicator.writer import Writer


class Desk:
    """An errand stays pending until it is finished, so after a crash it is served again."""

    def __init__(self, writer: "Writer") -> None:
        self.writer = writer
        self.store = writer.store
        self._upkeep: threading.Thread | None = None
        self._upkeep_at: float | None = None

    @property
    def busy(self) -> bool:
        return self._upkeep is not None and self._upkeep.is_alive()

    def serve(self) -> None:
        """Called between rounds."""
        if self.writer.patience.following:
            self._keep_schedule()
        # Before the list is read, which would otherwise show an errand that has just ended.
        busy = self.busy
        for errand in errands(self.store, finished_at=None):
            if errand.kind == "settle":
                if not (busy or self.writer.copier.publishing):
                    finish(self.writer.lease, errand, None)
            elif busy:
                continue
            elif errand.kind == "maintain":
                name, busy = f"{self.store.name}-upkeep", True
                self._upkeep = threading.Thread(None, self._maintain, name, [errand], daemon=True)
                self._upkeep.start()
            else:
                self._do(errand, partial(self._between_rounds, errand))

    def stop(self) -> None:
        if self._upkeep:
            self._upkeep.join(5)

    def _between_rounds(self, errand: Errand) -> Json:
        from cdc_assets.replicator.rewind import rewind

        if errand.kind != "rewind":
            raise CdcError(
                "unknown_errand",
                f"The process that replicates {self.store.name} cannot {errand.kind}.",
                "Upgrade it, or stop it and try again.",
            )
        return rewind(self.writer, errand.arguments)

    def _maintain(self, errand: Errand) -> None:
        from cdc_assets.replicator.upkeep import maintain

        with suppress(CdcError):
            self._do(errand, partial(maintain, self.writer))
        self.writer.news.set()

    def _do(self, errand: Errand, work: Callable[[], Json]) -> None:
        try:
            outcome = work()
        except LeaseLostError:
            raise
        except Exception as cause:
            if not self.writer.stopping.is_set():
                problem = as_cdc_error(cause).problem
                title = self.writer.replicator.title
                logger.warning("%s: could not %s. %s", title, errand.kind, problem.message)
                finish(self.writer.lease, errand, None, problem)
        else:
            finish(self.writer.lease, errand, outcome)

    def _keep_schedule(self) -> None:
        """A run that follows the log may have no Dagster beside it."""
        schedule, now = self.writer.replicator.config.schedules.maintain, time.time()
        if schedule is None or (self._upkeep_at and now < self._upkeep_at):
            return
        asked = [errand.asked_at for errand in errands(self.store, kind="maintain")]
        last = max(asked, default=self._upkeep_at - 1 if self._upkeep_at else now)
        if croniter(schedule, last).get_next(float) <= now:
            ask(self.store, "maintain")
            last = now
        self._upkeep_at = croniter(schedule, last).get_next(float)
