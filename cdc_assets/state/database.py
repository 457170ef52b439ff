"""Opens the state store, migrates it, and runs its transactions."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from sqlalchemy import URL, Connection, Executable, create_engine, inspect, text
from sqlalchemy.exc import DatabaseError, OperationalError
from sqlalchemy.pool import QueuePool

from cdc_assets.model.errors import CdcError, TransientError

T = TypeVar("T")

FORMATS = ("1", "2", "3")
"""Every Alembic revision, oldest first."""


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def parse(kind: type[T], value: Any) -> T:
    parsed: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    return parsed


def fetch(connection: Connection, kind: type[T], query: Executable) -> list[T]:
    return [parse(kind, dict(row)) for row in connection.execute(query).mappings()]


class Database:
    """SQLite in a folder. Nothing is created until the first write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = folder / "state.db"
        self._engine = create_engine(
            URL.create("sqlite", database=str(self.file)),
            poolclass=QueuePool,
            max_overflow=-1,
            # Transactions are begun by hand: the driver would begin none for reads or DDL.
            connect_args={"timeout": 60, "isolation_level": None, "check_same_thread": False},
            json_serializer=lambda value: json.dumps(to_jsonable_python(value)),
            hide_parameters=True,
        )
        # SQLite makes rivals poll; this lets the threads of one process queue instead.
        self._writing = threading.RLock()
        self._current = False

    @property
    def exists(self) -> bool:
        return self.file.exists()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._migrate()
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        self._migrate()
        with self._writing, self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                # The source lets go of what we commit, so a commit must survive a power cut.
                for statement in ("PRAGMA synchronous = FULL", *opening):
                    connection.exec_driver_sql(statement)
                yield connection
        except DatabaseError as error:
            kind = TransientError if isinstance(error, OperationalError) else CdcError
            raise kind(
                "state_store",
                f"The state store {self.file} failed: {error.orig}.",
                "Check that its disk has room and is writable, or restore it from a backup.",
            ) from error

    def _migrate(self) -> None:
        if self._current:
            return
        with self._writing:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise CdcError(
                    "state_store",
                    f"Cannot create the state folder {self.folder}: {error.strerror}.",
                    "Set `state` to a folder that this user can write to.",
                ) from error
            with self._transaction("BEGIN") as connection:
                current = self._format(connection) == FORMATS[-1]
            if not current:
                self._switch_to_wal()
                with self._transaction("BEGIN IMMEDIATE") as connection:
                    self._format(connection)
                    _upgrade(connection)
            self._current = True

    def _switch_to_wal(self) -> None:
        # Unlike other statements, this one fails at once if another process holds a lock.
        for _ in range(100):
            with suppress(TransientError), self._transaction("PRAGMA journal_mode = WAL"):
                return
            time.sleep(0.05)
        with self._transaction("PRAGMA journal_mode = WAL"):
            pass

    def _format(self, connection: Connection) -> str | None:
        if not inspect(connection).has_table("alembic_version"):
            return None
        found: str = connection.execute(
            text("SELECT version_num FROM alembic_version")
        ).scalar_one()
        if found not in FORMATS:
            raise CdcError(
                "newer_state",
                f"{self.file} has format {found}, and this release reads up to {FORMATS[-1]}.",
                "Upgrade cdc-assets to the release that wrote it.",
            )
        return found


def _upgrade(connection: Connection) -> None:
    # Alembic takes a third of a second to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "cdc_assets.state:migrations")
    with _UPGRADING:
        command.upgrade(config, "head")


# Alembic keeps the running migration in module globals.
_UPGRADING = threading.Lock()
