"""What each of Debezium's types becomes."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.debezium import moments
from cdc_assets.model.debezium.fields import DECIMAL, PRECISION, UNKNOWN, Field
from cdc_assets.model.debezium.moments import Cells
from cdc_assets.model.debezium.numbers import as_bytes, decimal_texts, decimals
from cdc_assets.model.debezium.wire import as_json
from cdc_assets.model.schema import Json

_PLAIN = {"int8": "smallint", "int16": "smallint", "int32": "int", "int64": "bigint"}
_PLAIN |= dict.fromkeys(("map", UNKNOWN), "string")
_PACKAGES = ("io.debezium.time.", "org.apache.kafka.connect.data.")
_DIGITS = {"": 3, "Micro": 6, "Nano": 9}
_SOURCE_SCALE = "__debezium.source.column.scale"


@dataclass(frozen=True)
class Kind:
    type: str
    decode: Callable[[pa.Array], Cells]
    rescuable: bool = False


def kind_of(field: Field, mysql: bool) -> Kind:
    """A logical type that is not known here keeps the value of the type beneath it."""
    if field.logical == DECIMAL:
        return _decimal(field)
    if kind := _temporal(field) or _special(field, mysql):
        return kind
    if field.type == "array":
        return _array(kind_of(field.members[0], mysql))
    if field.type == "struct":
        return _each("string", as_json)
    if field.type == "bytes":
        return _whole("binary", as_bytes)
    name = _PLAIN.get(field.type, field.type)
    return _whole(name, lambda values: values.cast(arrow_type(name)))


def source_type(field: Field) -> str:
    """The database's own name for it, if Debezium passes that on."""
    if field.type == "array":
        return f"array<{source_type(field.members[0])}>"
    return field.parameter("__debezium.source.column.type") or field.logical or field.type


def _decimal(field: Field) -> Kind:
    scale, precision = int(field.parameter("scale") or 0), int(field.parameter(PRECISION) or 38)
    digits = max(precision, scale) - min(scale, 0)
    if digits > 38:
        return _whole("string", lambda values: decimal_texts(values, [scale] * len(values)))
    if scale >= 0:
        return _whole(
            f"decimal({digits},{scale})", partial(decimals, precision=digits, scale=scale)
        )
    kind = pa.decimal128(digits, 0)
    return _whole(f"decimal({digits},0)", lambda v: decimal_texts(v, [scale] * len(v)).cast(kind))


def _temporal(field: Field) -> Kind | None:
    package, _, name = field.logical.rpartition(".")
    if f"{package}." not in _PACKAGES:
        return None
    is_finer = int(field.parameter(_SOURCE_SCALE) or 0) > 6
    match name:
        case "Date":
            return Kind("date", moments.dates, True)
        case "IsoDate":
            return Kind("date", moments.iso_dates, True)
        case "Timestamp" | "MicroTimestamp":
            each = 1000 if name == "Timestamp" else 1
            return Kind("timestamp_ntz", partial(moments.timestamps, micros_each=each), True)
        case "NanoTimestamp":
            return _whole("string", moments.nano_timestamps)
        case "IsoTimestamp" if not is_finer:
            return Kind("timestamp_ntz", partial(moments.iso_timestamps, zone=None), True)
        case "ZonedTimestamp" if not is_finer:
            return Kind("timestamp", partial(moments.iso_timestamps, zone="UTC"), True)
        case "IsoTime" | "IsoTimestamp":
            return _whole("string", moments.without_zone)
        case "Time" | "MicroTime" | "NanoTime":
            return _whole("string", partial(moments.times, digits=_DIGITS[name[:-4]]))
        case "MicroDuration" | "NanoDuration":
            return _whole("string", partial(moments.durations, digits=_DIGITS[name[:-8]]))
    return None


def _special(field: Field, mysql: bool) -> Kind | None:
    match field.logical.removeprefix("io.debezium.data."):
        case "VariableScaleDecimal":
            return _whole("string", _variable_decimals)
        case "Bits" if mysql:
            return _bits("decimal(20,0)" if _length(field) > 63 else "bigint", int)
        case "Bits":
            # A varying string of bits has the greatest length there, and has lost its first zeros.
            width = _length(field) % (2**31 - 1)
            return _bits("string", lambda number: f"{number:0{width}b}")
        case "geometry.Point" if not mysql:
            return _each("string", lambda point: f"({point['x']!r},{point['y']!r})")
        case "geometry.Point" | "geometry.Geometry" | "geometry.Geography":
            return _whole("binary", partial(_geometries, mysql=mysql))
    return None


def _length(field: Field) -> int:
    return int(field.parameter("length") or 0)


def _bits(name: str, show: Callable[[int], Json]) -> Kind:
    each = _each(name, lambda value: show(int.from_bytes(value, "little")))
    return Kind(name, lambda values: each.decode(as_bytes(values)))


def _variable_decimals(values: pa.Array) -> pa.Array:
    scales = pc.struct_field(values, "scale").to_pylist()
    return decimal_texts(pc.struct_field(values, "value"), scales)


def _geometries(values: pa.Array, mysql: bool) -> pa.Array:
    """MySQL's own form has the SRID first. PostGIS's has it inside."""
    shapes = as_bytes(pc.struct_field(values, "wkb"))
    if not mysql:
        return shapes
    srids = [struct.pack("<I", srid or 0) for srid in pc.struct_field(values, "srid").to_pylist()]
    return pc.binary_join_element_wise(pa.array(srids, pa.binary()), shapes, b"")


def _array(element: Kind) -> Kind:
    if element.type.startswith("array<"):
        return _each("string", as_json)

    def decode(lists: pa.Array) -> Cells:
        values, texts = element.decode(lists.values)
        # An array is held whole or not at all.
        rescued, mask = None, lists.is_null()
        if texts is not None and texts.null_count < len(texts):
            shown = pc.coalesce(texts, values.cast(pa.string()))
            rows = pa.ListArray.from_arrays(lists.offsets, shown).to_pylist()
            marks = pa.ListArray.from_arrays(lists.offsets, texts.is_valid()).to_pylist()
            found = [as_json(row) if any(m) else None for row, m in zip(rows, marks, strict=True)]
            rescued = pa.array(found, pa.string())
            mask = pc.or_(mask, rescued.is_valid())
        return pa.ListArray.from_arrays(
            pa.array(lists.offsets.to_numpy()), values, mask=mask
        ), rescued

    return Kind(f"array<{element.type}>", decode, element.rescuable)


def _whole(name: str, decode: Callable[[pa.Array], pa.Array]) -> Kind:
    return Kind(name, lambda values: (decode(values), None))


def _each(name: str, decode: Callable[[Json], Json]) -> Kind:
    """For the rare types, a value at a time."""

    def decode_all(values: pa.Array) -> pa.Array:
        decoded = [None if value is None else decode(value) for value in values.to_pylist()]
        return pa.array(decoded, arrow_type(name))

    return _whole(name, decode_all)
