"""One seed on one source: round after round of faults, and then the final comparison."""

import logging
import random
import shutil
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from chaos import bank
from chaos.database import Kind
from chaos.faults import Striker
from chaos.plan import Fault, rounds, with_target_faults
from chaos.product import Setup
from chaos.report import Report
from chaos.rig import Failure, Rig
from chaos.targets import TargetKind

_logger = logging.getLogger("chaos")


@dataclass(frozen=True)
class Trial:
    source: Kind
    seed: int
    faults: float = float("inf")
    """No more are struck once this many have hit, or once `minutes` have passed."""
    minutes: float = float("inf")
    only: Sequence[Fault] = ()
    target: TargetKind = "delta"
    setup: Setup = field(default_factory=Setup)

    def run(self) -> Report:
        report = Report(self.source, self.target, self.seed, self.setup.plant)
        began = time.monotonic()
        folder = Path(tempfile.mkdtemp(prefix=f"cdc-chaos-{self.source}-{self.seed}-"))
        _logger.info("%s to %s, seed %d, in %s", self.source, self.target, self.seed, folder)
        try:
            with ExitStack() as stack:
                rig = Rig(stack, self.source, self.target, self.seed, folder, self.setup)
                stack.callback(_count, rig, report)
                self._strike(rig, report, began + 60 * self.minutes)
                _finish(rig)
            report.outcome = "passed"
        except Failure as failure:
            report.outcome, report.findings = "failed", list(failure.args)
        except Exception:
            report.outcome, report.findings = "failed", [traceback.format_exc()]
        except KeyboardInterrupt:
            report.outcome = "interrupted"
        report.seconds = round(time.monotonic() - began)
        if report.outcome == "passed":
            shutil.rmtree(folder)
        else:
            report.folder = str(folder)
        return report

    def _strike(self, rig: Rig, report: Report, deadline: float) -> None:
        def is_over() -> bool:
            return report.hits.total() >= self.faults or time.monotonic() > deadline

        # Apart from the plan's, so that timing cannot change which faults a seed gives.
        rng = random.Random(f"{self.seed} moments")
        striker = Striker(rig, rng)
        for faults in self._plan():
            for _ in range(rng.choice((1, 1, 2))):
                rig.workload.alter_after(rng.uniform(0, 15))
            for fault in faults:
                if is_over():
                    break
                evidence = striker.strike(fault)
                (report.hits if evidence else report.misses)[str(fault)] += 1
                _logger.info("%s %s", fault, f"hit {evidence}" if evidence else "missed")
                rig.await_batch()
            _recover(rig)
            report.survived = report.hits.total()
            _logger.info("Survived %d faults; %d cuts hold.", report.survived, rig.judge.checked)
            if is_over():
                return

    def _plan(self) -> Iterator[list[Fault]]:
        plan = rounds(random.Random(f"{self.seed} plan"), self.only)
        if self.target != "delta" and not self.only:
            plan = with_target_faults(random.Random(f"{self.seed} target"), plan)
        return (
            [f for f in faults if not (f.kind == "jvm" and self.setup.remote)] for faults in plan
        )


def _recover(rig: Rig) -> None:
    """Wait for a cut of every table that has all that is staged by now."""
    sequence = rig.state.staged_through()

    def has_recovered() -> bool:
        cut = rig.state.last_cut()
        return bool(cut and cut.sequence >= sequence and cut.versions.keys() == bank.COLUMNS.keys())

    try:
        rig.expect(has_recovered, "a cut with every table")
    finally:
        # A wrong cut says more than the wait that it may have caused.
        rig.check()


def _finish(rig: Rig) -> None:
    rig.workload.stop()
    rig.expect(lambda: not rig.state.replicas("error"), "every table to stop failing")
    last = rig.product.start(follow=False)
    rig.expect(lambda: last.process.poll() is not None, "the last sync to end")
    rig.check()
    if code := last.process.returncode:
        raise Failure(f"The last sync ended with status {code}: {last.log}")
    if findings := rig.judge.compare():
        raise Failure(*findings)


def _count(rig: Rig, report: Report) -> None:
    report.cuts_checked, report.cuts_lacking_a_table = rig.judge.checked, rig.judge.lacking
    report.commits = sum(rig.workload.commits.values())
    report.ddl = len(rig.workload.alterations)
    report.copies = sum(rig.state.replicas("copies").values())
