"""The versions that rows go through, for the modes that keep what the source lets go.

A *change* has a row's cells, `_sequence_num`, `_delete`, `_commit` and `_time`, and its place in
time as `_order`. In a table without a key, equal rows are told apart by `_level`: they pile up as
they come, and the topmost is the one that goes.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from cdc_assets.changes.checkpoint import checkpoint
from cdc_assets.changes.doubts import raise_doubt
from cdc_assets.changes.identity import among, condition, identities
from cdc_assets.model.schema import VALID_FROM, Schema, cells_of
from cdc_assets.model.target import Diff
from cdc_assets.spark.sql import text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

COMMIT_COLUMNS = ("_transaction_id", "_commit_position", "_commit_time")
_HELD = -1


class Truncate(NamedTuple):
    sequence: int
    transaction_id: int | None
    position: str | None
    time: float

    @property
    def sql(self) -> str:
        time = f"timestamp_micros({round(self.time * 1e6)}L)"
        commit = _commit(f"{self.transaction_id or 0}L", text(self.position or ""), time)
        return (
            f"named_struct('_sequence_num', {self.sequence}L, '_commit', {commit},"
            f" '_time', {time}, '_order', {2 * self.sequence}L)"
        )


def present(stored: "DataFrame", schema: Schema) -> "DataFrame":
    """Of a replica's rows, those that the source still has, as a mirror would hold them."""
    if not schema.ending:
        return stored
    rows = stored.where(f"{schema.ending.cell} IS NULL")
    return rows.select(*schema.mirrored.cells, "_sequence_num")


def as_changes(rows: "DataFrame", schema: Schema) -> "DataFrame":
    """From rows with `_delete` and the `COMMIT_COLUMNS`. Of an update, the old row goes first."""
    return rows.selectExpr(
        *schema.mirrored.cells,
        "_sequence_num",
        "_delete",
        f"{_commit(*COMMIT_COLUMNS)} AS _commit",
        "_commit_time AS _time",
        "2 * _sequence_num + IF(_delete, 0, 1) AS _order",
    )


def as_reloaded(rows: "DataFrame", schema: Schema, truncate: Truncate) -> "DataFrame":
    """The changes that put a copy's rows back, in the same commit as `truncate`."""
    parts = ("_commit", "_time")
    return rows.selectExpr(
        *schema.mirrored.cells,
        "_sequence_num",
        "false AS _delete",
        *(f"{truncate.sql}.{name} AS {name}" for name in parts),
        f"{2 * truncate.sequence + 1}L AS _order",
    )


def versions(
    changes: "DataFrame",
    stored: "DataFrame",
    schema: Schema,
    truncates: Sequence[Truncate],
    *,
    partial: bool = False,
) -> "DataFrame":
    """Each version that is held or committed of the rows which the changes may touch.

    It lasts from `_time` to `_until`. `partial` is as in `Traits`.
    """
    assert schema.ending
    cells, identity = schema.mirrored.cells, cells_of(schema.identity)
    live = stored.where(f"{schema.ending.cell} IS NULL")
    if not truncates:
        changes = changes.localCheckpoint(eager=False)
        live = among(live, checkpoint(changes.select(*identity), identity), identity)
    since = VALID_FROM.cell if schema.shape.mode == "history" else "CAST(NULL AS timestamp)"
    held = live.selectExpr(
        *cells,
        "_sequence_num",
        "false AS _delete",
        "CAST(NULL AS string) AS _commit",
        f"{since} AS _time",
        f"{_HELD}L AS _order",
    )
    rows = _levelled(changes.unionByName(held), schema, truncates, partial)
    over = f"OVER ({_by(schema, '_level')} ORDER BY _order, _time"
    values = f"struct({', '.join(['true AS _row', *identities(cells)])})"
    was_gone = f"lag(_delete, 1, true) {over})"
    is_news = f"IF(_delete, NOT {was_gone}, {was_gone} OR NOT {values} <=> lag({values}) {over}))"
    # A clock that steps back must not make a version end before it began.
    steady = f"max(_time) {over} ROWS UNBOUNDED PRECEDING)"
    return (
        _kept(
            _kept(
                _with_truncates(rows, truncates),
                f"_order = {_HELD} OR NOT _commit <=> lead(_commit) {over})",
            ),
            is_news,
        )
        .withColumn("_time", condition(steady))
        .selectExpr(
            "*",
            f"lead(_time) {over}) AS _until",
            f"lead(_sequence_num) {over}) AS _ended_by",
            f"max(_order) OVER ({_by(schema)}) != {_HELD} AS _changed",
        )
        .where("NOT _delete")
    )


def version_diff(found: "DataFrame", schema: Schema) -> Diff:
    """What writes those `versions` onto the replica that they were found with."""
    changed = found.where("_changed")
    if schema.is_unique:
        rows = _newest(_stored(changed, schema), schema).selectExpr("*", "false AS _delete")
        return Diff(_computed(rows, schema), "by_key")
    assert schema.ending
    ending, is_first = schema.ending.cell, f"_order = {_HELD} AND _level = 1"
    both = f"explode(IF({is_first}, array(true, false), array(false))) AS _delete"
    rows = _stored(changed, schema, both)
    rows = rows.withColumn(ending, condition(f"IF(_delete, NULL, {ending})"))
    return Diff(_computed(rows, schema), "by_group")


def all_versions(found: "DataFrame", stored: "DataFrame", schema: Schema) -> "DataFrame":
    """The whole replica, from `versions` that were found with a truncate."""
    assert schema.ending
    ended = stored.where(f"{schema.ending.cell} IS NOT NULL")
    rows = _stored(found, schema).unionByName(ended)
    if not schema.is_unique:
        return rows
    # Rows from before a new key's column have no key, and cannot stay where keys are unique.
    has_key = " OR ".join(f"{cell} IS NOT NULL" for cell in cells_of(schema.key_columns))
    return _newest(rows.where(f"{schema.ending.cell} IS NULL OR {has_key}"), schema)


def _levelled(
    rows: "DataFrame", schema: Schema, truncates: Sequence[Truncate], partial: bool
) -> "DataFrame":
    order = "ORDER BY _order, _time, _sequence_num"
    if schema.key:
        # Only a replica that was tampered with, or whose key has changed, holds a key twice.
        rank = f"row_number() OVER ({_by(schema)} {order})"
        return rows.selectExpr("*", f"IF(_order = {_HELD}, {rank}, 1) AS _level")
    era = " + ".join(["0", *(f"IF(_order > {2 * each.sequence}L, 1, 0)" for each in truncates)])
    over = f"OVER ({_by(schema, '_era')} {order}, _turn ROWS UNBOUNDED PRECEDING)"
    # `_turn` breaks ties, so that both windows see the rows in one order.
    piled = rows.selectExpr("*", f"{era} AS _era", "monotonically_increasing_id() AS _turn")
    piled = piled.selectExpr("*", f"sum(IF(_delete, -1, 1)) {over} AS _pile")
    if partial:
        pile = f"_pile - least(0, min(_pile) {over})"
    else:
        pile = f"IF(_pile < 0, {raise_doubt('missing_row')}, _pile)"
    return piled.selectExpr(*rows.columns, f"{pile} + IF(_delete, 1, 0) AS _level")


def _with_truncates(rows: "DataFrame", truncates: Sequence[Truncate]) -> "DataFrame":
    """Each row that comes is followed by a delete at the next truncate, if there is one."""
    if not truncates:
        return rows
    later = f"filter(array({', '.join(each.sql for each in truncates)}), t -> t._order > _order)"
    ending = {name: f"_end.{name}" for name in ("_sequence_num", "_commit", "_time", "_order")}
    ending["_delete"] = "true"
    ends = f"IF(_delete, slice({later}, 1, 0), slice({later}, 1, 1))"
    return rows.selectExpr("*", f"explode(array_append({ends}, NULL)) AS _end").selectExpr(
        *(
            f"IF(_end IS NULL, {name}, {ending[name]}) AS {name}" if name in ending else name
            for name in rows.columns
        )
    )


def _stored(found: "DataFrame", schema: Schema, *more: str) -> "DataFrame":
    assert schema.ending
    if schema.shape.mode == "history":
        own = ["_sequence_num", f"_time AS {VALID_FROM.cell}"]
    else:
        own = ["coalesce(_ended_by, _sequence_num) AS _sequence_num"]
    return found.selectExpr(*schema.mirrored.cells, *own, f"_until AS {schema.ending.cell}", *more)


def _newest(rows: "DataFrame", schema: Schema) -> "DataFrame":
    assert schema.ending
    order = f"{schema.ending.cell} DESC NULLS FIRST, _sequence_num DESC"
    return _kept(rows, f"row_number() OVER ({_by(schema)} ORDER BY {order}) = 1")


def _computed(rows: "DataFrame", schema: Schema) -> "DataFrame":
    return checkpoint(rows.select(*schema.stored.cells, "_sequence_num", "_delete"), schema.cells)


def _kept(rows: "DataFrame", sql: str) -> "DataFrame":
    return rows.selectExpr("*", f"{sql} AS _kept").where("_kept").drop("_kept")


def _by(schema: Schema, *more: str) -> str:
    return f"PARTITION BY {', '.join([*identities(cells_of(schema.identity)), *more]) or 'true'}"


def _commit(transaction: str, position: str, time: str) -> str:
    """Debezium gives each change a position of its own, so an id is the better witness."""
    name = f"coalesce(CAST(nullif({transaction}, 0) AS string), {position}, '')"
    return f"concat_ws('/', {name}, CAST(unix_micros({time}) AS string))"
