"""The checks of a replica: in runs, by themselves, and from the sensor."""

import json
from contextlib import closing
from types import SimpleNamespace

import dagster as dg
import pytest

from cdc_assets.replicator import alerts
from cdc_assets.replicator.verify import verify
from cdc_assets.sensors import lookout
from tests.support.dagster_shop import ORDERS, failure, values
from tests.support.monitored import Receiver, record_first_copy
from tests.support.patience import eventually

pytest_plugins = ["tests.support.dagster_fixtures"]

MATCHES = dg.AssetCheckKey(ORDERS.replica, "matches_source")


def evaluated(result):
    assert result.success, failure(result)
    return {found.check_name: found.passed for found in result.get_asset_check_evaluations()}


def sensed(shop):
    return {event.check_name: event.passed for event in shop.tick("shop_capture").asset_events}


def change_unseen(shop, statement):
    """The slot publishes no change that is made meanwhile, so the replica comes to differ."""
    [(name,)] = shop.sql("SELECT pubname FROM pg_publication")
    shop.sql(
        f"ALTER PUBLICATION \"{name}\" SET (publish = ''); {statement};"
        f"ALTER PUBLICATION \"{name}\" SET (publish = 'insert, update, delete, truncate')"
    )


def test_the_sensor_reports_each_check_once_and_again_when_it_changes(shop, eager):
    shop.stage()
    graph = shop.definitions().get_repository_def().asset_graph
    names = {key.name for key in graph.asset_check_keys if key.asset_key == ORDERS.replica}
    assert names == {"lag_slo", "matches_source", "no_rescued_values"}
    assert sensed(shop) == {"lag_slo": True, "no_rescued_values": True}
    assert sensed(shop) == {}
    assert evaluated(shop.check(dg.AssetCheckKey(ORDERS.replica, "lag_slo"))) == {"lag_slo": True}
    assert sensed(shop) == {}


def test_a_tick_reports_only_so_much_and_the_next_goes_on(shop, eager, monkeypatch):
    shop.stage()
    monkeypatch.setattr(lookout, "_EVENTS_PER_TICK", 1)
    assert [len(sensed(shop)) for _ in range(3)] == [1, 1, 0]


def test_lag_turns_red_and_is_alerted_while_nothing_runs(shop, eager, monkeypatch):
    monkeypatch.setattr(alerts, "ASK_SECONDS", 0)
    shop.configure(slo={"lag": "500ms", "percent": 100})
    shop.stage()
    record_first_copy(SimpleNamespace(store=shop.store, table=shop.tables().get), "orders", 60)
    with closing(Receiver()) as receiver:
        settings = json.loads(shop.config.read_text()) | {"alerts": {"webhook": receiver.url}}
        shop.config.write_text(json.dumps(settings))
        eventually(lambda: sensed(shop).get("lag_slo"), "the check passes")

        shop.sql("DELETE FROM orders WHERE id = 1")
        eventually(lambda: sensed(shop) == {"lag_slo": False}, "the check fails")
        assert shop.tables()["orders"].backlog == 0
        assert values(shop.shown("lag_slo"))["lag_seconds"] > 0.5
        assert sensed(shop) == {}
        assert ("lag", "raised") in [told[:2] for told in receiver.told]


@pytest.mark.slow
def test_materializing_runs_the_cheap_checks_and_verifies_nothing(shop):
    shop.sql("INSERT INTO orders VALUES (6, 'NaN')")
    shop.stage()
    result = shop.materialize(ORDERS.replica)
    assert evaluated(result) == {"lag_slo": True, "no_rescued_values": False}
    assert not shop.store.verdicts()


@pytest.mark.slow
def test_a_difference_is_found_shown_and_repaired_and_fails_no_other_run(shop, eager, monkeypatch):
    assert evaluated(shop.run()) == {"lag_slo": True, "no_rescued_values": True}
    verify(shop.replicator, shop.engine)
    assert sensed(shop) == {"matches_source": True}

    change_unseen(shop, "DELETE FROM orders WHERE id = 2")
    assert evaluated(shop.check(MATCHES)) == {"matches_source": False}
    found = values(shop.shown("matches_source"))
    assert (found["missing"], found["extra"], found["different"]) == (0, 1, 0)
    assert found["samples"] == [{"kind": "extra", "key": {"id": "2"}}]
    assert sensed(shop) == {}

    verdicts = shop.store.verdicts()
    shop.sql("INSERT INTO orders VALUES (7, 7)")
    assert shop.run().success
    monkeypatch.setattr(lookout, "_REPEAT_SECONDS", 0)
    assert sensed(shop) == {"matches_source": False}
    assert sensed(shop) == {}
    assert evaluated(shop.materialize(ORDERS.replica))["matches_source"] is False
    assert values(shop.shown("matches_source")) == found
    assert shop.store.verdicts() == verdicts

    result = shop.run("shop_verify", config={"ops": {"verify": {"config": {"repair": True}}}})
    assert evaluated(result)["matches_source"]
    assert values(shop.shown("matches_source"))["before_repair"]["extra"] == 1
    shop.assert_equal()
    assert sensed(shop) == {}
