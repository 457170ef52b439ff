"""Staged cascades on their way into a replay, and derived changes on their way out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from cdc_assets.changes.cascades.terms import Cascade, Change, Row
from cdc_assets.changes.cascades.values import Cells, cells_for, frame_of, values_of
from cdc_assets.model.events import BEFORE, DELETE, UPDATE
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def cascades_in(staged: pa.Table, schema: Schema) -> list[Cascade]:
    """One for each row, in their order."""
    keys = {key.name: key for key in schema.foreign_keys}
    columns = [c for c in schema.columns if any(c.id in key.columns for key in keys.values())]
    old = {column.id: values_of(staged, column, BEFORE) for column in columns}
    new = {column.id: values_of(staged, column) for column in columns}
    named = "_foreign_key" in staged.column_names
    names = staged["_foreign_key"].to_pylist() if named else [None] * len(staged)
    numbers, operations = staged[SEQUENCE_COLUMN].to_pylist(), staged["_operation"].to_pylist()
    cascades = []
    for n, name in enumerate(names):
        if name is None:
            cascades.append(Cascade(numbers[n], None))
            continue
        key = keys[name]
        was, now = (tuple(values[id_][n] for id_ in key.columns) for values in (old, new))
        cascades.append(Cascade(numbers[n], key, was, None if operations[n] == DELETE else now))
    return cascades


def with_derived(events: "DataFrame", derived: Sequence[Change], schema: Schema) -> "DataFrame":
    """The logged `events`, and one for each derived change."""
    identity = schema.key or schema.ids
    befores = [change.before or {} for change in derived]
    afters = [_given(change, schema) for change in derived]
    left_out = [(sorted(schema.ids - row.keys()) or None) if row else None for row in afters]
    cells: Cells = {
        SEQUENCE_COLUMN: ("bigint", [change.sequence for change in derived]),
        # The rows of one cascade share its number, so that cannot tell their events apart.
        "_event": ("bigint", range(-len(derived), 0)),
        "_operation": ("string", [UPDATE if row else DELETE for row in afters]),
        "_has_before": ("boolean", [True] * len(derived)),
        "_left_out": ("array<int>", left_out),
    }
    given = {id_ for row in afters for id_ in row}
    for column in schema.columns:
        if column.id in given:
            cells |= cells_for(column, [row.get(column.id) for row in afters])
        if column.id in identity:
            cells |= cells_for(column, [row[column.id] for row in befores], BEFORE)
    logged = events.selectExpr("*", f"{SEQUENCE_COLUMN} AS _event")
    return logged.unionByName(frame_of(events.sparkSession, cells), allowMissingColumns=True)


def _given(change: Change, schema: Schema) -> Row:
    """Of a keyed row only what changed, since the rest may be from a later moment of a copy."""
    before, after = change.before or {}, change.after or {}
    if not schema.key:
        return after
    return {id_: value for id_, value in after.items() if id_ in schema.key or value != before[id_]}
