"""All that the definitions are built from. When it changes, they are out of date."""

from dataclasses import dataclass

from dagster import (
    MetadataValue,
    TableColumn,
    TableColumnConstraints,
    TableColumnDep,
    TableColumnLineage,
    TableRecord,
    TableSchema,
)

from cdc_assets.model.config import SchedulesConfig
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, Column, Schema
from cdc_assets.ops.keys import Keys
from cdc_assets.replicator.project import Replicator

_OWN_COLUMNS = (
    TableColumn(SEQUENCE_COLUMN, "bigint", "The sequence number of the row's last change."),
    TableColumn(RESCUED_COLUMN, "map<string,string>", "Source text that did not fit its column."),
)


@dataclass(frozen=True)
class Outline:
    keys: Keys
    schema: Schema
    names: dict[int, str]
    """Each column's name in the replica."""
    source_kind: str

    def source_metadata(self) -> dict[str, object]:
        columns = [self._column(c, c.name, c.source_type) for c in self.schema.columns]
        return {"dagster/column_schema": TableSchema(columns)}

    def snapshot_metadata(self) -> dict[str, object]:
        columns = [self._column(c, c.name, c.type) for c in self.schema.columns]
        lineage = {c.name: [TableColumnDep(self.keys.source, c.name)] for c in self.schema.columns}
        return {
            "dagster/column_schema": TableSchema(columns),
            "dagster/column_lineage": TableColumnLineage(lineage),
        }

    def replica_metadata(self) -> dict[str, object]:
        named = [(self.names[column.id], column) for column in self.schema.columns]
        columns = [self._column(c, name, c.type) for name, c in named]
        lineage = {name: [TableColumnDep(self.keys.snapshot, c.name)] for name, c in named}
        headings = ("source column", "source type", "replica column", "replica type")
        rows = [(c.name, c.source_type, name, c.type) for name, c in named]
        return {
            "dagster/column_schema": TableSchema([*columns, *_OWN_COLUMNS]),
            "dagster/column_lineage": TableColumnLineage(lineage),
            # Only Dagster+ draws column lineage.
            "lineage": MetadataValue.table(
                [TableRecord(dict(zip(headings, row, strict=True))) for row in rows],
                TableSchema([TableColumn(heading) for heading in headings]),
            ),
        }

    def _column(self, column: Column, name: str, kind: str) -> TableColumn:
        constraints = TableColumnConstraints(other=["key"] if column.id in self.schema.key else [])
        return TableColumn(name, kind, constraints=constraints)


@dataclass(frozen=True)
class Plan:
    tables: list[Outline]
    schedules: SchedulesConfig


def plan(replicator: Replicator) -> Plan:
    return Plan(outlines(replicator), replicator.config.schedules)


def outlines(replicator: Replicator) -> list[Outline]:
    found = {}
    for table in replicator.store.view().selected:
        keys = Keys(replicator.name, table.schema_name, table.name)
        schema = replicator.store.schema(table.table_id, table.schema_version)
        names = replicator.target.column_names(schema)
        found[keys] = Outline(keys, schema, names, replicator.source.kind)
    return list(found.values())
