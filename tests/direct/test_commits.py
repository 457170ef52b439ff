"""The direct way over time, beside other writers, and where it must leave the work to Spark."""

import math
import random
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import Column, Schema
from cdc_assets.model.target import Step, UnsuitedError
from cdc_assets.spark.sql import quote
from cdc_assets.targets.delta import log
from cdc_assets.targets.delta.direct import compaction
from cdc_assets.targets.delta.listing import Listing
from cdc_assets.targets.delta.snapshot import DataFile
from tests.support.direct_tables import Table
from tests.support.histories import exact

BODY = Column(2, "body", "string", "")
SCHEMA = Schema((Column(1, "id", "bigint", ""), BODY), (1,))
ROWS = [(n, "old") for n in range(6)]
FIRST = (ROWS[0], (0, "new"))
AFTER_FIRST = exact([FIRST[1], *ROWS[1:]])


def inspect(table, since=None):
    return table.target.inspect(table.replica.location, table.replica.writer, since)


@pytest.mark.parametrize("steps", [50, pytest.param(300, marks=pytest.mark.slow)])
def test_compaction_bounds_the_files_and_keeps_every_version(tmp_path, monkeypatch, steps):
    monkeypatch.setattr(compaction, "_WORN_ROWS", 20)
    rng, held = random.Random(1), {n: (n, "old") for n in range(200)}
    table, wanted, most = Table(tmp_path, SCHEMA).copy(held.values()), {}, 0
    for turn in range(steps):
        pairs = [(None, (1000 + turn, "new"))]
        for key in rng.sample(list(held), 2):
            pairs.append((held.pop(key), rng.choice([None, (key, str(turn)), (key, None)])))
        held |= {row[0]: row for _, row in pairs if row}
        version = table.change(*pairs)
        wanted[version] = exact(held.values())
        written = inspect(table, version)
        assert (written.step, written.disturbed) == (table.number, False)
        if written.version != version:
            assert table.commit(written.version) == (True, "OPTIMIZE")
            wanted[written.version] = wanted[version]
        most = max(most, len(table.files))
    assert most < 20
    assert not inspect(table, 0).disturbed
    for version in [*rng.sample(list(wanted), steps // 8), table.version]:
        assert table.by_deltalake(version) == wanted[version]
    assert DeltaTable(table.path).transaction_version(table.replica.writer) == table.number


def test_a_file_that_is_mostly_deleted_is_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_WORN_ROWS", 2)
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    table.change(*((row, None) for row in ROWS[1:5]))
    assert [(file.rows, file.deleted) for file in table.files] == [(2, 0)]
    assert table.by_deltalake() == exact([ROWS[0], ROWS[5]])
    table.change((ROWS[0], None), (ROWS[5], None))
    assert (table.files, table.by_deltalake()) == ([], exact([]))


def test_a_repeated_or_older_step_changes_nothing(tmp_path):
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    version = table.change(FIRST)
    stored, staged = table.stored(), table.staged([table.event(ROWS[1], None)])
    for number, kind in [(2, "merge"), (1, "merge"), (1, "copy"), (2, "copy")]:
        assert table.directly(staged, Step(number, kind, 0, 0, 1)) == version
    assert (table.stored(), table.by_deltalake()) == (stored, AFTER_FIRST)


def test_a_lost_race_leaves_no_waste_and_the_step_can_be_written_again(tmp_path):
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    staged, step, stored = table.staged([table.event(*FIRST)]), table.step(), table.stored()

    def overtaken():
        yield from table.parts(staged)
        log.commit_file(table.place, 1).write(b'{"txn":{"appId":"another","version":1}}\n')

    with pytest.raises(UnsuitedError, match="meanwhile"):
        table.target.write_parts(table.replica, overtaken(), step)
    assert table.stored() - stored == {f"_delta_log/{1:020}.json"}
    assert (inspect(table).step, table.by_deltalake()) == (1, exact(ROWS))
    assert table.directly(staged, step) == 2
    assert table.by_deltalake() == AFTER_FIRST


@pytest.mark.parametrize("steps", [0, 1, 3], ids=["shorter", "as long", "longer"])
def test_another_table_in_its_place_is_not_served_from_a_cache(tmp_path, steps):
    table = Table(tmp_path, SCHEMA).copy([(0, "gone"), (9, "gone")])
    table.change(((9, "gone"), None))
    other = Table(tmp_path / "elsewhere", SCHEMA).copy(ROWS)
    for _ in range(steps):
        other.change((ROWS[5], ROWS[5]))
    shutil.rmtree(table.path)
    other.path.rename(table.path)

    assert (inspect(table).step, inspect(table).version) == (1 + steps, steps)
    table.number = 9
    table.change(FIRST)
    assert table.by_deltalake() == AFTER_FIRST


def test_a_backup_put_back_a_move_and_a_removal_are_noticed(tmp_path):
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    shutil.copytree(table.path, tmp_path / "backup")
    version = table.change((ROWS[3], None))
    shutil.rmtree(table.path)
    (tmp_path / "backup").rename(table.path)
    assert (inspect(table).step, inspect(table, version).disturbed) == (1, True)

    moved = Table(tmp_path, SCHEMA, "moved")
    moved.replica, moved.number = replace(moved.replica, writer=table.replica.writer), 5
    table.target.move(table.replica.location, moved.replica.location)
    assert inspect(table) is None
    moved.change(FIRST)
    table.target.move(moved.replica.location, table.replica.location)
    assert (inspect(table).step, table.by_deltalake()) == (6, AFTER_FIRST)


def test_a_restore_is_noticed_and_built_upon(spark, tmp_path):
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    table.change((ROWS[3], None))
    version = table.change((ROWS[4], (4, "undone")))
    spark.sql(f"RESTORE delta.{quote(str(table.path))} TO VERSION AS OF 1")
    assert inspect(table, version).disturbed
    assert table.commit(table.change(FIRST))[0]
    assert table.by_deltalake() == AFTER_FIRST - exact([ROWS[3]])


def refused(table, events, reason, errors=UnsuitedError):
    """Each event is a file of its own. Returns them, and the step that is still open."""
    staged, step = table.staged(*([event] for event in events)), table.step()
    stored = table.stored()
    with pytest.raises(errors, match=reason):
        table.directly(staged, step)
    assert table.stored() == stored
    return staged, step


def with_options(**options):
    def arrange(spark, folder):
        table = Table(folder, SCHEMA, **options)
        with pytest.raises(UnsuitedError):
            table.copy(ROWS)
        assert not table.stored()
        table.start_with_spark(spark)
        table.with_spark(spark, table.staged([table.event(None, row) for row in ROWS]))
        return table

    return arrange


def altered(clause):
    def arrange(spark, folder):
        table = Table(folder, SCHEMA).copy(ROWS)
        spark.sql(f"ALTER TABLE delta.{quote(str(table.path))} {clause}")
        return table

    return arrange


def configured_later(spark, folder):
    Table(folder, SCHEMA).copy(ROWS)
    table = Table(folder, SCHEMA, change_data_feed=True)
    table.number = 1
    return table


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("arrange", "reason"),
    [
        pytest.param(altered("ADD CONSTRAINT c CHECK (id >= 0)"), "constraints", id="constraint"),
        slow(with_options(change_data_feed=True), "ChangeDataFeed", id="change feed"),
        slow(configured_later, "must change", id="change feed from now on"),
        slow(with_options(deletion_vectors=False), "are off", id="no vectors"),
        slow(altered("CLUSTER BY (id)"), "features", id="clustered"),
        slow(altered("ALTER body COMMENT 'theirs'"), "columns", id="column metadata"),
        slow(
            altered("SET TBLPROPERTIES ('delta.enableRowTracking' = 'true')"),
            "property",
            id="row tracking",
        ),
    ],
)
def test_a_table_that_asks_more_of_a_writer_is_left_to_spark(spark, tmp_path, arrange, reason):
    table = arrange(spark, tmp_path)
    version = table.with_spark(spark, *refused(table, [table.event(*FIRST)], reason))
    assert (table.commit(version), table.by_spark(spark)) == ((False, "MERGE"), AFTER_FIRST)


def keyed_by(kind, rescuable=False):
    return Schema((Column(1, "id", kind, "", rescuable), BODY), (1,))


ODD = {
    "NULL key": (SCHEMA, (1,), (None,), "NULL or rescued"),
    "rescued key": (keyed_by("date", True), (1, None), (None, "infinity"), "NULL or rescued"),
    "float key": (keyed_by("double"), (0.0,), (math.nan,), "floats"),
    "array key": (keyed_by("array<int>"), ([1],), ([None],), "arrays"),
    "no key": (replace(SCHEMA, key=()), (1,), (2,), "no key"),
    "left-out value": (SCHEMA, (1,), (2,), "left-out"),
}


def odd_step(folder, case, monkeypatch):
    monkeypatch.setattr("cdc_assets.replicator.direct._PART_BYTES", 1)
    schema, usual, odd, reason = ODD[case]
    table = Table(folder, schema).copy([(*usual, "old"), (*odd, "old")])
    left_out = [2] if case == "left-out value" else None
    events = [
        table.event((*usual, "old"), (*usual, "new")),
        table.event((*odd, "old"), (*odd, None), left_out=left_out),
    ]
    wanted = exact([(*usual, "new"), (*odd, "old" if left_out else None)])
    return table, refused(table, events, reason), wanted


@pytest.mark.parametrize("case", ODD)
def test_odd_changes_commit_nothing_directly(tmp_path, monkeypatch, case):
    table, _, _ = odd_step(tmp_path, case, monkeypatch)
    assert (inspect(table).step, table.version) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("case", ODD)
def test_spark_then_writes_the_same_step(spark, tmp_path, monkeypatch, case):
    table, work, wanted = odd_step(tmp_path, case, monkeypatch)
    table.with_spark(spark, *work)
    assert (inspect(table).step, table.by_deltalake()) == (2, wanted)


def test_a_row_with_a_rescued_key_is_not_taken_for_the_key_zero(tmp_path):
    schema = Schema((Column(1, "id", "int", "", True), Column(2, "n", "int", "")), (1, 2))
    table = Table(tmp_path, schema).copy([(None, "huge", 0), (0, None, 0), (0, None, None)])
    table.change(((0, None, 0), None))
    assert table.by_deltalake() == exact([(None, "huge", 0), (0, None, None)])


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "removed"])
@pytest.mark.parametrize("pattern", ["deletion_vector_*", "part-*"])
def test_nothing_is_built_on_a_damaged_file(tmp_path, pattern, damage):
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    table.change((ROWS[3], None))
    [file] = table.path.glob(pattern)
    content = file.read_bytes()
    flipped = content[:-6] + bytes([content[-6] ^ 1]) + content[-5:]
    file.write_bytes({"flipped": flipped, "cut": content[:-3]}.get(damage, b""))
    if damage == "removed":
        file.unlink()
    work = refused(
        table, [table.event(*FIRST)], "damaged|could not read", (UnsuitedError, InDoubtError)
    )

    file.write_bytes(content)
    table.directly(*work)
    assert table.by_deltalake() == AFTER_FIRST - exact([ROWS[3]])


def test_a_checkpoint_may_hold_dates_that_python_cannot(tmp_path):
    table = Table(tmp_path, SCHEMA).copy(ROWS)
    [file] = table.files
    add = {"path": file.path, "size": file.size, "modificationTime": file.modified}
    fields = {name: pa.array([value]) for name, value in add.items()}
    fields |= {"stats": pa.array([file.stats_text]), "stats_parsed": pa.array([2**30], pa.date32())}
    checkpoint = pa.table({"add": pa.StructArray.from_arrays(fields.values(), names=list(fields))})
    pq.write_table(checkpoint, table.path / log.LOG_FOLDER / f"{0:020}.checkpoint.parquet")
    listing = Listing(table.place, 0, (table.place / log.LOG_FOLDER).files())
    assert list(map(DataFile.of, listing.checkpointed(0))) == [file]
