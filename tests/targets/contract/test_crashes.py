"""A step lands once, whatever becomes of its writer. Without a key, a second time would show."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

from cdc_assets.model import crash_points
from tests.support.crashes import lapse, sync_until_killed
from tests.support.patience import PATIENCE_SECONDS, eventually


def begin(bench):
    bench.play(
        "CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL",
        "INSERT INTO t VALUES (1), (1), (2)",
    )
    bench.sync()


def held(bench):
    return sorted(row["n"] for row in bench.rows("t"))


def assert_exact(bench, *, copies, operations):
    bench.assert_equal()
    assert bench.copies() == {"t": copies}
    if bench.kit.is_log and operations:
        changes = bench.kit.changes(bench.table("t").location)
        assert "".join(operation for operation, _, _ in changes) == operations


@contextmanager
def frozen_writer(bench):
    """It has checked its lease and then lost it. When the block ends, it makes its write."""
    frozen, thawed, first = [], threading.Event(), threading.Lock()

    def freeze_once(point):
        if point == "before_write" and first.acquire(blocking=False):
            frozen.append(threading.current_thread())
            thawed.wait(PATIENCE_SECONDS)

    with patch.object(crash_points, "listeners", [freeze_once]):
        stale = bench.start(caught_up=True)
        try:
            eventually(lambda: frozen or stale.wait(0), "the writer comes to its write")
            assert frozen, (stale.error, bench.status())
            lapse(bench)
            yield
            thawed.set()
            frozen[0].join(PATIENCE_SECONDS)
            assert stale.wait(PATIENCE_SECONDS)
        finally:
            thawed.set()
            stale.stop()


def test_a_repeated_step_changes_nothing(bench):
    begin(bench)
    bench.play("INSERT INTO t VALUES (3)")
    with frozen_writer(bench):
        bench.sync()
        assert held(bench) == [1, 1, 2, 3]
    assert held(bench) == [1, 1, 2, 3]

    bench.play("INSERT INTO t VALUES (4)")
    bench.sync()
    assert_exact(bench, copies=1, operations="rrrcc")


def test_a_stale_writer_undoes_nothing(bench):
    begin(bench)
    bench.play("UPDATE t SET n = 3 WHERE n = 2")
    with frozen_writer(bench):
        bench.play("UPDATE t SET n = 2 WHERE n = 3")
        bench.sync()
    assert held(bench) == [1, 1, 2]
    bench.sync()
    assert_exact(bench, copies=1, operations="rrruu")


def test_a_stale_first_copy_replaces_nothing(bench):
    bench.play("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    with frozen_writer(bench):
        bench.sync()
        bench.play("UPDATE t SET n = 3 WHERE n = 2")
        bench.sync()
        copies = bench.table("t").copies
    assert held(bench) == [1, 3]
    bench.sync()
    assert_exact(bench, copies=copies, operations=None)


def test_a_kill_in_mid_step_or_just_after_loses_and_doubles_nothing(bench):
    begin(bench)
    bench.play("BEGIN; DELETE FROM t WHERE n = 2; INSERT INTO t VALUES (1), (3); COMMIT")
    sync_until_killed(bench, "mid_write" if bench.kit.stops_mid_write else "before_write")
    assert held(bench) == [1, 1, 2]
    sync_until_killed(bench, "after_write")
    assert held(bench) == [1, 1, 1, 3]

    bench.play("INSERT INTO t VALUES (4)")
    bench.sync()
    assert_exact(bench, copies=1, operations="rrrdccc")
    assert not bench.kit.leftovers()
