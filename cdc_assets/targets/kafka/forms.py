"""The form that Debezium gives each type: its Connect schema, and its values."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.debezium.fields import DECIMAL, PRECISION, from_connect
from cdc_assets.model.debezium.wire import wire_type
from cdc_assets.model.schema import Column, Json, decimal_digits, element_type
from cdc_assets.targets.kafka import spellings
from cdc_assets.targets.kafka.octets import unscaled

MYSQL, POSTGRESQL = "mysql", "postgresql"

_PLAIN = {"smallint": "int16", "int": "int32", "bigint": "int64", "binary": "bytes"}
_TEXTS = {"json": "Json", "jsonb": "Json", "uuid": "Uuid", "xml": "Xml"}
_SHAPES = "geometry|(multi)?(linestring|polygon)|multipoint|geom(etry)?collection"
# The years 1 to 9999, in microseconds.
_NEAR = (-62135596800 * 10**6, 253402300800 * 10**6)
_ANY_LENGTH = 2**31 - 1


@dataclass(frozen=True)
class Form:
    schema: Json
    encode: Callable[[pa.Array], pa.Array]
    is_respelled: bool = False
    """Whether it is made from a text that it may not give back letter for letter."""
    infinities: Mapping[str, Json] = field(default_factory=dict)
    """What stands for those rescued values."""


def form_of(column: Column, connector: str) -> Form:
    # The source's name for the type says nothing of values that were masked or cast.
    declared = (
        "" if column.treatment or connector not in (MYSQL, POSTGRESQL) else column.source_type
    )
    return _form(
        column.type, declared.removesuffix("[]" * column.type.startswith("array")), connector
    )


def schema_of(kind: str, name: str = "", *, optional: bool = True, **more: Json) -> Json:
    """With its keys in Connect's order, since a key's bytes choose its partition."""
    inner = {key: more.pop(key) for key in ("fields", "items", "keys", "values") if key in more}
    named = {"name": name, "version": 1} if name else {}
    return {"type": kind, **inner, "optional": optional, **named, **more}


def spelled(schema: Json) -> str:
    if schema["type"] == "array":
        return f"array<{spelled(schema['items'])}>"
    return str(schema.get("name", schema["type"]))


def _form(kind: str, declared: str, connector: str) -> Form:
    if element := element_type(kind):
        inner = _form(element, declared, connector)
        return Form(schema_of("array", items=inner.schema), partial(_lists, inner))
    name = re.sub(r"\(.*?\)", "", declared)
    sizes = [int(size) for size in re.findall(r"(?<=[(,])-?\d+(?=[,)])", declared)]
    digits = sizes[0] if sizes else 0 if connector == MYSQL and declared else 6
    own = {MYSQL: _mysql, POSTGRESQL: _postgresql}.get(connector) if declared else None
    if found := own and own(kind, name, sizes):
        return found
    if precision := decimal_digits(kind):
        return Form(_decimal(*precision), unscaled)
    if kind == "date":
        return _counted("int32", "Date", 1, (2146033979, -2147472691))
    if kind == "timestamp_ntz" and digits <= 3:
        return _counted("int64", "Timestamp", 1000, (9223372036825200000, -9223372036832400000))
    if kind == "timestamp_ntz":
        return _counted("int64", "MicroTimestamp", 1, (2**63 - 1, -(2**63)))
    if kind == "timestamp":
        zoned = partial(_zoned, digits=digits)
        infinities = {text: text for text in ("infinity", "-infinity")}
        return Form(_time("string", "ZonedTimestamp"), zoned, infinities=infinities)
    logical = f"io.debezium.data.{_TEXTS[name]}" if kind == "string" and name in _TEXTS else ""
    return _cast(schema_of(_PLAIN.get(kind, kind), logical))


def _postgresql(kind: str, name: str, sizes: list[int]) -> Form | None:
    match name if kind == "string" else "":
        case "time without time zone" if sizes and sizes[0] <= 3:
            return _respelled(_time("int32", "Time"), partial(spellings.clock, micros_each=1000))
        case "time without time zone":
            return _respelled(_time("int64", "MicroTime"), partial(spellings.clock, micros_each=1))
        case "time with time zone":
            return _respelled(_time("string", "ZonedTime"), spellings.zoned_time)
        case _ if kind == "string" and re.fullmatch(r"interval( [a-z ]+)?", name):
            return _respelled(_time("string", "Interval"), spellings.interval)
        case "numeric" if sizes:
            return _wide_decimal(sizes)
        case "numeric":
            fields = [_required("int32", "scale"), _required("bytes", "value")]
            schema = _record("VariableScaleDecimal", "Variable scaled decimal", fields)
            return _respelled(schema, spellings.variable_decimal)
        case "money":
            schema = schema_of("bytes", DECIMAL, parameters={"scale": "2"})
            return _respelled(schema, partial(spellings.fixed_decimal, scale=2))
        case "bit" if sizes == [1]:
            return _respelled(schema_of("boolean"), "1".__eq__)
        case "bit" | "bit varying":
            length = sizes[0] if sizes else _ANY_LENGTH
            return _respelled(_bits(length), partial(spellings.bits, size=None))
        case "point":
            return _respelled(_point(), spellings.point)
    return None


def _mysql(kind: str, name: str, sizes: list[int]) -> Form | None:
    match name.removesuffix(" unsigned") if kind == "string" else name:
        case "tinyint":
            return _cast(schema_of("int8"))
        case "year":
            return _cast(_time("int32", "Year"))
        case "time":
            return _respelled(_time("int64", "MicroTime"), partial(spellings.clock, micros_each=1))
        case "decimal" if kind == "string":
            return _wide_decimal(sizes)
        case "bit" if sizes in ([], [1]):
            return _cast(schema_of("boolean"))
        case "bit":
            return _each(_bits(sizes[0]), partial(spellings.bits, size=(sizes[0] + 7) // 8))
        case "point":
            return _each(_point(), spellings.geometry_point)
        case _ if re.fullmatch(_SHAPES, name):
            fields = [_required("bytes", "wkb"), schema_of("int32", field="srid")]
            text = schema_of("string", optional=False)
            fields += [schema_of("map", keys=text, values=text, field="extensions")]
            schema = _record("geometry.Geometry", "Geometry", fields) | {"version": 2}
            return _each(schema, spellings.geometry)
    return None


def _time(kind: str, name: str) -> Json:
    return schema_of(kind, f"io.debezium.time.{name}")


def _required(kind: str, name: str) -> Json:
    return schema_of(kind, optional=False, field=name)


def _record(name: str, doc: str, fields: list[Json]) -> Json:
    return schema_of("struct", f"io.debezium.data.{name}", fields=fields, doc=doc)


def _point() -> Json:
    fields = [_required("double", "x"), _required("double", "y")]
    fields += [schema_of("bytes", field="wkb"), schema_of("int32", field="srid")]
    return _record("geometry.Point", "Geometry (POINT)", fields)


def _bits(length: int) -> Json:
    return schema_of("bytes", "io.debezium.data.Bits", parameters={"length": str(length)})


def _decimal(precision: int, scale: int) -> Json:
    return schema_of("bytes", DECIMAL, parameters={"scale": str(scale), PRECISION: str(precision)})


def _wide_decimal(sizes: list[int]) -> Form:
    precision, scale = sizes[0], sum(sizes[1:])
    precision, scale = max(precision - min(scale, 0), scale), max(scale, 0)
    return _respelled(_decimal(precision, scale), partial(spellings.fixed_decimal, scale=scale))


def _cast(schema: Json) -> Form:
    kind = wire_type(from_connect(schema))
    return Form(schema, lambda values: values.cast(kind))


def _each(schema: Json, spell: Callable[[Json], Json], *, is_respelled: bool = False) -> Form:
    """For the rare types, a value at a time."""
    kind = wire_type(from_connect(schema))

    def encode(values: pa.Array) -> pa.Array:
        return pa.array([None if v is None else spell(v) for v in values.to_pylist()], kind)

    return Form(schema, encode, is_respelled)


_respelled = partial(_each, is_respelled=True)


def _counted(kind: str, name: str, each: int, ends: tuple[int, int]) -> Form:
    def encode(values: pa.Array) -> pa.Array:
        return pc.divide(values.cast(pa.type_for_alias(kind)).cast(pa.int64()), each)

    return Form(_time(kind, name), encode, infinities={"infinity": ends[0], "-infinity": ends[1]})


def _zoned(values: pa.Array, digits: int) -> pa.Array:
    micros = values.cast(pa.int64()).fill_null(0).to_numpy()
    is_far = (micros < _NEAR[0]) | (micros >= _NEAR[1])
    near = pa.array(np.where(is_far, 0, micros), pa.timestamp("us")).cast(pa.string())
    kept = pc.utf8_slice_codeunits(
        pc.replace_substring(near, " ", "T"), 0, 19 + digits + bool(digits)
    )
    texts = pc.binary_join_element_wise(kept, "Z", "")
    if is_far.any():
        far = [spellings.far_moment(count, digits) for count in micros[is_far].tolist()]
        texts = pc.replace_with_mask(texts, pa.array(is_far), pa.array(far))
    return pc.if_else(values.is_valid(), texts, None)


def _lists(element: Form, lists: pa.Array) -> pa.Array:
    offsets = pa.array(lists.offsets.to_numpy())
    return pa.ListArray.from_arrays(offsets, element.encode(lists.values), mask=lists.is_null())
