"""Definitions, jobs and sensors, in this process, against real databases."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import asdict

import dagster as dg
import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    SensorInstigatorData,
)
from dagster._core.test_utils import create_run_for_test
from dagster_pyspark import LazyPySparkResource, PySparkResource

from cdc_assets import build_definitions
from cdc_assets.ops.keys import Keys
from cdc_assets.replicator.microbatch import MicroBatch
from cdc_assets.replicator.project import Project
from cdc_assets.replicator.run import Run, Until
from cdc_assets.replicator.status import status
from cdc_assets.sensors import runs, tick
from cdc_assets.state import tables as state_tables
from cdc_assets.state.lease import Lease
from tests.support.judge import assert_replica_equal
from tests.support.sources import database_at

ORDERS = Keys("shop", "public", "orders")
QUICK = {"ops": {"replicate": {"config": {"idle_seconds": 0.5}}}}
TAGS = {"cdc_assets/replicator": "shop"}


def write_config(folder, url, *names):
    replicators = {
        name: {"source": {"url": url}, "target": {"url": f"./lake/{name}"}} for name in names
    }
    folder.mkdir(exist_ok=True)
    (folder / "cdc.yaml").write_text(json.dumps({"replicators": replicators}))
    return folder / "cdc.yaml"


class Shop:
    """A replicator as Dagster's daemon and a user would drive it."""

    def __init__(self, folder, url, instance, engine):
        self.url, self.instance, self.engine = url, instance, engine
        self.config = write_config(folder, url, "shop")
        self.replicator = Project.load(self.config).replicator("shop")
        self.store = self.replicator.store
        self.cursors = {}

    def sql(self, statements):
        database_at(self.url).sql(statements)

    def stage(self):
        """Learn the tables without Spark."""
        paused = self.store.view().replicator.paused
        self.store.set_paused(True)
        with MicroBatch(self.replicator, self.engine) as batch:
            batch.stage()
        self.store.set_paused(paused)

    def run(self, job="shop_replicate", spark=None):
        definition = build_definitions(self.config, spark=spark).resolve_job_def(job)
        config = QUICK if job == "shop_replicate" else None
        return definition.execute_in_process(config, self.instance, raise_on_error=False)

    def materialize(self, *keys, **options):
        job = build_definitions(self.config).resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            instance=self.instance, asset_selection=list(keys), raise_on_error=False, **options
        )

    def tick(self, name):
        definitions = build_definitions(self.config)
        with dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=definitions
        ) as context:
            result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        for request in result.dynamic_partitions_requests or []:
            if isinstance(request, dg.AddDynamicPartitionsRequest):
                self.instance.add_dynamic_partitions("shop_tables", request.partition_keys)
            else:
                for key in request.partition_keys:
                    self.instance.delete_dynamic_partition("shop_tables", key)
        return result

    def switch(self, name, on=None):
        location = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "__repository__")
        origin = RemoteInstigatorOrigin(location, name)
        state = self.instance.get_instigator_state(origin.get_id(), origin.get_selector().get_id())
        if on is None:
            return state.is_running
        wanted = InstigatorStatus.RUNNING if on else InstigatorStatus.STOPPED
        store = (
            self.instance.update_instigator_state if state else self.instance.add_instigator_state
        )
        store(InstigatorState(origin, InstigatorType.SENSOR, wanted, SensorInstigatorData()))
        return on

    @property
    def paused(self):
        return self.store.view().replicator.paused

    def tables(self):
        return {table.table: table for table in status(self.replicator, ask_source=False).tables}

    def assert_equal(self, *names):
        for name in names or self.tables():
            assert_replica_equal(self.url, asdict(self.tables()[name]))


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


@pytest.fixture
def shared_spark(engine, monkeypatch):
    real = Project.engine

    def shared_unless_provided(project, *, provide=None):
        return real(project, provide=provide) if provide else nullcontext(engine)

    monkeypatch.setattr(Project, "engine", shared_unless_provided)


@pytest.fixture
def shop(tmp_path, database, instance, engine, shared_spark):
    shop = Shop(tmp_path, database, instance, engine)
    shop.sql(
        'CREATE TABLE orders (id int PRIMARY KEY, "unit price" numeric(8, 2));'
        "INSERT INTO orders SELECT n, n FROM generate_series(1, 5) n"
    )
    return shop


@pytest.fixture
def silent_source():
    """Accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server, f"postgresql://app:hunter2@127.0.0.1:{server.getsockname()[1]}/shop"


def materialized(result):
    """The metadata last reported for each asset."""
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {e.asset_key: {name: v.value for name, v in e.metadata.items()} for e in events}


def failure(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.error.message


def add_run(instance, state):
    return create_run_for_test(instance, job_name="shop_replicate", status=state, tags=TAGS)


def test_odd_names_give_valid_distinct_and_stable_keys():
    names = ["orders", "Orders", "a b", "a_b", "a.b", "a/b", "é", "e", "表", "桌", "a\n", "..."]
    names += ["a", "a_", "_b", "b", "a__b", "b__c", "c", Keys("s", "x", "a b").replica.path[-1]]
    keys = [Keys("shop", schema, table) for schema in names for table in names]
    assert len({key.replica.to_python_identifier() for key in keys}) == len(keys)
    assert len({key.partition for key in keys}) == len(keys)
    assert all(key.replica.to_python_identifier().isascii() for key in keys)
    assert all(key.replica.to_python_identifier().isidentifier() for key in keys)
    assert ORDERS.replica.to_user_string() == "shop/replica/public/orders"
    assert Keys("shop", "public", "a b").partition == "public.a_b_xc8687a08"


def test_definitions_load_before_the_first_sync_and_beside_the_users_own(tmp_path, silent_source):
    server, url = silent_source

    @dg.asset
    def mine(): ...

    theirs = dg.Definitions([mine], resources={"io_manager": dg.FilesystemIOManager()})
    merged = dg.Definitions.merge(
        build_definitions(write_config(tmp_path / "one", url, "shop", "crm")),
        build_definitions(write_config(tmp_path / "two", "${NOT_SET_HERE}", "erp")),
        theirs,
    )
    dg.Definitions.validate_loadable(merged)
    for name in ("shop", "crm", "erp"):
        batch = merged.resolve_job_def(f"{name}_microbatch")
        assert [node.name for node in batch.nodes_in_topological_order] == [
            "stage",
            "diff",
            "merge",
        ]
        assert merged.resolve_job_def(f"{name}_replicate").executor_def.name == "in_process"
        assert merged.resolve_assets_def([name, "resnapshot"])
        for sensor in ("changes", "capture"):
            default = merged.resolve_sensor_def(f"{name}_{sensor}").default_status
            assert default == dg.DefaultSensorStatus.RUNNING
    assert merged.resources["io_manager"] is theirs.resources["io_manager"]
    assert not (tmp_path / "one" / ".cdc").exists()
    with pytest.raises(BlockingIOError):
        server.accept()


def test_loading_needs_neither_pyspark_nor_the_source_and_shows_no_secret(shop, silent_source):
    server, url = silent_source
    shop.sql(
        'CREATE TABLE "Orders" (id int PRIMARY KEY); CREATE TABLE "a/b é" (id int PRIMARY KEY)'
    )
    shop.stage()
    write_config(shop.config.parent, url, "shop")
    program = """
import sys
from dagster import serialize_value
from dagster._core.remote_representation.external_data import RepositorySnap
from cdc_assets.assets.location import defs
print(serialize_value(RepositorySnap.from_def(defs.get_repository_def())))
assert not {"pyspark", "py4j"} & set(sys.modules)
"""
    environment = os.environ | {"CDC_CONFIG": str(shop.config)}
    shown = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert "shop__replica__public__Orders" in shown
    assert "hunter2" not in shown
    with pytest.raises(BlockingIOError):
        server.accept()


def test_assets_have_lineage_and_follow_the_table_list(shop):
    shop.stage()
    shop.tick("shop_capture")
    specs = {spec.key: spec for spec in build_definitions(shop.config).resolve_all_asset_specs()}
    replica = specs[ORDERS.replica]
    assert [dep.asset_key for dep in replica.deps] == [ORDERS.snapshot]
    assert [dep.asset_key for dep in specs[ORDERS.snapshot].deps] == [ORDERS.source]
    columns = {c.name: c.type for c in replica.metadata["dagster/column_schema"].columns}
    assert columns["unit_price"] == "decimal(8,2)"
    lineage = replica.metadata["dagster/column_lineage"].deps_by_column
    assert lineage["unit_price"] == [dg.TableColumnDep(ORDERS.snapshot, "unit price")]
    assert shop.instance.get_dynamic_partitions("shop_tables") == ["public.orders"]

    shop.sql("CREATE TABLE refunds (id int PRIMARY KEY); DROP TABLE orders")
    shop.stage()
    shop.tick("shop_capture")
    keys = {spec.key for spec in build_definitions(shop.config).resolve_all_asset_specs()}
    assert Keys("shop", "public", "refunds").replica in keys
    assert ORDERS.replica not in keys
    assert shop.instance.get_dynamic_partitions("shop_tables") == ["public.refunds"]


def test_the_loop_reports_each_real_change_and_nothing_else(shop):
    assert shop.tick("shop_changes").run_requests
    first = materialized(shop.run())
    assert first[ORDERS.snapshot]["dagster/row_count"] == 5
    assert not materialized(shop.run())

    shop.sql("UPDATE orders SET id = 9 WHERE id = 1; DELETE FROM orders WHERE id = 2")
    assert shop.tick("shop_changes").run_requests
    second = materialized(shop.run())
    assert list(second) == [ORDERS.replica]
    reported, table = second[ORDERS.replica], shop.tables()["orders"]
    assert (reported["updates"], reported["deletes"], reported["lag_seconds"]) == (1, 1, 0)
    assert reported["delta_version"] == table.version > first[ORDERS.replica]["delta_version"]
    assert reported["sequence_number"] == table.latest_applied
    assert "/" in reported["offset"]
    shop.assert_equal()


def test_the_microbatch_job_does_one_batch_and_lets_the_lease_go(shop):
    assert shop.run("shop_microbatch").success
    shop.sql("INSERT INTO orders VALUES (6, 6); DELETE FROM orders WHERE id = 1")
    result = shop.run("shop_microbatch")
    assert [event.step_key for event in result.get_step_success_events()] == [
        "stage",
        "diff",
        "merge",
    ]
    assert materialized(result)[ORDERS.replica]["inserts"] == 1
    shop.assert_equal()

    lease = Lease.acquire(shop.store)
    assert "Another process is replicating shop" in failure(shop.run("shop_microbatch"))
    lease.release()


def test_a_users_spark_is_used_only_when_needed_and_left_running(shop, spark):
    asked = []

    class Theirs(LazyPySparkResource):
        @property
        def spark_session(self):
            asked.append(True)
            return super().spark_session

    assert shop.run(spark=Theirs(spark_config={})).success
    assert asked
    asked.clear()
    assert shop.run(spark=Theirs(spark_config={})).success
    assert not asked

    shop.sql("DELETE FROM orders WHERE id = 1")
    assert shop.run("shop_microbatch", spark=PySparkResource(spark_config={})).success
    shop.assert_equal()
    assert spark.range(3).count() == 3


def test_a_users_asset_can_use_our_spark(shop):
    @dg.asset(deps=[ORDERS.replica])
    def mine(shop_spark: LazyPySparkResource):
        return dg.MaterializeResult(metadata={"rows": shop_spark.spark_session.range(3).count()})

    merged = dg.Definitions.merge(build_definitions(shop.config), dg.Definitions([mine]))
    job = merged.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=shop.instance, asset_selection=[mine.key])
    assert materialized(result)[mine.key]["rows"] == 3


def test_a_failing_table_fails_the_run_with_its_remedy_and_stops_no_other(shop):
    shop.sql("CREATE TABLE audit (note text)")
    result = shop.run()
    assert "REPLICA IDENTITY FULL" in failure(result)
    assert ORDERS.replica in materialized(result)
    shop.assert_equal("orders")


def test_a_failing_source_fails_the_run_with_its_cause(shop, postgres):
    write_config(shop.config.parent, postgres.url("absent"), "shop")
    assert "absent" in failure(shop.run())
    assert "absent" in failure(shop.run("shop_microbatch"))


def test_materializing_catches_up_or_copies_again(shop):
    shop.sql('CREATE TABLE "a b" (id int PRIMARY KEY)')
    odd = Keys("shop", "public", "a b")

    def copies():
        return shop.tables()["orders"].copies, shop.tables()["a b"].copies

    assert shop.run().success
    shop.sql("INSERT INTO orders VALUES (6, 6)")
    assert list(materialized(shop.materialize(ORDERS.replica))) == [ORDERS.replica]
    assert copies() == (1, 1)
    shop.assert_equal()

    everything = [ORDERS.snapshot, ORDERS.replica, odd.snapshot, odd.replica]
    result = shop.materialize(*everything)
    assert result.success
    assert len(result.get_asset_materialization_events()) == 4
    assert copies() == (2, 2)

    shop.tick("shop_capture")
    resnapshot = dg.AssetKey(["shop", "resnapshot"])
    backfill = {
        "dagster/asset_partition_range_start": odd.partition,
        "dagster/asset_partition_range_end": ORDERS.partition,
    }
    assert shop.materialize(resnapshot, tags=backfill).success
    assert copies() == (3, 3)

    holder = Run(shop.replicator, shop.engine, Until()).start()
    try:
        while not status(shop.replicator, ask_source=False).running:
            time.sleep(0.05)
        result = shop.materialize(resnapshot, partition_key=ORDERS.partition)
    finally:
        holder.stop()
        holder.wait()
    assert materialized(result)[ORDERS.snapshot]["copies"] == 4
    assert copies() == (4, 3)
    shop.assert_equal()


def test_materializing_while_paused_says_so(shop):
    shop.stage()
    shop.store.set_paused(True)
    result = shop.materialize(ORDERS.snapshot)
    assert "shop is paused" in failure(result)
    assert not materialized(result)
    assert not shop.store.requests()


def test_the_switch_pauses_and_resumes_while_capture_goes_on(shop):
    assert shop.run().success
    shop.switch("shop_changes", on=False)
    shop.sql("INSERT INTO orders VALUES (6, 6)")
    assert shop.tick("shop_capture").run_requests
    assert shop.paused
    result = shop.run()
    assert result.success
    assert not materialized(result)
    assert shop.tables()["orders"].backlog == 1

    shop.switch("shop_changes", on=True)
    assert not shop.tick("shop_capture").run_requests
    assert not shop.paused
    assert shop.tick("shop_changes").run_requests
    assert shop.run().success
    shop.assert_equal()


def test_the_stored_pause_moves_the_switch(shop):
    shop.switch("shop_changes", on=True)
    shop.store.set_paused(True)
    assert not shop.tick("shop_changes").run_requests
    shop.tick("shop_capture")
    assert not shop.switch("shop_changes")

    # As when the daemon writes back the state that it read before.
    shop.switch("shop_changes", on=True)
    shop.tick("shop_capture")
    shop.tick("shop_capture")
    assert shop.paused
    assert not shop.switch("shop_changes")

    shop.store.set_paused(False)
    shop.tick("shop_capture")
    assert shop.switch("shop_changes")
    assert not shop.paused


def test_the_capture_sensor_is_switched_back_on(shop):
    shop.switch("shop_capture", on=False)
    shop.tick("shop_changes")
    assert shop.switch("shop_capture")


def test_no_run_starts_beside_an_unfinished_one_or_a_live_lease(shop):
    lease = Lease.acquire(shop.store, "sync")
    assert "is replicating" in shop.tick("shop_changes").skip_message
    lease.release()
    add_run(shop.instance, dg.DagsterRunStatus.STARTED)
    assert "under way" in shop.tick("shop_changes").skip_message


def test_failed_runs_are_tried_again_ever_more_slowly(shop, monkeypatch):
    waits = []
    for _ in range(9):
        add_run(shop.instance, dg.DagsterRunStatus.FAILURE)
        [newest] = shop.instance.get_run_records(limit=1)
        retry_at = runs.retry_at(shop.instance, runs.Handle(shop.config, "shop"))
        waits.append(retry_at - newest.create_timestamp.timestamp())
    assert waits == pytest.approx([10, 20, 40, 80, 160, 300, 300, 300, 300])
    assert "Trying again in" in shop.tick("shop_changes").skip_message
    monkeypatch.setattr(runs, "LONGEST_BACKOFF_SECONDS", 0)
    assert shop.tick("shop_changes").run_requests


@pytest.mark.parametrize("had_lease", [True, False])
def test_a_dead_run_is_failed_and_replaced(shop, monkeypatch, had_lease):
    monkeypatch.setattr(runs, "LONGEST_BACKOFF_SECONDS", 0)
    run = add_run(shop.instance, dg.DagsterRunStatus.STARTED)
    if had_lease:
        Lease.acquire(shop.store, run.run_id).release()
        with shop.store.database.write() as connection:
            connection.execute(state_tables.leases.update().values(expires_at=time.time() - 60))
    else:
        monkeypatch.setattr(runs, "_SILENT_SECONDS", -1)
    assert shop.tick("shop_changes").run_requests
    assert shop.instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.FAILURE


def test_a_tick_ends_when_the_source_never_answers(shop, silent_source, monkeypatch):
    shop.stage()
    shop.store.set_paused(True)
    write_config(shop.config.parent, silent_source[1], "shop")
    monkeypatch.setattr(tick, "_PROBE_SECONDS", 1)
    [request] = shop.tick("shop_capture").run_requests
    assert request.tags["cdc_assets/reason"] == "source_failing"


def test_mysql_is_sensed_replicated_and_tagged(
    tmp_path, mysql_database, instance, engine, shared_spark
):
    shop = Shop(tmp_path, mysql_database, instance, engine)
    shop.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    assert shop.run("shop_microbatch").success
    shop.assert_equal("orders")
    assert not shop.tick("shop_changes").run_requests

    shop.sql("DELETE FROM orders")
    assert shop.tick("shop_changes").run_requests
    key = Keys("shop", shop.tables()["orders"].schema, "orders").source
    specs = {spec.key: spec for spec in build_definitions(shop.config).resolve_all_asset_specs()}
    assert specs[key].kinds == {mysql_database.partition(":")[0]}
