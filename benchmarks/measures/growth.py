"""Us against ourselves, at ten times the size."""

from statistics import median

from benchmarks.lab import Lab, say, shared
from benchmarks.measures import race
from benchmarks.ours import Ours
from benchmarks.rig import Figures, Rig, prefixed
from benchmarks.workload import BACKLOG, ROWS, TABLE

_SCATTERED = 1_000
_COLD_BATCHES = 3
_WARM_BATCHES = 7


def scattered(lab: Lab) -> Figures:
    return prefixed("small", small_table(lab)) | prefixed("large", _large_table(lab))


def tenfold_rows(lab: Lab) -> Figures:
    large = _large_table(lab)
    copied = {"seconds": large["copy.seconds"], "peak_mb": large["copy.peak_mb"]}
    return prefixed("small", _ours(race.copy(lab))) | prefixed("large", copied)


def tenfold_backlog(lab: Lab) -> Figures:
    large = _ours(race.backlog(lab))
    with lab.orders("tenth") as rig:
        ours = rig.ours()
        rig.catch_up(ours, check=False)
        rig.workload.write(lab.scaled(BACKLOG // 10))
        return prefixed("small", rig.catch_up(ours)) | prefixed("large", large)


def tenfold_transaction(lab: Lab) -> Figures:
    """The large one meets the replica as the small one left it, which can only cost it more."""
    figures: Figures = {}
    with lab.orders("huge") as rig:
        ours = rig.ours()
        rig.catch_up(ours, check=False)
        for name, changes in (("small", lab.scaled(BACKLOG // 10)), ("large", lab.scaled(BACKLOG))):
            rig.workload.write(changes, transaction=changes)
            figures |= prefixed(name, rig.catch_up(ours))
    return figures


@shared
def small_table(lab: Lab) -> Figures:
    with lab.orders("small") as rig:
        return _copy_and_scatter(rig)


@shared
def _large_table(lab: Lab) -> Figures:
    say("loading the large table")
    with lab.tables("large", {TABLE: 10 * lab.scaled(ROWS)}) as rig:
        return _copy_and_scatter(rig)


def _copy_and_scatter(rig: Rig) -> Figures:
    ours = rig.ours()
    # The check after the last batch covers all before it.
    copied = rig.catch_up(ours, check=False)
    say(f"copy of {rig.workload.rows:,} rows", copied)
    by_default = _scatter(rig, ours, check=False)
    ours.shorten_interval()
    unwaited = _scatter(rig, ours, check=True)
    return prefixed("copy", copied) | by_default | prefixed("no_wait", unwaited)


def _scatter(rig: Rig, ours: Ours, *, check: bool) -> Figures:
    costs, peak = rig.batches(ours, _COLD_BATCHES + _WARM_BATCHES, _SCATTERED, check=check)
    warm = costs[_COLD_BATCHES:]
    figures = {"seconds": median(warm), "least_seconds": min(warm), "most_seconds": max(warm)}
    return figures | {"peak_mb": peak}


def _ours(figures: Figures) -> Figures:
    return {name: figures[f"ours.{name}"] for name in ("seconds", "peak_mb")}
