"""Runs replicators in the foreground."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from cdc_assets.cli.progress_display import Display
from cdc_assets.cli.signals import interruptible
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.run import Run, Until, stop_runs
from cdc_assets.spark.engine import Engine

_AT_ONCE = 8


def run_all(replicators: Sequence[Replicator], engine: Engine, until: Until) -> list[Run]:
    """Returns when all have ended. On SIGINT or SIGTERM, stops them and raises Interrupted."""
    runs = [Run(replicator, engine, until, label="sync") for replicator in replicators]
    queued, width = deque(runs), _AT_ONCE if until.caught_up else len(runs)
    active: list[Run] = []
    ended: SimpleQueue[Run] = SimpleQueue()
    with interruptible():
        try:
            with Display() as display:
                while queued or active:
                    while queued and len(active) < width:
                        active.append(queued.popleft())
                        _start(active[-1], ended)
                    with suppress(Empty):
                        run = ended.get(timeout=display.due_in)
                        active.remove(run)
                        display.ended(run, last=not (queued or active))
                    if active and not display.due_in:
                        display.refresh(active)
        finally:
            stop_runs(active, engine)
    return runs


def _start(run: Run, ended: SimpleQueue[Run]) -> None:
    def report() -> None:
        run.wait()
        ended.put(run)

    run.start()
    threading.Thread(target=report, name=f"{run.replicator.name}-end", daemon=True).start()
