"""Steps that take several commits, and what becomes of them when their writer does not go on."""

from collections import Counter
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import pytest

from cdc_assets.model import crash_points
from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.targets.spanner import mutations, session
from cdc_assets.targets.spanner.journal import Journal
from tests.support.crashes import sync_until_killed
from tests.support.targets.sql_replica import SqlReplica, schema_of

pytestmark = pytest.mark.slow

BAG = schema_of((), n="int")
OLD = [(n,) for n in range(12)] * 2
REMOVALS = [{"c1": n, "_delete": True} for n in range(10)]
NEW = [(n,) for n in range(5, 20)]
MERGED = [*NEW, (10,), (10,), (11,), (11,)]


class KilledError(Exception):
    pass


@pytest.fixture
def small_commits(monkeypatch):
    for module in (mutations, session):
        monkeypatch.setattr(module, "MOST_MUTATIONS", 20)


@contextmanager
def at_pass(number, act):
    """Calls `act` as `mid_write` is passed for that time."""
    passes = count(1)
    with patch.object(crash_points, "listeners", [lambda _: next(passes) == number and act()]):
        yield


def kill():
    raise KilledError


def begun(kit, rows=OLD, schema=BAG):
    replica = SqlReplica(kit, schema)
    replica.write(rows)
    return replica


def successor(replica):
    other = SqlReplica(replica.kit, replica.schema)
    other.step = other.inspect().step
    return other


def held(replica):
    """As a reader sees it, who finishes no step."""
    return Counter((row["n"],) for row in replica.kit.rows(replica.location))


def test_large_steps_stay_within_spanners_limits(kit, commits):
    replica = SqlReplica(kit, schema_of(id="int", **{f"n{n}": "int" for n in range(97)}))
    replica.write([{"c1": n} for n in range(1700)])
    assert sum(cells > 10_000 for cells, _ in commits) == 3
    assert kit.query(f"SELECT COUNT(*) FROM {kit.name(replica.location)}") == [[1700]]

    replica = SqlReplica(kit, schema_of(id="int", v="string"), "wide")
    replica.write([(n, "x" * 2_000_000) for n in range(55)])
    assert kit.query(f"SELECT SUM(LENGTH(v)) FROM {kit.name(replica.location)}") == [[110_000_000]]
    assert not kit.leftovers()


def test_an_index_of_the_users_makes_commits_smaller_and_outlives_a_copy(kit, commits):
    replica = begun(kit, [], schema_of(id="int", **{f"n{n}": "int" for n in range(97)}))
    stored = ", ".join(f"n{n}" for n in range(1, 97))
    index = f"{kit.prefix}a.by_n"
    kit.ddl(f"CREATE INDEX {index} ON {kit.name(replica.location)} (n0) STORING ({stored})")
    replica.write([{"c1": n} for n in range(500)])

    assert max(cells // 100 for cells, _ in commits) * (100 + 2 * 97) <= 80_000
    assert kit.query("SELECT 1 FROM information_schema.indexes WHERE index_name LIKE '%by_n'")
    replica.target.drop(replica.location)
    assert not kit.schemas()


@pytest.mark.usefixtures("small_commits")
@pytest.mark.parametrize(
    ("method", "rows", "after"), [("by_group", NEW + REMOVALS, MERGED), ("overwrite", NEW, NEW)]
)
def test_a_step_lands_once_wherever_it_is_cut_short(kit, method, rows, after):
    replica, partial = begun(kit), 0
    for number in count(1):
        replica.write(OLD)
        step = replica.step + 1
        try:
            with at_pass(number, kill):
                replica.write(rows, method)
        except KilledError:
            partial += held(replica) not in (Counter(OLD), Counter(after))
        else:
            break
        replica = successor(replica)
        assert held(replica) == Counter(after if replica.step == step else OLD)
        assert replica.write(rows, method, number=step) == step
        assert held(replica) == Counter(after)
        assert not replica.inspect().disturbed
        assert not kit.leftovers()
    assert partial >= 3


@pytest.mark.usefixtures("small_commits")
def test_a_writer_that_wakes_between_two_commits_undoes_nothing(kit):
    stale = begun(kit)
    with at_pass(3, lambda: successor(stale).write([(99,)])):
        stale.write(NEW + REMOVALS, "by_group")
    assert held(stale) == Counter([(99,)])
    assert not kit.leftovers()


@pytest.mark.usefixtures("small_commits")
@pytest.mark.parametrize("lands", [True, False])
def test_a_writer_that_wakes_before_its_step_is_recorded_writes_nothing(kit, lands):
    stale, store, stores = begun(kit), Journal.store, count()

    def overtaken(journal, *arguments):
        store(journal, *arguments)
        if next(stores) == 1:
            other = successor(stale)
            with other.target.session() as its:
                its.sweep(other.target.table_of(other.replica).name)
            if lands:
                other.write([(99,)], "append")

    with patch.object(Journal, "store", overtaken):
        if lands:
            stale.write(NEW, "append")
        else:
            with pytest.raises(TransientError):
                stale.write(NEW, "append")
    assert held(stale) == Counter(OLD + [(99,)] * lands)
    assert not kit.leftovers()


@pytest.mark.usefixtures("small_commits")
def test_a_table_that_is_altered_in_mid_step_is_disturbed(kit):
    replica = begun(kit)
    with pytest.raises(KilledError), at_pass(2, kill):
        replica.write(NEW, "append")
    kit.ddl(f"ALTER TABLE {kit.name(replica.location)} DROP COLUMN n")
    assert replica.inspect().disturbed
    kit.ddl(f"ALTER TABLE {kit.name(replica.location)} ADD COLUMN n INT64")
    assert replica.inspect().disturbed
    assert not kit.leftovers()


@pytest.mark.usefixtures("small_commits")
def test_a_step_that_a_users_index_refuses_goes_on_once_that_is_dropped(kit):
    replica, index = begun(kit, [(7654321,)]), f"{kit.prefix}a.only_one"
    kit.ddl(f"CREATE UNIQUE INDEX {index} ON {kit.name(replica.location)} (n)")
    with pytest.raises(CdcError, match="only_one") as caught:
        replica.write([*NEW, (7654321,)], "append")
    assert "7654321" not in str(caught.value)
    kit.ddl(f"DROP INDEX {index}")
    successor(replica).assert_holds([*NEW, (7654321,), (7654321,)])


@pytest.mark.usefixtures("small_commits")
def test_a_table_is_copied_to_leave_its_schema_unless_it_is_indexed(kit):
    replica = begun(kit)
    target, first = replica.target, replica.location

    def move(location):
        target.move(replica.location, location)
        replica.location = location
        replica.assert_holds(OLD)
        assert not replica.inspect().disturbed

    move(target.aside(first, "1"))
    assert not kit.schemas()
    move(first)
    kit.ddl(f"CREATE INDEX {kit.prefix}a.by_n ON {kit.name(first)} (n)")
    move(target.aside(first, "1"))
    assert replica.location.startswith(kit.place(f"{kit.prefix}a", "dropped_t_"))
    target.drop(replica.location)
    assert not kit.schemas()
    assert not kit.leftovers()


def test_a_history_outlives_a_kill_while_its_key_is_renamed(kit):
    rows, old = [(1, 10, 20), (1, 20, None)], schema_of((1,), "history", id="int")
    replica, new = begun(kit, rows, old), schema_of((1,), "history", code="int")
    replica.schema = new
    with pytest.raises(KilledError), at_pass(1, kill):
        replica.write(rows, kind="reshape")
    assert kit.rows(replica.location) == []
    replica.schema = old
    replica.assert_holds(rows)

    replica.schema = new
    replica.write(rows)
    replica.assert_holds(rows)
    assert not replica.inspect().disturbed
    assert not kit.leftovers()


def test_a_real_kill_in_a_large_step_needs_no_second_copy(bench):
    columns = ", ".join(f"n{n} int" for n in range(95))
    bench.play(
        f"CREATE TABLE t (n int, {columns}); ALTER TABLE t REPLICA IDENTITY FULL",
        "INSERT INTO t VALUES (1), (1)",
    )
    bench.sync()
    bench.play("INSERT INTO t SELECT n % 500 FROM generate_series(1, 1000) n")
    sync_until_killed(bench, "mid_write")
    assert bench.kit.leftovers() == {"journal"}

    bench.sync()
    bench.assert_equal()
    assert bench.copies() == {"t": 1}
    assert not bench.kit.leftovers()
