"""The schedules of the jobs `maintain` and `verify`."""

from dagster import (
    DefaultScheduleStatus,
    JobDefinition,
    RunRequest,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SkipReason,
)

from cdc_assets.replicator.status import views_of
from cdc_assets.resources.handle import Handle
from cdc_assets.sensors.runs import unfinished_run


def schedule_of(
    handle: Handle, job: JobDefinition, cron: str | None, *, while_paused: bool
) -> list[ScheduleDefinition]:
    if cron is None:
        return []

    def due(context: ScheduleEvaluationContext) -> RunRequest | SkipReason:
        with handle.open(connect=False) as replicator:
            record = replicator.store.view().replicator
            paused = all(view.replicator.paused for view in views_of(replicator))
        if record.source_offset is None:
            return SkipReason(f"{handle.name} has replicated nothing yet, or was deleted.")
        if paused and not while_paused:
            return SkipReason(f"{handle.name} is paused.")
        if run_id := unfinished_run(context.instance, handle, job.name):
            return SkipReason(f"Run {run_id[:8]} is under way.")
        return RunRequest()

    return [
        ScheduleDefinition(
            name=f"{job.name}_schedule",
            description="Set by `schedules` in the configuration file.",
            job=job,
            cron_schedule=cron,
            execution_timezone="UTC",
            execution_fn=due,
            default_status=DefaultScheduleStatus.RUNNING,
        )
    ]
