"""A PostgreSQL database as a target. A batch is one transaction, so every reader sees a cut."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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
from cdc_assets.targets.sql.session import Session
from cdc_assets.targets.sql.standing import Standing
from cdc_assets.targets.sql.target import SqlTarget
from cdc_assets.targets.sql.transfer import as_this_thread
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

    def land(self, session: Session, writing: Writing, load: Load, staged: Name | None) -> int:
        """A step that is no part of a batch takes its table away from the offset."""
        assert isinstance(session, PostgresSession)
        with session.transaction():
            is_due = _recorded(session, writing) is None
            version = writing.land(session, load, staged)
            if is_due and writing.step.kind != "reshape":
                session.record_lacking(_source_name(writing), _incarnation(writing))
        return version

    def write_all(
        self, writes: Sequence[tuple[Replica, Diff, Step]], point: Point
    ) -> list[int | Exception]:
        writings = [self.writing(*each) for each in writes]
        with self.session() as session:
            known = [self._tried(session, partial(_recorded, session, each)) for each in writings]
        due = [writing for writing, outcome in zip(writings, known, strict=True) if outcome is None]
        refused = [
            w for w, each in zip(writings, known, strict=True) if isinstance(each, Exception)
        ]
        outcomes = iter(self._write_due(due, refused, point) if due else ())
        return [next(outcomes) if outcome is None else outcome for outcome in known]

    def _write_due(
        self, due: Sequence[Writing], refused: Sequence[Writing], point: Point
    ) -> list[int | Exception]:
        with self.scratch() as scratch:
            with ThreadPoolExecutor(_SPOOLS_AT_ONCE) as pool:
                spools = [
                    pool.submit(as_this_thread(each.diff.rows, self.spooled), scratch, each)
                    for each in due
                ]
            with self.session() as session, ExitStack() as loads:
                assert isinstance(session, PostgresSession)
                session.require_ledger(due[0].table.name)

                def stage(writing: Writing, spool: "Future[Load]") -> Callable[[], int]:
                    staged = loads.enter_context(session.staged(spool.result()))
                    return partial(writing.land, session, spool.result(), staged)

                # The slow part comes first, and holds no lock.
                pairs = zip(due, spools, strict=True)
                lands = [self._tried(session, partial(stage, *pair)) for pair in pairs]
                with session.transaction():
                    outcomes = [
                        land if isinstance(land, Exception) else self._tried(session, land)
                        for land in lands
                    ]
                    failed = [
                        w for w, o in zip(due, outcomes, strict=True) if not isinstance(o, int)
                    ]
                    if len(failed) < len(due):
                        lacks = map(_source_name, (*refused, *failed))
                        session.record(point, lacks, _incarnation(due[0]))
        return outcomes

    def _tried(self, session: Session, work: Callable[[], T]) -> T | Exception:
        """A table's own failure is given back. That of the connection is raised."""
        assert isinstance(session, PostgresSession)
        try:
            with self._server.translated(session.connection):
                return work()
        except Exception as error:
            if session.connection.closed:
                raise
            self.dialect.known.clear()
            return error


def _recorded(session: Session, writing: Writing) -> int | None:
    return writing.recorded(Standing.of(session, writing.table.name))


def _source_name(writing: Writing) -> str:
    return ".".join(writing.replica.name)


def _incarnation(writing: Writing) -> str:
    """What the writers of all the replicator's tables in this target begin with."""
    return "/".join(writing.writer.split("/")[:3])
