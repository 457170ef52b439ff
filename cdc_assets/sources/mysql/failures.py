"""Turns the driver's errors into ours."""

import re
import ssl

import pymysql

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.secrets import redact

DENIED = frozenset({1044, 1142, 1143, 1227, 1370})
# These quote only the names of objects. Any other may quote a row, or a statement with a key.
_NAMING = DENIED | {1045, 1049, 1054, 1129, 1130, 1146, 1193, 1203, 1226, 1231, 1236, 1698}
_CLIENT_ERRORS = range(2000, 3000)
_CREDENTIALS = "Correct the user or the password. If the account requires TLS, set `source.tls`."
_PLUGIN = "Use an account with caching_sha2_password or mysql_native_password."
_REFUSALS = {
    1045: ("wrong_password", _CREDENTIALS),
    1698: ("wrong_password", _CREDENTIALS),
    1129: ("not_allowed", "Unblock this host on the server: mysqladmin flush-hosts."),
    1130: ("not_allowed", "Create the user for this host."),
    1251: ("not_allowed", _PLUGIN),
    2059: ("not_allowed", _PLUGIN),
    1820: ("password_expired", "Give the user a new password."),
    1862: ("password_expired", "Give the user a new password."),
    3118: ("not_allowed", "Unlock the account: ALTER USER ... ACCOUNT UNLOCK."),
    4151: ("not_allowed", "Unlock the account: ALTER USER ... ACCOUNT UNLOCK."),
    3159: ("tls_required", "Set `source.tls.mode` to `require` or stricter."),
    2061: (
        "tls_required",
        "Turn on TLS in the server, and set `source.tls.mode` to `verify-full`.",
    ),
    2026: ("tls_failed", "Turn on TLS in the server, or set `source.tls.mode` to `prefer`."),
}


def number_of(error: BaseException) -> int:
    """The server's or the driver's error number, or 0."""
    first = error.args[0] if error.args else 0
    return first if isinstance(error, pymysql.MySQLError) and isinstance(first, int) else 0


def failure(error: pymysql.MySQLError) -> CdcError:
    message = f"MySQL: {_reason(error)}."
    if number_of(error) in DENIED | {1045}:
        remedy = "Grant that to the source's user. `cdc-assets assess` gives the SQL."
        return CdcError("missing_grant", message, remedy)
    remedy = "If this lasts, look in the server's log. Nothing is lost meanwhile."
    return TransientError("source_failed", message, remedy)


def refusal(error: Exception, place: str, key: str) -> CdcError:
    """For an error before the session is ready."""
    cause = getattr(error, "original_exception", error)
    start = f"Cannot connect to MySQL at {place}"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return CdcError(
            "tls_failed",
            f"{start}: its certificate is not trusted: {cause.verify_message.rstrip('.')}.",
            "Give its issuer as `source.tls.ca`, and use a host that the certificate names.",
        )
    message = f"{start}: {_reason(cause)}."
    if number_of(error) in _REFUSALS:
        code, remedy = _REFUSALS[number_of(error)]
        return CdcError(code, message, remedy)
    if isinstance(cause, RuntimeError):
        # The driver's way to say that an authentication plugin needs a package.
        return CdcError("not_allowed", message, f"Install that package. Or: {_PLUGIN}")
    remedy = f"Check the host and port in `{key}`, and that the server takes connections."
    if "[SSL" in message:
        remedy = "Check `source.tls`, and that the server trusts the issuer of its `cert`."
    return TransientError("unreachable", message, remedy)


def _reason(error: Exception) -> str:
    number = number_of(error)
    text = str(error.args[-1] if number else error)
    if isinstance(error, pymysql.InterfaceError):
        text = "The connection is closed"
    text = redact(text).strip().partition("\n")[0].rstrip(".")
    if number and number not in _NAMING and number not in _CLIENT_ERRORS:
        text = re.sub(r"""(?<!\w)['"].*""", "'…'", text)
    return f"{text} (error {number})" if number else text
