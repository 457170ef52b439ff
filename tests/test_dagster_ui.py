"""Dagster's UI in headless Chromium, over `cdc-assets up` and a real PostgreSQL."""

import json
import re

import pytest

from cdc_assets.replicator.project import Project
from tests.support.dagster_browser import chromium, page_at
from tests.support.dagster_up import ask, asset_keys, eventually, is_equal, tables, up
from tests.support.sources import database_at

REPLICA = "/assets/shop/replica/public/orders"


def flip_the_switch(page, *, to):
    page.goto("/locations/cdc_assets/sensors/shop_changes")
    row = page.get_by_role("row", name="Running")
    assert row.get_by_role("checkbox").is_checked() != to
    row.locator("label").click()


def sees(page, path, locator):
    """The page is loaded again meanwhile, as it refreshes itself only now and then."""
    from playwright.sync_api import TimeoutError

    def is_shown():
        page.goto(path)
        try:
            locator.first.wait_for(timeout=20_000)
        except TimeoutError:
            return False
        return True

    eventually(is_shown)
    return locator.first


def backfills(address):
    query = "{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}"
    return [
        found["status"] for found in ask(address, query)["partitionBackfillsOrError"]["results"]
    ]


@pytest.mark.slow
def test_an_operator_sees_lineage_and_lag_pauses_resumes_and_copies_again(tmp_path, database):
    browser, source, config = chromium(), database_at(database), tmp_path / "cdc.yaml"
    source.sql(
        "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2);"
        "CREATE TABLE refunds (id int PRIMARY KEY)"
    )
    shop = {"source": {"url": database}, "target": {"url": "./lake"}}
    shop["slo"] = {"lag": "2s", "percent": 100}
    config.write_text(json.dumps({"replicators": {"shop": shop}}))
    store = Project.load(config).replicator("shop").store

    with up(config) as (_, address), page_at(browser, address) as page:
        eventually(lambda: "shop/replica/public/orders" in asset_keys(address))
        lineage = f"{REPLICA}?view=lineage&lineageScope=upstream&lineageDepth=2"
        sees(page, lineage, page.get_by_text(re.compile("^Postgres")))
        page.get_by_text("Delta Lake").wait_for()
        assert page.get_by_text("Spark", exact=True).count() == 2
        eventually(lambda: is_equal(config, database, count=2))
        sees(page, REPLICA, page.get_by_role("row", name=re.compile(r"lag_seconds .*\d")))

        flip_the_switch(page, to=False)
        eventually(lambda: store.view().replicator.paused)
        version = tables(config)[0].version
        source.sql("INSERT INTO orders VALUES (3)")
        end = source.value("SELECT pg_current_wal_lsn()::text")
        released = (
            f"SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots "
            "WHERE database = current_database()"
        )
        eventually(lambda: source.value(released))
        sees(page, f"{REPLICA}?view=checks", page.get_by_text("Misses its goal"))
        lag = page.get_by_role("row", name="lag_seconds").filter(has_not_text="goal").first
        assert float(lag.get_by_role("cell").last.inner_text()) > 2
        assert (tables(config)[0].version, tables(config)[0].backlog) == (version, 1)

        flip_the_switch(page, to=True)
        eventually(lambda: tables(config)[0].version > version)
        assert is_equal(config, database, count=2)

        page.goto("/assets/shop/resnapshot")
        page.get_by_role("button", name="Materialize…").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("button", name="All", exact=True).click()
        dialog.get_by_role("button", name="Launch backfill").click()
        eventually(lambda: any(state.startswith("COMPLETED") for state in backfills(address)))
        assert backfills(address) == ["COMPLETED_SUCCESS"]
        assert [table.copies for table in tables(config)] == [2, 2]
        assert is_equal(config, database, count=2)
