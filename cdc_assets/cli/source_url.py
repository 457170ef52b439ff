"""Takes the secrets out of a source's or a target's URL. No error quotes the URL."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from cdc_assets.model.errors import ConfigError

_URL = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>[^/]*))?@)?"
    r"(?P<hosts>[^/?]*)(?P<path>/[^?]*)?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_SECRET_KEY = re.compile(r"\w*(password|secret|_key|token|passphrase|pwd)", re.IGNORECASE)


@dataclass(frozen=True)
class SourceUrl:
    base: str
    """Without password and query."""
    parameters: list[str]
    secrets: dict[str, str]
    """By the name of their parameter."""
    database: str


def split_url(url: str, argument: str = "SOURCE_URL") -> SourceUrl:
    if not (found := _URL.fullmatch(url)):
        raise ConfigError(
            "bad_url",
            f"{argument} is not a URL.",
            "Write it like postgresql://USER:PASSWORD@HOST:5432/DATABASE.",
        )
    secrets = {"password": unquote(found["password"])} if found["password"] else {}
    path, parameters = found["path"] or "", []
    database = unquote(path[1:])
    for parameter in filter(None, (found["query"] or "").split("&")):
        key, equals, value = map(unquote, parameter.partition("="))
        if not (equals and key.isidentifier()):
            raise _ambiguous(argument)
        if _SECRET_KEY.fullmatch(key):
            secrets[key.lower()] = value
        else:
            parameters.append(parameter)
        if key == "dbname":
            database = value
    # In each of these cases, what would be kept may be the rest of a password.
    if "@" in path + "".join(parameters) or "password=" in (found["password"] or ""):
        raise _ambiguous(argument)
    user = f"{found['user']}@" if found["user"] else ""
    base = f"{found['scheme']}://{user}{found['hosts']}{path}"
    return SourceUrl(base, parameters, {k: v for k, v in secrets.items() if v}, database)


def _ambiguous(argument: str) -> ConfigError:
    return ConfigError(
        "bad_url",
        f"{argument} has a character that makes it unclear where the password ends.",
        "Inside a password or any other value, write @ as %40, / as %2F, ? as %3F and & as %26.",
    )
