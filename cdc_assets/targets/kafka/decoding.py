"""Reads a topic's messages back as events, in the table's present schema."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.arrays import id_lists
from cdc_assets.model.columnar import arrow_type, from_plain
from cdc_assets.model.debezium import wire
from cdc_assets.model.debezium.fields import Field, from_connect
from cdc_assets.model.debezium.formats import Format
from cdc_assets.model.debezium.types import kind_of
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.events import BEFORE, DELETE, INSERT, UPDATE
from cdc_assets.model.schema import SEQUENCE_COLUMN, Column, Fill, Json, Schema, widens
from cdc_assets.targets.kafka.forms import MYSQL
from cdc_assets.targets.kafka.rows import (
    AFTER,
    BEFORE_IMAGE,
    NEW_KEY,
    NOTES,
    OLD_KEY,
    RESCUED,
    SHAPE,
    TEXT,
    UNAVAILABLE,
)

_OPERATIONS = {"c": INSERT, "r": INSERT, "u": UPDATE, "d": DELETE}


class Decoder:
    """For the messages of one shape. Raises ValueError and the like for one that is not."""

    def __init__(self, shape: Json, schema: Schema) -> None:
        self._schema, self._is_mysql = schema, shape["connector"] == MYSQL
        self._was = {column["id"]: column for column in shape["columns"]}
        self._fields = {id_: from_connect(was["field"]) for id_, was in self._was.items()}
        kept = [(self._was[c.id], c) for c in schema.columns if c.id in self._was]
        is_alike = (
            widens(was["type"], c.type) and was["treatment"] == c.treatment for was, c in kept
        )
        if not all(is_alike) or tuple(shape["key"]) != schema.key:
            raise InDoubtError("replica_altered", "Its older messages have other types or keys.")
        self._row = Field("struct", members=tuple(self._fields[c.id] for _, c in kept))
        images = (replace(self._row, name=name) for name in (BEFORE_IMAGE, AFTER))
        self._envelope = Field(
            "struct", members=(Field("string", "op"), Field("int64", "ts_us"), *images)
        )

    def events(self, found: Format, values: Sequence[bytes], headers: Sequence[Json]) -> pa.Table:
        """`_sequence_num` is the envelope's time. Our truncate, always first, is left out."""
        payloads = found.payloads(values)
        rows = wire.from_json(payloads, self._envelope, notice_more=False) if payloads else None
        if rows is None:
            rows = wire.from_objects(found.documents(values), self._envelope)
        ops = rows["op"].to_pylist()
        # The halves of a key update become one again: only the old row has what it leaves out.
        wanted = [
            not (NEW_KEY in h or (op == "t" and SHAPE in h))
            for op, h in zip(ops, headers, strict=True)
        ]
        old_keys = [h.get(OLD_KEY) for h in headers]
        operations = [
            UPDATE if old else _OPERATIONS[op] if is_wanted else None
            for op, old, is_wanted in zip(ops, old_keys, wanted, strict=True)
        ]
        notes = {row: json.loads(h[NOTES]) for row, h in enumerate(headers) if NOTES in h}
        before, after = (rows[name].combine_chunks() for name in (BEFORE_IMAGE, AFTER))
        moved, keys = pa.array([old is not None for old in old_keys]), None
        if any(old_keys):
            keys = wire.from_objects([old and wire.loads(old) for old in old_keys], self._row)
        columns = {
            SEQUENCE_COLUMN: rows["ts_us"].fill_null(0),
            "_operation": pa.array(operations, pa.string()),
            "_has_before": pc.or_(before.is_valid(), moved),
        }
        lacks = {}
        for column in self._schema.columns:
            for prefix, image, struct in (("", AFTER, after), (BEFORE, BEFORE_IMAGE, before)):
                if column.id not in self._was:
                    cells = _filled(column, len(rows))
                else:
                    name = self._fields[column.id].name
                    noted = {
                        r: n[image][name] for r, n in notes.items() if name in n.get(image, ())
                    }
                    given = struct.flatten()[struct.type.get_field_index(name)]
                    cells = self._cells(column, given, noted)
                    if prefix and keys is not None and column.id in self._schema.key:
                        old = self._cells(column, keys[name].combine_chunks(), noted)
                        cells = {cell: pc.if_else(moved, old[cell], cells[cell]) for cell in cells}
                    if at := [row for row, note in noted.items() if UNAVAILABLE in note]:
                        lacks[column.id] = np.isin(np.arange(len(rows)), at)
                columns |= {prefix + cell: values for cell, values in cells.items()}
        if lacks:
            columns["_left_out"] = id_lists(lacks)
        return pa.table(columns).filter(pa.array(wanted, pa.bool_()))

    def _cells(
        self, column: Column, given: pa.Array, notes: dict[int, Json]
    ) -> dict[str, pa.Array]:
        def noted(what: str) -> pa.Array:
            if not notes:
                return pa.nulls(len(given), pa.string())
            return pa.array([notes.get(n, {}).get(what) for n in range(len(given))], pa.string())

        if notes:
            rows = np.arange(len(given))
            given = given.take(pa.array(rows, mask=np.isin(rows, list(notes))))
        cells, rescued = kind_of(self._fields[column.id], self._is_mysql).decode(given)
        cells = cells.cast(arrow_type(self._was[column.id]["type"])).cast(arrow_type(column.type))
        if column.type == "string":
            cells = pc.coalesce(noted(TEXT), cells)
        if not column.rescuable:
            return {column.cell: cells}
        texts = noted(RESCUED) if rescued is None else pc.coalesce(noted(RESCUED), rescued)
        return {column.cell: cells, column.rescue: texts}


def _filled(column: Column, count: int) -> dict[str, pa.Array]:
    """For messages that are older than the column."""
    fill = column.fill or Fill(None)
    values = {column.cell: fill.value, column.rescue: fill.rescued}
    return {
        cell: pa.repeat(from_plain(values[cell], arrow_type(kind)), count)
        for cell, kind in column.cells.items()
    }
