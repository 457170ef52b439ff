"""Which Spark type holds a PostgreSQL type, and what else decides how its values are printed."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import psycopg

from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import widens

# The oids of built-in types never change, and unlike their names no user's type can share one.
_NAME, _TEXT, _BPCHAR, _VARCHAR, _VARBIT, _NUMERIC = 19, 25, 1042, 1043, 1562, 1700
_TIME, _TIMESTAMP, _TIMESTAMPTZ, _TIMETZ = 1083, 1114, 1184, 1266
_NATURAL = {
    16: "boolean",
    17: "binary",
    20: "bigint",
    21: "smallint",
    23: "int",
    26: "bigint",
    700: "float",
    701: "double",
    1082: "date",
    _TIMESTAMP: "timestamp_ntz",
    _TIMESTAMPTZ: "timestamp",
}
_CHARACTER_TYPES = {_NAME, _TEXT, _BPCHAR, _VARCHAR}
_NO_LIMIT = -1
_MOST_DECIMAL_DIGITS = 38
_MOST_SECOND_DIGITS = 6

# `name`, `point` and `int2vector` have a typelem too: an array is what its element names as such.
_REACHABLE = """
WITH RECURSIVE reached (oid, parts) AS (
    SELECT 0::oid, %s::oid[]
    UNION
    SELECT t.oid, ARRAY[t.typbasetype, t.typelem]
        || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
        || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)
    FROM reached JOIN pg_type t ON t.oid = ANY (reached.parts)
)
SELECT t.oid, parts, t.typbasetype, t.typtypmod,
    (SELECT e.oid FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid),
    ARRAY(SELECT ARRAY[oid::text, enumlabel::text] FROM pg_enum WHERE enumtypid = t.oid),
    CASE WHEN t.typtype = 'c' THEN ARRAY(
        SELECT atttypid || ':' || atttypmod FROM pg_attribute
        WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum
    ) END
FROM reached JOIN pg_type t USING (oid)
"""


@dataclass(frozen=True)
class TypeInfo:
    spark: str
    rescuable: bool
    base: int
    """The oid once domains are resolved. For an array, the array type's."""
    typmod: int
    labels: dict[str, str]
    """The label of every enum value that may be part of a value, by its oid in `pg_enum`."""
    shape: str
    """Changes when a composite type that is part of this one gains, loses or retypes a field."""
    is_enum: bool = False


class _Type(NamedTuple):
    parts: list[int]
    domain_base: int
    domain_typmod: int
    element: int | None
    labels: list[list[str]]
    attributes: list[str] | None
    """Dropped ones too, so that adding and dropping one does not bring the old shape back."""


def describe_types(
    connection: psycopg.Connection[Any], wanted: Collection[tuple[int, int]]
) -> dict[tuple[int, int], TypeInfo]:
    """Describe each `(atttypid, atttypmod)`, in one query."""
    oids = {oid for oid, _ in wanted}
    rows = connection.execute(_REACHABLE, [sorted(oids)])
    types = {oid: _Type(*rest) for oid, *rest in rows}
    if missing := oids - types.keys():
        raise InDoubtError("type_dropped", f"The type with oid {min(missing)} no longer exists.")
    return {(oid, typmod): _describe(types, oid, typmod) for oid, typmod in wanted}


def keeps_values(old: TypeInfo, new: TypeInfo) -> bool:
    """Whether every value of `old` is a value of `new`, with the same text and meaning.

    This judges the types alone. `USING` can change any value, but only by rewriting the table.
    """
    printed_alike = old.shape == new.shape and old.labels.items() <= new.labels.items()
    if not printed_alike or not widens(old.spark, new.spark):
        return False
    if {old.base, new.base} <= {_TEXT, _VARCHAR} or old.base == new.base == _VARBIT:
        return new.typmod == _NO_LIMIT or _NO_LIMIT < old.typmod <= new.typmod
    if old.base != new.base:
        return False
    if old.base in (_TIME, _TIMETZ, _TIMESTAMP, _TIMESTAMPTZ):
        return _second_digits(old.typmod) <= _second_digits(new.typmod)
    if old.base == _NUMERIC and old.typmod != _NO_LIMIT:
        if new.typmod == _NO_LIMIT:
            return True
        before, after = _precision_and_scale(old.typmod), _precision_and_scale(new.typmod)
        return before[0] <= after[0] and before[1] == after[1]
    return old.typmod == new.typmod


def _describe(types: dict[int, _Type], oid: int, typmod: int) -> TypeInfo:
    reached = _reachable(types, oid)
    base, typmod = _without_domains(types, oid, typmod)
    if element := types[base].element:
        element, element_typmod = _without_domains(types, element, typmod)
        held = "string" if element in _CHARACTER_TYPES else _natural(element, element_typmod)
        spark = f"array<{held}>" if held else "string"
    else:
        spark = _natural(base, typmod) or "string"
    return TypeInfo(
        spark=spark,
        rescuable=spark.startswith(("array", "decimal", "date", "timestamp")),
        base=base,
        typmod=typmod,
        labels={key: label for part in reached for key, label in sorted(types[part].labels)},
        shape=" ".join(
            f"{part}({','.join(attributes)})"
            for part in reached
            if (attributes := types[part].attributes) is not None
        ),
        is_enum=bool(types[base].labels),
    )


def _reachable(types: dict[int, _Type], oid: int) -> list[int]:
    reached, pending = set(), [oid]
    while pending:
        part = pending.pop()
        if part in types and part not in reached:
            reached.add(part)
            pending += types[part].parts
    return sorted(reached)


def _without_domains(types: dict[int, _Type], oid: int, typmod: int) -> tuple[int, int]:
    while types[oid].domain_base:
        oid, typmod = types[oid].domain_base, types[oid].domain_typmod
    return oid, typmod


def _natural(oid: int, typmod: int) -> str | None:
    if oid != _NUMERIC or typmod == _NO_LIMIT:
        return _NATURAL.get(oid)
    precision, scale = _precision_and_scale(typmod)
    fraction = max(scale, 0)
    digits = max(precision - scale, 0) + fraction
    return f"decimal({digits},{fraction})" if digits <= _MOST_DECIMAL_DIGITS else None


def _precision_and_scale(typmod: int) -> tuple[int, int]:
    # After a header of 4: the precision in the high half, and the scale as a signed 11-bit number.
    precision, scale = divmod(typmod - 4, 2**16)
    return precision, scale - 2**11 if scale >= 2**10 else scale


def _second_digits(typmod: int) -> int:
    return _MOST_SECOND_DIGITS if typmod == _NO_LIMIT else typmod
