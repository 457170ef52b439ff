from contextlib import contextmanager

import pytest

from tests.support.follower import Follower
from tests.support.sources import new_database

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"


@pytest.fixture(params=["postgres", pytest.param("postgres14", marks=pytest.mark.slow)])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def follower(server, tmp_path):
    """Of a database with two rows in `t (id, v)`. It has not run yet."""
    with new_database(server) as url:
        follower = Follower(url, tmp_path)
        follower.sql(TABLE)
        yield follower


@pytest.fixture
def follower_on(tmp_path):
    """The same, on a server of the test's own."""

    @contextmanager
    def start(server, **keys):
        with server:
            follower = Follower(server.url(), tmp_path, **keys)
            follower.sql(TABLE)
            yield follower

    return start


@pytest.fixture
def as_role(follower, server):
    """Makes the follower log in as a role that owns nothing and may only read."""

    def become(attributes=""):
        name = follower.database.name
        follower.sql(f"""
            CREATE ROLE {name} LOGIN {attributes};
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name};
            ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {name}""")
        follower.url = server.url(name, name)
        follower.configure()
        return name

    return become
