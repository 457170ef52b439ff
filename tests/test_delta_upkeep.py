import json
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from deltalake import DeltaTable, QueryBuilder
from pydantic import ValidationError

from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import Column, Schema
from cdc_assets.model.target import Diff, Written
from cdc_assets.spark.sql import literal, quote
from tests.support.delta_tables import (
    held,
    ids,
    own_spark,
    query,
    register,
    replica_of,
    step,
    target_at,
    tend,
    write,
)
from tests.support.patience import PATIENCE_SECONDS, eventually


@pytest.fixture
def target(tmp_path):
    return target_at(tmp_path / "lake")


def files(replica, pattern="**/*"):
    return sorted(path for path in Path(replica.location).glob(pattern) if path.is_file())


def test_vacuum_frees_old_versions_and_keeps_the_step(spark, target):
    replica = replica_of(target, "t")
    write(spark, target, replica, 1, "overwrite", 0, 5)
    [first] = files(replica, "part-*")
    orphan = first.with_name("part-killed.snappy.parquet")
    notes = first.with_name("notes.txt")
    orphan.touch(), notes.touch()
    write(spark, target, replica, 2, "overwrite", 5, 9)
    write(spark, target, replica, 3, "append", 9, 10)
    coming = first.with_name("part-under-way.snappy.parquet")
    coming.touch()

    target.vacuum(spark, replica, 1)
    assert [path.exists() for path in (first, orphan, notes, coming)] == [False, False, True, True]
    assert not files(replica, f"_delta_log/*{0:020}*")
    assert held(spark, target, replica, 1) == [5, 6, 7, 8]
    assert target.inspect(replica.location, replica.writer, 1) == Written(3, 2)


@pytest.mark.slow
def test_upkeep_purges_deletion_vectors_and_leaves_an_idle_table_alone(spark, tmp_path):
    target = target_at(tmp_path, delta={"properties": {"delta.checkpointInterval": 2}})
    replica = replica_of(target, "t")
    write(spark, target, replica, 1, "overwrite", 0, 100)
    protocol = DeltaTable(replica.location).protocol()
    for number in (2, 3, 4):
        write(spark, target, replica, number, "by_key", 0, number * 10, "true")
    assert len(files(replica, "deletion_vector*")) == 3

    tend(spark, target, replica, 2)
    assert len(files(replica, "deletion_vector*")) == 2
    assert [held(spark, target, replica, v)[0] for v in (2, 3, 4)] == [30, 40, 40]
    tend(spark, target, replica, 99)
    assert target.inspect(replica.location, replica.writer, 3) == Written(4, 4)
    idle = files(replica)
    tend(spark, target, replica, 99)
    assert files(replica) == idle

    version = write(spark, target, replica, 5, "append", 100, 101)
    target.vacuum(spark, replica, version)
    assert not files(replica, "*deletion_vector*")
    assert len(files(replica, "_delta_log/0*.json")) == len(files(replica, "_delta_log/0*.parquet"))
    table = DeltaTable(replica.location)
    assert (table.protocol(), table.transaction_version(replica.writer)) == (protocol, 5)
    rows = QueryBuilder().register("t", table).execute("SELECT id FROM t").read_all()
    assert sorted(rows["id"].to_pylist()) == held(spark, target, replica) == list(range(40, 101))


def test_released_table_goes_to_the_next_writer_only(spark, target):
    replica = replica_of(target, "t")
    heir, third = replace(replica, writer="heir"), replace(replica, writer="third")
    write(spark, target, replica, 7, "overwrite", 0, 2)
    assert target.locations() == [replica.location]
    target.release(replica.location)
    assert target.locations() == []
    assert target.inspect(heir.location, heir.writer, None) == Written(0, 0)

    write(spark, target, heir, 1, "overwrite", 5, 6)
    assert target.inspect(heir.location, heir.writer, 1) == Written(1, 1)
    assert target.inspect(third.location, third.writer, None).step is None
    assert target.locations() == [replica.location]
    for _ in range(2):
        target.drop(replica.location)
        assert not Path(replica.location).exists()


def test_drop_leaves_a_folder_that_no_replicator_wrote(target):
    folder = Path(replica_of(target, "t").location)
    folder.mkdir(parents=True)
    (folder / "theirs.parquet").touch()
    target.drop(str(folder))
    target.release(str(folder))
    assert [path.name for path in folder.iterdir()] == ["theirs.parquet"]


@pytest.mark.slow
def test_version_of_long_ago_stays_readable(spark, target):
    replica = replica_of(target, "t")
    write(spark, target, replica, 1, "overwrite", 0, 1)
    write(spark, target, replica, 2, "append", 1, 2)
    for n, commit in enumerate(files(replica, "_delta_log/0*.json")):
        os.utime(commit, (1e9 + n, 1e9 + n))
    theirs = spark.newSession()
    key = "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration"
    theirs.conf.set(key, "true")
    with pytest.raises(Exception, match="RETENTION_DURATION"):
        theirs.read.format("delta").option("versionAsOf", 0).load(replica.location).collect()
    assert held(spark, target, replica, 0) == held(theirs, target, replica, 0) == [0]
    assert theirs.conf.get(key) == "true"


@pytest.mark.slow
def test_merge_that_meets_an_optimize_is_retried(engine, spark, target, tmp_path):
    replica = replica_of(target, "t")
    write(spark, target, replica, 1, "overwrite", 0, 2)
    write(spark, target, replica, 2, "append", 2, 4)
    begun, optimized = tmp_path / "begun", tmp_path / "optimized"

    def waiting(batches):
        begun.touch()
        while not optimized.exists():
            time.sleep(0.05)
        yield from batches

    def optimize():
        try:
            eventually(begun.exists, "the merge has read the table's state")
            spark.sql(f"OPTIMIZE delta.{quote(replica.location)}")
        finally:
            optimized.touch()

    thread = threading.Thread(target=optimize)
    thread.start()
    with engine.borrow("merge") as session:
        rows = ids(session, "by_key", 1, 3, "true").rows
        diff = Diff(rows.mapInArrow(waiting, rows.schema), "by_key")
        with pytest.raises(Exception, match=r"(?i)concurrent"):
            target.write(replica, diff, step(3))
        thread.join(PATIENCE_SECONDS)
        assert target.inspect(replica.location, replica.writer, 1) == Written(2, 2)
        target.write(replica, diff, step(3))
    assert held(spark, target, replica) == [0, 3]


@pytest.mark.slow
def test_options_reach_new_and_existing_tables(spark, tmp_path):
    properties = {"team's": "a\\b ${x}", "delta.logRetentionDuration": "interval 90 days"}
    plain = target_at(tmp_path, delta={"deletion_vectors": False, "properties": properties})
    replica = replica_of(plain, "t")
    write(spark, plain, replica, 1, "overwrite", 0, 3)
    table = DeltaTable(replica.location)
    assert properties.items() <= table.metadata().configuration.items()
    assert table.protocol().min_reader_version == 1

    feeding = target_at(tmp_path, delta={"change_data_feed": True})
    version = write(spark, feeding, replica, 2, "by_key", 0, 1, "true")
    feeding.vacuum(spark, replica, 0)
    assert DeltaTable(replica.location).protocol().min_reader_version == 1
    assert not feeding.inspect(replica.location, replica.writer, 0).disturbed
    feeding.vacuum(spark, replica, version)
    feed = spark.read.format("delta").options(readChangeFeed=True, startingVersion=version)
    assert feed.load(replica.location).select("id", "_change_type").collect() == [(0, "delete")]


@pytest.mark.parametrize(
    "keys",
    [
        {"delta": {"properties": {"delta.columnMapping.mode": "name"}}},
        {"delta": {"properties": {"delta.setTransactionRetentionDuration": "interval 1 day"}}},
        {"delta": {"properties": {"DELTA.appendOnly": True}}},
        {"delta": {"properties": {"delta.enableChangeDataFeed": True}}},
        {"catalog": "a; b"},
    ],
    ids=json.dumps,
)
def test_unsafe_options_are_refused(tmp_path, keys):
    with pytest.raises(ValidationError):
        target_at(tmp_path, **keys)


@pytest.mark.slow
def test_catalogue_follows_the_replicas_into_a_later_session(tmp_path):
    hive = {"spark.sql.catalogImplementation": "hive"}
    target = target_at(tmp_path / "my lake", catalog="lake")
    one, two = replica_of(target, "one"), replica_of(target, "two")
    wider = Schema((*one.schema.columns, Column(2, "note", "string", "text")), (1,))
    renamed = replace(one, location=replica_of(target, "new").location, schema=wider)
    names = {renamed.location: ("public", "new")}
    with own_spark(tmp_path, hive) as call:
        for replica in (one, two):
            call(write, target, replica, 1, "overwrite", 0, 2).result()
        both = {one.location: ("public", "one"), two.location: ("public", "two")}
        call(register, target, both).result()
        assert call(query, "SELECT count(*) FROM lake.public_two").result() == [(2,)]
        target.move(one.location, renamed.location)
        call(register, target, names).result()
        assert call(held, target, two).result() == [0, 1]
        call(query, f"ALTER TABLE delta.{quote(renamed.location)} ADD COLUMN note string").result()

        theirs = literal(str(tmp_path / "theirs"))
        call(query, f"CREATE TABLE lake.public_x (n int) USING delta LOCATION {theirs}").result()
        with pytest.raises(CdcError, match="outside this target"):
            call(register, target, names | {two.location: ("public", "x")}).result()
        call(register, target, names).result()

    target.register(names, lambda: pytest.fail("nothing new needs Spark"), running=False)
    with own_spark(tmp_path, hive) as call:
        listed = call(query, "SHOW TABLES IN lake").result()
        assert sorted(row[1] for row in listed) == ["public_new", "public_x"]
        rows = call(query, "SELECT id, note FROM lake.public_new ORDER BY id").result()
        assert rows == [(0, None), (1, None)]
