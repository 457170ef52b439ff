"""Which messages a table's life comes to."""

import json

import pytest

from cdc_assets.replicator.microbatch import MicroBatch

pytestmark = pytest.mark.slow


def begin(bench, *names):
    for name in names:
        bench.play(
            f"CREATE TABLE {name} (id int PRIMARY KEY, v int); INSERT INTO {name} VALUES (1, 0)"
        )
    bench.sync()


def test_every_change_is_sent_with_no_spark_however_the_loop_is_driven(
    bench, sent, cdc, monkeypatch
):
    begin(bench, "t")
    monkeypatch.setattr(bench.engine, "borrow", lambda *_, **__: pytest.fail("it used Spark"))
    bench.play(
        "UPDATE t SET v = 1; UPDATE t SET v = 2",
        "BEGIN; INSERT INTO t VALUES (2); TRUNCATE t; INSERT INTO t VALUES (3); TRUNCATE t; COMMIT",
    )
    position = bench.value("SELECT pg_current_wal_lsn()::text")
    bench.play("INSERT INTO t VALUES (4); UPDATE t SET id = 5")
    assert cdc("sync", "--until", position, config=bench.config).exit_code == 0
    assert sent("t") == "r1 u1 u1 c2 t c3 t"

    with MicroBatch(bench.replicator, bench.engine) as batch:
        batch.stage()
        assert batch.merge(batch.diff())
    assert sent("t") == "r1 u1 u1 c2 t c3 t c4 d4 c5"
    bench.assert_equal()


def test_a_second_copy_swallows_no_change_and_sends_only_what_differs(bench, sent, cdc):
    begin(bench, "t")
    bench.play("INSERT INTO t VALUES (2, 0), (3, 0); UPDATE t SET v = 1 WHERE id = 2")
    assert cdc("resnapshot", "lab", f"{bench.schema}.t", config=bench.config).exit_code == 0
    bench.sync()
    assert (sent("t"), bench.copies()) == ("r1 c2 c3 u2", {"t": 2})

    # A rewrite changes rows with no word of it in the log.
    bench.play("ALTER TABLE t ALTER id TYPE int USING CASE id WHEN 3 THEN 4 ELSE id END")
    bench.sync()
    assert sorted(sent("t").split()[4:]) == ["d3", "r4"]
    bench.assert_equal()


def test_a_table_sends_its_last_changes_before_it_is_renamed_or_dropped(bench, sent):
    begin(bench, "old", "doomed")
    for script in (
        "INSERT INTO old VALUES (2); INSERT INTO doomed VALUES (2)",
        "ALTER TABLE old RENAME TO new; DROP TABLE doomed",
    ):
        bench.play(script)
        with MicroBatch(bench.replicator, bench.engine) as batch:
            batch.stage()
    bench.sync()
    assert (sent("old"), sent("doomed")) == ("r1 c2", "r1 c2")
    assert sorted(sent("new").split()) == ["r1", "r2"]


def test_rows_are_sent_again_only_where_a_reader_could_not_follow_the_columns(bench, sent):
    begin(bench, "filled", "renamed", "again")
    bench.play("ALTER TABLE again DROP v")
    bench.sync()
    bench.play(
        "ALTER TABLE filled ADD w int DEFAULT 7; INSERT INTO filled VALUES (2)",
        "UPDATE renamed SET v = 1; ALTER TABLE renamed RENAME v TO w",
        "ALTER TABLE again ADD v int",
    )
    bench.sync()
    assert [sent(name) for name in ("filled", "renamed", "again")] == [
        *("r1 c2", "r1 u1 t r1", "r1 t r1")
    ]
    bench.assert_equal()


def test_verify_follows_left_out_values_and_new_columns(bench, cdc):
    bench.play(
        "CREATE TABLE t (id int PRIMARY KEY, note text, amount numeric)",
        "ALTER TABLE t ALTER note SET STORAGE EXTERNAL, ALTER amount SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, repeat('x', 9000), 1), (2, 'y', repeat('7', 9000)::numeric)",
    )
    bench.sync()
    topic = bench.table("t").location
    bench.play("UPDATE t SET id = 3 WHERE id = 1; ALTER TABLE t ADD n int DEFAULT 7")
    bench.sync()
    assert bench.kit.changes(topic)[-1][2]["note"] == "__debezium_unavailable_value"

    # No placeholder can stand in a number, so the value is looked up.
    bench.play("UPDATE t SET n = 8 WHERE id = 2")
    bench.sync()
    assert bench.kit.changes(topic)[-1][2]["amount"] == "7" * 9000
    bench.assert_equal()
    assert bench.command(cdc, "verify")["tables"][0]["rows"] == 2


def test_a_key_keeps_to_one_partition_and_a_delete_has_its_tombstone(bench):
    begin(bench, "t")
    bench.play("INSERT INTO t SELECT generate_series(2, 30); UPDATE t SET v = 1; DELETE FROM t")
    bench.sync()
    lives = {}
    for message in bench.kit.kafka.read(bench.table("t").location):
        op = json.loads(message.value())["payload"]["op"] if message.value() else "-"
        lives.setdefault((message.key(), message.partition()), []).append(op)
    assert sorted(map("".join, lives.values())) == ["cud-"] * 29 + ["rud-"]
    assert {partition for _, partition in lives} == {0, 1, 2}
