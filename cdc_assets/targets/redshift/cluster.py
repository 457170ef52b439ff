"""Connects through Amazon's client, and turns its errors into ours."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLCertVerificationError
from typing import Any
from urllib.parse import unquote, urlsplit

import redshift_connector
from redshift_connector.core import Connection
from redshift_connector.error import Error, InterfaceError

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.secrets import redact
from cdc_assets.model.target import UNREACHABLE
from cdc_assets.targets.redshift.config import RedshiftConfig
from cdc_assets.targets.sql.pool import NoAnswerError, Pool

# A message that is cut off fails where it is unpacked.
_FAILURES = (Error, OSError, struct.error)
_CONNECT_SECONDS = 15
_PINNED = ("SET timezone TO 'UTC'", "SET datestyle TO 'ISO, YMD'")
_LOOK = "If this lasts, look in SYS_QUERY_HISTORY and SYS_LOAD_ERROR_DETAIL. Nothing is lost."


class Cluster:
    def __init__(self, config: RedshiftConfig) -> None:
        self._config, self._url = config, urlsplit(config.url)
        self.address = f"{self._url.hostname}:{self._url.port or 5439}"
        self.database = unquote(self._url.path[1:])
        self._pool = Pool(self._connect, lambda each: each._usock.fileno(), _is_alive)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with self._pool.connection() as connection:
            yield connection

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            state, reason = _said(error)
            if not state or state.startswith(("08", "57P")):
                message = f"The connection to Redshift at {self.address} was lost: {reason}."
                raise TransientError(UNREACHABLE, message, _LOOK) from None
            message = f"Redshift: {reason}."
            if state == "42501":
                raise CdcError("missing_grant", message, "Grant that to the user.") from None
            if state == "2BP01":
                remedy = "Make the views on it WITH NO SCHEMA BINDING."
                raise CdcError("target_dependent", message, remedy) from None
            if reason.startswith("1023"):
                message = "Redshift undid a transaction that clashed with another (error 1023)."
            raise TransientError("target_failed", message, _LOOK) from None

    def _connect(self) -> Connection:
        mode = self._config.tls.mode
        try:
            try:
                connection = self._open(ssl=mode != "disable")
            except InterfaceError as error:
                if mode != "prefer" or "Server refuses SSL" not in str(error):
                    raise
                connection = self._open(ssl=False)
        except _FAILURES as error:
            raise self._refusal(error) from None
        connection.autocommit = True
        with self.translated():
            for statement in _PINNED:
                connection.cursor().execute(statement)
        # The client's one time-out would also cut a long merge short.
        connection._usock.settimeout(None)
        return connection

    def _open(self, *, ssl: bool) -> Connection:
        return redshift_connector.connect(
            host=self._url.hostname,
            port=self._url.port or 5439,
            database=self.database,
            user=unquote(self._url.username or ""),
            password=self._config.fresh_password(),
            ssl=ssl,
            sslmode="verify-full" if self._config.tls.mode == "verify-full" else "verify-ca",
            timeout=_CONNECT_SECONDS,
            tcp_keepalive_idle=20,
            tcp_keepalive_interval=5,
            tcp_keepalive_count=4,
            application_name="cdc-assets",
            # A prepared statement outlives the columns that it was planned for.
            max_prepared_statements=0,
        )

    def _refusal(self, error: Exception) -> CdcError:
        state, reason = _said(error)
        message = f"Cannot connect to Redshift at {self.address}: {reason}."
        causes = (error, *error.args)
        if state.startswith(("28", "3D")) or "no password" in reason:
            return CdcError(UNREACHABLE, message, "Correct the user, the password or the database.")
        if "refuses SSL" in reason or any(isinstance(c, SSLCertVerificationError) for c in causes):
            return CdcError(UNREACHABLE, message, "Correct `target.tls`, or the host's name.")
        kind = NoAnswerError if any(isinstance(c, TimeoutError) for c in causes) else TransientError
        remedy = "Check the host and port in `target.url`, and that the cluster is not paused."
        return kind(UNREACHABLE, message, remedy)


def _is_alive(connection: Connection) -> bool:
    try:
        connection.cursor().execute("SELECT 1")
    except _FAILURES:
        return False
    return True


def _said(error: Exception) -> tuple[str, str]:
    """The SQLSTATE, if the server answered, and the primary message: the detail can quote rows."""
    last: Any = error.args[-1] if error.args else type(error).__name__
    state, text = (last.get("C", ""), last.get("M", "")) if isinstance(last, dict) else ("", last)
    return state, redact(str(text).strip().partition("\n")[0].rstrip("."))
