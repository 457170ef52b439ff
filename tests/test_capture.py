"""Capture by itself. The replicator is paused, so nothing here waits for Spark."""

import errno
import shutil
import threading
import time
from itertools import pairwise

import psycopg
import pyarrow.parquet as pq
import pytest

from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.events import BatchEnd
from cdc_assets.replicator import stage
from cdc_assets.replicator.writer import Writer
from cdc_assets.sources.postgres import log
from cdc_assets.sources.postgres.positions import parse_lsn
from cdc_assets.staging import files
from tests.support.lab import Lab, eventually

OUR_SLOT = "FROM pg_replication_slots WHERE database = current_database()"


@pytest.fixture
def lab(lab):
    return begun(lab)


def begun(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, note text)")
    lab.store.set_paused(True)
    lab.sync()
    return lab


def events(lab, name="t"):
    paths = [lab.replicator.staging.locate(file.path, file.format) for file in lab.staged(name)]
    return [event for path in paths for event in pq.read_table(path).to_pylist()]


def confirmed(lab):
    return parse_lsn(lab.value(f"SELECT confirmed_flush_lsn::text {OUR_SLOT}"))


def test_events_are_numbered_in_commit_order_and_name_their_transaction(lab):
    with psycopg.connect(lab.url) as slow:
        slow.execute("INSERT INTO t VALUES (1, 'first written')")
        [(slow_xid,)] = slow.execute("SELECT pg_current_xact_id()::text::int8")
        lab.sql("INSERT INTO t VALUES (2, 'first committed')")
        lab.sync()
        slow.execute("UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2")
    lab.sync()

    staged = events(lab)
    assert [(e["_operation"], e.get("_before_c1"), e["c1"]) for e in staged] == [
        ("insert", None, 2),
        ("insert", None, 1),
        ("update", 1, 3),
        ("delete", 2, None),
    ]
    assert all(a["_sequence_num"] < b["_sequence_num"] for a, b in pairwise(staged))
    assert [e["_transaction_id"] == slow_xid for e in staged] == [False, True, True, True]
    assert staged[0]["_commit_position"] < staged[1]["_commit_position"]
    assert parse_lsn(staged[-1]["_commit_position"]) < confirmed(lab)
    assert lab.table("t").metrics == {"dml.insert": 2, "dml.update": 1, "dml.delete": 1, "ddl": 0}


def test_batches_end_at_the_first_commit_past_their_limit(lab):
    lab.configure(batch={"max_changes": 10})
    for first in range(0, 28, 4):
        lab.sql(f"INSERT INTO t SELECT generate_series({first}, {first + 3})")
    lab.sync()

    assert [file.inserts for file in lab.staged("t")] == [12, 12, 4]


def test_a_huge_transaction_spills_over_files_but_is_one_batch(lab, monkeypatch):
    monkeypatch.setattr(log, "_SPILL_BYTES", 2**20)
    lab.configure(batch={"max_changes": 10})
    lab.sql("INSERT INTO t SELECT n, repeat('x', 500) FROM generate_series(1, 40000) n")
    lab.sync()

    staged = events(lab)
    assert len(lab.staged("t")) > 2
    assert [event["c1"] for event in staged] == list(range(1, 40001))
    assert len({(event["_batch_id"], event["_transaction_id"]) for event in staged}) == 1


def test_an_idle_slot_keeps_up_with_other_databases(lab, postgres):
    with lab.following(), psycopg.connect(postgres.url(), autocommit=True) as other:
        other.execute("CREATE TABLE noise AS SELECT generate_series(1, 200000); DROP TABLE noise")
        [(end,)] = other.execute("SELECT pg_current_wal_flush_lsn()::text")
        eventually(lambda: confirmed(lab) >= parse_lsn(end), "the slot moves")

    assert events(lab) == []


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, "full")


def lose_the_commit(*_):
    raise CdcError("test", "The commit was lost.", "None.")


@pytest.mark.parametrize(
    ("module", "name", "fault", "words"),
    [
        (files, "_sync", fill_the_disk, "No space left"),
        (stage, "commit_batch", lose_the_commit, "commit was lost"),
    ],
)
def test_nothing_is_acknowledged_that_is_not_stored(lab, monkeypatch, module, name, fault, words):
    before = parse_lsn(lab.value("INSERT INTO t VALUES (1) RETURNING pg_current_wal_insert_lsn()"))
    with monkeypatch.context() as patch:
        patch.setattr(module, name, fault)
        assert words in lab.sync(fails=True).error.message
    assert confirmed(lab) <= before
    assert lab.status().source.state == "FAILING"

    lab.sync()
    assert [event["c1"] for event in events(lab)] == [1]


def test_a_lasting_failure_ends_sync_and_leaves_no_file(lab, monkeypatch):
    lab.sql("INSERT INTO t VALUES (1)")
    read = log.PostgresLog.read

    def read_nothing_first(self, limits, goal):
        if not hasattr(self, "has_read"):
            self.has_read = True
            return iter([BatchEnd(lab.store.bookmark().offset, 0, None)])
        return read(self, limits, goal)

    monkeypatch.setattr(log.PostgresLog, "read", read_nothing_first)
    monkeypatch.setattr(stage, "commit_batch", fill_the_disk)
    lab.sync(fails=True)
    assert not list(lab.folder.glob(".cdc/staging/**/*.parquet"))


def test_a_leftover_that_cannot_be_removed_fails_sync(lab):
    name = f"{lab.store.view().replicator.last_batch + 1:012}-stuck.parquet"
    (lab.replicator.staging.root / lab.replicator.staging.owner / "events/t" / name).mkdir(
        parents=True
    )
    assert name in lab.sync(fails=True).error.message


def test_following_outlasts_a_failure_of_the_state_store(lab, monkeypatch):
    faults = [TransientError("state_store", "Busy.", "None.")]
    original = Writer.round

    def fail_once(self):
        if faults:
            raise faults.pop()
        return original(self)

    monkeypatch.setattr(Writer, "round", fail_once)
    with lab.following():
        eventually(lambda: not faults, "a round fails")
        lab.sql("INSERT INTO t VALUES (1)")
        eventually(lambda: events(lab), "the row is staged")


def test_a_table_that_the_server_will_not_publish_fails_alone(lab):
    lab.sql("""
        CREATE TABLE late (id int PRIMARY KEY); INSERT INTO t VALUES (1);
        CREATE FUNCTION veto() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
        CREATE EVENT TRIGGER veto ON ddl_command_start EXECUTE FUNCTION veto()
    """)
    assert lab.sync(fails=True).error is None
    assert lab.table("late").error.code == "not_publishable"
    assert len(events(lab)) == 1


def test_a_lost_acknowledgement_doubles_nothing(lab, monkeypatch):
    lab.sql("INSERT INTO t VALUES (1)")
    with monkeypatch.context() as patch:
        patch.setattr(log.PostgresLog, "acknowledge", lambda *_: None)
        lab.sync()
    assert confirmed(lab) < parse_lsn(lab.status().source.position)

    lab.sql("INSERT INTO t VALUES (2)")
    lab.sync()
    assert [event["c1"] for event in events(lab)] == [1, 2]


def test_a_cut_connection_is_resumed(lab):
    with lab.following():
        for number in range(3):
            lab.sql("INSERT INTO t VALUES (%s)", [number])
            eventually(lambda n=number: len(events(lab)) > n, "the row is staged")
            lab.sql(f"SELECT pg_terminate_backend(active_pid) {OUR_SLOT}")

    assert [event["c1"] for event in events(lab)] == [0, 1, 2]


def test_a_table_is_not_published_under_an_open_writer(lab):
    lab.sql("CREATE TABLE late (id int PRIMARY KEY)")
    published = "SELECT count(*) FROM pg_publication_tables WHERE tablename = 'late'"
    with psycopg.connect(lab.url) as writer:
        writer.execute("INSERT INTO late VALUES (1)")
        with lab.following():
            eventually(lambda: lab.table("late"), "the table is noticed")
            assert "while a transaction holds it" in lab.table("late").warnings[0]
            assert not lab.value(published)
            lab.sql("SET lock_timeout = '10s'; INSERT INTO late VALUES (2); INSERT INTO t SELECT 1")
            eventually(lambda: events(lab), "the other table goes on")
            writer.commit()
            eventually(lambda: lab.value(published), "the table is published")


def test_lag_is_the_age_of_the_oldest_unread_commit(lab):
    bookmark = lab.store.bookmark()
    lab.sql("CREATE VIEW not_a_change AS SELECT 1")
    assert lab.replicator.source.oldest_unread(bookmark) is None

    before = time.time()
    lab.sql("INSERT INTO t VALUES (1)")
    after = time.time()
    lab.sql("INSERT INTO t VALUES (2)")
    assert before <= lab.replicator.source.oldest_unread(bookmark) <= after


def test_a_slot_that_the_state_does_not_know_is_refused_and_kept(lab):
    lab.replicator.project.database.close()
    shutil.rmtree(lab.folder / ".cdc")
    lab.configure()

    assert lab.sync(fails=True).error.code == "foreign_slot"
    assert lab.value(f"SELECT count(*) {OUR_SLOT}") == 1


def test_another_server_stops_it_until_the_slot_is_renamed(lab):
    doubted = lab.store.view().selected[0].last_doubt
    with ThrowawayPostgres() as other:
        lab.url = other.url()
        lab.configure()
        lab.sql("CREATE TABLE t (id int PRIMARY KEY)")
        error = lab.sync(fails=True).error
        assert (error.code, "source.slot" in error.remedy) == ("source_replaced", True)
        assert lab.value(f"SELECT count(*) {OUR_SLOT}") == 0

        lab.configure(source={"slot": "second_life"})
        lab.sync()
        lab.sql("INSERT INTO t VALUES (7)")
        lab.sync()
    assert lab.store.view().selected[0].last_doubt > doubted
    assert [event["c1"] for event in events(lab)] == [7]


def test_a_server_crash_loses_and_doubles_nothing(tmp_path, engine):
    with ThrowawayPostgres() as server:
        lab = begun(Lab(server.url(), tmp_path, engine))
        doubted = lab.store.view().selected[0].last_doubt
        with lab.following():
            lab.sql("INSERT INTO t VALUES (1)")
            eventually(lambda: events(lab), "the row is staged")
            server.stop(immediate=True)
            eventually(lambda: lab.status().source.error, "the source is seen to be down")
            server.start()
            lab.sql("INSERT INTO t VALUES (2)")
            eventually(lambda: len(events(lab)) > 1, "the next row is staged")

        assert [event["c1"] for event in events(lab)] == [1, 2]
        assert lab.store.view().selected[0].last_doubt == doubted
        assert lab.status().source.state == "OK"


def test_a_table_is_not_settled_while_a_commit_is_logged_but_invisible(tmp_path, engine):
    settings = {"synchronous_standby_names": "absent", "synchronous_commit": "local"}
    with ThrowawayPostgres(settings=settings) as server:
        lab = begun(Lab(server.url(), tmp_path, engine))
        source, table_id = lab.replicator.source, lab.table("t").id
        hanging = threading.Thread(
            target=lab.sql, args=["SET synchronous_commit = on; INSERT INTO t VALUES (1)"]
        )
        hanging.start()
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        eventually(lambda: lab.value(f"SELECT count(*) {waiting}"), "the commit hangs")
        lab.sync()
        assert source.settled([table_id], 0.2) == set()

        lab.sql(f"SELECT pg_cancel_backend(pid) {waiting}")
        hanging.join()
        with psycopg.connect(lab.url) as idle:
            idle.execute("INSERT INTO t VALUES (2)")
            assert source.settled([table_id], 0.2) == {table_id}
