"""Checks a table map against the table's definition, and says how each field is stored."""

from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa

from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import Column
from cdc_assets.sources.mysql.charsets import Charsets, widest
from cdc_assets.sources.mysql.definition import Definition, Field
from cdc_assets.sources.mysql.table_map import BLOBS, Logged, TableMap, Type
from cdc_assets.sources.mysql.types import SPATIAL, column_of
from cdc_assets.sources.mysql.values.labels import label_array
from cdc_assets.sources.mysql.values.moments import OLD_SIZES, fraction_size
from cdc_assets.sources.mysql.values.numbers import decimal_groups

INTEGER_SIZES = {Type.TINY: 1, Type.SHORT: 2, Type.INT24: 3, Type.LONG: 4, Type.LONGLONG: 8}
OLD_KINDS = {Type.OLD_TIME: "time", Type.OLD_DATETIME: "datetime", Type.OLD_TIMESTAMP: "timestamp"}
_SIZES = INTEGER_SIZES | {Type.FLOAT: 4, Type.DOUBLE: 8, Type.YEAR: 1, Type.DATE: 3}
_WHOLE_SECONDS_SIZES = {Type.TIME: 3, Type.DATETIME: 5, Type.TIMESTAMP: 4}
_STRINGS = frozenset({Type.STRING, Type.VARCHAR, Type.COMPRESSED_VARCHAR})
_NUMERIC = frozenset({*INTEGER_SIZES, Type.FLOAT, Type.DOUBLE, Type.DECIMAL, Type.YEAR})
_BY_KIND = {
    "tinyint": Logged(Type.TINY),
    "smallint": Logged(Type.SHORT),
    "mediumint": Logged(Type.INT24),
    "int": Logged(Type.LONG),
    "bigint": Logged(Type.LONGLONG),
    "float": Logged(Type.FLOAT),
    "double": Logged(Type.DOUBLE),
    "year": Logged(Type.YEAR),
    "date": Logged(Type.DATE),
    "json": Logged(Type.JSON, 4),
    "uuid": Logged(Type.STRING, 16),
    "inet4": Logged(Type.STRING, 4),
    "inet6": Logged(Type.STRING, 16),
    **dict.fromkeys(SPATIAL, Logged(Type.GEOMETRY, 4)),
    **{
        prefix + kind: Logged(Type.BLOB, size)
        for size, prefix in enumerate(("tiny", "", "medium", "long"), 1)
        for kind in ("blob", "text")
    },
}


@dataclass(frozen=True)
class Slot:
    """A field's place in a row image. A value has a fixed `size`, or else a `prefix`."""

    field: Field
    logged: Logged
    column: Column
    type: pa.DataType
    size: int
    prefix: int
    """How many bytes give the value's length."""
    labels: pa.Array | None = None


@lru_cache(maxsize=1024)
def layout_of(table_map: TableMap, definition: Definition, charsets: Charsets) -> tuple[Slot, ...]:
    if table_map.columns is None:
        raise InDoubtError(
            "unknown_type",
            f"The log has a column of {'.'.join(table_map.name)} in a type that cannot be decoded.",
            "Change the column's type, or leave the table out.",
        )
    fields = definition.fields
    if len(table_map.columns) != len(fields) or len(table_map.names) not in (0, len(fields)):
        raise _differs(table_map, "the number of columns")
    slots = [_slot(field, logged) for field, logged in zip(fields, table_map.columns, strict=True)]
    for slot in slots:
        if not (slot.field.hidden or _agrees(slot.field, slot.logged)):
            raise _differs(table_map, f"the type of {slot.field.name}")
    for field, name in zip(fields, table_map.names, strict=False):
        if not field.hidden and field.name.lower() != name.lower():
            raise _differs(table_map, f"the name of {field.name}")
    _check_signedness(table_map, slots)
    _check_charsets(table_map, slots, charsets)
    for kind, lists in ((Type.ENUM, table_map.enum_labels), (Type.SET, table_map.set_labels)):
        places = [place for place, slot in enumerate(slots) if slot.logged.type == kind]
        if len(lists) not in (0, len(places)):
            raise _differs(table_map, "the number of enums or sets")
        for nth, place in enumerate(places):
            labels = _labels(table_map, fields[place], lists[nth] if lists else None, charsets)
            slots[place] = replace(slots[place], labels=label_array(labels))
    return tuple(slots)


def _differs(table_map: TableMap, what: str) -> InDoubtError:
    return InDoubtError(
        "definition_differs",
        f"The log and the known definition of {'.'.join(table_map.name)} differ in {what}.",
    )


def _slot(field: Field, logged: Logged) -> Slot:
    kind, size, prefix = logged.type, 0, 0
    if kind in BLOBS:
        prefix = logged.size
    elif kind in _STRINGS:
        prefix = 1 if logged.size < 256 else 2
    elif kind in _WHOLE_SECONDS_SIZES:
        size = _WHOLE_SECONDS_SIZES[kind] + fraction_size(logged.scale)
    elif kind in OLD_KINDS:
        # The log does not give these a scale.
        size = OLD_SIZES[OLD_KINDS[kind]][min(field.scale or 0, 6)]
    elif kind == Type.DECIMAL:
        size = sum(size for _, size in decimal_groups(logged.size, logged.scale))
    elif kind == Type.BIT:
        size = (logged.size + 7) // 8
    else:
        size = _SIZES.get(kind, logged.size)
    column = column_of(field)
    return Slot(field, logged, column, arrow_type(column.type), size, prefix)


def _agrees(field: Field, logged: Logged) -> bool:
    if logged.type in OLD_KINDS:
        return field.kind == OLD_KINDS[logged.type]
    if field.kind == "vector":
        # MariaDB's is a varbinary.
        return logged.type in (Type.VECTOR, Type.VARCHAR)
    if logged.type == Type.COMPRESSED_BLOB:
        logged = Logged(Type.BLOB, logged.size)
    elif logged.type == Type.COMPRESSED_VARCHAR:
        logged = Logged(Type.VARCHAR, logged.size - 1)
    return logged == _expected(field)


def _expected(field: Field) -> Logged | None:
    length, scale, label_bytes = field.length or 0, field.scale or 0, (len(field.labels) + 7) // 8
    match field.kind:
        case "char" | "binary":
            return Logged(Type.STRING, length * widest(field.charset))
        case "varchar" | "varbinary":
            return Logged(Type.VARCHAR, length * widest(field.charset))
        case "time" | "datetime" | "timestamp":
            return Logged(Type[field.kind.upper()], scale=scale)
        case "decimal":
            return Logged(Type.DECIMAL, length, scale)
        case "bit":
            return Logged(Type.BIT, length or 1)
        case "enum":
            return Logged(Type.ENUM, 1 if len(field.labels) < 256 else 2)
        case "set":
            return Logged(Type.SET, label_bytes if label_bytes <= 4 else 8)
    return _BY_KIND.get(field.kind)


def _check_signedness(table_map: TableMap, slots: list[Slot]) -> None:
    if not (bits := table_map.signedness):
        return
    numeric = [slot for slot in slots if slot.logged.type in _NUMERIC]
    if len(bits) != (len(numeric) + 7) // 8:
        raise _differs(table_map, "the number of numeric columns")
    for nth, slot in enumerate(numeric):
        unsigned = bool(bits[nth // 8] & 0x80 >> nth % 8)
        # Only an integer's bytes mean something else with a sign.
        matters = slot.logged.type in INTEGER_SIZES and not slot.field.hidden
        if matters and unsigned != slot.field.unsigned:
            raise _differs(table_map, f"the sign of {slot.field.name}")


def _check_charsets(table_map: TableMap, slots: list[Slot], charsets: Charsets) -> None:
    if table_map.default_collation is None and not table_map.collations:
        return
    counted = _STRINGS | {Type.BLOB, Type.COMPRESSED_BLOB, Type.VECTOR}
    if charsets.is_mariadb:
        counted |= {Type.GEOMETRY}
    numbers = dict(table_map.collations)
    for nth, field in enumerate(slot.field for slot in slots if slot.logged.type in counted):
        logged = charsets.of_collation(numbers.get(nth, table_map.default_collation))
        if logged and not field.hidden and logged != charsets.named(field.charset):
            raise _differs(table_map, f"the character set of {field.name}")


def _labels(
    table_map: TableMap, field: Field, raw: tuple[bytes, ...] | None, charsets: Charsets
) -> tuple[str | None, ...]:
    if raw is None:
        return field.labels
    try:
        logged = charsets.decode(pa.array(raw, pa.binary()), field.charset).to_pylist()
    except ValueError:
        logged = []
    if len(logged) != len(field.labels) or any(
        known not in (None, label) for known, label in zip(field.labels, logged, strict=True)
    ):
        raise _differs(table_map, f"the labels of {field.name}")
    return tuple(logged)
