"""The state store in a schema of a PostgreSQL database.

Every setting and lock lasts for one transaction, so none leaks through a pooler.
"""

import os
import socket
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from decimal import Decimal
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, text
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from cdc_assets.model.errors import CdcError, ConfigError, TransientError
from cdc_assets.model.secrets import redact
from cdc_assets.model.state_url import database_of, schema_of, server_of
from cdc_assets.state import clock
from cdc_assets.state.backend import ENGINE_OPTIONS

FROZEN_SECONDS = 8.0
"""The server ends a write that is silent for this long, which is less than a lease lasts."""
READ_SECONDS = 30.0
WRITE_SECONDS = 60.0

_MIGRATION_SECONDS = 3600.0
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "2",
    "tcp_user_timeout": "20000",
    # A standby would show an old lease and an old offset.
    "target_session_attrs": "read-write",
    "application_name": "cdc-assets-state",
}
# Lost connections, conflicts, exhausted resources, shutdowns, time-outs, and a demoted primary.
_OUTAGES = ("08", "40", "53", "57", "58", "55P03", "25P03", "25P04", "25006")
_GRANT = "Let the user in `state` create a schema in that database, or make it the schema's owner."
# Before a session exists there is no SQLSTATE, only the server's words.
_REFUSALS = {
    "authentication failed": "Correct the user or the password in `state`.",
    "no password supplied": "Put the password in `state`, as ${NAME}.",
    "pg_hba.conf": "Allow this user and host in pg_hba.conf, and reload it.",
    "does not exist": "Create what is missing, or correct the URL in `state`.",
    "not permitted to log in": "Give the role LOGIN.",
    "permission denied": _GRANT,
    "certificate": "Correct the TLS parameters of the URL in `state`.",
    "does not support SSL": "Turn TLS on in the server, or change `sslmode` in `state`.",
    "invalid ": "Correct the URL in `state`.",
}


class Postgres:
    def __init__(self, url: URL) -> None:
        self.schema = schema_of(url)
        self.name = f"{':'.join(server_of(url))}/{database_of(url)}"
        defaults = {key: value for key, value in _DEFAULTS.items() if key not in url.query}
        try:
            self.engine = create_engine(
                url.set(drivername="postgresql+psycopg"),
                connect_args=defaults | {"client_encoding": "UTF8", "prepare_threshold": None},
                pool_size=3,
                use_native_hstore=False,
                **ENGINE_OPTIONS,
            )
        except ArgumentError:
            message = "The hosts and ports in `state` cannot be read."
            raise ConfigError("bad_config", message, "Correct that URL.") from None
        event.listen(self.engine, "connect", self._load_sums_as_integers)
        event.listen(self.engine, "before_cursor_execute", _without_nuls, retval=True)

    def exists(self) -> bool:
        # Unlike the search path, this fails for a schema that the user may not see.
        query = text("SELECT to_regclass(:name) IS NOT NULL")
        with self.read() as connection:
            return bool(connection.scalar(query, {"name": f'"{self.schema}".alembic_version'}))

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("REPEATABLE READ, READ ONLY", READ_SECONDS, READ_SECONDS, "")

    def write(self, seconds: float | None = None) -> AbstractContextManager[Connection]:
        # A repeatable read would take its snapshot before the lock, and miss the write before.
        key = zlib.crc32(f"cdc-assets {self.schema}".encode())
        lock = f"FROM pg_advisory_xact_lock({key})"
        return self._transaction("READ COMMITTED", seconds or WRITE_SECONDS, FROZEN_SECONDS, lock)

    @contextmanager
    def migration(self) -> Iterator[Connection]:
        with self.write(_MIGRATION_SECONDS) as connection:
            # IF NOT EXISTS would need the right to create schemas even where a DBA has made ours.
            query = text("SELECT FROM pg_namespace WHERE nspname = :name")
            if not connection.execute(query, {"name": self.schema}).rowcount:
                connection.exec_driver_sql(f'CREATE SCHEMA "{self.schema}"')
            yield connection

    @contextmanager
    def _transaction(
        self, isolation: str, seconds: float, silence: float, lock: str
    ) -> Iterator[Connection]:
        settings = {
            "search_path": f'"{self.schema}"',
            # The source lets go of what we commit, so a commit must survive a power cut.
            "synchronous_commit": "on",
            "extra_float_digits": 3,
            "statement_timeout": int(seconds * 1000),
            "lock_timeout": int(seconds * 500),
            "idle_in_transaction_session_timeout": int(silence * 1000),
            # For a client that freezes with a result half received, and so is not idle.
            "tcp_user_timeout": int(silence * 1000),
        }
        opening = [f"SET TRANSACTION ISOLATION LEVEL {isolation}"]
        opening += (f"SET LOCAL {name} = {value}" for name, value in settings.items())
        try:
            with self._opened("; ".join(opening), seconds) as connection:
                now = f"SELECT extract(epoch FROM clock_timestamp())::float8 {lock}"
                clock.set_by(connection.exec_driver_sql(now).scalar_one())
                yield connection
                connection.commit()
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == "25006":
                self.engine.dispose()
            raise self._explain(error) from None

    @contextmanager
    def _opened(self, opening: str, seconds: float) -> Iterator[Connection]:
        with ExitStack() as stack:
            for is_last in (False, True):
                connection = stack.enter_context(self.engine.connect())
                stack.enter_context(_cut_after(connection, seconds))
                try:
                    connection.exec_driver_sql(opening)
                    break
                except DBAPIError as error:
                    # A pooled connection may have died long ago, with the server well again.
                    if is_last or not error.connection_invalidated:
                        raise
                    stack.close()
            try:
                yield connection
            finally:
                # Here, where the time limit still holds, and not when the pool takes it back.
                with suppress(DBAPIError):
                    connection.rollback()

    def _explain(self, error: DBAPIError) -> CdcError:
        cause: Any = error.orig
        # Only the primary message: the detail and the context can quote rows.
        words = cause.diag.message_primary or str(cause)
        reason = words.partition("FATAL:")[2] or words.partition("\n")[0].rpartition("failed: ")[2]
        reason = redact(reason.strip().partition("\n")[0].rstrip("."))
        message = f"The state store {self.name} failed: {reason}."
        state = cause.sqlstate or ""
        if state == "42501":
            return CdcError("state_store", message, _GRANT)
        if not (state or error.connection_invalidated):
            for sign, remedy in _REFUSALS.items():
                if sign in words:
                    return CdcError("state_store", message, remedy)
        is_lost = error.connection_invalidated or (
            not state and isinstance(error, OperationalError | InterfaceError)
        )
        if is_lost or state.startswith(_OUTAGES):
            remedy = "Check that its server is up and takes connections. Nothing is lost meanwhile."
            return TransientError("state_store", message, remedy)
        remedy = "Look in its server's log, or restore it from a backup."
        return CdcError("state_store", message, remedy)

    def _load_sums_as_integers(self, driver_connection: Any, _: Any) -> None:
        """PostgreSQL's sum of integers is a `numeric`, and no column of ours is."""
        driver: Any = self.engine.dialect.loaded_dbapi

        class Number(driver.adapt.Loader):  # type: ignore[misc]
            def load(self, data: Any) -> int | Decimal:
                digits = bytes(data).decode()
                return int(digits) if digits.lstrip("-").isdigit() else Decimal(digits)

        driver_connection.adapters.register_loader("numeric", Number)


def _without_nuls(
    connection: Any, cursor: Any, statement: str, parameters: Any, context: Any, many: bool
) -> tuple[str, Any]:
    """`text` cannot hold NUL, which a message may quote. JSON escapes it, and so keeps it."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cleaned(item) for name, item in value.items()}
        return value.replace("\0", "\ufffd") if isinstance(value, str) else value

    is_list = isinstance(parameters, list | tuple) and many
    return statement, [*map(cleaned, parameters)] if is_list else cleaned(parameters)


@contextmanager
def _cut_after(connection: Connection, seconds: float) -> Iterator[None]:
    """No TCP time-out covers a server that is frozen, since its kernel still answers."""
    driver_connection: Any = connection.connection.driver_connection
    with socket.socket(fileno=os.dup(driver_connection.fileno())) as line:

        def cut() -> None:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
