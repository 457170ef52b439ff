"""The sensor that is always on: it serves the pause, and keeps the table list current."""

from dagster import (
    DefaultSensorStatus,
    DynamicPartitionsDefinition,
    JobDefinition,
    RunRequest,
    SensorDefinition,
    SensorEvaluationContext,
    SensorResult,
    SkipReason,
    sensor,
)

from cdc_assets.ops.outline import Outline, outlines
from cdc_assets.resources.handle import Handle
from cdc_assets.sensors.reload import reload_location
from cdc_assets.sensors.switch import Switch, keep_in_step
from cdc_assets.sensors.tick import TICK_SECONDS, decide


def capture_sensor(
    handle: Handle,
    loop: JobDefinition,
    partitions: DynamicPartitionsDefinition,
    defined: list[Outline],
) -> SensorDefinition:
    changes = f"{handle.name}_changes"

    @sensor(
        name=f"{handle.name}_capture",
        description="Leave this on. It reads the log during a pause, and adds new tables' assets.",
        job=loop,
        minimum_interval_seconds=TICK_SECONDS,
        default_status=DefaultSensorStatus.RUNNING,
    )
    def capture(context: SensorEvaluationContext) -> SensorResult:
        with handle.open() as replicator:
            cursor = keep_in_step(Switch(context, changes), replicator.store, context.cursor)
            decision: RunRequest | SkipReason = SkipReason(
                f"Not paused: {changes} starts the runs."
            )
            if replicator.store.view().replicator.paused:
                decision = decide(context.instance, handle, replicator)
            tables = outlines(replicator)
        if tables != defined:
            reload_location(context)
        wanted = {table.keys.partition for table in tables}
        present = set(context.instance.get_dynamic_partitions(str(partitions.name)))
        added, removed = sorted(wanted - present), sorted(present - wanted)
        return SensorResult(
            run_requests=[decision] if isinstance(decision, RunRequest) else [],
            skip_reason=decision if isinstance(decision, SkipReason) else None,
            dynamic_partitions_requests=[
                *([partitions.build_add_request(added)] if added else []),
                *([partitions.build_delete_request(removed)] if removed else []),
            ],
            cursor=cursor,
        )

    return capture
