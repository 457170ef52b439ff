"""Schemas for JSON that has none. They say only what the values show."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from cdc_assets.model.debezium.fields import UNKNOWN, Field
from cdc_assets.model.schema import Json

MAYBE_DECIMAL = "cdc_assets.MaybeDecimal"
"""Short base64, which may be a number whose scale is only in the schema that we lack."""

_TYPES = {bool: "boolean", int: "int64", Decimal: "double", float: "double", str: "string"}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,5}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


def infer(values: Sequence[Json], name: str = "", known: Field | None = None) -> Field:
    """`known` stands in for values that are all null. Raises ValueError if they disagree."""
    given = [value for value in values if value is not None]
    kinds = {type(value) for value in given}
    if not given:
        return known or Field(UNKNOWN, name)
    if kinds == {dict}:
        names = dict.fromkeys(key for value in given for key in value)
        members = (
            infer([value.get(key) for value in given], key, known and known.member(key))
            for key in names
        )
        return Field("struct", name, members=tuple(members))
    if kinds == {list}:
        element = infer([item for value in given for item in value], "", known and known.member(""))
        return Field("array", name, members=(element,))
    found = {_TYPES.get(kind) for kind in kinds}
    if found == {"int64", "double"} or (found == {"int64"} and known and known.type == "double"):
        return Field("double", name)
    if len(found) > 1 or not (kind := found.pop()):
        raise ValueError(f"the field {name!r} has values of different types")
    is_padded = kind == "string" and any(value.endswith("=") for value in given)
    return Field(
        kind, name, MAYBE_DECIMAL if is_padded and all(map(_BASE64.fullmatch, given)) else ""
    )


def infer_row(
    rows: Sequence[Json], known: Field | None, types: Mapping[str, Field], wrapped: bool
) -> Field:
    """The columns of keys or of `after`. `types` are those that the user has declared."""
    given = [row for row in rows if row is not None]
    if not given:
        return known or Field("struct", "after")
    columns = []
    for name in dict.fromkeys(key for row in given for key in row):
        values, was = [row.get(name) for row in given], known.member(name) if known else None
        if wrapped:
            values = [value and value.get("value") for value in values]
        if name in types:
            column = replace(types[name], name=name)
        else:
            column = _column(values, name, was.unwrapped if was else None)
        if wrapped:
            inner = (replace(column, name="value"), Field("boolean", "set"))
            column = Field("struct", name, members=inner)
        columns.append(column)
    return Field("struct", "after", members=tuple(columns))


def may_hide_decimals(values: Sequence[Json], declared: Collection[str] = ()) -> bool:
    """Whether one more value could make a field a MAYBE_DECIMAL, or show that it is none."""
    given = [value for value in values if value is not None]
    kinds = {type(value) for value in given}
    if kinds == {dict}:
        names = {name for value in given for name in value if name not in declared}
        return any(may_hide_decimals([value.get(name) for value in given]) for name in names)
    if kinds == {list}:
        return may_hide_decimals([item for value in given for item in value])
    return kinds == {str} and all(map(_BASE64.fullmatch, given))


def is_wrapped(key: Json) -> bool:
    return bool(key) and all(isinstance(v, dict) and "value" in v for v in key.values())


def _column(values: Sequence[Json], name: str, known: Field | None) -> Field:
    objects = [value for value in values if isinstance(value, dict)]
    if not objects:
        return infer(values, name, known)
    if all(value.keys() == {"scale", "value"} for value in objects):
        members = (Field("int32", "scale"), Field("bytes", "value"))
        return Field("struct", name, "io.debezium.data.VariableScaleDecimal", members=members)
    return Field("map", name)
