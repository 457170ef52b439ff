"""A replica after 1,000 batches, against the same replica at first."""

import json
import subprocess
import sys
from statistics import mean, median

from benchmarks.delta_log import DeltaLog
from benchmarks.lab import Lab, say
from benchmarks.rig import Figures
from benchmarks.workload import TRANSACTION

_BATCHES = 1_000


def aged(lab: Lab) -> Figures:
    count = lab.shortened(_BATCHES, 10)
    with lab.orders("aged") as rig:
        ours, workload = rig.ours(), rig.workload
        rig.catch_up(ours, check=False)
        ours.shorten_interval()
        log = DeltaLog(ours.location)
        first = log.wait(ours.check, workload.last_id, workload.rows)
        say(f"applying {count:,} batches")
        costs, peak = rig.batches(ours, count, TRANSACTION)
        last = log.wait(ours.check, workload.last_id)
        command = [sys.executable, "-m", "benchmarks.scan", str(ours.location)]
        command += [str(first.version), str(last.version), str(first.version + 1)]
        scan = subprocess.run(command, capture_output=True, text=True)
    if scan.returncode != 0:
        raise RuntimeError(f"The scan failed:\n{scan.stderr[-2000:]}")
    *scans, with_vectors = json.loads(scan.stdout.splitlines()[-1])

    # Each window is a tenth of the batches. The first twentieth only warms the process up.
    tenth = count // 10
    windows = {"first": costs[max(1, count // 20) :][:tenth], "last": costs[-tenth:]}
    figures = {"batches": count, "peak_mb": peak, "after_one_batch.scan_seconds": with_vectors}
    for (name, window), scanned in zip(windows.items(), scans, strict=True):
        figures[f"{name}.batch_seconds"] = median(window)
        figures[f"{name}.mean_batch_seconds"] = mean(window)
        figures[f"{name}.scan_seconds"] = scanned
    return figures
