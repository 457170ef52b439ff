"""Finds the tables that were last described under other options than the present ones."""

from collections.abc import Iterator

from cdc_assets.model.events import TableInfo
from cdc_assets.replicator.project import Replicator
from cdc_assets.replicator.projection import projected
from cdc_assets.replicator.projection_names import BAD_OPTIONS
from cdc_assets.state.records import View


def restaged(replicator: Replicator, view: View) -> Iterator[TableInfo]:
    """Each as the options make it now."""
    agreed = replicator.agreed
    for record in view.selected:
        version = (record.table_id, record.schema_version, record.refusal)
        if version in agreed:
            continue
        old = replicator.store.schema(record.table_id, record.schema_version)
        if (refusal := record.refusal) and refusal.code == BAD_OPTIONS:
            refusal = old.origin.refusal if old.origin else None
        names = (record.table_id, record.schema_name, record.name)
        given = TableInfo(*names, old.in_source, record.warnings, refusal, record.waiting)
        table = projected(given, old, replicator.config)
        if (table.schema, table.refusal) == (old, record.refusal):
            agreed.add(version)
        else:
            yield table
