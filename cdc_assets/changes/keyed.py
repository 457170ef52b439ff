"""The last change per key."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from cdc_assets.changes.identity import Cells, identities, same
from cdc_assets.changes.lineage import last_with_left_outs
from cdc_assets.model.events import BEFORE, DELETE, INSERT, UPDATE
from cdc_assets.model.schema import Schema, cells_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def key_cells(schema: Schema) -> Cells:
    return cells_of(schema.key_columns)


def moved(schema: Schema) -> str:
    """SQL for whether an event is a key update."""
    stays = same(key_cells(schema), "", BEFORE)
    return f"coalesce(_operation = '{UPDATE}' AND _has_before AND NOT ({stays}), false)"


def changes_by_key(events: "DataFrame", schema: Schema, carried: Sequence[str] = ()) -> "DataFrame":
    """A tombstone (`_delete`) or an upsert per event; for a key update, one of each.

    `_moved` marks both halves of a key update, and `_arrives` an upsert that brings a row to its
    key. The halves have different keys, so within a key `_sequence_num` is a total order.
    `_event` differs for each event: it is the sequence number, unless the events bring their own.
    """
    key = key_cells(schema)
    event = "_event" if "_event" in events.columns else "_sequence_num AS _event"
    halves = f"IF(_moved, array(true, false), array(_operation = '{DELETE}'))"
    return (
        events.selectExpr("*", f"{moved(schema)} AS _moved")
        .selectExpr("*", f"explode({halves}) AS _delete")
        .selectExpr(
            *(f"IF(_delete, {BEFORE}{n}, {n}) AS {n}" if n in key else n for n in schema.cells),
            "_sequence_num",
            event,
            "_delete",
            "_moved",
            f"NOT _delete AND (_moved OR _operation = '{INSERT}') AS _arrives",
            "_left_out",
            *carried,
        )
    )


def last_per_key(
    changes: "DataFrame", schema: Schema, left_out: bool, base: Callable[[], "DataFrame"]
) -> "DataFrame":
    """Cells, `_sequence_num` and `_delete`. `base` is the table before the changes."""
    if left_out and (filled := last_with_left_outs(changes, schema, base)) is not None:
        return filled
    key = ", ".join(identities(key_cells(schema)))
    age = f"row_number() OVER (PARTITION BY {key} ORDER BY _sequence_num DESC) AS _age"
    columns = [*schema.cells, "_sequence_num", "_delete"]
    return changes.selectExpr(*columns, age).where("_age = 1").drop("_age")
