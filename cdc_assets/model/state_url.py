"""Reads the URL of a state store. No error quotes any part of it."""

import re

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

_SCHEMA = "cdc_assets"
_THIS_HOST = ("", "localhost", "127.0.0.1", "::1")


def parse_url(text: str) -> URL:
    """Raises ValueError with the reason."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise ValueError("this is not a valid URL") from None
    if url.drivername == "sqlite":
        if url.host or url.query or url.database in (None, "", ":memory:"):
            raise ValueError("expected a file, as in sqlite:///state.db or sqlite:////srv/state.db")
    # The tail of such a password would be taken for the host, which errors name.
    elif "@" in f"{url.host}{url.database}{list(url.query)}":
        raise ValueError("its host cannot be told from its password; write an @ in that as %40")
    return url


def schema_of(url: URL) -> str:
    """The PostgreSQL schema of our tables: the URL's `search_path`, if its options set one."""
    found = re.search(r"search_path=(\w+)", str(url.query.get("options", "")), re.ASCII)
    return found[1].lower() if found else _SCHEMA


def database_of(url: URL) -> str:
    return str(url.query.get("dbname") or url.database or url.username or "")


def server_of(url: URL) -> tuple[str, str]:
    """The host and port. Every usual way to name this machine gives the same host."""
    host = str(url.query.get("host") or url.host or "")
    is_local = host.lower() in _THIS_HOST or host.startswith("/")
    return "localhost" if is_local else host.lower(), str(url.query.get("port") or url.port or 5432)
