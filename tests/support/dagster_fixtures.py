"""A plugin for the tests of Dagster's side, which `conftest.py` would import for all."""

import math
import socket
from contextlib import nullcontext

import dagster as dg
import pytest

from cdc_assets.replicator.project import Project
from cdc_assets.sensors import lookout
from tests.support.dagster_shop import Shop
from tests.support.patience import PATIENCE_SECONDS


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.fixture
def eager(monkeypatch):
    """Every tick looks, and waits for what it has begun."""
    monkeypatch.setattr(lookout, "TICK_SECONDS", math.inf)
    monkeypatch.setattr(lookout, "_WAIT_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr(lookout, "_ASK_SECONDS", 0)


@pytest.fixture
def shared_spark(engine, monkeypatch):
    real = Project.engine

    def shared_unless_provided(project, *, provide=None):
        return real(project, provide=provide) if provide else nullcontext(engine)

    monkeypatch.setattr(Project, "engine", shared_unless_provided)


@pytest.fixture
def shop(tmp_path, database, instance, engine, shared_spark):
    shop = Shop(tmp_path, database, instance, engine)
    shop.sql(
        'CREATE TABLE orders (id int PRIMARY KEY, "unit price" numeric(8, 2));'
        "INSERT INTO orders SELECT n, n FROM generate_series(1, 5) n"
    )
    return shop


@pytest.fixture
def silent_source():
    """Accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server, f"postgresql://app:hunter2@127.0.0.1:{server.getsockname()[1]}/shop"
