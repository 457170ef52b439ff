"""Each table's assets: source, snapshot, and a replica for each target."""

from collections.abc import Iterator, Sequence
from typing import Any

from dagster import (
    AssetExecutionContext,
    AssetObservation,
    AssetsDefinition,
    AssetSpec,
    MaterializeResult,
    multi_asset,
)

from cdc_assets.ops.catch_up import catch_up
from cdc_assets.ops.outline import Outline
from cdc_assets.ops.reports import Event, Reporter, reports, with_retained_log
from cdc_assets.resources.handle import Handle


def table_assets(handle: Handle, tables: Sequence[Outline]) -> list[AssetSpec | AssetsDefinition]:
    if not tables:
        return []
    once = {table.keys.source: table for table in tables}.values()

    # One op for all tables, since they share one log, one lease and one Spark.
    @multi_asset(
        name=f"{handle.name}_tables",
        specs=[*map(_snapshot, once), *map(_replica, tables)],
        can_subset=True,
        required_resource_keys={handle.spark_key},
    )
    def materialize(
        context: AssetExecutionContext,
    ) -> Iterator[MaterializeResult[Any] | Event]:
        chosen = context.selected_asset_keys
        copy = {table.keys for table in tables if table.keys.snapshot in chosen}
        wanted = copy | {table.keys for table in tables if table.keys.replica in chosen}
        with handle.open() as replicator:
            outcome = catch_up(context.op_execution_context, handle, replicator, wanted, copy)
            done = {key for keys in outcome.done for key in (keys.snapshot, keys.replica)} & chosen
            for report in reports(with_retained_log(replicator, outcome.now)):
                if report.key in done:
                    yield MaterializeResult(asset_key=report.key, metadata=report.metadata)
            for event in Reporter(replicator, context.op_execution_context).news():
                if event.asset_key not in chosen or isinstance(event, AssetObservation):
                    yield event
            outcome.raise_failures()

    return [*map(_source, once), materialize]


def _source(table: Outline) -> AssetSpec:
    return AssetSpec(
        table.keys.source,
        description=f"{_name(table)} in the source database.",
        group_name=table.keys.replicator,
        kinds={table.source_kind},
        metadata=table.source_metadata(),
    )


def _snapshot(table: Outline) -> AssetSpec:
    return AssetSpec(
        table.keys.snapshot,
        deps=[table.keys.source],
        description=f"The last full copy of {_name(table)}. Materialize it to copy again.",
        group_name=table.keys.replicator,
        kinds={"spark"},
        metadata=table.snapshot_metadata(),
        skippable=True,
    )


def _replica(table: Outline) -> AssetSpec:
    return AssetSpec(
        table.keys.replica,
        deps=[table.keys.snapshot],
        description=f"{_name(table)}, kept current from the log. Materialize it to catch up.",
        group_name=table.keys.replicator,
        kinds={"spark", table.target_kind},
        metadata=table.replica_metadata(),
        skippable=True,
    )


def _name(table: Outline) -> str:
    return f"`{table.keys.schema}.{table.keys.table}`"
