"""The diff of a table that has a `where` or a mode."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from cdc_assets.changes.diff import Traits, diff, table_rows
from cdc_assets.changes.filters import marked, matching, whole_changes
from cdc_assets.changes.identity import among, identities
from cdc_assets.changes.keyed import changes_by_key, key_cells, last_per_key
from cdc_assets.changes.multiset import signed
from cdc_assets.changes.versions import (
    COMMIT_COLUMNS,
    Truncate,
    as_changes,
    present,
    version_diff,
    versions,
)
from cdc_assets.model.events import BEFORE, DELETE, EVENT_COLUMNS, INSERT, UPDATE
from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Diff

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Base = Callable[[], "DataFrame"]


def filtered_diff(events: "DataFrame", schema: Schema, traits: Traits, base: Base) -> Diff:
    """As `diff`, for a mirror."""
    if traits.inserts_only:
        rows = matching(table_rows(events, schema), schema)
        return Diff(rows, "overwrite" if traits.truncated else "append")
    if not schema.key:
        return diff(events, schema, traits, base)
    held = (lambda: events.where("false")) if traits.truncated else base
    changes = changes_by_key(events, schema)
    changes = whole_changes(changes, schema, traits.left_out, held, only_last=True)
    rows = last_per_key(changes, schema, False, held)
    if traits.truncated:
        return Diff(table_rows(rows.where("NOT _delete"), schema), "overwrite")
    return Diff(rows, "by_key")


def versioned_diff(
    events: "DataFrame", schema: Schema, traits: Traits, truncates: Sequence[Truncate], stored: Base
) -> Diff:
    """`events` include those before the `truncates`."""
    if schema.key:
        changes = changes_by_key(events, schema, COMMIT_COLUMNS)
        rows = whole_changes(changes, schema, traits.left_out, lambda: present(stored(), schema))
    else:
        rows = signed(events, schema, COMMIT_COLUMNS).selectExpr("*", "_wanted < 0 AS _delete")
        rows = matching(rows, schema)
    changes = as_changes(rows, schema)
    found = versions(changes, stored(), schema, truncates, partial=traits.partial)
    return version_diff(found, schema)


def whole_events(events: "DataFrame", schema: Schema, traits: Traits, base: Base) -> "DataFrame":
    """The events of just the matching rows, with every value. Each has its own `_event`.

    A row that comes to match is inserted, and one that ceases to is deleted.
    """
    if schema.key:
        rows = _judged(events, schema, traits, base)
    else:
        rows = marked(events, schema, "_is", unless=f"_operation = '{DELETE}'")
        rows = marked(rows, schema, "_was", prefix=BEFORE, unless=f"_operation = '{INSERT}'")
    key = key_cells(schema)
    values = {name: name for name in (*EVENT_COLUMNS, "_event")} | {
        "_operation": f"IF(_is, IF(_was, '{UPDATE}', '{INSERT}'), '{DELETE}')",
        "_has_before": "_was AND (_has_before OR NOT _is)",
        "_left_out": "CAST(NULL AS array<int>)",
    }
    for name in schema.cells:
        old = f"IF(_has_before, {BEFORE}{name}, {name})" if name in key else BEFORE + name
        values[name] = f"IF(_is, {name}, NULL)"
        values[BEFORE + name] = f"IF({values['_has_before']}, {old}, NULL)"
    rows = rows.where("_was OR _is")
    return rows.selectExpr(*values.values()).toDF(*values)


def _judged(events: "DataFrame", schema: Schema, traits: Traits, base: Base) -> "DataFrame":
    """With their values filled in, and whether their row `_was` and `_is` in the replica."""
    key = key_cells(schema)
    halves = changes_by_key(events, schema).selectExpr("*", "_delete AS _is_old")
    changes = whole_changes(halves, schema, traits.left_out, base)
    was = "true"
    if schema.shape.where and not traits.inserts_only:
        held = among(base(), halves, key).selectExpr(*key, "-1L AS _sequence_num", "false _delete")
        changes = changes.unionByName(held, allowMissingColumns=True)
        # After a truncate each key begins with an insert, so no earlier change of it counts.
        order = f"PARTITION BY {', '.join(identities(key))} ORDER BY _sequence_num"
        was = f"NOT lag(_delete, 1, true) OVER ({order})"
    changes = changes.selectExpr("*", f"{was} AND NOT _arrives AS _was").where("_event IS NOT NULL")
    old = changes.where("_is_old OR NOT _arrives").select("_event", "_was")
    new = changes.where("NOT _is_old").selectExpr("_event", "NOT _delete AS _is", *schema.cells)
    rows = events.drop(*schema.cells).join(old, "_event", "left").join(new, "_event", "left")
    return rows.fillna(False, ["_was", "_is"])
