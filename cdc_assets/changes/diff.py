"""Reduces a table's staged events to what must be written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cdc_assets.changes.keyed import changes_by_key, last_per_key
from cdc_assets.changes.multiset import changed_groups, net_changes, replacements
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Diff

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Traits:
    """What is known of some events without reading them."""

    inserts_only: bool
    left_out: bool
    truncated: bool
    """The table was emptied just before them."""
    partial: bool = False
    """The replica was never copied, so it may lack a row that they remove."""


def diff(
    events: "DataFrame", schema: Schema, traits: Traits, base: Callable[[], "DataFrame"]
) -> Diff:
    """`base` gives the replica as it was before the events. This may run Spark jobs."""
    if traits.truncated:
        return Diff(_from_nothing(events, schema, traits), "overwrite")
    if traits.inserts_only:
        return Diff(table_rows(events, schema), "append")
    if schema.key:
        changes = changes_by_key(events, schema)
        return Diff(last_per_key(changes, schema, traits.left_out, base), "by_key")
    groups = changed_groups(events, base(), schema)
    if traits.partial:
        counts = ("_held", "greatest(_wanted, 0) AS _wanted")
        groups = groups.selectExpr(*schema.cells, "_sequence_num", *counts)
    return Diff(replacements(groups, schema), "by_group")


def table_rows(rows: "DataFrame", schema: Schema) -> "DataFrame":
    return rows.selectExpr(*schema.cells, "_sequence_num")


def _from_nothing(events: "DataFrame", schema: Schema, traits: Traits) -> "DataFrame":
    if traits.inserts_only:
        return table_rows(events, schema)
    if schema.key:
        changes = changes_by_key(events, schema)
        rows = last_per_key(changes, schema, traits.left_out, lambda: events.where("false"))
    else:
        rows = replacements(net_changes(events, schema), schema)
    return table_rows(rows.where("NOT _delete"), schema)
