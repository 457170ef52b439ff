"""`copy.mode: only`, which reads no log."""

import pytest

from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.source import Bookmark, CopyRequest
from tests.support.lab import Lab

ONLY = {"mode": "only"}
ODD_TABLES = """
CREATE TABLE keyless AS SELECT 1 AS n FROM generate_series(1, 2);
CREATE UNLOGGED TABLE unlogged AS SELECT 1 AS n
"""


def test_a_role_that_may_only_select_copies_and_writes_nothing(follower, as_role):
    as_role()
    follower.configure(copy=ONLY)
    follower.sql(ODD_TABLES)
    assert follower.source.assess(Bookmark()).problems == []
    assert follower.source.probe(Bookmark()).has_news
    follower.sync().assert_equal("t", "keyless", "unlogged")
    assert (follower.slots(), follower.publications(), follower.memory) == (0, 0, None)

    follower.sql("INSERT INTO t VALUES (3); DROP TABLE unlogged")
    assert not follower.source.probe(follower.bookmark).has_news
    marker = follower.value("""SELECT string_agg(oid::regprocedure::text, ', ')
        FROM pg_proc WHERE proname = 'pg_logical_emit_message'""")
    follower.sql(f"REVOKE EXECUTE ON FUNCTION {marker} FROM PUBLIC")
    assert {info.name for info in follower.sync().infos.values()} == {"t", "keyless"}


def test_a_copy_does_not_resume_under_another_snapshot(follower):
    follower.configure(copy=ONLY)
    table = follower.sync().info("t")
    with follower.source.snapshot() as snapshot, pytest.raises(InDoubtError):
        finished = snapshot.plan(CopyRequest(table.id, table.schema, 10))
        snapshot.plan(CopyRequest(table.id, table.schema, 10, finished))


def test_switching_either_way_is_exact_and_leaves_no_slot(follower):
    follower.sync()
    for number, (mode, made) in enumerate([("only", 0), ("initial", 1)], 3):
        follower.sql(f"INSERT INTO t VALUES ({number}); DELETE FROM t WHERE id = {number - 2}")
        follower.configure(copy={"mode": mode})
        assert follower.source.probe(follower.bookmark).has_news
        follower.sync().assert_equal("t")
        assert (follower.slots(), follower.publications()) == (made, made)
    follower.sql("UPDATE t SET v = 'logged'")
    follower.sync().assert_equal("t")
    assert (follower.copies, follower.lost) == ({"t": 3}, [])


@pytest.mark.slow
def test_each_sync_copies_from_a_server_with_no_logical_log(tmp_path, engine):
    with ThrowawayPostgres(settings={"wal_level": "replica"}) as server:
        lab = Lab(server.url(), tmp_path, engine)
        lab.configure(copy=ONLY)
        lab.sql(ODD_TABLES)
        lab.sync()
        lab.sql("INSERT INTO keyless VALUES (1), (2)")
        lab.sync()
        lab.assert_equal()
