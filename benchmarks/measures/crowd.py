"""Five busy tables alone, and among 495 idle ones."""

import time

from benchmarks import checker
from benchmarks.delta_log import DeltaLog
from benchmarks.lab import Lab, say
from benchmarks.measures.race import WARM_UP_SECONDS
from benchmarks.rig import Figures, prefixed

_BUSY, _BUSY_ROWS = 5, 100_000
_IDLE, _IDLE_ROWS = 495, 1_000
_LAG_SECONDS = 30


def tables(lab: Lab) -> Figures:
    idle = {f"idle_{number}": _IDLE_ROWS for number in range(lab.shortened(_IDLE, 2))}
    return _measure(lab, "alone", {}) | _measure(lab, "crowd", idle)


def _measure(lab: Lab, name: str, idle: dict[str, int]) -> Figures:
    busy = {f"busy_{number}": lab.scaled(_BUSY_ROWS) for number in range(_BUSY)}
    with lab.tables(name, busy, idle) as rig:
        ours = rig.ours()
        began = time.time()
        ours.run("sync")
        copies = {
            table: DeltaLog(ours.location_of(table)).wait(ours.check, rows, rows)
            for table, rows in (busy | idle).items()
        }
        copied = max(commit.time for commit in copies.values()) - began
        figures = {"copy_seconds": copied, "copy_seconds_per_table": copied / len(copies)}
        say(f"copy of {len(copies)} tables", figures)
        for table in idle:
            source = checker.digest(rig.source.read(table))
            checker.check(ours.location_of(table), copies[table].version, source)
        seconds = lab.shortened(WARM_UP_SECONDS, 2), lab.shortened(_LAG_SECONDS, 5)
        return prefixed(name, figures | rig.lag(ours, *seconds, "sync", "--follow"))
