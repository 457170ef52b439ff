"""Strikes one fault, and says what work it hit."""

import random
import signal
import time

from chaos import bank, processes
from chaos.plan import CAPTURE_POINTS, COPY_POINTS, MID_WRITE, POINTS, WRITE_POINTS, Fault
from chaos.product import Sync
from chaos.proxy import Proxy
from chaos.rig import Failure, Rig
from chaos.server import kill_server

_POINT_SECONDS = 120.0
_AIM_SECONDS = 10.0

# At these points the held thread is itself in the middle of work with that victim.
_OWN_POINTS = {
    "python": (*POINTS, MID_WRITE),
    "freeze": (*POINTS, MID_WRITE),
    "target-connection": (MID_WRITE,),
    "target-server": (MID_WRITE,),
    "jvm": WRITE_POINTS + COPY_POINTS,
    "database": CAPTURE_POINTS + COPY_POINTS,
    "connection": CAPTURE_POINTS + COPY_POINTS,
}


class Striker:
    def __init__(self, rig: Rig, rng: random.Random) -> None:
        self.rig = rig
        self.rng = rng
        self._struck_at = 0.0
        """Work from before this may have been cut short already, and so is not in flight."""
        self._spark_lost_at = 0.0

    def strike(self, fault: Fault) -> str | None:
        """The evidence that it hit work in flight, if any. Afterwards the server is up."""
        rig, writer = self.rig, self.rig.writer()
        if fault == Fault("rival"):
            return self._rival(writer)
        if fault == Fault("connection"):
            evidence = self._cut(rig.proxy, "cut_next_row", "the middle of a row")
            self._struck_at = time.time()
            return evidence
        if fault == Fault("target-answer"):
            return self._cut(rig.target.proxy, "cut_next_commit", "the answer to a commit")
        if fault == Fault("target-connection"):
            return self._cut(rig.target.proxy, "cut_next_row", "the middle of a row")
        if not self._aim(fault, writer):
            writer.hold_at(None)
            return None
        evidence = self._evidence(fault)
        match fault.kind:
            case "python":
                rig.product.kill(writer)
            case "jvm":
                jvms = writer.family("java")
                evidence = evidence if jvms else None
                processes.kill(jvms)
            case "database":
                kill_server(rig.server)
            case "connection":
                rig.proxy.cut_all()
            case "target-connection" if rig.target.proxy:
                rig.target.proxy.cut_all()
            case "target-server" if rig.target.crash:
                rig.target.crash()
            case "freeze":
                evidence = self._freeze(fault, writer)
        self._struck_at = time.time()
        if fault.kind in ("python", "jvm", "target-connection", "target-server"):
            rig.copies.struck.update(rig.state.open_steps(self._spark_lost_at))
            self._spark_lost_at = self._struck_at
        writer.hold_at(None)
        rig.server.start()
        return evidence

    def _aim(self, fault: Fault, writer: Sync) -> bool:
        """Wait for the moment. False if its crash point never came."""
        rig = self.rig
        if fault.point:
            writer.hold_at(fault.point)
            if fault.point in COPY_POINTS:
                table = self.rng.choice(list(bank.COLUMNS))
                rig.copies.excused[table] += 1
                rig.product.request_copy(table)
            if not rig.happens(writer.held, _POINT_SECONDS):
                return False
        # At a point too, since what other threads have under way should get the time to land.
        time.sleep(self.rng.uniform(0.1, 0.4 if fault.point else 1.5))
        rig.happens(lambda: self._evidence(fault), _AIM_SECONDS)
        return True

    def _evidence(self, fault: Fault) -> str | None:
        rig, found = self.rig, []
        if fault.point in _OWN_POINTS.get(fault.kind, ()):
            found.append("the crash point")
        if fault.kind not in ("database", "connection"):
            steps = rig.state.open_steps(self._spark_lost_at)
            found += [f"step {number} of {table}" for table, number in steps]
        # In this order, so that a commit between the two readings hides the batch.
        passed_at, staged_at = rig.proxy.row_passed_at, rig.state.staged_at()
        meets_capture = fault.kind != "jvm" and not fault.kind.startswith("target-")
        if meets_capture and passed_at > max(staged_at, self._struck_at):
            found.append("rows read and not yet stored")
        return ", ".join(found) or None

    def _cut(self, proxy: Proxy | None, switch: str, evidence: str) -> str | None:
        rig = self.rig
        time.sleep(self.rng.uniform(0, 1))
        setattr(proxy, switch, True)
        cut = rig.happens(lambda: not getattr(proxy, switch), _POINT_SECONDS)
        setattr(proxy, switch, False)
        if proxy is not rig.proxy:
            rig.copies.struck.update(rig.state.open_steps(self._spark_lost_at))
        return evidence if cut else None

    def _freeze(self, fault: Fault, writer: Sync) -> str | None:
        rig, state = self.rig, self.rig.state

        def steps() -> list[tuple[str, int]]:
            return state.open_steps(self._spark_lost_at)

        def overtaken() -> bool:
            landed = state.replicas("step")
            return any(landed[table] > number for table, number in stale)

        # A frozen writer keeps its locks. So its successor gets past a replica only if no write is
        # under way, and past the state store only if no transaction is.
        # A server takes a frozen client's locks away.
        to_overtake = fault.point in ("before_write", MID_WRITE) and (
            rig.target.proxy is not None
            or rig.happens(lambda: writer.held() >= len(steps()), _POINT_SECONDS)
        )
        frozen = writer.family() if self.rng.random() < 0.5 else [writer.pid]
        processes.send(signal.SIGSTOP, frozen)
        while state.is_locked():
            processes.send(signal.SIGCONT, frozen)
            time.sleep(0.05)
            processes.send(signal.SIGSTOP, frozen)
        evidence, stale = self._evidence(fault), steps()
        rig.copies.excused.update(table for table, _ in stale)
        rig.copies.struck.update(stale)
        rig.product.start()
        rig.expect(lambda: state.lease_holder() != writer.pid, "the frozen writer's lease")
        rig.await_batch()
        if to_overtake and stale:
            rig.expect(overtaken, "the successor to write past the frozen writer's step")
        writer.hold_at("after_write")
        processes.send(signal.SIGCONT, frozen)
        # Its stale write, if it has one, meets a live successor.
        rig.happens(writer.held, _AIM_SECONDS if stale else 1)
        return evidence

    def _rival(self, writer: Sync) -> str | None:
        """A plain `sync` beside the writer. If it reports success, that must be true."""
        rig = self.rig
        rig.await_batch()
        commits, before = rig.workload.commits, rig.state.last_cut()
        rival = rig.product.start(follow=False)
        rig.expect(lambda: rival.process.poll() is not None, "a second sync to end")
        rig.check()
        if rival.process.returncode:
            # An earlier fault still had the source or a table failing.
            return None
        if any(rig.judge.commits[branch] < number for branch, number in commits.items()):
            raise Failure(f"A sync begun after commits {commits} ended at {rig.judge.commits}.")
        busy = rig.state.last_cut() != before and rig.state.lease_holder() == writer.pid
        return "a writer that was merging" if busy else None
