"""The sources that the contract suite runs on. A new one needs a line in each table here."""

import itertools
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import pytest

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.machine.postgres import ThrowawayPostgres
from tests.support.dialects import MARIADB, MYSQL, POSTGRES
from tests.support.mysql_database import MariaDbDatabase, MySqlDatabase
from tests.support.postgres_database import PostgresDatabase


@dataclass(frozen=True)
class ServerKind:
    """`name` is also that of the fixture that gives the shared server of this kind."""

    name: str
    dialect: object
    new_server: Callable


DATABASES = {"postgresql": PostgresDatabase, "mysql": MySqlDatabase, "mariadb": MariaDbDatabase}
KINDS = {
    kind.name: kind
    for kind in (
        ServerKind("postgres", POSTGRES, ThrowawayPostgres),
        ServerKind("mysql", MYSQL, ThrowawayMySql),
        ServerKind("mariadb", MARIADB, partial(ThrowawayMySql, "mariadb")),
        ServerKind("postgres14", POSTGRES, partial(ThrowawayPostgres, version=14)),
        ServerKind("mysql80", MYSQL, partial(ThrowawayMySql, version="8.0")),
    )
}
_database_numbers = itertools.count()


def database_at(url):
    return DATABASES[urlsplit(url).scheme](url)


@contextmanager
def new_database(server):
    """The URL of an empty database, which is dropped afterwards."""
    name, admin = f"test_{next(_database_numbers)}", database_at(server.url())
    admin.create(name)
    yield server.url(name)
    admin.drop(name)


def every_kind(*, quick):
    """Parameters for all kinds of server. Those not named in `quick` are slow."""
    return [
        pytest.param(kind, id=name, marks=() if name in quick else pytest.mark.slow)
        for name, kind in KINDS.items()
    ]


def quick_only_on(*names):
    """Marks a contract test as slow on every other kind of server."""
    return pytest.mark.parametrize("kind", every_kind(quick=names), indirect=True)
