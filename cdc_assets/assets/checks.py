"""Each replica's checks."""

from collections.abc import Iterator, Sequence

from dagster import (
    AssetCheckEvaluation,
    AssetCheckExecutionContext,
    AssetCheckResult,
    AssetChecksDefinition,
    AssetCheckSpec,
    multi_asset_check,
)

from cdc_assets.ops.findings import (
    LAG_SLO,
    MATCHES_SOURCE,
    NO_RESCUED_VALUES,
    replica_key,
    stored_findings,
    with_samples,
)
from cdc_assets.ops.outline import Outline
from cdc_assets.ops.reports import Event, Reporter
from cdc_assets.ops.verify import verified
from cdc_assets.replicator.status import status
from cdc_assets.resources.handle import Handle

_DESCRIPTIONS = {
    LAG_SLO: "Lag stays within `slo`. Time when nothing ran counts too.",
    MATCHES_SOURCE: "The replica equals its source. Executing this check reads the whole table; "
    "materializing the replica only repeats the last verdict.",
    NO_RESCUED_VALUES: "Every value fits its column, so `_rescued` is empty.",
}


def table_checks(handle: Handle, tables: Sequence[Outline]) -> list[AssetChecksDefinition]:
    if not tables:
        return []

    @multi_asset_check(
        name=f"{handle.name}_checks",
        specs=[
            AssetCheckSpec(name, asset=table.keys.replica, description=description)
            for table in tables
            for name, description in _DESCRIPTIONS.items()
        ],
        can_subset=True,
        required_resource_keys={handle.spark_key},
    )
    def checks(context: AssetCheckExecutionContext) -> Iterator[AssetCheckResult | Event]:
        chosen, op_context = context.selected_asset_check_keys, context.op_execution_context
        # Dagster adds an asset's checks to its materialization, which is no request to verify.
        unasked = context.job_def.asset_layer.executable_asset_keys
        asked = {k for k in chosen if k.name == MATCHES_SOURCE and k.asset_key not in unasked}
        with handle.open() as replicator:
            now = status(replicator, ask_source=any(key.name == LAG_SLO for key in chosen))
            for finding in stored_findings(now, replicator):
                if (key := finding.asset_check_key) in chosen and key not in asked:
                    yield _result(with_samples(context.instance, finding))
            assets = {key.asset_key for key in asked}
            if due := [table for table in now.tables if replica_key(now, table) in assets]:
                ids, targets = {table.id for table in due}, {table.target for table in due}
                findings = verified(op_context, handle, replicator, tables=ids, targets=targets)
                yield from Reporter(replicator, op_context).news()
                yield from (_result(f) for f in findings if f.asset_check_key in asked)

    return [checks]


def _result(finding: AssetCheckEvaluation) -> AssetCheckResult:
    return AssetCheckResult(
        asset_key=finding.asset_key,
        check_name=finding.check_name,
        passed=finding.passed,
        metadata=finding.metadata,
        severity=finding.severity,
        description=finding.description,
    )
