"""Cells as Python values and back, without loss. Equal values are the same value."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from cdc_assets.changes.identity import is_floating
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.schema import Column, element_type

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Cells = dict[str, tuple[str, Sequence[Any]]]
"""For each cell's name, its Spark type and its values."""


@dataclass(frozen=True)
class Rescued:
    value: Hashable
    text: str


def values_of(rows: pa.Table, column: Column, prefix: str = "") -> list[Hashable]:
    def read(name: str, kind: str) -> list[Any]:
        if name not in rows.column_names:
            return [None] * len(rows)
        values: list[Any] = rows[name].cast(_carrier(kind)).to_pylist()
        return [_frozen(v) for v in values] if is_floating(kind) or element_type(kind) else values

    values = read(prefix + column.cell, column.type)
    if not column.rescuable:
        return values
    pairs = zip(values, read(prefix + column.rescue, "string"), strict=True)
    return [value if text is None else Rescued(value, text) for value, text in pairs]


def cells_for(column: Column, values: Sequence[Hashable], prefix: str = "") -> Cells:
    plain = [value.value if isinstance(value, Rescued) else value for value in values]
    cells: Cells = {prefix + column.cell: (column.type, plain)}
    if column.rescuable:
        texts = [value.text if isinstance(value, Rescued) else None for value in values]
        cells[prefix + column.rescue] = ("string", texts)
    return cells


def frame_of(spark: "SparkSession", cells: Cells) -> "DataFrame":
    arrays = {}
    for name, (kind, values) in cells.items():
        plain = [_thawed(value) for value in values] if is_floating(kind) else values
        arrays[name] = pa.array(plain, _carrier(kind)).cast(arrow_type(kind))
    schema = ", ".join(f"{name} {kind}" for name, (kind, _) in cells.items())
    return spark.createDataFrame(pa.table(arrays), schema)


def _carrier(kind: str) -> pa.DataType:
    """Times travel as numbers, since Python's own end with the year 9999."""
    if element := element_type(kind):
        return pa.list_(_carrier(element))
    numbers = {"date": "int", "timestamp": "bigint", "timestamp_ntz": "bigint"}
    return arrow_type(numbers.get(kind, kind))


def _frozen(value: Any) -> Any:
    """A float as text, in which -0.0 is not 0.0 and NaN is NaN."""
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return repr(value) if isinstance(value, float) else value


def _thawed(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_thawed, value))
    return None if value is None else float(value)
