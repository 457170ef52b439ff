"""A reader of the PostgreSQL target sees all tables at one source commit, and that commit."""

import threading
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

from cdc_assets.model import crash_points
from cdc_assets.replicator.microbatch import MicroBatch
from tests.support.patience import eventually

pytestmark = pytest.mark.slow

TABLES = ("orders", "lines", "latest")
Seen = namedtuple("Seen", ("offset", "lacks", *TABLES))
POSITION = "SELECT pg_current_wal_insert_lsn() - '0/0'"


class Shop:
    """After transaction `n`, the greatest `n` of each table is `n`."""

    def __init__(self, bench):
        self.bench, self.commits = bench, []
        bench.play(*(f"CREATE TABLE {name} (n int PRIMARY KEY)" for name in TABLES))
        self.sell()

    def sell(self, also="SELECT"):
        n = len(self.commits)
        with self.bench.database.session() as run:
            run(f"BEGIN; INSERT INTO orders VALUES ({n}); INSERT INTO lines VALUES ({n}); {also}")
            run("TRUNCATE latest" if n % 3 == 0 else "DELETE FROM latest")
            [(before,)] = run(f"INSERT INTO latest VALUES ({n}); {POSITION}")
            [(after,)] = run(f"COMMIT; {POSITION}")
        self.commits.append((before, after))
        return n

    def look(self):
        """One statement for each table, so that only the snapshot holds them together."""
        with self.bench.kit.connect() as reader:
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            point = "SELECT source_offset::pg_lsn - '0/0', lacks FROM _cdc_assets.offsets"
            queries = [point, *(f"SELECT max(n) FROM {self.bench.schema}.{t}" for t in TABLES)]
            return Seen(*(cell for each in queries for cell in reader.execute(each).fetchone()))

    def assert_cut(self, seen):
        lacks = {name.partition(".")[2] for name in seen.lacks}
        [n] = {getattr(seen, name) for name in TABLES if name not in lacks}
        assert self.commits[n][0] < seen.offset, seen
        assert all(seen.offset < after for _, after in self.commits[n + 1 :]), seen


@pytest.fixture
def shop(bench):
    shop = Shop(bench)
    bench.sync()
    return shop


def test_a_concurrent_reader_always_sees_a_cut_with_its_offset(bench, shop, cdc):
    seen, ended = [shop.look()], threading.Event()

    def read():
        while not ended.wait(0.02):
            seen.append(shop.look())

    changes = [
        "SELECT",
        "ALTER TABLE orders ADD note text",
        "ALTER TABLE lines ADD k int DEFAULT 7",
    ]
    with ThreadPoolExecutor(1) as pool, bench.following():
        reader = pool.submit(read)
        try:
            for change in changes:
                n = shop.sell(change)
                while seen[-1].orders < n and not reader.done() and shop.sell() < n + 200:
                    ended.wait(0.2)
                eventually(lambda n=n: reader.done() or seen[-1].orders >= n, "it has arrived")
            assert (
                cdc("resnapshot", "lab", f"{bench.schema}.lines", config=bench.config).exit_code
                == 0
            )
            n = shop.sell()
            eventually(
                lambda: bench.copies()["lines"] == 2 and seen[-1].orders == n, "it is copied"
            )
        finally:
            ended.set()
    reader.result()

    for each in seen:
        assert not each.lacks
        shop.assert_cut(each)
    assert len({each.orders for each in seen}) > len(changes)
    bench.assert_equal()


def test_a_batch_that_was_cut_short_is_finished_for_all_tables_at_once(bench, shop, monkeypatch):
    seen, cut = [], []

    def listen(point):
        if point == "mid_write" and not cut:
            cut.append(shop.sell())
            ours = "application_name = 'cdc-assets-target' AND datname = current_database()"
            bench.kit.sql(
                f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {ours}"
            )
            eventually(lambda: len(bench.events("orders")) == 2, "the next batch is staged")
        elif point == "after_write":
            seen.append(shop.look())

    shop.sell()
    monkeypatch.setattr(crash_points, "listeners", [listen])
    with bench.following():
        eventually(lambda: seen and seen[-1].orders == 2, "both batches are written")

    assert [(each.orders, each.lacks) for each in seen] == [(1, []), (2, [])]
    for each in seen:
        shop.assert_cut(each)


def test_a_microbatch_finishes_the_batch_before_it_for_all_tables_at_once(bench, shop, monkeypatch):
    seen = []

    def listen(point):
        if point == "after_write":
            seen.append(shop.look())

    monkeypatch.setattr(crash_points, "listeners", [listen])
    for merges in (False, True):
        shop.sell()
        with MicroBatch(bench.replicator, bench.engine) as batch:
            batch.stage()
            diffs = batch.diff()
            if merges:
                batch.merge(diffs)

    assert [each[1:] for each in seen] == [([], 1, 1, 1), ([], 2, 2, 2)]


def test_a_failing_table_stops_no_other_and_is_listed_until_it_rejoins(bench, shop):
    lines = bench.table("lines").location
    bench.kit.on(lines, "ALTER TABLE {} ADD CONSTRAINT theirs CHECK (n < 1)")
    for n in (1, 2):
        shop.sell()
        bench.sync(fails=True)
        seen = shop.look()
        assert seen[1:] == ([f"{bench.schema}.lines"], n, 0, n)
        shop.assert_cut(seen)
    errors = {table.table: table.error.code for table in bench.status().tables if table.error}
    assert errors == {"lines": "target_constraint"}

    bench.kit.on(lines, "ALTER TABLE {} DROP CONSTRAINT theirs")
    bench.sync()
    assert shop.look()[1:] == ([], 2, 2, 2)
    assert bench.copies() == dict.fromkeys(TABLES, 1)


def test_a_locked_table_holds_up_no_other(bench, shop):
    with bench.following():
        with bench.kit.connect() as holder:
            holder.execute(f"BEGIN; LOCK TABLE {bench.schema}.lines IN SHARE MODE")
            shop.sell()
            eventually(lambda: shop.look().orders == 1, "the others go on")
            assert shop.look()[1:] == ([f"{bench.schema}.lines"], 1, 0, 1)
        eventually(lambda: shop.look()[1:] == ([], 1, 1, 1), "it rejoins")


def test_a_replica_that_others_have_changed_or_dropped_is_copied_again(bench, shop):
    bench.kit.on(bench.table("lines").location, "DELETE FROM {}")
    bench.kit.on(bench.table("orders").location, "DROP TABLE {}")
    shop.sell()
    bench.sync()

    bench.assert_equal()
    assert bench.copies() == {"orders": 2, "lines": 2, "latest": 1}
    assert shop.look()[1:] == ([], 1, 1, 1)
