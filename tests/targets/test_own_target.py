"""`./dev test --target URL`, on a server that has things of its user's."""

import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from cdc_assets.machine.postgres import ThrowawayPostgres
from tests.support.sources import database_at

PASSWORD = "sésame o'p@n/%"
ONE = ("-k", "test_a_foreign_table")
TABLES = "SELECT schemaname, relname FROM pg_stat_user_tables WHERE schemaname <> '_cdc_assets'"

pytestmark = pytest.mark.slow


def dev_test(url, *arguments):
    done = subprocess.run(
        [Path(__file__).parents[2] / "dev", "test", "--target", url, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert "sésame" not in done.stdout and quote("sésame") not in done.stdout
    return done


def test_the_users_tables_are_left_as_they_were():
    with ThrowawayPostgres(password=PASSWORD) as server:
        theirs = database_at(server.url())
        theirs.sql("CREATE TABLE taken AS SELECT 7 AS n")
        done = dev_test(server.url(), *ONE)

        assert (done.returncode, " 1 passed" in done.stdout) == (0, True), done.stdout
        assert theirs.sql(TABLES) == [("public", "taken")]
        assert theirs.sql("SELECT n FROM taken") == [(7,)]


def test_failures_show_no_secret():
    with ThrowawayPostgres(password="another") as server:
        url = server.url().replace("another", quote(PASSWORD, safe=""))
        refused = dev_test(url, *ONE, "--tb=long", "--showlocals")
        unknown = dev_test(url.replace("postgresql", "ftp"))
        both = dev_test(url, "--source", url)

    assert (refused.returncode, "postgres:***@" in refused.stdout) == (1, True), refused.stdout
    assert (unknown.returncode, "snowflake://" in unknown.stdout) == (2, True)
    assert (both.returncode, "Give one" in both.stdout) == (1, True)
