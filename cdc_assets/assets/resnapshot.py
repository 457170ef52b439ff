"""The asset that is partitioned by table, so that a backfill copies tables again."""

from collections.abc import Iterator
from typing import Any

from dagster import (
    AssetExecutionContext,
    AssetsDefinition,
    BackfillPolicy,
    DynamicPartitionsDefinition,
    Failure,
    MaterializeResult,
    asset,
)

from cdc_assets.ops.catch_up import catch_up
from cdc_assets.ops.outline import outlines
from cdc_assets.ops.reports import Event, Reporter
from cdc_assets.resources.handle import Handle


def resnapshot_asset(handle: Handle, partitions: DynamicPartitionsDefinition) -> AssetsDefinition:
    @asset(
        key=[handle.name, "resnapshot"],
        description="Materialize or backfill a partition to copy that table again.",
        partitions_def=partitions,
        backfill_policy=BackfillPolicy.single_run(),
        # In the tables' group it would make "Materialize all" ask for partitions.
        group_name=f"{handle.name}_resnapshot",
        kinds={"spark"},
        required_resource_keys={handle.spark_key},
    )
    def resnapshot(
        context: AssetExecutionContext,
    ) -> Iterator[MaterializeResult[Any] | Event]:
        with handle.open() as replicator:
            tables = [table.keys for table in outlines(replicator)]
            known = dict.fromkeys(keys.partition for keys in tables)
            if unknown := [key for key in context.partition_keys if key not in known]:
                raise Failure(
                    f"{handle.name} does not replicate {', '.join(unknown)}.\n"
                    f"Choose from: {', '.join(known)}."
                )
            asked = set(context.partition_keys)
            copy = {keys for keys in tables if keys.partition in asked}
            outcome = catch_up(context.op_execution_context, handle, replicator, copy, copy)
            yield from Reporter(replicator, context.op_execution_context).news()
            outcome.raise_failures()
        rows = sum({table.id: table.copied_rows for table in outcome.done.values()}.values())
        yield MaterializeResult(metadata={"tables": len(asked), "rows": rows})

    return resnapshot
