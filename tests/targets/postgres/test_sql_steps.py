"""The ledger: which steps a SQL target takes, and what it notices of others."""

import pytest
import yaml

from cdc_assets.model import crash_points
from cdc_assets.model.errors import CdcError, InDoubtError, TransientError
from cdc_assets.model.target import Written
from cdc_assets.replicator.delete import delete
from cdc_assets.replicator.project import Project
from cdc_assets.targets.postgres.session import PostgresSession
from cdc_assets.targets.sql.session import Session
from tests.support.targets.sql_replica import SqlReplica, on_both, schema_of

PLAIN = schema_of(id="int", v="string")
OTHER = "cdc-assets/two/replica/1"


@pytest.fixture
def replica(kit):
    replica = SqlReplica(kit, PLAIN)
    replica.write([(1, "a"), (2, "b")])
    return replica


@pytest.fixture
def fail_mid_write(monkeypatch):
    def fail(point):
        raise KeyboardInterrupt(point)

    return lambda fails=True: monkeypatch.setattr(crash_points, "listeners", [fail] * fails)


@on_both
def test_a_step_lands_once_and_only_on_its_base(replica):
    assert replica.write([(3, "c")], "append", number=4, base=1) == 4
    assert replica.write([(3, "again")], "append", number=4, base=1) == 4
    assert replica.write([(9, "stale")], "overwrite", number=2) == 4
    with pytest.raises(TransientError, match="Something else wrote"):
        replica.write([(5, "e")], "append", number=5, base=1)

    replica.assert_holds([(1, "a"), (2, "b"), (3, "c")])
    assert replica.inspect() == Written(4, 4)


@on_both
def test_anothers_replica_is_refused_until_it_is_released(kit, replica):
    other = SqlReplica(kit, schema_of(code="string"), writer=OTHER)
    assert other.inspect().step is None
    with pytest.raises(CdcError, match="did not write"):
        other.write([("x",)])
    assert replica.location in replica.target.locations()

    replica.target.release(replica.location)
    assert (other.inspect().step, replica.location in replica.target.locations()) == (0, False)
    other.write([("x",)])
    other.assert_holds([("x",)])
    assert replica.inspect().step is None


@on_both
def test_a_table_that_has_taken_a_replicas_name_is_left_alone(kit, replica):
    kit.on(replica.location, "DROP TABLE {}")
    assert replica.inspect() is None
    with pytest.raises(InDoubtError, match="no longer there"):
        replica.write([(3, "c")], "append")

    kit.make_foreign(f"{kit.prefix}a", "t")
    with pytest.raises(CdcError, match="did not write"):
        replica.write([(3, "c")])
    replica.target.move(replica.location, replica.target.aside(replica.location, "1"))
    replica.target.drop(replica.location)
    assert kit.rows(replica.location) == [{"id": 7, "v": "theirs"}]


@on_both
def test_an_altered_replica_is_noticed_and_a_copy_mends_it(kit, replica):
    kit.on(replica.location, "ALTER TABLE {} DROP COLUMN v")
    assert replica.inspect().disturbed
    with pytest.raises(InDoubtError, match="not those written"):
        replica.write([(3, "c")], "by_key")
    with pytest.raises(InDoubtError, match="not those written"):
        replica.export()

    replica.write([(3, "c")])
    replica.assert_holds([(3, "c")])
    assert not replica.inspect().disturbed


@pytest.mark.parametrize("change", ["UPDATE {} SET v = 'theirs'", "TRUNCATE {}"])
def test_anothers_write_is_noticed_until_a_copy_replaces_the_rows(kit, replica, change):
    kit.on(replica.location, change)
    replica.write([(3, "c")], "by_key")
    assert replica.inspect().disturbed
    assert not replica.export()[0].is_mendable

    replica.write([(1, "a")])
    assert not replica.inspect().disturbed


@on_both
def test_a_row_whose_hash_is_not_its_own_cannot_be_mended(kit):
    replica = SqlReplica(kit, schema_of((), n="int"))
    replica.write([(1,)])
    kit.on(replica.location, "UPDATE {} SET n = 2")
    assert not replica.export()[0].is_mendable


@on_both
def test_a_step_that_is_cut_short_takes_its_ddl_back(kit, replica, fail_mid_write):
    replica.schema = schema_of(id="bigint", renamed="string", added="date")
    fail_mid_write()
    with pytest.raises(KeyboardInterrupt):
        replica.write([(5, "e", None)], kind="reshape")

    replica.schema = PLAIN
    replica.assert_holds([(1, "a"), (2, "b")])
    assert replica.inspect() == Written(1, 1)
    assert not kit.leftovers()


def test_where_ddl_commits_a_crash_leaves_the_table_dirty_and_its_past_readable(
    kit, monkeypatch, fail_mid_write
):
    monkeypatch.setattr(PostgresSession, "undoes_ddl", False)
    monkeypatch.setattr(PostgresSession, "atomically", Session.atomically)
    old, new = (schema_of(mode="history", id="int", v=kind) for kind in ("int", "bigint"))
    rows = [(1, 5, 10, 20), (1, 6, 20, None)]
    replica = SqlReplica(kit, old)
    replica.write(rows)

    replica.schema = new
    fail_mid_write()
    with pytest.raises(KeyboardInterrupt):
        replica.write(rows, kind="reshape")
    assert (kit.rows(replica.location), replica.inspect().disturbed) == ([], True)
    replica.schema = old
    replica.assert_holds(rows)

    replica.schema = new
    fail_mid_write(False)
    replica.write(rows)
    replica.assert_holds(rows)
    assert not replica.inspect().disturbed
    assert sorted(kit.names_in("_cdc_assets")) == ["offsets", "replicas", "touched"]


@on_both
def test_a_schema_goes_with_its_last_table_only_if_we_made_it(kit, replica):
    theirs = f"{kit.prefix}theirs"
    kit.sql(f"CREATE SCHEMA {theirs}")
    target, there = replica.target, kit.place(theirs, "t")
    target.move(replica.location, there)
    target.move(replica.location, there)
    replica.location = there
    assert (kit.schemas(), replica.inspect()) == ({theirs}, Written(1, 1))

    target.drop(there)
    assert (kit.schemas(), kit.tables()) == ({theirs}, set())


def test_views_grants_and_indexes_outlive_a_copy_a_reshape_and_a_move(kit, replica):
    kit.on(replica.location, "CREATE VIEW public.seen AS SELECT v FROM {}")
    kit.on(replica.location, "CREATE INDEX theirs ON {} (v); GRANT SELECT ON {} TO pg_monitor")
    kit.sql(f"GRANT USAGE ON SCHEMA {kit.prefix}a TO pg_monitor")
    replica.write([(3, "c")])
    replica.schema = schema_of((1, 3), id="bigint", renamed="string", added="date")
    replica.write([(3, "c", 0), (3, "d", 1)], kind="reshape")
    aside = replica.target.aside(replica.location, "1")
    replica.target.move(replica.location, aside)
    replica.target.move(aside, replica.location)

    assert kit.sql("SELECT v FROM public.seen ORDER BY v") == [("c",), ("d",)]
    assert kit.sql(f"SELECT to_regclass('{kit.prefix}a.theirs') IS NOT NULL") == [(True,)]
    with kit.connect() as reader:
        reader.execute("SET ROLE pg_monitor")
        assert reader.execute(f"SELECT count(*) FROM {kit.prefix}a.t").fetchone() == (2,)


def test_a_view_that_stands_in_a_reshapes_way_is_named(kit, replica):
    kit.on(replica.location, "CREATE VIEW public.seen AS SELECT v FROM {}")
    replica.schema = schema_of(id="int")
    with pytest.raises(CdcError, match=r"view public\.seen depends on column v"):
        replica.write([(1,)], kind="reshape")


def test_an_old_snapshot_keeps_its_rows_through_an_overwrite_with_ddl(kit):
    replica = SqlReplica(kit, schema_of(id="int", price="decimal(5,2)"))
    replica.write([(1, None)])
    with kit.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        replica.schema = schema_of(id="int", price="decimal(9,2)", added="string")
        replica.write([(2, None, "new")], kind="reshape")
        assert reader.execute(f"SELECT id FROM {kit.prefix}a.t").fetchall() == [(1,)]


@pytest.mark.parametrize(("action", "method"), [("CASCADE", "by_key"), ("SET NULL", "overwrite")])
def test_a_foreign_key_that_acts_on_deletes_is_refused_and_loses_no_row(
    kit, replica, action, method
):
    kit.on(
        replica.location,
        f"CREATE TABLE public.notes (id int REFERENCES {{}} (id) ON DELETE {action})",
    )
    kit.sql("INSERT INTO public.notes VALUES (1)")
    with pytest.raises(CdcError, match=r"notes_id_fkey of public\.notes acts on deletes"):
        replica.write([(1, "changed")], method)

    assert kit.sql("SELECT id FROM public.notes") == [(1,)]
    replica.assert_holds([(1, "a"), (2, "b")])


def test_a_table_that_inherits_from_a_replica_keeps_its_rows(kit, replica):
    kit.on(replica.location, "CREATE TABLE public.heir () INHERITS ({})")
    kit.sql("INSERT INTO public.heir (id, v) VALUES (1, 'theirs')")
    replica.write([(1, "changed")], "by_key")
    replica.write([(3, "c")])

    assert kit.sql("SELECT v FROM public.heir") == [("theirs",)]
    replica.assert_holds([(3, "c")])


def test_deleting_a_replicator_that_wrote_nothing_releases_no_others_replica(
    kit, replica, database, tmp_path
):
    trial = {"source": {"url": database}, "target": kit.config}
    (tmp_path / "cdc.yaml").write_text(yaml.safe_dump({"replicators": {"trial": trial}}))
    done = delete(Project.load(tmp_path / "cdc.yaml").replicator("trial"), drop_target=True)

    assert (done.error, done.released, done.dropped) == (None, [], [])
    assert replica.target.locations() == [replica.location]


def test_a_newer_ledger_is_refused(kit, replica):
    kit.sql("UPDATE _cdc_assets.replicas SET format_version = 2")
    with pytest.raises(CdcError, match=r"has format 2 .* reads 1"):
        replica.inspect()


def test_long_names_that_begin_alike_stay_apart(kit):
    long = "é" * 40
    replica = SqlReplica(kit, schema_of(**{f"{long}1": "int", f"{long}2": "int", "xmin": "int"}))
    target = replica.target
    places = [target.locate("pg_mine", f"{long}{n}", str(n), ()) for n in range(2)]
    for replica.location in places:
        replica.write([(1, 2, 3)])
        replica.assert_holds([(1, 2, 3)])
    assert target.locations() == sorted(places)
    assert len(set(places)) == 2
