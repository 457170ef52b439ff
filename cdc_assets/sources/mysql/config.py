"""The URL of a MySQL or MariaDB source."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from pydantic import SecretStr, field_validator, model_validator

from cdc_assets.model.config import SourceConfig

_FORM = "mysql://USER:PASSWORD@HOST:PORT/DATABASE"
_ENCODE = "percent-encode any @ / ? # [ ] or % in the password, or give it as `password`"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    user: str
    password: bytes = field(repr=False)
    database: str | None


def parse_url(url: str) -> Address:
    """No error quotes the URL: any part of it may be the tail of a badly encoded password."""
    try:
        parts = urlsplit(url)
        port = parts.port
        user = unquote(parts.username or "", errors="strict")
        database = unquote(parts.path.removeprefix("/"), errors="strict")
    except ValueError:
        raise ValueError(f"expected {_FORM}; {_ENCODE}") from None
    if "#" in url or "@" in parts.path + parts.query:
        raise ValueError(f"its host or port cannot be told from its password; {_ENCODE}")
    if parts.query:
        raise ValueError("it takes no parameters after `?`; set up encryption under `tls`")
    if not parts.hostname or not user or port == 0 or parts.path.count("/") > 1:
        raise ValueError(f"expected {_FORM}, of which the user and the host are required")
    password = unquote_to_bytes(parts.password or "")
    return Address(unquote(parts.hostname), port or 3306, user, password, database or None)


class MySqlConfig(SourceConfig):
    generation: int = 0
    """Changing it gives up the stored offset, and copies every table again."""

    @field_validator("url")
    @classmethod
    def _parses(cls, url: SecretStr) -> SecretStr:
        parse_url(url.get_secret_value())
        return url

    @field_validator("copy_url")
    @classmethod
    def _is_of_this_kind(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        if not url.get_secret_value().lower().startswith(("mysql://", "mariadb://")):
            raise ValueError(f"expected {_FORM}")
        parse_url(url.get_secret_value())
        return url

    @model_validator(mode="after")
    def _copies_the_same_database(self) -> Self:
        ours = parse_url(self.url.get_secret_value()).database
        theirs = parse_url(self.copy_url.get_secret_value()).database if self.copy_url else None
        if ours and theirs and ours != theirs:
            raise ValueError("`copy_url` must name the same database as `url`, or none")
        return self
