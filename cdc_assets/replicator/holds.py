"""Which changes wait for `approve`, and how they are put to the user."""

from collections.abc import Sequence

from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.schema import Schema
from cdc_assets.state.records import Hold, HoldKind, View

Name = tuple[str, str]


def is_held(config: ReplicatorConfig, kind: HoldKind, name: Name) -> bool:
    options = config.tables.options_of(*name)
    policies: dict[HoldKind, str] = {
        "schema_change": options.on_schema_change,
        "truncate": options.on_truncate,
        "new_table": config.tables.new_tables,
        "lost_position": config.source.on_lost_position,
    }
    return policies[kind] == "hold"


def lapsed(config: ReplicatorConfig, views: Sequence[View]) -> list[Hold]:
    """The holds that the configuration no longer asks for. `views` are the targets'."""

    def stands(hold: Hold) -> bool:
        table = views[0].tables[hold.table_id]
        names = [(table.schema_name, table.name)]
        for view in views:
            if (record := view.replicas.get(hold.table_id)) and record.placed_as:
                # A rename may have taken the table out of the glob that holds it.
                names.append((record.placed_as[1], record.placed_as[2]))
        return any(is_held(config, hold.kind, name) for name in names)

    return [hold for hold in views[0].holds if not stands(hold)]


def alterations(old: Schema, new: Schema, old_name: Name, new_name: Name) -> list[str]:
    """What a reader of the replica would notice."""
    found = [f"renamed to {'.'.join(new_name)}"] if old_name != new_name else []
    before = {column.id: column for column in old.columns}
    found += [f"column {c.name} dropped" for c in old.columns if c.id not in new.ids]
    for column in new.columns:
        if (was := before.get(column.id)) is None:
            found.append(f"column {column.name} added")
            continue
        if was.name != column.name:
            found.append(f"column {was.name} renamed to {column.name}")
        if (was.type, was.source_type) != (column.type, column.source_type):
            found.append(
                f"column {column.name} went from {was.source_type} to {column.source_type}"
            )
    if old.key != new.key:
        found.append("key changed")
    return found
