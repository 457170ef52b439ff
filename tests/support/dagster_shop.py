"""A replicator under Dagster, in this process."""

import json
from dataclasses import asdict

import dagster as dg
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

from cdc_assets import build_definitions
from cdc_assets.ops.keys import Keys
from cdc_assets.replicator.microbatch import MicroBatch
from cdc_assets.replicator.project import Project
from cdc_assets.replicator.status import status
from tests.support.judge import assert_replica_equal
from tests.support.sources import database_at

ORDERS = Keys("shop", "public", "orders")
QUICK = {"ops": {"replicate": {"config": {"idle_seconds": 0.5}}}}
TAGS = {"cdc_assets/replicator": "shop"}


def write_config(folder, url, *names, **keys):
    replicators = {
        name: {"source": {"url": url}, "target": {"url": f"./lake/{name}"}} | keys for name in names
    }
    folder.mkdir(exist_ok=True)
    (folder / "cdc.yaml").write_text(json.dumps({"replicators": replicators}))
    return folder / "cdc.yaml"


class Shop:
    """A replicator as Dagster's daemon and a user would drive it."""

    def __init__(self, folder, url, instance, engine):
        self.url, self.instance, self.engine = url, instance, engine
        self.folder, self.cursors, self.theirs = folder, {}, dg.Definitions()
        self.configure()

    def configure(self, **keys):
        self.config = write_config(self.folder, self.url, "shop", **keys)
        self.replicator = Project.load(self.config).replicator("shop")
        self.store = self.replicator.store

    def definitions(self, spark=None):
        return dg.Definitions.merge(build_definitions(self.config, spark=spark), self.theirs)

    def sql(self, statements):
        return database_at(self.url).sql(statements)

    def stage(self):
        """Learn the tables without Spark."""
        paused = self.store.view().replicator.paused
        self.store.set_paused(True)
        with MicroBatch(self.replicator, self.engine) as batch:
            batch.stage()
        self.store.set_paused(paused)

    def run(self, job="shop_replicate", spark=None, config=None, tags=None):
        definition = self.definitions(spark).resolve_job_def(job)
        config = QUICK if job == "shop_replicate" else config
        return definition.execute_in_process(config, self.instance, raise_on_error=False, tags=tags)

    def check(self, *keys):
        """As the UI executes checks by themselves."""
        job = self.definitions().resolve_implicit_global_asset_job_def()
        subset = job.get_subset(asset_selection=set(), asset_check_selection=set(keys))
        return subset.execute_in_process(instance=self.instance, raise_on_error=False)

    def shown(self, name, keys=ORDERS):
        """The check's latest result."""
        key = dg.AssetCheckKey(keys.replica, name)
        record = self.instance.get_latest_asset_check_evaluation_record(key)
        return record.evaluation if record and record.status.value != "PLANNED" else None

    def log(self, result):
        return "\n".join(entry.user_message for entry in self.instance.all_logs(result.run_id))

    def materialize(self, *keys, **options):
        job = self.definitions().resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            instance=self.instance, asset_selection=list(keys), raise_on_error=False, **options
        )

    def tick(self, name):
        definitions = self.definitions()
        with dg.build_sensor_context(
            self.instance, self.cursors.get(name), definitions=definitions
        ) as context:
            result = definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        for request in result.dynamic_partitions_requests or []:
            if isinstance(request, dg.AddDynamicPartitionsRequest):
                self.instance.add_dynamic_partitions("shop_tables", request.partition_keys)
            else:
                for key in request.partition_keys:
                    self.instance.delete_dynamic_partition("shop_tables", key)
        return result

    def switch(self, name, on=None, started_at=None):
        location = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "__repository__")
        origin = RemoteInstigatorOrigin(location, name)
        state = self.instance.get_instigator_state(origin.get_id(), origin.get_selector().get_id())
        if on is None:
            return state.is_running
        wanted = InstigatorStatus.RUNNING if on else InstigatorStatus.STOPPED
        store = (
            self.instance.update_instigator_state if state else self.instance.add_instigator_state
        )
        data = SensorInstigatorData(last_sensor_start_timestamp=started_at)
        store(InstigatorState(origin, InstigatorType.SENSOR, wanted, data))
        return on

    @property
    def paused(self):
        return self.store.view().replicator.paused

    def tables(self):
        return {table.table: table for table in status(self.replicator, ask_source=False).tables}

    def assert_equal(self, *names):
        for name in names or self.tables():
            assert_replica_equal(self.url, asdict(self.tables()[name]))


def materialized(result):
    """The metadata last reported for each asset."""
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {e.asset_key: values(e) for e in events}


def failure(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.error.message


def values(event):
    return {name: entry.value for name, entry in event.metadata.items()}


def add_run(instance, state, job="shop_replicate", tags=TAGS):
    return create_run_for_test(instance, job_name=job, status=state, tags=tags)
