"""What could leave rows out: a broken log, commit order, hidden commits and policies."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.model.errors import CdcError
from tests.support.patience import eventually
from tests.support.postgres_database import OUR_SLOTS

MISSED = "DELETE FROM t WHERE id = 1"
DROP = "SELECT pg_drop_replication_slot('{0}')"
GAPS = {
    "dropped": [MISSED, DROP],
    "made_again": [MISSED, DROP, "SELECT pg_create_logical_replication_slot('{0}', 'pgoutput')"],
    "advanced": [MISSED, "SELECT pg_replication_slot_advance('{0}', pg_current_wal_lsn())"],
    "no_publication": ["DROP PUBLICATION {0}", MISSED],
    "unpublished": ["ALTER PUBLICATION {0} DROP TABLE t", MISSED],
}


@pytest.mark.parametrize("gap", GAPS)
def test_a_gap_is_named_as_one_and_healed(follower, gap):
    assert follower.sync().lost == []
    for statement in GAPS[gap]:
        follower.sql(statement.format(follower.memory["slot"]))
    follower.sql("CREATE TABLE late (id int PRIMARY KEY)")
    follower.sync().assert_equal("t", "late")
    assert follower.lost == ["t"]


@pytest.mark.slow
def test_a_gap_is_still_named_when_a_writer_delays_the_table(follower):
    follower.sync().sql(f"ALTER PUBLICATION {follower.memory['slot']} DROP TABLE t")
    with follower.database.session() as writer:
        writer(f"BEGIN; {MISSED}")
        assert follower.sync().info("t").waiting
        writer("COMMIT")
    follower.sync().assert_equal("t")
    assert follower.lost == ["t"]


@pytest.mark.slow
def test_an_invalidated_slot_is_a_gap(follower_on):
    with follower_on(ThrowawayPostgres(settings={"max_slot_wal_keep_size": "16MB"})) as follower:
        follower.sync().sql(MISSED)
        follower.sql("UPDATE t SET v = v; SELECT pg_switch_wal();" * 4 + "CHECKPOINT")
        assert follower.value(f"SELECT wal_status {OUR_SLOTS}") == "lost"
        follower.sync().assert_equal("t")
        assert follower.lost == ["t"]


def test_an_older_transaction_that_commits_later_is_not_skipped(follower):
    follower.sync()
    with psycopg.connect(follower.url) as older:
        # COPY logs many rows in one record.
        with older.cursor().copy("COPY t (id) FROM STDIN") as copy:
            copy.write("".join(f"{n}\n" for n in range(100, 2100)))
        follower.sql("INSERT INTO t VALUES (3)")
        follower.sync().assert_equal("t")
    follower.sync().assert_equal("t")
    assert [event["c1"] for event in follower.events] == [3, *range(100, 2100)]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_table_that_joins_under_an_open_writer_has_its_rows(follower, by_hand):
    follower.sync().sql("CREATE TABLE late (id int PRIMARY KEY)")
    with follower.database.session() as writer:
        writer("BEGIN; INSERT INTO late VALUES (1)")
        if by_hand:
            follower.sql(f"ALTER PUBLICATION {follower.memory['slot']} ADD TABLE late")
        follower.sync()
        writer("INSERT INTO late VALUES (2); COMMIT")
    follower.sync().sql("INSERT INTO late VALUES (3)")
    follower.sync().assert_equal("late")


@pytest.mark.slow
def test_a_commit_that_hangs_while_a_copy_starts_arrives(follower_on):
    settings = {"synchronous_standby_names": "absent", "synchronous_commit": "local"}
    with follower_on(ThrowawayPostgres(settings=settings)) as follower:
        follower.capture()
        insert = "SET synchronous_commit = on; INSERT INTO t VALUES (3)"
        hanging = threading.Thread(target=follower.sql, args=[insert])
        hanging.start()
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        eventually(lambda: follower.value(f"SELECT count(*) {waiting}"), "the commit hangs")
        follower.capture()
        copying = threading.Thread(target=follower.copy)
        copying.start()
        asking = "SELECT count(*) FROM pg_stat_activity WHERE query ~ 'virtual[t]ransaction'"
        eventually(lambda: follower.copies or follower.value(asking), "the copy starts")
        follower.sql(f"SELECT pg_cancel_backend(pid) {waiting}")
        hanging.join()
        copying.join()
        follower.sync().assert_equal("t")


def test_a_policy_refuses_a_copy_even_if_it_comes_at_the_last_moment(follower, as_role):
    as_role()
    follower.configure(copy={"mode": "only"})
    follower.capture()
    follower.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON t USING (id = 1)")
    with pytest.raises(CdcError, match="row-level security"):
        follower.copy()
    assert follower.sync().info("t").refusal.code == "row_security"


def test_a_cancelled_wait_to_publish_a_table_does_not_refuse_it(follower):
    ours = "FROM pg_stat_activity WHERE wait_event = 'relation' AND datname = current_database()"

    def cancel():
        eventually(lambda: follower.value(f"SELECT pg_cancel_backend(max(pid)) {ours}"), "a wait")

    with follower.database.session() as run, ThreadPoolExecutor() as pool:
        run("BEGIN; LOCK TABLE t IN SHARE MODE")
        cancelled = pool.submit(cancel)
        follower.capture()
        cancelled.result()
        assert (follower.info("t").refusal, bool(follower.info("t").waiting)) == (None, True)
