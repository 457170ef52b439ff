"""A replica's columns as Arrow and as Delta's log have them, and the way to and from cells."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.columnar import arrow_type, shaped
from cdc_assets.model.schema import RESCUED_COLUMN, SEQUENCE_COLUMN, Schema, element_type
from cdc_assets.targets.delta.columns import column_names

_RESCUED = pa.map_(pa.string(), pa.string())
_DELTA_RESCUED = {
    "type": "map",
    "keyType": "string",
    "valueType": "string",
    "valueContainsNull": True,
}
_DELTA_NAMES = {"smallint": "short", "int": "integer", "bigint": "long"}


class Columns:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._names = column_names(schema)
        self._types = {self._names[column.id]: column.type for column in schema.columns}
        self._types[SEQUENCE_COLUMN] = "bigint"
        fields = [(name, arrow_type(kind)) for name, kind in self._types.items()]
        self.arrow = pa.schema([*fields, (RESCUED_COLUMN, _RESCUED)])
        self.key = {column.cell: self._names[column.id] for column in schema.key_columns}
        """The name of each of the key's cells."""

    @property
    def fields(self) -> list[dict[str, Any]]:
        types = {name: delta_type(kind) for name, kind in self._types.items()}
        return [
            {"name": name, "type": kind, "nullable": True, "metadata": {}}
            for name, kind in (types | {RESCUED_COLUMN: _DELTA_RESCUED}).items()
        ]

    def from_cells(self, rows: pa.Table) -> pa.Table:
        values = [rows[column.cell] for column in self._schema.columns]
        return pa.table([*values, rows[SEQUENCE_COLUMN], self._rescued(rows)], schema=self.arrow)

    def to_cells(self, rows: pa.Table) -> pa.Table:
        rows, cells = shaped(rows, self.arrow), {}
        rescued = rows[RESCUED_COLUMN]
        for column in self._schema.columns:
            name = self._names[column.id]
            cells[column.cell] = rows[name]
            if column.rescuable and rescued.null_count == len(rows):
                cells[column.rescue] = pa.nulls(len(rows), pa.string())
            elif column.rescuable:
                cells[column.rescue] = pc.map_lookup(rescued, pa.scalar(name), "first")
        return pa.table(cells | {SEQUENCE_COLUMN: rows[SEQUENCE_COLUMN]})

    def _rescued(self, rows: pa.Table) -> pa.Array:
        places, names, texts = [], [], []
        for column in self._schema.columns:
            if column.rescuable and (cell := rows[column.rescue]).null_count < len(rows):
                places.append(pc.indices_nonzero(cell.is_valid()).to_numpy().astype(np.int64))
                names.append(pa.repeat(self._names[column.id], len(places[-1])))
                texts += cell.drop_null().chunks
        if not places:
            return pa.nulls(len(rows), _RESCUED)
        owners = np.concatenate(places)
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(rows))
        return pa.MapArray.from_arrays(
            pa.array(np.append(0, np.cumsum(counts)), pa.int32()),
            pa.concat_arrays(names).take(order),
            pa.concat_arrays(texts).take(order),
            mask=pa.array(counts == 0),
        )


def delta_type(kind: str) -> Any:
    if element := element_type(kind):
        return {"type": "array", "elementType": delta_type(element), "containsNull": True}
    return _DELTA_NAMES.get(kind, kind)
