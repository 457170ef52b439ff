"""`manage: false`, as a role that has only LOGIN, REPLICATION and SELECT."""

import pytest

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.source import Bookmark
from tests.support.lab import Lab

WRITES = (
    "INSERT INTO t VALUES (3, 'c'); UPDATE t SET v = 'z' WHERE id = 1; DELETE FROM t WHERE id = 2"
)
PARTITIONED = """
CREATE TABLE {0} (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE {0}1 PARTITION OF {0} FOR VALUES FROM (0) TO (10); INSERT INTO {0} VALUES (1)
"""


@pytest.fixture
def dba(follower, as_role):
    """Makes the slot, and then, in the order that trips a decoder up, the publication."""
    name = as_role("REPLICATION")

    def prepare(publication="FOR TABLE t", **keys):
        follower.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [name])
        follower.sql("UPDATE t SET v = v")
        follower.sql(f"CREATE PUBLICATION pub {publication}")
        prepare.source = {"manage": False, "slot": name, "publication": "pub"}
        follower.configure(source=prepare.source, **keys)
        return follower

    return prepare


def needs_15(follower):
    return follower.value("SHOW server_version_num") >= "15"


def test_it_follows_and_leaves_what_the_dba_made(dba):
    follower = dba()
    assert follower.source.assess(Bookmark()).problems == []
    follower.sync().sql(WRITES)
    assert follower.source.oldest_unread(follower.bookmark)
    follower.sync().assert_equal("t")
    assert (follower.copies, follower.lost) == ({"t": 1}, [])
    assert follower.source.release(follower.bookmark) == follower.source.release(Bookmark()) == []
    assert (follower.slots(), follower.publications()) == (1, 1)


def test_the_sql_that_assess_gives_is_all_that_it_takes(follower, as_role):
    as_role("REPLICATION")
    follower.configure(source={"manage": False})
    assessment = follower.source.assess(Bookmark())
    for problem in (*assessment.problems, assessment.tables[0].refusal):
        follower.sql(problem.remedy)
    follower.sync().sql(WRITES)
    follower.sync().assert_equal("t")


def test_a_table_that_is_not_published_in_full_fails_until_its_sql_is_run(dba):
    follower = dba().sync()
    faults = ["DROP TABLE t", "SET (publish = 'insert, update, delete')"]
    if needs_15(follower):
        faults += ["SET TABLE t WHERE (id > 100)", "SET TABLE t (id)"]
    for number, fault in enumerate(faults, 10):
        follower.sql(f"ALTER PUBLICATION pub {fault}")
        follower.sql(f"INSERT INTO t VALUES ({number}, 'missed')")
        refusal = follower.sync().info("t").refusal
        assert refusal == follower.source.assess(follower.bookmark).tables[0].refusal
        follower.sql(refusal.remedy)
        follower.sync().sql(f"UPDATE t SET v = 'seen' WHERE id = 1 OR id = {number - 1}")
        follower.sync().assert_equal("t")
    assert follower.lost == ["t"] * len(faults)


@pytest.mark.parametrize("before", ["", "FOR TABLE t"], ids=["added", "removed_and_added"])
@pytest.mark.parametrize("prepared", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_table_that_is_published_under_an_open_writer_has_its_rows(dba, before, prepared):
    follower = dba(before).sync()
    with follower.reading() as catch_up, follower.database.session() as writer:
        if before:
            follower.sql("ALTER PUBLICATION pub DROP TABLE t")
        writer("BEGIN; INSERT INTO t VALUES (7, 'before')")
        follower.sql("ALTER PUBLICATION pub ADD TABLE t")
        writer("INSERT INTO t VALUES (8, 'after')")
        catch_up()
        if prepared:
            writer("PREPARE TRANSACTION 'open_writer'")
        catch_up()
        assert "is open on it" in follower.info("t").waiting
        writer("COMMIT PREPARED 'open_writer'" if prepared else "COMMIT")
        catch_up()
        follower.copy()
        follower.sql(WRITES)
        catch_up()
    follower.assert_equal("t")


def test_a_lost_slot_stops_it_until_the_dba_has_made_another(dba):
    follower = dba().sync()
    follower.database.lose_position()
    follower.sql(WRITES)
    with pytest.raises(CdcError) as caught:
        follower.sync()
    assert (caught.type, caught.value.problem.code) == (CdcError, "slot_lost")
    follower.sql(caught.value.problem.remedy)
    follower.sync().assert_equal("t")
    assert follower.lost == ["t"]


@pytest.mark.slow
def test_a_transaction_older_than_the_publication_does_not_block_the_slot(dba, follower):
    follower.sql("CREATE TABLE other (id int)")
    with follower.database.session() as old:
        dba(tables={"include": ["public.t"]}).sql("DROP PUBLICATION pub")
        old("BEGIN; INSERT INTO other VALUES (1)")
        follower.sql("CREATE PUBLICATION pub FOR TABLE t")
        follower.sync()
        old("COMMIT")
    follower.sql(WRITES)
    with pytest.raises(TransientError, match="does not exist"):
        follower.sync()
    follower.sync().assert_equal("t")


@pytest.mark.parametrize("scope", ["ALL TABLES", "TABLES IN SCHEMA public"])
def test_a_wide_publication_gives_the_selected_tables_and_no_others(dba, follower, scope):
    follower.sql(PARTITIONED.format("p") + ";" + PARTITIONED.format("unselected"))
    scope = scope if needs_15(follower) else "ALL TABLES"
    dba(f"FOR {scope}", tables={"exclude": ["public.unselected"]}).sync()
    follower.sql("INSERT INTO unselected VALUES (2)")
    assert follower.source.oldest_unread(follower.bookmark) is None
    follower.sql(f"""{WRITES}; CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
        INSERT INTO p VALUES (2), (12); CREATE TABLE late AS SELECT id FROM t;
        ALTER TABLE late REPLICA IDENTITY FULL""")
    follower.sync().sql("DELETE FROM late WHERE id = 1")
    follower.sync().assert_equal("t", "p", "late")
    assert follower.copies == {"t": 1, "p": 1, "late": 1}

    # Neither leaves a trace in the publication.
    escapes = ["ALTER TABLE t SET UNLOGGED", "ALTER TABLE t SET LOGGED"]
    if scope != "ALL TABLES":
        follower.sql("CREATE SCHEMA away; ALTER TABLE late SET SCHEMA away")
        follower.sql("DELETE FROM away.late")
        follower.sql("ALTER TABLE away.late SET SCHEMA public")
    for statement in (escapes[0], "DELETE FROM t WHERE id = 3", escapes[1]):
        follower.sql(statement)
    follower.sync().assert_equal("t", "late")


@pytest.mark.slow
def test_publishing_through_the_root_refuses_just_the_partitioned_table(dba, follower):
    follower.sql(PARTITIONED.format("p"))
    dba("FOR TABLE t, p WITH (publish_via_partition_root)").sync()
    follower.sql(f"{WRITES}; INSERT INTO p VALUES (2)")
    follower.sync().assert_equal("t")
    follower.sql(follower.info("p").refusal.remedy)
    follower.sync().sql("INSERT INTO p VALUES (3)")
    follower.sync().assert_equal("t", "p")


@pytest.mark.slow
def test_a_whole_replicator_runs_on_it(dba, tmp_path, engine):
    follower = dba("")
    lab = Lab(follower.url, tmp_path, engine)
    lab.configure(source=dba.source)
    lab.url = follower.database.url
    lab.sync(fails=True)
    lab.sql(lab.table("t").error.remedy)
    lab.sync()
    lab.sql(WRITES)
    lab.sync()
    lab.assert_equal()
