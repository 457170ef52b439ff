"""Finds the values that updates left out, by following each row back through its keys.

A *stay* is the time that one row spends at one key. A *trail* says what is known of a row at some
point of a stay, and where to look for the rest:

    _v<id>   the column's cells, or NULL if they are not known yet
    _parent  the `_event` of the key update that began the stay, if one did
    _origin  the row's key in the base, if the stay is older than the events

The tombstone of a key update ends a stay, so its trail is the *link* that `_parent` points to.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from cdc_assets.changes.checkpoint import checkpoint
from cdc_assets.changes.doubts import raise_doubt
from cdc_assets.changes.identity import Cells, among, condition, identities, same
from cdc_assets.model.schema import Column, Schema, cells_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LOST = "_lost"
"""The ids of a change's columns whose values are nowhere to be found."""


def last_with_left_outs(
    changes: "DataFrame", schema: Schema, base: Callable[[], "DataFrame"]
) -> "DataFrame | None":
    """The last change per key, with every value. None if no change leaves one out."""
    if (last := with_left_outs(changes, schema, base, only_last=True)) is None:
        return None
    deleted = f"IF(size({LOST}) > 0, {raise_doubt('left_out_value')}, _delete) AS _delete"
    return last.selectExpr(*schema.cells, "_sequence_num", deleted)


def with_left_outs(
    changes: "DataFrame", schema: Schema, base: Callable[[], "DataFrame"], *, only_last: bool
) -> "DataFrame | None":
    """The changes, or each key's last, with the values that can be found, and `LOST`."""
    ids, any_moved = (
        changes.where("size(_left_out) > 0")
        .selectExpr("array_distinct(flatten(collect_set(_left_out)))", "bool_or(_moved)")
        .collect()[0]
    )
    columns = [column for column in schema.columns if column.id in ids]
    if not columns:
        return None
    key = cells_of(schema.key_columns)
    trails = _trails(changes, key, columns)
    last = trails.where("_last") if only_last else trails
    if any_moved:
        last = _follow(last, _shortened(trails.where("_delete AND _moved"), columns), columns)
    last = _from_base(last, base(), key, columns)

    values = {name: name for name in changes.columns}
    values |= {name: f"_v{column.id}.{name}" for column in columns for name in column.cells}
    lost = (f"IF(_v{column.id} IS NULL AND NOT _delete, {column.id}, NULL)" for column in columns)
    values[LOST] = f"array_compact(array({', '.join(lost)}))"
    return last.selectExpr(*(f"{value} AS {name}" for name, value in values.items()))


def _trails(changes: "DataFrame", key: Cells, columns: list[Column]) -> "DataFrame":
    order = f"PARTITION BY {', '.join(identities(key))} ORDER BY _sequence_num"

    def latest(when: str, value: str) -> str:
        # The struct lets a NULL value hide the earlier ones, as an arrival must.
        marked = f"IF({when}, named_struct('value', {value}), NULL)"
        return f"last({marked}, true) OVER ({order} ROWS UNBOUNDED PRECEDING)"

    values = []
    for column in columns:
        given = f"NOT _delete AND NOT coalesce(array_contains(_left_out, {column.id}), false)"
        value = f"IF({given}, {_packed(column.cells)}, NULL)"
        values.append(f"{latest(f'_arrives OR {given}', value)} AS _v{column.id}")
    carried = cells_of(tuple(columns))
    kept = [name for name in changes.columns if name not in carried]
    return changes.selectExpr(
        *kept,
        *values,
        f"{latest('_arrives', 'IF(_moved, _event, NULL)')} AS _arrival",
        f"lead(_sequence_num) OVER ({order}) IS NULL AS _last",
    ).selectExpr(
        *kept,
        "_last",
        *(f"_v{column.id}.value AS _v{column.id}" for column in columns),
        f"IF({_unknown(columns, '.value')}, _arrival.value, NULL) AS _parent",
        f"IF(_arrival IS NULL, {_packed(key)}, NULL) AS _origin",
    )


def _shortened(links: "DataFrame", columns: list[Column]) -> "DataFrame":
    """Links that point to no other. Each round doubles how far back every one of them reaches."""
    links = links.select("_event", *_trail_names(columns)).localCheckpoint()
    while not links.where("_parent IS NOT NULL").isEmpty():
        links = _follow(links, links, columns).localCheckpoint()
    return links


def _follow(trails: "DataFrame", links: "DataFrame", columns: list[Column]) -> "DataFrame":
    names = _trail_names(columns)
    parents = links.selectExpr("_event AS _link", *(f"{n} AS _link{n}" for n in names))
    return trails.join(parents, condition("_parent = _link"), "left").selectExpr(
        *(name for name in trails.columns if name not in names),
        *(f"coalesce(_v{c.id}, _link_v{c.id}) AS _v{c.id}" for c in columns),
        "_link_parent AS _parent",
        "coalesce(_origin, _link_origin) AS _origin",
    )


def _from_base(
    last: "DataFrame", base: "DataFrame", key: Cells, columns: list[Column]
) -> "DataFrame":
    asks = f"NOT _delete AND _origin IS NOT NULL AND ({_unknown(columns)})"
    origins = checkpoint(last.where(asks).selectExpr("_origin.*"), key)
    # A resumed copy may hold a row twice, with the same value in any column that is asked for.
    rank = f"row_number() OVER (PARTITION BY {', '.join(identities(key))} ORDER BY 1) AS _rank"
    held = (
        among(base, origins, key)
        .selectExpr(
            *(f"{name} AS _held_{name}" for name in key),
            *(f"{_packed(column.cells)} AS _held_v{column.id}" for column in columns),
            rank,
        )
        .where("_rank = 1")
    )
    names = _trail_names(columns)
    found = f"_origin IS NOT NULL AND {same(key, '_origin.', '_held_')}"
    filled = last.join(held, condition(found), "left").selectExpr(
        *(name for name in last.columns if name not in names),
        *(f"coalesce(_v{c.id}, _held_v{c.id}) AS _v{c.id}" for c in columns),
    )
    return checkpoint(filled, key)


def _trail_names(columns: list[Column]) -> list[str]:
    return [*(f"_v{column.id}" for column in columns), "_parent", "_origin"]


def _unknown(columns: list[Column], field: str = "") -> str:
    return " OR ".join(f"_v{column.id}{field} IS NULL" for column in columns)


def _packed(cells: Cells) -> str:
    return f"struct({', '.join(cells)})"
