"""Messages as Arrow columns, before their logical types are looked at.

Arrow reads plain JSON itself, and leaves bytes in base64. Whatever it refuses, and Avro, goes
through Python's objects.
"""

import base64
import json
from collections.abc import Callable, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.json

from cdc_assets.model.debezium.fields import DECIMAL, INTEGERS, UNKNOWN, Field
from cdc_assets.model.schema import Json

_TYPES = {"float": pa.float32(), "double": pa.float64(), "boolean": pa.bool_(), UNKNOWN: pa.null()}
_TYPES |= dict.fromkeys(INTEGERS, pa.int64()) | dict.fromkeys(("string", "map"), pa.string())
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_BLOCK_BYTES = 2**20

# Decimals keep a number's digits, which a float would round.
_DECODER = json.JSONDecoder(parse_float=Decimal)


def loads(payload: bytes) -> Json:
    return _DECODER.decode(payload.decode())


def from_json(payloads: Sequence[bytes], struct: Field, *, notice_more: bool) -> pa.Table | None:
    """None if these need `from_objects`. With `notice_more`, other fields are read as well."""
    if not _is_plain(struct):
        return None
    options = pyarrow.json.ParseOptions(
        explicit_schema=pa.schema(wire_type(struct, pa.string())),
        unexpected_field_behavior="infer" if notice_more else "ignore",
    )
    text = b"\n".join(payloads)
    try:
        blocks = pyarrow.json.ReadOptions(block_size=_BLOCK_BYTES)
        table = pyarrow.json.read_json(pa.BufferReader(text), blocks, options)
        # The reader does not check that text is UTF-8.
        table.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return table if len(table) == len(payloads) else None


def from_objects(documents: Sequence[Json], struct: Field) -> pa.Table:
    """Raises ValueError, with no value in its words, if one does not fit."""
    fit = _fitting(struct)
    rows = pa.array([fit(document) or {} for document in documents], wire_type(struct))
    return pa.Table.from_struct_array(rows)


def as_json(value: Json) -> str:
    def plain(other: Json) -> Json:
        return float(other) if isinstance(other, Decimal) else base64.b64encode(other).decode()

    return json.dumps(value, default=plain, ensure_ascii=False, separators=(",", ":"))


def _is_plain(field: Field) -> bool:
    return field.type != "map" and all(map(_is_plain, field.members))


def wire_type(field: Field, of_bytes: pa.DataType | None = None) -> pa.DataType:
    if field.type == "struct":
        return pa.struct((member.name, wire_type(member, of_bytes)) for member in field.members)
    if field.type == "array":
        return pa.list_(wire_type(field.members[0], of_bytes))
    return (of_bytes or pa.binary()) if field.type == "bytes" else _TYPES[field.type]


def _fitting(field: Field) -> Callable[[Json], Json]:
    members = [(member.name, _fitting(member)) for member in field.members]
    kind = field.type
    plain = int if kind in INTEGERS else {"string": str, "boolean": bool, "bytes": bytes}.get(kind)

    def fit(value: Json) -> Json:
        if value is None or type(value) is plain:
            return value
        if kind == "struct" and isinstance(value, dict):
            return {name: fit_member(value.get(name)) for name, fit_member in members}
        if kind == "array" and isinstance(value, list):
            return list(map(members[0][1], value))
        if kind == "map":
            return as_json(value)
        is_number = type(value) in (int, float, Decimal)
        if kind in ("float", "double") and (is_number or value in _NOT_FINITE):
            return float(value)
        if kind == "bytes" and isinstance(value, str):
            return base64.b64decode(value, validate=True)
        if field.logical == DECIMAL and is_number:
            return _unscaled(Decimal(value), int(field.parameter("scale") or 0))
        raise ValueError(f"the field {field.name!r} is not of the type {kind}")

    return fit


def _unscaled(number: Decimal, scale: int) -> bytes:
    """For `decimal.format=NUMERIC`. Decimal's own arithmetic would round at 28 digits."""
    if not number.is_finite() or abs(number.adjusted()) > 200_000:
        raise ValueError("a decimal is out of range")
    above, below = number.as_integer_ratio()
    whole, rest = divmod(above * 10 ** max(scale, 0), below * 10 ** max(-scale, 0))
    if rest:
        raise ValueError("a decimal has more digits than its scale")
    return bytes(whole.to_bytes(whole.bit_length() // 8 + 1, signed=True))
