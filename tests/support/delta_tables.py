"""A replica of one column, written step by step, in this process or in one with its own Spark."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from cdc_assets.machine.stores import Stores
from cdc_assets.model.config import SparkConfig
from cdc_assets.model.schema import Column, Schema
from cdc_assets.model.target import Diff, Replica, Step
from cdc_assets.spark.engine import Engine
from cdc_assets.spark.failures import explain
from cdc_assets.targets.delta.target import DeltaTarget

SCHEMA = Schema((Column(1, "id", "bigint", "bigint"),), (1,))

_engines = []


def target_at(url, spark_config=None, **keys):
    target = DeltaTarget(DeltaTarget.config_model(url=str(url), **keys))
    target.use_stores(Stores.of(spark_config or {}))
    return target


def replica_of(target, name, schema=SCHEMA):
    return Replica(target.locate("public", name, "1", ()), f"writer of {name}", schema)


def step(number):
    return Step(number, "merge", 0, 0, 1)


def ids(spark, method, start, end, delete="false"):
    rows = spark.range(start, end, numPartitions=1)
    return Diff(rows.selectExpr("id AS c1", "id AS _sequence_num", f"{delete} AS _delete"), method)


def write(spark, target, replica, number, *rows):
    return target.write(replica, ids(spark, *rows), step(number))


def held(spark, target, replica, version=None):
    if version is None:
        version = target.inspect(replica.location, replica.writer, None).version
    return sorted(row.c1 for row in target.read(spark, replica, version).collect())


def tend(spark, target, replica, oldest):
    target.compact(spark, replica)
    target.vacuum(spark, replica, oldest)


def register(spark, target, tables):
    target.register(tables, lambda: spark, running=True)


def query(spark, sql):
    return [tuple(row) for row in spark.sql(sql).collect()]


@contextmanager
def own_spark(folder, config=None, urls=()):
    """Gives `call(function, *arguments)`, a future. A JVM's jars and metastore are for life."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_start, folder, config or {}, urls)
        try:
            yield lambda function, *arguments: pool.submit(_call, function, *arguments)
        finally:
            pool.submit(_stop)


def _start(folder, config, urls):
    os.chdir(folder)
    _engines.append(Engine(SparkConfig(config=config), folder / "spark.log", urls=urls))
    _engines[0].warm()


def _call(function, *arguments):
    try:
        return function(_engines[0].session(), *arguments)
    except Exception as error:
        raise explain(error) from error


def _stop():
    _engines[0].stop()
