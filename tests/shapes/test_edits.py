"""Shapes on live tables, through edits of the options and of the schema."""

import time
from decimal import Decimal

import pytest

from cdc_assets.replicator.needs import needs_of
from tests.support.judge import read_replica
from tests.support.lab import Lab

LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i)"


def shape(lab, **options):
    lab.configure(tables={"options": {"*.t": options}}, mask_key="pepper")


def rows(lab, *columns, table="t"):
    found = read_replica(lab.table(table).location).select(columns).to_pylist()
    return sorted((tuple(row.values()) for row in found), key=str)


def test_types_columns_and_target_name(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, price numeric, note text)")
    lab.sql("INSERT INTO t VALUES (1, 1.5, 'a')")
    options = {"types": {"price": "decimal(6,2)"}, "include_columns": ["id", "price"]}
    shape(lab, **options, target_name="sales.items")
    lab.sync()
    lab.sql("INSERT INTO t VALUES (2, 0.125, 'b')")
    shape(lab, **options, target_name="goods")
    lab.sync()
    table = lab.table("t")
    assert (
        table.location.endswith("/public/goods") and not (lab.folder / "lake/sales/items").exists()
    )
    assert (table.copies, table.rescued_values, list(table.columns)) == (1, 1, ["id", "price"])
    assert rows(lab, "price", "_rescued") == [(Decimal("1.5"), None), (None, [("price", "0.125")])]


@pytest.mark.slow
def test_bad_value_stops_only_a_row_that_would_be_written(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, day date); INSERT INTO t VALUES (1, 'infinity')")
    shape(lab, on_bad_value="fail", where="id < 10")
    lab.sync(fails=True)
    assert "day" in lab.table("t").error.message and lab.table("t").version is None
    lab.sql("UPDATE t SET day = NULL; INSERT INTO t VALUES (10, 'infinity')")
    lab.sync()
    lab.sql("INSERT INTO t VALUES (2, 'infinity')")
    lab.sync(fails=True)
    assert (lab.table("t").error.code, rows(lab, "id")) == ("bad_value", [(1,)])
    lab.sql("UPDATE t SET day = NULL WHERE id = 2")
    lab.sync()
    assert (rows(lab, "id"), lab.table("t").copies) == ([(1,), (2,)], 1)


@pytest.mark.slow
def test_where_copies_only_for_a_row_that_enters_without_its_values(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, n int, c1 text, large text)")
    lab.sql(f"INSERT INTO t SELECT i, i, 'x', {LARGE} FROM generate_series(1, 3) i")
    shape(lab, where="n > 1 AND c1 = 'x'")
    lab.sync()
    lab.sql("UPDATE t SET n = n - 1; ALTER TABLE t RENAME n TO m")
    lab.sync()
    assert (rows(lab, "id"), lab.table("t").copies) == ([(3,)], 1)
    lab.sql("UPDATE t SET m = 5 WHERE id = 1")
    lab.sync()
    assert rows(lab, "id", "large") == [(n, lab.value(LARGE)) for n in (1, 3)]
    shape(lab, where="nothing > 1")
    lab.sync(fails=True)
    assert lab.table("t").error.code == "bad_where" and "nothing" in lab.table("t").error.message
    shape(lab)
    lab.sync()
    lab.assert_equal()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["history", "soft_delete"])
def test_past_outlives_a_new_type_and_is_masked_with_the_present(lab, cdc, mode):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, n text, name text)")
    lab.sql("INSERT INTO t VALUES (1, 'one', 'Ann'), (2, '2', 'Bo'), (3, '3', 'Cy')")
    shape(lab, mode=mode)
    lab.sync()
    lab.sql("DELETE FROM t WHERE id = 1")
    lab.sync()
    lab.sql("ALTER TABLE t ALTER n TYPE int USING n::int; DELETE FROM t WHERE id = 2")
    shape(lab, mode=mode, mask={"name": "redact"})
    lab.sync()
    ending = "_valid_to" if mode == "history" else "_deleted_at"
    found = [(*row, bool(end)) for *row, end in rows(lab, "id", "n", "_rescued", "name", ending)]
    assert found == [
        (1, None, [("n", "one")], "[redacted]", True),
        (2, 2, None, "[redacted]", True),
        (3, 3, None, "[redacted]", False),
    ]
    assert cdc("verify", config=lab.config).exit_code == 0


@pytest.mark.slow
def test_deleted_rows_stay_when_their_key_is_hidden(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    shape(lab, mode="soft_delete")
    lab.sync()
    lab.sql("DELETE FROM t WHERE id = 1")
    shape(lab, mode="soft_delete", exclude_columns="id")
    lab.sync()
    assert [(n, bool(end)) for n, end in rows(lab, "n", "_deleted_at")] == [(1, True), (2, False)]


@pytest.mark.slow
def test_versions_that_waited_before_a_doubt_are_kept_in_staging_and_written(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    shape(lab, mode="history")
    lab.sync()
    lab.store.set_paused(True)
    for change in ("UPDATE t SET n = 2; UPDATE t SET n = 3", "ALTER TABLE t ALTER n TYPE text"):
        for statement in change.split(";"):
            lab.sql(statement)
        lab.sync()
    table = lab.table("t")
    assert needs_of(lab.replicator, (), time.time()).tables[table.id].after == table.latest_applied
    lab.store.set_paused(False)
    lab.sync()
    assert (rows(lab, "n"), lab.table("t").copies) == ([("1",), ("2",), ("3",)], 2)


@pytest.mark.slow
def test_history_is_rewound_and_replayed(lab, cdc):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    shape(lab, mode="history")
    lab.sync()
    columns, cut = ("n", "_valid_from", "_valid_to"), lab.store.cut()
    first = rows(lab, *columns)
    lab.sql("UPDATE t SET n = 2")
    lab.sync()
    second = rows(lab, *columns)
    assert cdc("rewind", "lab", "--to", cut.sequence, config=lab.config).exit_code == 0
    assert rows(lab, *columns) == first
    cdc("resume", config=lab.config)
    lab.sync()
    assert rows(lab, *columns) == second != first


@pytest.mark.slow
def test_cascade_ends_a_version_at_its_parents_commit(mysql_database, tmp_path, engine):
    lab = Lab(mysql_database, tmp_path, engine)
    lab.sql("CREATE TABLE p (id int PRIMARY KEY)")
    for name in ("t", "some"):
        key = "FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE"
        lab.sql(f"CREATE TABLE `{name}` (id int PRIMARY KEY, p int, note text, {key})")
    lab.sql("INSERT INTO p VALUES (1), (2)")
    lab.sql("INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')")
    lab.sql("INSERT INTO `some` SELECT * FROM t")
    history = {"mode": "history"}
    options = {
        "*.p": history,
        "*.t": history | {"mask": {"p": "hash"}},
        "*.some": {"where": "p > 2"},
    }
    lab.configure(tables={"options": options}, mask_key="pepper")
    lab.sync()
    lab.sql("DELETE FROM p WHERE id = 1")
    lab.sql("UPDATE p SET id = 3 WHERE id = 2")
    lab.sync()
    ends = dict(rows(lab, "id", "_valid_to", table="p"))
    expected = {(1, "a", ends[1]), (2, "b", ends[2]), (2, "b", None)}
    assert (set(rows(lab, "id", "note", "_valid_to")), lab.table("t").copies) == (expected, 1)
    assert rows(lab, "id", "p", table="some") == [(2, 3)]
