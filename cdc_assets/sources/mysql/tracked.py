"""What we remember of one table between batches, and how the replicator is told of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter

from cdc_assets.model.errors import Problem
from cdc_assets.model.events import TableInfo
from cdc_assets.model.schema import ForeignKey, Schema
from cdc_assets.sources.mysql.collations import loose_collation
from cdc_assets.sources.mysql.definition import Field, Name, Reference, Table
from cdc_assets.sources.mysql.support import warnings
from cdc_assets.sources.mysql.types import column_of


@dataclass(frozen=True)
class Tracked(Table):
    """As it stands at the position that the log has been read to."""

    selected: bool = True
    """If not, it is tracked because its changes cascade to a table that is."""
    refusal: Problem | None = None
    adrift: str | None = None
    """Why the log's account of it is given up, until the catalogue is next read."""

    @property
    def flowing(self) -> bool:
        return self.selected and not self.refusal and not self.adrift


Tables = Mapping[Name, Tracked]
MEMORY = TypeAdapter(Tracked)


def describe(table: Tracked, tables: Tables) -> TableInfo:
    definition = table.definition
    columns = tuple(map(column_of, definition.visible))
    schema = Schema(columns, definition.key_ids, tuple(_foreign_keys(table, tables)))
    notes = [*warnings(table), *_unselected_relays(table, tables)]
    return TableInfo(table.id, *table.name, schema, tuple(notes), table.refusal, table.adrift)


def referred_to(reference: Reference, tables: Tables) -> list[Field] | None:
    """None if the parent, or one of those columns, does not exist."""
    parent = tables.get(reference.parent)
    fields = [parent and parent.definition.named(name) for name in reference.parent_fields]
    return [field for field in fields if field] if all(fields) else None


def _foreign_keys(table: Tracked, tables: Tables) -> Iterator[ForeignKey]:
    for reference in table.definition.references:
        if fields := referred_to(reference, tables):
            yield ForeignKey(
                reference.name,
                reference.fields,
                tables[reference.parent].id,
                tuple(field.id for field in fields),
                reference.on_delete,
                reference.on_update,
                tuple(loose_collation(table.definition.field(id_)) for id_ in reference.fields),
            )


def _unselected_relays(table: Tracked, tables: Tables) -> Iterator[str]:
    for name in sorted({reference.parent for reference in table.definition.references}):
        parent = tables.get(name)
        if parent and not parent.selected and parent.definition.references:
            yield (
                f"A cascade that comes through {parent.full_name} copies this table again. "
                "Replicate that one too, to avoid it."
            )
