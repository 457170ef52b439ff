"""Everything that runs in one trial, and waiting on it."""

import random
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from chaos.bank import open_bank
from chaos.copies import Copies
from chaos.database import Database, Kind
from chaos.product import STATE_FILE, Product, Setup, Sync
from chaos.proxy import Proxy
from chaos.server import new_server
from chaos.state import State
from chaos.targets import TargetKind, open_target
from chaos.workload import Workload

PATIENCE_SECONDS = 300.0


class Failure(Exception):
    """Its arguments are the findings."""


class Rig:
    def __init__(
        self,
        stack: ExitStack,
        kind: Kind,
        target: TargetKind,
        seed: int,
        folder: Path,
        setup: Setup,
    ) -> None:
        """`stack` ends all that is started here."""
        self.server = stack.enter_context(new_server(kind))
        stack.callback(shutil.copy, self.server.log, folder)
        database = Database(kind, self.server.port)
        open_bank(database, random.Random(f"{seed} bank"))
        self.proxy = Proxy(self.server.port)
        stack.callback(self.proxy.close)
        self.workload = Workload(database, seed)
        self.workload.start()
        stack.callback(self.workload.stop)
        self.state = State(folder / STATE_FILE)
        self.target = open_target(stack, target, folder, database, self.state)
        self.judge = self.target.judge
        self.product = Product(folder, database.url(self.proxy.port), self.target.config, setup)
        stack.callback(self.product.close)
        self.copies = Copies(self.state, self.workload.alterations)
        self.product.start()

    def happens(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            self._watch()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def expect(self, condition: Callable[[], object], what: str) -> None:
        if not self.happens(condition, PATIENCE_SECONDS):
            errors = self.state.replicas("error")
            source = self.state.value("SELECT source_error FROM replicators")
            raise Failure(
                f"Waited {PATIENCE_SECONDS:g} s for {what}. Source: {source}. Tables: {errors}."
            )

    def writer(self) -> Sync:
        def holders() -> list[Sync]:
            pid = self.state.lease_holder()
            return [sync for sync in self.product.followers if sync.pid == pid]

        while not (found := holders()):
            self.expect(holders, "a sync to take the lease")
        return found[0]

    def await_batch(self) -> None:
        sequence = self.state.staged_through()
        self.expect(lambda: self.state.staged_through() > sequence, "another batch to be staged")

    def check(self) -> None:
        """The server must be up."""
        self.product.forget_ended()
        if findings := self.judge.check_cuts() + self.copies.unexplained():
            raise Failure(*findings)

    def _watch(self) -> None:
        self.copies.watch()
        if self.workload.error:
            raise RuntimeError("The workload has failed.") from self.workload.error
        for sync in self.product.followers:
            if (code := sync.process.poll()) is not None:
                raise Failure(f"`sync --follow` ended by itself, with status {code}: {sync.log}")
