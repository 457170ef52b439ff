"""A test in a target's folder gets that target. One in `contract` gets each in turn."""

import secrets
from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.targets import kit_named
from tests.support.targets.own_target import own_target


@pytest.fixture(scope="session")
def target_servers():
    """Gives what a kit's `serve` gave. Each is started once, when it is first needed."""
    own_name, own_url = own_target() or (None, None)
    with ExitStack() as servers:

        @cache
        def server(name):
            return servers.enter_context(
                kit_named(name).serve(own_url if name == own_name else None)
            )

        yield server


@pytest.fixture(scope="module")
def target_name(request):
    return getattr(request, "param", request.path.parent.name)


@pytest.fixture(scope="module")
def target_server(target_servers, target_name):
    return target_servers(target_name)


@pytest.fixture
def prefix():
    return f"cdc_test_{secrets.token_hex(4)}_"


@pytest.fixture
def kit(target_name, target_server, tmp_path, prefix):
    with kit_named(target_name).fresh(target_server, tmp_path, prefix) as kit:
        yield kit


@pytest.fixture
def bench(kit, database, tmp_path, engine, prefix):
    from tests.support.targets.bench import Bench

    return Bench(database, tmp_path, engine, kit, prefix)
