"""What `assess` says becomes of a table's columns in each target."""

from collections.abc import Iterator

from rich.text import Text

from cdc_assets.cli.terminal import aligned, text
from cdc_assets.model.schema import Column, Json, Schema
from cdc_assets.replicator.project import Replicator


def columns_of(replicator: Replicator, schema: Schema) -> list[Json]:
    """Those of the source that are replicated. The keys `replica_…` are the main target's."""
    targets = {each.target_name: each.target for each in replicator.each_target}
    names = {name: target.column_names(schema.stored) for name, target in targets.items()}
    natural = {column.id: column for column in schema.in_source.columns}
    found = []
    for column in schema.source_columns:
        held = {
            name: {"name": names[name][column.id], "type": target.column_type(column.type)}
            for name, target in targets.items()
        }
        main = held[replicator.target_name]
        found.append(
            {
                "name": column.name,
                "source_type": column.source_type,
                "replica_name": main["name"],
                "replica_type": main["type"],
                "mask": column.mask,
                "cast": _cast(natural.get(column.id, column), column),
                "targets": held,
            }
        )
    return found


def excluded_columns(schema: Schema) -> list[str]:
    return [column.name for column in schema.in_source.columns if column.id not in schema.ids]


def column_lines(replicator: Replicator, schema: Schema) -> Iterator[Text]:
    rows: list[list[Text | str]] = []
    for column in columns_of(replicator, schema):
        row: list[Text | str] = [column["name"], column["source_type"]]
        for target, held in column["targets"].items():
            arrow = f"-> {target}:" if replicator.has_several else "->"
            row += [text(arrow, "dim"), held["name"], held["type"]]
        remarks = (f"{key}: {column[key]}" for key in ("mask", "cast") if column[key])
        rows.append([*row, text(", ".join(remarks), "cyan")])
    yield from aligned(rows)
    if excluded := excluded_columns(schema):
        yield text(f"not replicated: {', '.join(excluded)}", "cyan")


def _cast(natural: Column, column: Column) -> str | None:
    """A widening is no treatment, and shows only in the type."""
    is_cast = column.treatment.startswith("cast:") or column.type != natural.type
    return column.type if is_cast and not column.mask else None
