"""Logs in to Snowflake, keeps idle connections, and explains what goes wrong on them."""

import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from snowflake.connector import SnowflakeConnection, errors
from sqlalchemy import QueuePool

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.secrets import redact
from cdc_assets.targets.snowflake.config import SnowflakeConfig
from cdc_assets.targets.sql.dialect import Dialect

NO_WAREHOUSE = (
    "Set the target's `warehouse`, and:  GRANT USAGE ON WAREHOUSE … TO ROLE …;"
    " It must be running, or have AUTO_RESUME."
)
MISSING = 2003
"""Snowflake does not tell an object that is absent from one that the role may not see."""

_LOGIN_SECONDS = 30
_SHORT_SECONDS = 120
_IDLE_CONNECTIONS = 8
_IDLE_SECONDS = 3000
_NO_WAREHOUSE, _NOT_ALLOWED = 606, 3001
# Cancelled, too many waiters, no lock in time, timed out; and a table that was dropped meanwhile.
_PASSING = (604, 625, 630, MISSING)


class Account:
    def __init__(self, config: SnowflakeConfig, dialect: Dialect) -> None:
        self._config, self._dialect = config, dialect
        connect: Any = self._connect
        self._pool = QueuePool(
            connect, _IDLE_CONNECTIONS, -1, recycle=_IDLE_SECONDS, reset_on_return=None
        )
        weakref.finalize(self, self._pool.dispose)

    @contextmanager
    def connection(self) -> Iterator[SnowflakeConnection]:
        try:
            lent = self._pool.connect()
            connection: Any = lent.dbapi_connection
            try:
                yield connection
            except errors.Error:
                lent.invalidate()
                raise
            finally:
                lent.close()
        except errors.Error as error:
            raise self._explained(error) from None

    def _connect(self) -> SnowflakeConnection:
        config = self._config
        user, account, database = config.address
        try:
            connection = SnowflakeConnection(
                user=user,
                account=account,
                database=database,
                warehouse=config.warehouse,
                role=config.role,
                autocommit=True,
                paramstyle="pyformat",
                arrow_number_to_decimal=True,
                client_prefetch_threads=2,
                login_timeout=int(min(_LOGIN_SECONDS, config.timeout)),
                network_timeout=int(min(_SHORT_SECONDS, config.timeout)),
                # Otherwise each login asks the clouds' metadata services where it runs.
                platform_detection_timeout_seconds=0.0,
                log_imported_packages_in_telemetry=False,
                session_parameters={
                    "CLIENT_TELEMETRY_ENABLED": False,
                    "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": "ARROW",
                    "QUERY_TAG": "cdc-assets",
                    # An account's limit would cut a result short, with no error.
                    "ROWS_PER_RESULTSET": 0,
                    "STATEMENT_TIMEOUT_IN_SECONDS": int(config.timeout),
                    "TIMEZONE": "UTC",
                },
                **self._place(),
                **self._credentials(),
            )
        except errors.DatabaseError as error:
            # Its subclasses are for a server that gave no answer.
            if type(error) is not errors.DatabaseError:
                raise
            raise CdcError(
                "target_login",
                f"Snowflake refused the login of {user} to {account}: {_said(error)}",
                "Check the user, the `role`, and the password or key.",
            ) from None
        connection.telemetry_enabled = False
        if not connection.database:
            connection.close()
            raise CdcError(
                "no_target_database",
                f"Snowflake has no database {database} that {user} may use.",
                f"Create it, and:  GRANT USAGE, CREATE SCHEMA ON DATABASE {database} TO ROLE …;",
            )
        return connection

    def _place(self) -> dict[str, Any]:
        if not self._config.endpoint:
            return {}
        parts = urlsplit(self._config.endpoint)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return {"protocol": parts.scheme, "host": parts.hostname, "port": port}

    def _credentials(self) -> dict[str, Any]:
        config = self._config
        if config.private_key or config.private_key_file:
            return {"authenticator": "SNOWFLAKE_JWT", "private_key": _private_key(config)}
        if not (password := config.fresh_password()):
            raise CdcError(
                "target_login",
                "The Snowflake target has no credentials.",
                "Give it `private_key_file`, `private_key`, `password` or `password_command`.",
            )
        secret = "token" if config.authenticator == "oauth" else "password"
        return {"authenticator": config.authenticator.upper(), secret: password}

    def _explained(self, error: errors.Error) -> CdcError:
        said, state = _said(error), error.sqlstate or ""
        if not isinstance(error, errors.ProgrammingError) or state.startswith("08"):
            # The other sessions have probably ended too.
            self._pool.dispose()
            return self._dialect.unreachable(said)
        if error.errno == _NO_WAREHOUSE:
            return CdcError("no_warehouse", f"Snowflake: {said}", NO_WAREHOUSE)
        if error.errno == _NOT_ALLOWED:
            remedy = "Grant it to the target's role. docs/snowflake.md lists what that needs."
            return CdcError("missing_grant", f"Snowflake: {said}", remedy)
        if error.errno in _PASSING or state == "57014":
            remedy = "It is tried again. If a statement needs longer, raise the target's `timeout`."
            return TransientError("target_busy", f"Snowflake: {said}", remedy)
        query = f"query {error.sfqid}" if error.sfqid else "the tag cdc-assets"
        remedy = f"Look for {query} in Snowflake's query history."
        return CdcError("target_failed", f"Snowflake refused a statement: {said}", remedy)


def _said(error: errors.Error) -> str:
    text = (error.raw_msg or type(error).__name__).replace("'STATEMENT_ERROR'", "STATEMENT_ERROR")
    if (error.sqlstate or "").startswith(("22", "P0")):
        # What a data error quotes is a row's value.
        text = re.sub(r"(?s)'.*'", "'…'", text)
    return redact(" ".join(text.split()))[:500]


def _private_key(config: SnowflakeConfig) -> RSAPrivateKey:
    passphrase, file = config.private_key_passphrase, config.private_key_file
    try:
        pem = config.private_key.get_secret_value().encode() if config.private_key else b""
        key = load_pem_private_key(
            file.read_bytes() if file else pem,
            passphrase.get_secret_value().encode() if passphrase else None,
        )
        if isinstance(key, RSAPrivateKey):
            return key
        cause = "it is not an RSA key"
    except OSError as error:
        cause = str(error.strerror)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        cause = "it is not in PEM form, or the passphrase does not fit"
    raise CdcError(
        "target_login",
        f"Cannot use the private key in {file or '`private_key`'}: {cause}.",
        "Give an RSA key in PEM form, with `private_key_passphrase` only if it is encrypted.",
    )
