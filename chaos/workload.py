"""Keeps the tellers and the DDL going, in threads that outlast the server's crashes."""

import logging
import queue
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from chaos import bank
from chaos.database import INTERRUPTIONS, Database, Session
from chaos.ddl import random_ddl
from chaos.teller import Teller

_PAUSE_SECONDS = 0.15

_logger = logging.getLogger("chaos")


@dataclass
class Alteration:
    """DDL that was sent. One that a crash cut short may have counted all the same."""

    table: str
    began: float
    ended: float = float("inf")


class Workload:
    def __init__(self, database: Database, seed: int) -> None:
        self.database = database
        self.tellers = [
            Teller(database, branch, random.Random(f"{seed} branch {branch}"))
            for branch in bank.BRANCHES
        ]
        self.alterations: list[Alteration] = []
        self.error: Exception | None = None
        self._rng = random.Random(f"{seed} ddl")
        self._due: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._stopping = threading.Event()
        jobs = [*(partial(self._serve, teller) for teller in self.tellers), self._alter]
        self._threads = [
            threading.Thread(target=self._persist, args=[job], daemon=True) for job in jobs
        ]

    @property
    def commits(self) -> dict[int, int]:
        return {teller.branch: teller.committed for teller in self.tellers}

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def alter_after(self, seconds: float) -> None:
        """DDL is rationed, since a steady stream could restart a slow machine's copies for ever."""
        self._due.put(time.monotonic() + seconds)

    def _persist(self, job: Callable[[Session], None]) -> None:
        try:
            while not self._stopping.wait(_PAUSE_SECONDS):
                with suppress(*INTERRUPTIONS), self.database.session() as sql:
                    job(sql)
        except Exception as error:
            self.error = error

    def _serve(self, teller: Teller, sql: Session) -> None:
        teller.resume(sql)
        while not self._stopping.wait(_PAUSE_SECONDS):
            teller.transact(sql)

    def _alter(self, sql: Session) -> None:
        while not self._stopping.wait(_PAUSE_SECONDS):
            if self._due.empty():
                continue
            due = self._due.get()
            if self._stopping.wait(due - time.monotonic()):
                return
            try:
                self._alter_once(sql)
            except INTERRUPTIONS:
                self._due.put(due)
                raise

    def _alter_once(self, sql: Session) -> None:
        # First, so that a connection which has died meanwhile uses up no random numbers.
        sql("SELECT 1")
        table = self._rng.choice(bank.ALTERED)
        statement = random_ddl(self.database, sql, table, self._rng)
        self.alterations.append(alteration := Alteration(table, time.time()))
        try:
            sql(statement)
        finally:
            alteration.ended = time.time()
        _logger.info("%s", statement)
