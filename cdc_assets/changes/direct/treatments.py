"""Masks, casts and leaves out columns, before a row is written anywhere."""

import hmac
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.changes.direct.casts import cast
from cdc_assets.changes.direct.texts import per_value, texts
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.events import BEFORE, DELETE
from cdc_assets.model.schema import ROW_KEY, Column, Schema

REDACTED = "[redacted]"


def digest(key: bytes, value: bytes) -> str:
    return hmac.digest(key, value, "sha256").hex()


def treated(rows: pa.Table, old: Column, new: Column, key: bytes) -> dict[str, pa.Array]:
    """The cells of `new`, from the clear cells of `old`."""
    values, rescued = _cells(rows, old)
    if new.mask == "nullify":
        return {new.cell: pa.nulls(len(rows), arrow_type(new.type))}
    if new.mask == "redact":
        absent = (
            values.is_null() if rescued is None else pc.and_(*map(pc.is_null, (values, rescued)))
        )
        return {new.cell: pc.if_else(absent, pa.scalar(None, "string"), REDACTED)}
    if new.mask == "hash":
        return {new.cell: _hashed(_bytes(values, rescued), key)}
    return dict(zip(new.cells, cast(values, rescued, old.type, new.type), strict=False))


@dataclass(frozen=True)
class Projection:
    """From the source's cells to those of `schema`. It is pickled into a Spark task."""

    schema: Schema
    mask_key: bytes = field(repr=False)

    def rows(self, rows: pa.Table) -> pa.Table:
        if not self.schema.origin:
            return rows
        # A file needs a column.
        return pa.table(self._cells(rows) or {"_row": np.ones(len(rows), bool)})

    def events(self, events: pa.Table) -> pa.Table:
        if not self.schema.origin:
            return events
        cells = self.schema.in_source.cells
        columns = dict(zip(events.column_names, events.columns, strict=True))
        befores = [name for name in cells if BEFORE + name in columns]
        before = events.select([BEFORE + name for name in befores]).rename_columns(befores)
        kept = {n: values for n, values in columns.items() if n.removeprefix(BEFORE) not in cells}
        kept |= self._cells(events, pc.not_equal(events["_operation"], DELETE))
        if befores:
            old = self._cells(before, columns.get("_has_before"))
            kept |= {BEFORE + name: values for name, values in old.items()}
        if "_left_out" in kept:
            kept["_left_out"] = self._left_out(kept["_left_out"].combine_chunks())
        return pa.table(kept)

    def _cells(self, rows: pa.Table, has_key: pa.Array | None = None) -> dict[str, pa.Array]:
        sources = {column.id: column for column in self.schema.in_source.columns}
        cells: dict[str, pa.Array] = {}
        for column in self.schema.source_columns:
            if column.treatment or column.type != sources[column.id].type:
                cells |= treated(rows, sources[column.id], column, self.mask_key)
            else:
                cells |= {name: rows[name] for name in column.cells if name in rows.column_names}
        if ROW_KEY.id in self.schema.key:
            keys = self.row_keys(rows)
            cells[ROW_KEY.cell] = keys if has_key is None else pc.if_else(has_key, keys, None)
        return cells

    def row_keys(self, rows: pa.Table) -> pa.Array:
        """From the clear cells of the source's key."""
        assert self.schema.origin
        parts = []
        for column in sorted(self.schema.in_source.key_columns, key=lambda column: column.id):
            value = _bytes(*_cells(rows, column))
            size = texts(pc.binary_length(value)).fill_null("").cast(pa.binary())
            parts += [size, value.fill_null(b"")]
        joined = pc.binary_join_element_wise(*parts, b":")
        return _hashed(joined, bytes.fromhex(self.schema.origin.salt))

    def _left_out(self, ids: pa.Array) -> pa.Array:
        """Only those whose value the replica needs."""
        needed = [column.id for column in self.schema.columns if column.mask != "nullify"]
        items = ids.flatten()
        stays = pc.is_in(items, pa.array(needed, items.type))
        owners = pc.list_parent_indices(ids).filter(stays).to_numpy()
        counts = np.bincount(owners, minlength=len(ids))
        offsets = pa.array(np.append(0, np.cumsum(counts)), pa.int32())
        return pa.ListArray.from_arrays(offsets, items.filter(stays), mask=pa.array(counts == 0))


def _cells(rows: pa.Table, column: Column) -> tuple[pa.Array, pa.Array | None]:
    def cell(name: str) -> pa.Array | None:
        return rows[name].combine_chunks() if name in rows.column_names else None

    kind, values, rescued = arrow_type(column.type), cell(column.cell), cell(column.rescue)
    values = pa.nulls(len(rows), kind) if values is None else values.cast(kind)
    return values, None if rescued is None else rescued.cast(pa.string())


def _bytes(values: pa.Array, rescued: pa.Array | None) -> pa.Array:
    found = values if pa.types.is_binary(values.type) else texts(values).cast(pa.binary())
    if rescued is None:
        return found
    # No text begins with this byte.
    return pc.coalesce(pc.binary_join_element_wise(b"\xff", rescued.cast(pa.binary()), b""), found)


def _hashed(values: pa.Array, key: bytes) -> pa.Array:
    return per_value(values, lambda value: digest(key, value), pa.string())
