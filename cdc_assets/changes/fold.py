"""Brings a copy up to date with the events that it did not see."""

from dataclasses import replace
from typing import TYPE_CHECKING

from cdc_assets.changes.diff import Traits, diff, table_rows
from cdc_assets.changes.filters import matching
from cdc_assets.changes.identity import among, not_among
from cdc_assets.changes.keyed import changes_by_key, key_cells, last_per_key, moved
from cdc_assets.changes.multiset import changed_groups, replacements
from cdc_assets.model.schema import Schema, Shape

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def fold(
    copied: "DataFrame", events: "DataFrame | None", schema: Schema, traits: Traits, resumed: bool
) -> "DataFrame":
    """The matching rows after `events`, which are those that the copy's first snapshot did not see.

    If `resumed`, the rows marked `_later` were read under later snapshots, so any key that an
    event touches may be missing, doubled or already newer. The log's version of it wins.
    """
    every_row = _fold(copied, events, replace(schema, shape=Shape()), traits, resumed)
    return matching(every_row, schema)


def _fold(
    copied: "DataFrame", events: "DataFrame | None", schema: Schema, traits: Traits, resumed: bool
) -> "DataFrame":
    if resumed and not schema.key:
        raise ValueError("the copy of a table without a key cannot be resumed")
    rows = table_rows(copied, schema)
    if events is None:
        return rows.where("false") if traits.truncated else rows
    if traits.truncated:
        return diff(events, schema, traits, lambda: rows).rows
    if traits.inserts_only and not resumed:
        return rows.unionByName(table_rows(events, schema))
    if schema.key:
        changes = changes_by_key(events, schema)
        base = _trusted(copied, changes, schema) if resumed else rows
        untouched = not_among(rows, changes, key_cells(schema))
        written = last_per_key(changes, schema, traits.left_out, lambda: base)
    else:
        groups = changed_groups(events, rows, schema)
        untouched = not_among(rows, groups, schema.cells)
        written = replacements(groups, schema)
    return untouched.unionByName(table_rows(written.where("NOT _delete"), schema))


def without_vanished(events: "DataFrame", copied: "DataFrame", schema: Schema) -> "DataFrame":
    """Leave out the partial updates of rows that a cascade removed before they were copied.

    No event says that such a row is gone. But it is not in the copy, and none came to its key.
    """
    key, partial = key_cells(schema), f"_left_out IS NOT NULL AND NOT {moved(schema)}"
    arrivals = changes_by_key(events, schema).where("_arrives")
    present = copied.select(*key).unionByName(arrivals.select(*key))
    return events.where(f"NOT ({partial})").unionByName(among(events.where(partial), present, key))


def _trusted(copied: "DataFrame", changes: "DataFrame", schema: Schema) -> "DataFrame":
    """The rows that are surely the row which held their key at the first snapshot."""
    turnover = changes.where("_delete OR _arrives")
    later = not_among(copied.where("_later"), turnover, key_cells(schema))
    return copied.where("_later IS NOT TRUE").unionByName(later)
