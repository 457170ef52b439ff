"""One source database with its workloads, and the clocks that time any route from it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Protocol

import numpy as np

from benchmarks import checker
from benchmarks.delta_log import Commit, DeltaLog
from benchmarks.memory import PeakMemory
from benchmarks.ours import Ours
from benchmarks.sources import Source
from benchmarks.workload import TRANSACTION, Workload

Figures = dict[str, float]

CHANGES_PER_SECOND = 2_000
_LEAST_PACE = 0.95


class Route(Protocol):
    location: Path

    def start(self) -> None: ...
    def pids(self) -> list[int]: ...
    def check(self) -> None: ...
    def stop(self) -> None: ...


@contextmanager
def running(route: Route, *command: str) -> Iterator[None]:
    """Only our route takes a command."""
    try:
        route.start(*command)
        yield
    finally:
        route.stop()


class Rig:
    def __init__(self, source: Source, folder: Path, rows: Mapping[str, int], seed: int) -> None:
        """`rows` names the tables that are written to."""
        self.source, self.folder = source, folder
        self.workloads = [Workload(source, table, count, seed) for table, count in rows.items()]
        self.workload = self.workloads[0]
        self._digests: dict[tuple[str, int], checker.Digest] = {}

    def ours(self) -> Ours:
        return Ours(self.source, self.folder / "ours")

    def catch_up(self, route: Route, *, check: bool = True) -> Figures:
        """From the start of its processes until all that is in the source is readable."""
        log, began = DeltaLog(route.location), time.time()
        with running(route), PeakMemory(route.pids) as memory:
            commit = log.wait(route.check, self.workload.last_id, self.workload.rows)
            if isinstance(route, Ours):
                route.finish()
        if commit.time < began:
            raise RuntimeError(f"{route.location} had caught up before the clock started.")
        if check:
            self.check(self.workload, log, commit)
        return {"seconds": commit.time - began, "peak_mb": memory.megabytes}

    def lag(self, route: Route, warm_up: float, seconds: float, *command: str) -> Figures:
        """From each commit until it is readable, under a writer that waits for no route."""
        logs = {workload: DeltaLog(_location(route, workload)) for workload in self.workloads}
        pace = CHANGES_PER_SECOND / TRANSACTION
        written = []
        with running(route, *command):
            for workload, log in logs.items():
                workload.commit()
                log.wait(route.check, workload.last_id)
            began = time.time()
            for number, workload in enumerate(islice(cycle(logs), int((warm_up + seconds) * pace))):
                time.sleep(max(0, began + number / pace - time.time()))
                written.append((workload.commit(), logs[workload], workload.last_id))
            last = {
                workload: logs[workload].wait(route.check, workload.last_id) for workload in logs
            }
        for workload, commit in last.items():
            self.check(workload, logs[workload], commit)

        measured = written[int(warm_up * pace) :]
        achieved = (len(measured) - 1) * TRANSACTION / (measured[-1][0] - measured[0][0])
        if achieved < _LEAST_PACE * CHANGES_PER_SECOND:
            raise RuntimeError(f"The writer made only {achieved:.0f} changes a second.")
        lags = [log.wait(route.check, last_id).time - at for at, log, last_id in measured]
        p50, p99 = np.percentile(lags, [50, 99]).tolist()
        return {"p50_seconds": p50, "p99_seconds": p99, "changes_per_second": achieved}

    def batches(
        self, ours: Ours, count: int, changes: int, *, check: bool = True
    ) -> tuple[list[float], float]:
        """Seconds from commit to readable of transactions written one at a time, and peak MB."""
        log, costs = DeltaLog(ours.location), []
        with running(ours, "sync", "--follow"), PeakMemory(ours.pids) as memory:
            for _ in range(count):
                committed = self.workload.commit(changes)
                commit = log.wait(ours.check, self.workload.last_id)
                costs.append(commit.time - committed)
        if check:
            self.check(self.workload, log, commit)
        return costs, memory.megabytes

    def check(self, workload: Workload, log: DeltaLog, commit: Commit) -> None:
        state = (workload.table, workload.last_id)
        if state not in self._digests:
            self._digests[state] = checker.digest(self.source.read(workload.table))
        checker.check(log.location, commit.version, self._digests[state])


def _location(route: Route, workload: Workload) -> Path:
    return route.location_of(workload.table) if isinstance(route, Ours) else route.location


def prefixed(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix}.{name}": value for name, value in figures.items()}
