"""Chooses the order in which a table is split, and finds the values at which to cut it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pymysql.cursors import DictCursor

from cdc_assets.model.errors import CdcError
from cdc_assets.sources.mysql.connection import Connection, one, quote, rows
from cdc_assets.sources.mysql.copy.order import Bound, Part, is_ordered, is_seekable, within
from cdc_assets.sources.mysql.definition import Table
from cdc_assets.sources.mysql.types import BYTES

_SAMPLES_PER_CHUNK = 32
# Short enough for a sort to look at the whole of it, under any collation.
_SAMPLED_CHARACTERS = 64


@dataclass(frozen=True)
class Order:
    parts: tuple[Part, ...] = ()
    index: str | None = None
    """The only one that may be used to find a range."""
    walkable: bool = True
    """Whether `index` also gives the rows in this order."""


def key_order(connection: Connection, table: Table) -> Order:
    """As much of the key as its index can seek in."""
    key = table.definition.key
    fields = [table.definition.field(id_) for id_ in table.definition.key_ids]
    indexes = _indexes(connection, table)
    if key is None or not (
        index := next((n for n in indexes if n.lower() == key.name.lower()), "")
    ):
        return Order()
    parts: list[Part] = []
    for field, entry in zip(fields, indexes[index], strict=False):
        if field.hidden or not is_seekable(field) or not _is_on(entry, field.name):
            break
        if entry["Sub_part"]:
            # On the start of a text an index misses rows of a range: cut short, ß is not ss.
            if not parts and field.kind in BYTES:
                return Order((Part(field),), index, walkable=False)
            break
        parts.append(Part(field, descending=entry["Collation"] == "D"))
    return Order(tuple(parts), index)


def column_order(connection: Connection, table: Table, name: str) -> Order:
    field = table.definition.named(name)
    if field is None or not is_ordered(field):
        why = "has no such column" if field is None else "cannot be split by such a column"
        raise CdcError(
            "bad_chunk_by",
            f"`chunk_by` names {name}, but {table.full_name} {why}.",
            "Name a column of numbers, times or text under `tables.options`, or remove `chunk_by`.",
        )
    parts = (Part(field, keyed=False),)
    for index, (first, *_) in _indexes(connection, table).items():
        if _is_on(first, field.name) and not first["Sub_part"]:
            return Order(parts, index)
    return Order(parts)


def find_cuts(
    connection: Connection,
    table: Table,
    order: Order,
    size: int,
    span: tuple[Bound | None, Bound | None],
) -> list[Bound]:
    """Bounds inside `span`, in order and about `size` rows apart."""
    if not order.parts:
        return []
    find = _walk if order.index and order.walkable else _sample
    return list(find(connection, table, order, size, *span))


def _walk(
    connection: Connection,
    table: Table,
    order: Order,
    size: int,
    after: Bound | None,
    through: Bound | None,
) -> Iterator[Bound]:
    """One short statement for each cut."""
    parts = order.parts
    names = ", ".join(part.name for part in parts)
    printed = ", ".join(part.printed(part.name) for part in parts)
    ordering = ", ".join(part.name + " DESC" * part.descending for part in parts)
    source = f"{quote(*table.name)} FORCE INDEX ({quote(order.index or '')})"
    while True:
        # The second row shows that something is left beyond the cut.
        step = f"""
            SELECT {names} FROM {source}
            WHERE {within(parts, after, through)} AND {parts[0].name} IS NOT NULL
            ORDER BY {ordering} LIMIT 2 OFFSET {size - 1}"""
        found = rows(connection, f"SELECT {printed} FROM ({step}) step ORDER BY {ordering}")
        if len(found) < 2 or (cut := _bound(found[0])) in (after, through):
            return
        yield cut
        after = cut


def _sample(
    connection: Connection,
    table: Table,
    order: Order,
    size: int,
    after: Bound | None,
    through: Bound | None,
) -> Iterator[Bound]:
    """With no index to walk, one scan sorts a few of the rows."""
    [part] = order.parts
    stride = min(size, _SAMPLES_PER_CHUNK)
    value = f"LEFT({part.name}, {_SAMPLED_CHARACTERS})" if part.is_string else part.name
    query = f"""
        SELECT {part.printed(value)} FROM {quote(*table.name)}
        WHERE {within([part], after, through)} AND {part.name} IS NOT NULL
            AND RAND() < {stride / size}
        ORDER BY {value}"""
    sample = rows(connection, query)[stride - 1 : -1 : stride]
    cuts = [cut for cut in map(_bound, dict.fromkeys(sample)) if cut not in (after, through)]
    edges = [edge[0] for edge in (after, *cuts, through) if edge is not None]
    # A shortened text may fall outside the span, and ranges that are out of order would overlap.
    if not part.is_string or all(_ascends(connection, part, *pair) for pair in pairwise(edges)):
        yield from cuts


def _ascends(connection: Connection, part: Part, low: str, high: str) -> bool:
    collate = f" COLLATE {quote(part.field.collation)}" if part.field.collation else ""
    return bool(one(connection, f"SELECT {part.literal(low)}{collate} <= {part.literal(high)}")[0])


def _bound(row: tuple[Any, ...]) -> Bound:
    return [text.decode() if isinstance(text, bytes) else text for text in row]


def _is_on(entry: dict[str, Any], column: str) -> bool:
    return (entry["Column_name"] or "").lower() == column.lower()


def _indexes(connection: Connection, table: Table) -> dict[str, list[dict[str, Any]]]:
    """The sorted ones that a query may use, each with its columns."""
    indexes: dict[str, list[dict[str, Any]]] = {}
    with connection.cursor(DictCursor) as cursor:
        cursor.execute(f"SHOW INDEX FROM {quote(*table.name)}")
        for entry in sorted(cursor.fetchall(), key=lambda entry: entry["Seq_in_index"]):
            usable = entry.get("Visible") != "NO" and entry.get("Ignored") != "YES"
            if usable and entry["Index_type"] in ("BTREE", "LSMTREE"):
                indexes.setdefault(entry["Key_name"], []).append(entry)
    return indexes
