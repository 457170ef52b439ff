"""Materializations: Dagster's view of what the state store says has been written."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dagster import AssetKey, AssetMaterialization, DagsterInstance, MetadataValue

from cdc_assets.ops.keys import Keys
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.status import Status, TableStatus, status

# These tell one state of an asset from the next. A table made anew counts from the start again.
_MARKS = ("table_id", "delta_version", "copies")


@dataclass(frozen=True)
class Report:
    key: AssetKey
    metadata: dict[str, Any]

    @property
    def mark(self) -> tuple[object, ...]:
        return tuple(self.metadata.get(name) for name in _MARKS)


def reports(now: Status) -> Iterator[Report]:
    """Of every asset that holds something, in lineage order."""
    for table in now.tables:
        if table.version is None:
            continue
        keys = Keys(now.name, table.schema, table.table)
        copied = {"dagster/row_count": table.copied_rows, "copies": table.copies}
        yield Report(keys.snapshot, copied | {"table_id": table.id})
        yield Report(keys.replica, _replica_metadata(now, table))


def _replica_metadata(now: Status, table: TableStatus) -> dict[str, Any]:
    metadata = {
        "offset": now.source.position,
        "sequence_number": table.latest_applied,
        "lag_seconds": table.lag_seconds,
        "backlog": table.backlog,
        "inserts": table.metrics["dml.insert"],
        "updates": table.metrics["dml.update"],
        "deletes": table.metrics["dml.delete"],
        "rescued_values": table.rescued_values,
        "delta_version": table.version,
        "location": MetadataValue.path(table.location or ""),
        "table_id": table.id,
    }
    return metadata | ({"warnings": "\n".join(table.warnings)} if table.warnings else {})


class Reporter:
    """Reports what Dagster has not heard yet, be it the work of a killed run or of `sync`."""

    def __init__(self, replicator: Replicator, instance: DagsterInstance) -> None:
        self._replicator = replicator
        self._instance = instance
        self._told: dict[AssetKey, tuple[object, ...]] = {}

    def news(self) -> list[AssetMaterialization]:
        now = status(self._replicator, ask_source=False)
        changed = [report for report in reports(now) if self._told.get(report.key) != report.mark]
        self._recall([report.key for report in changed])
        fresh = [report for report in changed if self._told.get(report.key) != report.mark]
        self._told |= {report.key: report.mark for report in fresh}
        return [AssetMaterialization(report.key, metadata=report.metadata) for report in fresh]

    def _recall(self, keys: list[AssetKey]) -> None:
        events = self._instance.get_latest_materialization_events(keys) if keys else {}
        for key, event in events.items():
            if event and (last := event.asset_materialization):
                values = {name: entry.value for name, entry in last.metadata.items()}
                self._told[key] = Report(key, values).mark
