"""Several targets under Dagster."""

from dataclasses import asdict

import dagster as dg
import pytest

from cdc_assets.ops.keys import Keys
from cdc_assets.replicator.errands import set_paused
from cdc_assets.replicator.status import status
from tests.support.dagster_shop import ORDERS, failure, materialized
from tests.support.judge import assert_replica_equal

pytest_plugins = ["tests.support.dagster_fixtures"]

ONE, TWO = (Keys("shop", "public", "orders", target) for target in ("one", "two"))


@pytest.fixture
def shop(shop):
    shop.configure(target=None, targets={"one": {"url": "one"}, "two": {"url": "two"}})
    return shop


def tables(shop):
    return status(shop.replicator, ask_source=False).tables


def assert_both_equal(shop):
    for table in tables(shop):
        assert_replica_equal(shop.url, asdict(table))


@pytest.mark.slow
def test_each_target_has_its_own_asset_checks_and_materializations(shop, eager):
    shop.stage()
    graph = shop.definitions().get_repository_def().asset_graph
    assert TWO.replica == dg.AssetKey(["shop", "two", "public", "orders"])
    assert graph.get(ORDERS.snapshot).child_keys == {ONE.replica, TWO.replica}
    assert {key.asset_key for key in graph.asset_check_keys} == {ONE.replica, TWO.replica}
    assert len(shop.tick("shop_capture").asset_events) == 4
    assert shop.instance.get_dynamic_partitions("shop_tables") == ["public.orders"]

    assert set(materialized(shop.run())) == {ORDERS.snapshot, ONE.replica, TWO.replica}
    set_paused(shop.replicator, ["one"], True)
    shop.switch("shop_changes", on=True)
    shop.tick("shop_capture")
    assert shop.switch("shop_changes")
    shop.sql("DELETE FROM orders WHERE id = 1")
    assert shop.tick("shop_changes").run_requests
    [(key, metadata)] = materialized(shop.run()).items()
    assert (key, metadata["location"]) == (TWO.replica, tables(shop)[1].location)
    assert "resume shop --target one" in failure(shop.materialize(ONE.replica))


@pytest.mark.slow
def test_jobs_and_assets_serve_every_target_that_is_not_paused(shop):
    shop.stage()
    assert set(materialized(shop.materialize(ORDERS.snapshot, ONE.replica, TWO.replica))) == {
        ORDERS.snapshot,
        ONE.replica,
        TWO.replica,
    }
    for paused, written in ((ONE, TWO), (TWO, ONE)):
        shop.sql('UPDATE orders SET "unit price" = "unit price" + 1')
        set_paused(shop.replicator, [paused.target], True)
        assert set(materialized(shop.run("shop_microbatch"))) == {written.replica}
        set_paused(shop.replicator, None, False)
    checks = shop.run("shop_verify").get_asset_check_evaluations()
    assert {(c.asset_key, c.passed) for c in checks if c.check_name == "matches_source"} == {
        (ONE.replica, True),
        (TWO.replica, True),
    }
    assert shop.check(dg.AssetCheckKey(TWO.replica, "matches_source")).success
    assert shop.run("shop_maintain").success
    shop.tick("shop_capture")
    resnapshot = dg.AssetKey(["shop", "resnapshot"])
    assert shop.materialize(resnapshot, partition_key="public.orders").success
    assert [table.copies for table in tables(shop)] == [2, 2]
    assert_both_equal(shop)


@pytest.mark.slow
def test_dead_target_fails_the_run_and_its_own_asset_only(shop):
    (shop.folder / "one").write_text("no folder")
    result = shop.run()
    assert "public.orders in one: " in failure(result)
    assert set(materialized(result)) == {ORDERS.snapshot, TWO.replica}
    assert shop.materialize(TWO.replica).success
    assert not shop.materialize(ONE.replica).success


def test_asset_has_the_kind_and_the_types_of_its_target(shop):
    shop.stage()
    db = {"url": "postgresql://app:${UNSET_PASSWORD}@127.0.0.1:1/dw"}
    text = shop.config.read_text().replace('{"url": "one"}', str(db).replace("'", '"'))
    shop.config.write_text(text)
    graph = shop.definitions().get_repository_def().asset_graph
    one, two = graph.get(ONE.replica), graph.get(TWO.replica)
    assert (one.kinds, two.kinds) == ({"spark", "postgres"}, {"spark", "deltalake"})
    types = [
        asset.metadata["dagster/column_schema"].columns[1].type.lower().replace(" ", "")
        for asset in (one, two)
    ]
    assert types == ["numeric(8,2)", "decimal(8,2)"]
