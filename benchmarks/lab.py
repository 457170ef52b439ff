"""One round's servers and folders, and the work that its measures share."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.rig import Rig
from benchmarks.sources import MySql, Postgres
from benchmarks.workload import ROWS, TABLE, TRANSACTION
from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.machine.postgres import ThrowawayPostgres

_POSTGRES = {"max_wal_size": "16GB", "shared_buffers": "1GB", "checkpoint_timeout": "1h"}
_MYSQL = {
    "innodb_buffer_pool_size": "1G",
    "innodb_redo_log_capacity": "2G",
    "default_time_zone": "+00:00",
    # The checker reads an export.
    "secure_file_priv": "",
}

T = TypeVar("T")


@dataclass
class Lab:
    folder: Path
    stack: ExitStack
    """Closes when the round ends."""
    number: int
    scale: float
    seed: int
    peers: bool
    keep: bool
    postgres_version: int
    failures: list[str] = field(default_factory=list)
    outcomes: dict[Callable[..., Any], Any] = field(default_factory=dict)

    def scaled(self, count: int) -> int:
        return TRANSACTION * max(1, round(count * self.scale / TRANSACTION))

    def shortened(self, full: int, least: int) -> int:
        return max(least, round(full * min(1, self.scale)))

    @contextmanager
    def orders(self, name: str) -> Iterator[Rig]:
        """A fresh database with the workload's table."""
        with self._database(name, self._template) as source:
            source.settle()
            yield Rig(source, self.folder / name, {TABLE: self.scaled(ROWS)}, self.seed)

    @contextmanager
    def tables(
        self, name: str, busy: Mapping[str, int], idle: Mapping[str, int] | None = None
    ) -> Iterator[Rig]:
        """A fresh database with tables of those sizes."""
        with self._database(name, "template0") as source:
            for table, rows in {**busy, **(idle or {})}.items():
                source.fill(table, rows)
            source.settle()
            yield Rig(source, self.folder / name, busy, self.seed)

    @contextmanager
    def mysql_orders(self, name: str) -> Iterator[Rig]:
        with ThrowawayMySql(settings=_MYSQL) as server:
            with server.connect() as connection:
                connection.cursor().execute(f"CREATE DATABASE {name}")
            with closing(MySql(server, name)) as source:
                source.fill(TABLE, self.scaled(ROWS))
                source.settle()
                yield Rig(source, self.folder / name, {TABLE: self.scaled(ROWS)}, self.seed)

    @cached_property
    def _server(self) -> ThrowawayPostgres:
        server = ThrowawayPostgres(settings=_POSTGRES, version=self.postgres_version)
        return self.stack.enter_context(server)

    @cached_property
    def _template(self) -> str:
        self._administer("CREATE DATABASE loaded")
        with closing(Postgres(self._server, "loaded")) as source:
            source.fill(TABLE, self.scaled(ROWS))
        return "loaded"

    @contextmanager
    def _database(self, name: str, template: str) -> Iterator[Postgres]:
        self._administer(f"CREATE DATABASE {name} TEMPLATE {template}")
        with closing(Postgres(self._server, name)) as source:
            yield source
        if not self.keep:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def _administer(self, statement: str) -> None:
        with closing(Postgres(self._server, "postgres")) as connection:
            connection.execute(statement)


def shared(work: Callable[[Lab], T]) -> Callable[[Lab], T]:
    """Done once a round, for whichever measure first needs it. A failure is remembered too."""

    @wraps(work)
    def once(lab: Lab) -> T:
        if work not in lab.outcomes:
            try:
                lab.outcomes[work] = work(lab)
            except Exception as error:
                lab.outcomes[work] = error
        if isinstance(outcome := lab.outcomes[work], Exception):
            raise outcome
        return outcome

    return once


def say(what: str, figures: Mapping[str, float] | None = None) -> None:
    values = ", ".join(f"{name} {value:,.2f}" for name, value in (figures or {}).items())
    print(time.strftime("%H:%M:%S"), f"{what}: {values}" if values else what, flush=True)
