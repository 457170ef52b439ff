"""Starts bqemulator, in its own environment, with what it lacks of the BigQuery that we use.

What is added here follows BigQuery's documentation, and proves nothing about BigQuery.
"""

import asyncio
import os
import re
import sys
from contextvars import ContextVar
from pathlib import Path

import duckdb
import duckdb_extension_spatial
import fastapi
from bqemulator.api.routes import jobs, tables
from bqemulator.cli import main
from bqemulator.domain.errors import InvalidQueryError
from bqemulator.jobs import executor
from bqemulator.scripting.interpreter import ScriptInterpreter
from bqemulator.storage import type_map
from bqemulator.storage.sql_identifiers import quoted_table_ref
from bqemulator.versioning.snapshots import SnapshotManager

context, row_count = ContextVar("context"), ContextVar("row_count")
one_at_a_time = asyncio.Lock()


def around(owner, name):
    """The function is given the one that it replaces."""

    def replace(function):
        original = getattr(owner, name)
        if asyncio.iscoroutinefunction(function):

            async def replacement(*arguments, **keys):
                return await function(original, *arguments, **keys)
        else:

            def replacement(*arguments, **keys):
                return function(original, *arguments, **keys)

        setattr(owner, name, replacement)

    return replace


async def serially(app, scope, receive, send, serve=fastapi.FastAPI.__call__):
    """All requests share one connection, on which a transaction has no isolation."""
    if scope["type"] != "http":
        return await serve(app, scope, receive, send)
    context.set(app.state.context)
    async with one_at_a_time:
        listing = re.fullmatch(r"(.*/projects/([^/]+)/datasets/([^/]+))/tables", scope["path"])
        if listing and not app.state.context.catalog.get_dataset(listing[2], listing[3]):
            # It would list no tables. Asked for the dataset, it says that there is none.
            scope |= {"method": "GET", "path": listing[1]}
        return await serve(app, scope, receive, send)


@around(tables, "_parse_schema_fields")
def with_digits(parse, given):
    def digits(raw):
        return {key: int(raw[key]) for key in ("precision", "scale") if key in raw}

    pairs = zip(parse(given), given, strict=True)
    return tuple(field.model_copy(update=digits(raw)) for field, raw in pairs)


@around(tables, "_field_to_rest")
def shows_digits(show, field):
    digits = {"precision": str(field.precision), "scale": str(field.scale)}
    return show(field) | (digits if field.precision else {})


@around(tables, "bq_schema_to_duckdb_columns")
def exact_decimals(_, fields):
    """It would give NUMERIC a scale of 9, and BIGNUMERIC more digits than DuckDB has."""
    return [
        (field["name"], "DECIMAL({precision},{scale})".format(**field))
        if "precision" in field
        else type_map.bq_schema_to_duckdb_columns([field])[0]
        for field in fields
    ]


@around(tables, "_rest_to_table_meta")
def adds_columns(convert, project, dataset, body, clock, existing=None):
    """It would note a new column, and not make it."""
    table = convert(project, dataset, body, clock, existing)
    if existing:
        had = existing.schema_.fields
        if table.schema_.fields[: len(had)] != had:
            raise InvalidQueryError("Provided Schema does not match Table")
        added = map(tables._field_to_rest, table.schema_.fields[len(had) :])
        for name, kind in tables.bq_schema_to_duckdb_columns(list(added)):
            place = quoted_table_ref(project, dataset, table.table_id)
            context.get().engine.execute(f'ALTER TABLE {place} ADD COLUMN "{name}" {kind}')
    return table


@around(SnapshotManager, "record_change")
def keeps_no_history(*_):
    """It would copy the table at each change."""


@around(executor, "_copy_table_into_destination")
async def takes_the_schema(copy, **job):
    """WRITE_TRUNCATE would keep the destination's columns."""
    catalog, place = job["ctx"].catalog, (job["dst_proj"], job["dst_ds"], job["dst_table_id"])
    old = catalog.get_table(*place)
    if old and job["write_disposition"] == "WRITE_TRUNCATE":
        new = catalog.get_table(job["src_proj"], job["src_ds"], job["src_table_id"])
        if (old.time_partitioning, old.clustering) != (new.time_partitioning, new.clustering):
            raise InvalidQueryError("Incompatible table partitioning specification")
        job["ctx"].engine.execute(f"DROP TABLE {quoted_table_ref(*place)}")
        catalog.delete_table(*place)
    await copy(**job)


@around(jobs, "execute_query_job")
async def binds_and_prints_nulls(execute, project, job_id, sql, parameters, *arguments, **keys):
    def literal(found):
        [given] = (each for each in parameters if each["name"] == found[1])
        value = given["parameterValue"]["value"]
        return repr(value) if given["parameterType"]["type"] == "STRING" else str(value)

    if parameters and sql.startswith("BEGIN TRANSACTION"):
        sql, parameters = re.sub(r"(?<!@)@(\w+)", literal, sql), None
    # Its own gives NULL for NULL.
    sql = re.sub(r"TO_JSON_STRING\([^()]*\)", r"COALESCE(\g<0>, 'null')", sql)
    return await execute(project, job_id, sql, parameters, *arguments, **keys)


@around(ScriptInterpreter, "_run_query")
async def counts_rows(run, interpreter, sql):
    result = await run(interpreter, re.sub(r"@ ?@ ?row_count", str(row_count.get("NULL")), sql))
    if sql.startswith(("UPDATE", "INSERT", "DELETE")):
        row_count.set(result[0][0].as_py())
    return result


def install_spatial():
    """From its wheel, or the emulator would download it."""
    [file] = Path(duckdb_extension_spatial.__file__).parent.rglob("spatial.duckdb_extension")
    duckdb.install_extension(str(file))


install_spatial()
fastapi.FastAPI.__call__ = serially
os.environ["BQEMU_ENABLE_FORMAT_EXTENSIONS"] = "false"
host, port = sys.argv[1:]
where = ["--rest-host", host, "--rest-port", port, "--grpc-host", host, "--grpc-port", "0"]
main(["start", *where, "--ephemeral", "--log-level", "warning"])
