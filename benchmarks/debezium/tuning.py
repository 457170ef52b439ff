"""Every setting of the peers."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.debezium.source import Source
from cdc_assets.machine.jars import delta_jars
from cdc_assets.machine.server import HOST

Settings = dict[str, str | int | Path]

CORES = os.cpu_count() or 1
TOPIC_PREFIX = "peer"
_MB = 2**20

# The parallel collector has the best throughput on few cores. The heaps are half of those in
# Kafka's scripts, and are not claimed at the start.
JAVA_OPTIONS = ("-XX:+UseParallelGC", "-Duser.timezone=UTC")
BROKER_HEAP = ("-Xms128m", "-Xmx512m")
CONNECT_HEAP = ("-Xms256m", "-Xmx1g")

LOGGING: Settings = {
    "appender.out.type": "Console",
    "appender.out.name": "out",
    "appender.out.layout.type": "PatternLayout",
    "appender.out.layout.pattern": "%d %p %c{1} %m%n",
    "rootLogger.level": "WARN",
    "rootLogger.appenderRef.out.ref": "out",
}


def broker(port: int, controller_port: int, folder: Path) -> Settings:
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{HOST}:{controller_port}",
        "log.dirs": folder / "kafka",
        # One partition keeps the commit order.
        "num.partitions": 1,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "message.max.bytes": 8 * _MB,
        "socket.send.buffer.bytes": -1,
        "socket.receive.buffer.bytes": -1,
        "num.network.threads": CORES,
        "num.io.threads": CORES,
        # Nothing is compacted, and by default this takes 128 MB.
        "log.cleaner.dedupe.buffer.size": 2 * _MB,
        # A starting broker takes clients only after a few heartbeats.
        "broker.heartbeat.interval.ms": 500,
    }


def worker(broker_port: int, port: int, folder: Path) -> Settings:
    return {
        "bootstrap.servers": f"{HOST}:{broker_port}",
        "listeners": f"http://{HOST}:{port}",
        "plugin.discovery": "service_load",
        "offset.storage.file.filename": folder / "offsets",
        "offset.flush.interval.ms": 10_000,
        "task.shutdown.graceful.timeout.ms": 30_000,
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "key.converter.schemas.enable": "false",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "value.converter.replace.null.with.default": "false",
        "reconnect.backoff.max.ms": 200,
        "producer.compression.type": "lz4",
        "producer.batch.size": _MB,
        "producer.linger.ms": 50,
        "producer.max.request.size": 8 * _MB,
        "producer.buffer.memory": 64 * _MB,
        "producer.send.buffer.bytes": -1,
        # Idempotence keeps the order with several requests in flight.
        "producer.enable.idempotence": "true",
        "producer.max.in.flight.requests.per.connection": 5,
    }


def connector(source: Source, name: str, folder: Path) -> Settings:
    common: Settings = {
        "name": name,
        "topic.prefix": TOPIC_PREFIX,
        "database.hostname": source.host,
        "database.port": source.port,
        "database.user": source.user,
        "database.password": source.password,
        "table.include.list": re.escape(f"{source.schema}.{source.table}"),
        "max.batch.size": 8192,
        "max.queue.size": 32_768,
        "poll.interval.ms": 20,
        "decimal.handling.mode": "string",
        "tombstones.on.delete": "false",
        "extended.headers.enabled": "false",
        "statistics.metrics.enabled": "false",
        # A retry would hide a failure in the route's time.
        "errors.max.retries": 0,
        # A message is the row and its operation, without the old row and the source's position.
        "transforms": "row",
        "transforms.row.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.row.delete.tombstone.handling.mode": "rewrite",
        "transforms.row.replace.null.with.default": "false",
        "transforms.row.add.fields": "op",
    }
    if source.is_mysql:
        # With no snapshot.fetch.size the driver streams the rows. With one it holds them all.
        return common | {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": 5400,
            "database.include.list": re.escape(source.database),
            "database.ssl.mode": "disabled",
            "driver.allowPublicKeyRetrieval": "true",
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": folder / "schema-history",
            "schema.history.internal.store.only.captured.tables.ddl": "true",
        }
    return common | {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.dbname": source.database,
        "plugin.name": "pgoutput",
        "slot.name": name,
        "publication.name": name,
        "publication.autocreate.mode": "filtered",
        "snapshot.fetch.size": 20_000,
    }


def kafka_reader(broker_port: int) -> Settings:
    return {
        "kafka.bootstrap.servers": f"{HOST}:{broker_port}",
        # A pattern, because the job may be up before the topic is.
        "subscribePattern": rf"{TOPIC_PREFIX}\..+",
        "startingOffsets": "earliest",
        "minPartitions": CORES,
        "kafka.max.poll.records": 10_000,
        "kafka.max.partition.fetch.bytes": 4 * _MB,
        "kafka.receive.buffer.bytes": -1,
        # A consumer's read-ahead at the topic's end holds up its next fetch for this long.
        "kafka.fetch.max.wait.ms": 20,
        "kafka.reconnect.backoff.max.ms": 200,
    }


def jdbc_reader(source: Source) -> Settings:
    common: Settings = {"user": source.user, "password": source.password, "numPartitions": CORES}
    if source.is_mysql:
        return common | {
            "driver": "com.mysql.cj.jdbc.Driver",
            # The driver's sign for streaming the rows.
            "fetchsize": -(2**31),
            "sslMode": "DISABLED",
            "allowPublicKeyRetrieval": "true",
            "connectionTimeZone": "UTC",
            "forceConnectionTimeZoneToSession": "true",
            "tinyInt1isBit": "false",
        }
    # A threshold of -1 asks for binary values from the first query on.
    return common | {"driver": "org.postgresql.Driver", "fetchsize": 10_000, "prepareThreshold": -1}


def spark(jars: Sequence[Path], folder: Path) -> Settings:
    return {
        "spark.master": f"local[{CORES}]",
        "spark.driver.memory": "2g",
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, [*delta_jars(), *jars])),
        "spark.driver.extraJavaOptions": " ".join(JAVA_OPTIONS),
        "spark.local.dir": folder / "scratch",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.ui.retainedJobs": 50,
        "spark.ui.retainedStages": 50,
        "spark.sql.ui.retainedExecutions": 10,
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.shuffle.partitions": CORES,
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": 2000,
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": 1_000_000,
        # At the default of 10 ms, asking an idle broker takes time from the connector.
        "spark.sql.streaming.pollingDelay": "50ms",
        "spark.databricks.delta.snapshotPartitions": 1,
        # The job has checkpointed the source of each MERGE.
        "spark.databricks.delta.merge.materializeSource": "none",
        "spark.databricks.delta.properties.defaults.enableDeletionVectors": "true",
    }
