"""What Dagster's own record of runs says about starting another."""

import time
from dataclasses import replace

from dagster import DagsterInstance, DagsterRun, DagsterRunStatus, RunRecord, RunsFilter

from cdc_assets.resources.handle import Handle
from cdc_assets.state.lease import is_live
from cdc_assets.state.records import Holder

LONGEST_BACKOFF_SECONDS = 300.0

_FIRST_BACKOFF_SECONDS = 10.0
_LAPSE_SECONDS = 10.0
# A run has no lease while its process, and perhaps the user's Spark, is starting or ending.
_SILENT_SECONDS = 180.0
_UNFINISHED = [
    DagsterRunStatus.QUEUED,
    DagsterRunStatus.NOT_STARTED,
    DagsterRunStatus.STARTING,
    DagsterRunStatus.STARTED,
    DagsterRunStatus.CANCELING,
]


def living_run(instance: DagsterInstance, handle: Handle, holder: Holder | None) -> str | None:
    """The id of an unfinished run that replicates.

    Dead runs of all our jobs are ended here, as Dagster would never notice them.
    """
    beside = {handle.job("verify"), handle.job("maintain")}
    if holder and holder.label and _has_lapsed(holder):
        run = instance.get_run_by_id(holder.label)
        if run and not run.is_finished:
            _end(instance, run, "Its process has died or hangs: its lease has lapsed.")
    living = None
    for record in instance.get_run_records(RunsFilter(tags=handle.tags, statuses=_UNFINISHED)):
        run = record.dagster_run
        holds = holder is not None and holder.label == run.run_id and holder.expires_at > 0
        waits = run.status == DagsterRunStatus.QUEUED
        if not (holds or waits or time.time() < _last_heard(instance, record) + _SILENT_SECONDS):
            _end(instance, run, "Its process is gone: it holds no lease, and has fallen silent.")
        elif run.job_name not in beside:
            living = run.run_id
    return living


def unfinished_run(instance: DagsterInstance, handle: Handle, job_name: str) -> str | None:
    ours = RunsFilter(job_name=job_name, tags=handle.tags, statuses=_UNFINISHED)
    return next(iter(instance.get_run_ids(ours, limit=1)), None)


def retry_at(instance: DagsterInstance, handle: Handle) -> float | None:
    """When to try again, if the last run failed.

    It counts from that run's start, so a long run that failed for one table delays no other.
    """
    ours = RunsFilter(job_name=handle.job("replicate"), tags=handle.tags)
    records = instance.get_run_records(ours, limit=8)
    failed = [record.dagster_run.status == DagsterRunStatus.FAILURE for record in records]
    if not (failures := [*failed, False].index(False)):
        return None
    wait = min(_FIRST_BACKOFF_SECONDS * 2.0 ** (failures - 1), LONGEST_BACKOFF_SECONDS)
    return (records[0].start_time or records[0].create_timestamp.timestamp()) + wait


def _has_lapsed(holder: Holder) -> bool:
    released = holder.expires_at == 0
    return not (released or is_live(replace(holder, expires_at=holder.expires_at + _LAPSE_SECONDS)))


def _last_heard(instance: DagsterInstance, record: RunRecord) -> float:
    last = instance.get_records_for_run(record.dagster_run.run_id, limit=1, ascending=False).records
    return last[0].timestamp if last else record.create_timestamp.timestamp()


def _end(instance: DagsterInstance, run: DagsterRun, cause: str) -> None:
    message = f"{cause} Nothing is lost: the next run carries on from the same state."
    if run.status == DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run, message)
    else:
        instance.report_run_failed(run, message)
