"""One server of each kind and one Spark for the whole run."""

import io
import itertools
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import psycopg
import pytest

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.model.config import SparkConfig

SERVER_SETTINGS = {
    "max_connections": "200",
    "max_prepared_transactions": "8",
    "max_replication_slots": "200",
    "max_wal_senders": "30",
    # So that a transaction of modest size already spills on the server.
    "logical_decoding_work_mem": "64kB",
    "timezone": "Asia/Kathmandu",
}
_database_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with ThrowawayPostgres(settings=SERVER_SETTINGS) as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of a new, empty database."""
    name = f"test_{next(_database_numbers)}"
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield postgres.url(name)
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s",
            [name],
        )
        admin.execute(f"DROP DATABASE {name} (FORCE)")


@pytest.fixture(scope="session")
def mysql():
    with ThrowawayMySql() as server:
        yield server


@pytest.fixture(scope="session")
def mysql80():
    with ThrowawayMySql(version="8.0") as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with ThrowawayMySql("mariadb") as server:
        yield server


@pytest.fixture(
    scope="session",
    params=[
        "mysql",
        pytest.param("mysql80", marks=pytest.mark.slow),
        pytest.param("mariadb", marks=pytest.mark.slow),
    ],
)
def mysql_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def mysql_database(mysql_server):
    """The URL of a new, empty database."""
    name = f"test_{next(_database_numbers)}"
    with mysql_server.connect() as admin:
        admin.query(f"CREATE DATABASE {name}")
    yield mysql_server.url(name)
    with mysql_server.connect() as admin:
        admin.query(f"DROP DATABASE IF EXISTS {name}")


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    from cdc_assets.spark.engine import Engine

    engine = Engine(SparkConfig(), log=tmp_path_factory.mktemp("spark") / "spark.log")
    yield engine
    engine.stop()


@pytest.fixture(scope="session")
def spark(engine):
    return engine.session()


@pytest.fixture(scope="session")
def cdc(engine):
    """Runs a command in this process, on the shared Spark."""
    from cdc_assets.cli import main
    from cdc_assets.replicator.project import Project

    def run(*arguments, config=None):
        arguments = [*map(str, arguments), *(["--config", str(config)] if config else [])]
        out, err = io.StringIO(), io.StringIO()
        with (
            patch.object(Project, "engine", lambda *_, **__: nullcontext(engine)),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main(arguments)
        code = ended.value.code or 0
        return SimpleNamespace(exit_code=code, stdout=out.getvalue(), stderr=err.getvalue())

    return run


@pytest.fixture
def lab(database, tmp_path, engine):
    from tests.support.lab import Lab

    return Lab(database, tmp_path, engine)
