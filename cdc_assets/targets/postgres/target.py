"""A PostgreSQL database as a target. A batch is one transaction, so every reader sees a cut."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import ClassVar, TypeVar

from cdc_assets.model.config import TargetConfig
from cdc_assets.model.target import Atomicity, Diff, Point, Replica, Step
from cdc_assets.targets.postgres.config import PostgresTargetConfig
from cdc_assets.targets.postgres.dialect import PostgresDialect
from cdc_assets.targets.postgres.session import PostgresSession
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.rows import Load
from cdc_assets.targets.sql.standing import Standing
from cdc_assets.targets.sql.target import SqlTarget
from cdc_assets.targets.sql.writing import Writing

_SPOOLS_AT_ONCE = 4

T = TypeVar("T")


class PostgresTarget(SqlTarget):
    config_model: ClassVar[type[TargetConfig]] = PostgresTargetConfig
    atomicity: ClassVar[Atomicity] = "batch"
    kind: ClassVar[str] = "postgres"

    def __init__(self, config: TargetConfig) -> None:
        assert isinstance(config, PostgresTargetConfig)
        dialect = PostgresDialect(config)
        super().__init__(dialect)
        self._server = dialect.server

    def write_all(
        self, writes: Sequence[tuple[Replica, Diff, Step]], point: Point
    ) -> list[int | Exception]:
        writings = [self.writing(*each) for each in writes]
        outcomes: dict[int, int | Exception] = {}
        with self.session() as session:
            for number, writing in enumerate(writings):
                known = self._tried(session, partial(_recorded, session, writing))
                if known is not None:
                    outcomes[number] = known
        due = {n: writing for n, writing in enumerate(writings) if n not in outcomes}
        if due:
            with self.scratch() as scratch:
                with ThreadPoolExecutor(_SPOOLS_AT_ONCE) as pool:
                    spools = {n: pool.submit(self.spooled, scratch, w) for n, w in due.items()}
                with self.session() as session, ExitStack() as loads:
                    assert isinstance(session, PostgresSession)
                    session.require_ledger(writings[0].table.name)

                    def stage(number: int) -> tuple[Load, Name | None]:
                        load = spools[number].result()
                        return load, loads.enter_context(session.staged(load))

                    # The slow part comes first, and holds no lock.
                    staged = {n: self._tried(session, partial(stage, n)) for n in due}
                    with session.transaction():
                        for n, each in staged.items():
                            outcomes[n] = (
                                each
                                if isinstance(each, Exception)
                                else self._tried(session, partial(due[n].land, session, *each))
                            )
                        failed = {n for n, each in outcomes.items() if isinstance(each, Exception)}
                        if due.keys() - failed:
                            lacks = (".".join(writes[n][0].name) for n in failed)
                            session.record(point, lacks, _incarnation(writings[0]))
        return [outcomes[number] for number in range(len(writings))]

    def _tried(self, session: PostgresSession, work: Callable[[], T]) -> T | Exception:
        """A table's own failure is given back. That of the connection is raised."""
        try:
            with self._server.translated(session.connection):
                return work()
        except Exception as error:
            if session.connection.closed:
                raise
            self.dialect.known.clear()
            return error


def _recorded(session: PostgresSession, writing: Writing) -> int | None:
    return writing.recorded(Standing.of(session, writing.table.name))


def _incarnation(writing: Writing) -> str:
    return "/".join(writing.writer.split("/")[:3])
