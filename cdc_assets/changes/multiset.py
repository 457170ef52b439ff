"""Tables as multisets: groups of equal rows, each with the counts `_held` and `_wanted`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cdc_assets.changes.checkpoint import checkpoint
from cdc_assets.changes.doubts import raise_doubt
from cdc_assets.changes.filters import matching
from cdc_assets.changes.identity import among, condition, identity, is_floating
from cdc_assets.model.events import BEFORE, DELETE, INSERT
from cdc_assets.model.schema import Schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BLOCK = 4096


def counted(
    rows: "DataFrame", schema: Schema, *, held: int, wanted: int, sequence: str = "_sequence_num"
) -> "DataFrame":
    return rows.selectExpr(
        *schema.cells,
        f"CAST({sequence} AS bigint) AS _sequence_num",
        f"{held}L AS _held",
        f"{wanted}L AS _wanted",
    )


def grouped(counts: "DataFrame", schema: Schema) -> "DataFrame":
    """One row per distinct row, with the counts added up."""
    # Grouping by a float would turn -0.0 into 0.0, so its text groups and the value is carried.
    floats = {name: kind for name, kind in schema.cells.items() if is_floating(kind)}
    texts = [f"{identity(name, kind)} AS _text_{name}" for name, kind in floats.items()]
    by = [f"_text_{name}" if name in floats else name for name in schema.cells]
    totals = [f"first({name}) AS {name}" for name in floats]
    totals += ["max(_sequence_num) AS _sequence_num"]
    totals += ["sum(_held) AS _held", "sum(_wanted) AS _wanted"]
    return (
        counts.selectExpr("*", *texts, "true AS _group")
        .groupBy("_group", *by)
        .agg(*map(condition, totals))
        .selectExpr(*schema.cells, "_sequence_num", "_held", "_wanted")
    )


def signed(events: "DataFrame", schema: Schema, carried: Sequence[str] = ()) -> "DataFrame":
    """Each row that the events add or remove, with 1 or -1 in `_wanted`."""
    whole = "coalesce(_has_before, false) AND NOT coalesce(size(_left_out) > 0, false)"
    signs = (
        f"CASE WHEN _operation = '{INSERT}' THEN array(1L)"
        f" WHEN _operation = '{DELETE}' THEN array(-1L)"
        f" WHEN {whole} THEN array(-1L, 1L) ELSE {raise_doubt('no_before_image')} END"
    )
    return events.selectExpr("*", f"explode({signs}) AS _wanted").selectExpr(
        *(f"IF(_wanted < 0, {BEFORE}{name}, {name}) AS {name}" for name in schema.cells),
        "_sequence_num",
        "0L AS _held",
        "_wanted",
        *carried,
    )


def net_changes(events: "DataFrame", schema: Schema) -> "DataFrame":
    """The matching groups whose size the events change, with the change in `_wanted`."""
    return grouped(matching(signed(events, schema), schema), schema).where("_wanted != 0")


def changed_groups(events: "DataFrame", base: "DataFrame", schema: Schema) -> "DataFrame":
    """The groups that the events change, with their sizes in `base` and after the events."""
    changes = checkpoint(net_changes(events, schema), schema.cells)
    held = counted(among(base, changes, schema.cells), schema, held=1, wanted=1, sequence="NULL")
    return checkpoint(grouped(changes.unionByName(held), schema), schema.cells)


def replacements(groups: "DataFrame", schema: Schema) -> "DataFrame":
    """For each group a `_delete` row, if any is held, and then as many copies as are wanted."""
    blocks = f"IF(_wanted < 0, {raise_doubt('missing_row')}, _wanted) DIV {_BLOCK}"
    first = f"_block * {_BLOCK}"
    # In two levels, since `sequence` builds its whole array in memory. Copy 0 is the delete.
    copies = f"sequence({first}, least(_wanted, {first} + {_BLOCK - 1}))"
    return (
        groups.selectExpr("*", f"explode(sequence(0L, {blocks})) AS _block")
        .selectExpr("*", f"explode({copies}) AS _copy")
        .where("_copy > 0 OR _held > 0")
        .selectExpr(*schema.cells, "_sequence_num", "_copy = 0 AS _delete")
    )
