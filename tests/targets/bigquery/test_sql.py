"""The emulator takes SQL that BigQuery would not, so Google's own analyzer reads ours too."""

import json
import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
from google.cloud.bigquery import Client

from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import Shape
from tests.support.targets import bigquery
from tests.support.targets.emulator import python_with
from tests.support.targets.sql_replica import SqlReplica, every_value, schema_of

pytestmark = pytest.mark.slow
FOLDER = Path(bigquery.__file__).parent


def refusals(jobs):
    command = [python_with(FOLDER / "analyzer.txt"), "-I", FOLDER / "analyze.py"]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_statement_passes_zetasql(kit):
    jobs, query = {}, Client.query

    def noted(client, sql, options, **keys):
        tables = {}
        for dataset, table in re.findall(r"`(\w+)`\.`(\w+)`", sql):
            fields = client.get_table(f"{dataset}.{table}").schema
            tables.setdefault(dataset, {})[table] = {f.name: f.field_type for f in fields}
        parameters = {each.name: each.type_ for each in options.query_parameters}
        jobs[sql] = {"sql": sql, "parameters": parameters, "tables": tables}
        return query(client, sql, options, **keys)

    with patch.object(Client, "query", noted):
        schema, rows = every_value()
        wide = SqlReplica(kit, schema, "wide")
        wide.write(rows[:2])
        wide.export(among=rows[:1])

        types = {"held": "binary", "given": "decimal(38,20)", "select": "string"}
        keyed = SqlReplica(kit, schema_of((1, 2, 3), "history", **types), "keyed")
        keyed.write([{"c1": b"a"}])
        keyed.write([{"c1": b"a", "_delete": True}, {"c1": b"b"}], "by_group")
        keyed.export(among=[{"c1": b"b"}])
        keyed.schema = schema_of((1,), "history", given="binary")
        keyed.write([], kind="reshape")

    [script] = (job for sql, job in jobs.items() if "IF @@" in sql and "TO_JSON_STRING" in sql)
    wrong = script | {"sql": script["sql"].replace("PARSE_JSON", "")}
    *ours, control = refusals([*jobs.values(), wrong])
    assert ours == [None] * len(jobs)
    assert "JSON" in control


def test_no_table_takes_a_second_load_or_a_change_outside_dml(kit):
    """BigQuery allows a table 1,500 of those a day."""
    replica = SqlReplica(kit, schema_of(id="int"))
    replica.write([(0,)])
    requests, call = [], Client._call_api

    def noted(client, *arguments, **keys):
        requests.append(keys.get("method"))
        return call(client, *arguments, **keys)

    load = Client.load_table_from_file
    with (
        patch.object(Client, "load_table_from_file", autospec=True, side_effect=load) as loads,
        patch.object(Client, "_call_api", noted),
    ):
        for id_ in range(3):
            replica.write([(id_,), (id_ + 10,)], "by_key")

    tables = Counter(each.args[2].table_id for each in loads.call_args_list)
    assert list(tables.values()) == [1, 1, 1]
    assert set(requests) == {"GET", "POST", "DELETE"}
    assert not kit.leftovers()


def test_a_time_partitions_and_the_key_clusters(kit):
    schema = schema_of(id="int", x="double", day="date")
    replica = SqlReplica(kit, replace(schema, shape=Shape(partition_by=(3,))))
    replica.write([(1, 0.5, 1)])
    table = kit.table(replica.location)
    assert (table.time_partitioning.field, table.time_partitioning.type_) == ("day", "MONTH")
    assert table.clustering_fields == ["id"]

    replica.schema = replace(schema, shape=Shape(cluster_by=(2, 3)))
    replica.write([(1, 0.5, 1)], kind="reshape")
    table = kit.table(replica.location)
    assert (table.time_partitioning, table.clustering_fields) == (None, ["day"])
    replica.assert_holds([(1, 0.5, 1)])


def test_a_dataset_whose_partitions_expire_gets_no_replica(kit):
    dataset = kit.client.create_dataset(f"{kit.prefix}a")
    dataset.default_partition_expiration_ms = 86_400_000
    kit.client.update_dataset(dataset, ["default_partition_expiration_ms"])

    with pytest.raises(CdcError, match="default_partition_expiration_days = NULL"):
        SqlReplica(kit, schema_of(id="int")).write([(1,)])
    assert not kit.tables()
