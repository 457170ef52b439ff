"""Reads Debezium's messages as their consumers do, sharing no code with the product."""

import base64
import io
import json
from dataclasses import dataclass
from datetime import timedelta
from decimal import Context, Decimal

import fastavro
import numpy as np

PLACEHOLDER = "__debezium_unavailable_value"
_PLACEHOLDERS = (
    *(PLACEHOLDER, PLACEHOLDER.encode()),
    *([PLACEHOLDER], [PLACEHOLDER.encode()], list(PLACEHOLDER.encode())),
)
_EXACT = Context(prec=200_000)


@dataclass
class Change:
    """`before` and `after` have Python's values, or else texts that the source can cast."""

    op: str
    key: dict | None
    before: dict | None
    after: dict | None
    old_key: dict | None
    fields: list
    time: int


def changes_in(messages):
    """Of JSON with schemas, without the tombstones."""
    found = []
    for message in (message for message in messages if message.value()):
        document, headers = json.loads(message.value()), dict(message.headers() or ())
        envelope, fields = document["payload"], document["schema"]["fields"][1]["fields"]
        notes = json.loads(headers.get("__cdc_assets.notes", "{}"))
        before, after = (_row(envelope[i], fields, notes.get(i, {})) for i in ("before", "after"))
        key = message.key() and json.loads(message.key())["payload"]
        old_key = json.loads(headers.get("__debezium.oldkey", "null"))
        found.append(Change(envelope["op"], key, before, after, old_key, fields, envelope["ts_us"]))
    return sorted(found, key=lambda change: change.time)


def played(changes):
    """The rows that they leave, with the columns of the last."""
    keyed, keyless, gone = {}, [], {}
    for change in changes:
        key = json.dumps(change.key)
        if change.op == "t":
            keyed, keyless = {}, []
        elif change.key is None:
            if change.before is not None:
                keyless.pop(list(map(repr, keyless)).index(repr(change.before)))
            keyless += [] if change.after is None else [change.after]
        elif change.op == "d":
            gone[key] = keyed.pop(key, None)
        else:
            was = gone[json.dumps(change.old_key)] if change.old_key else keyed.get(key)
            keyed[key] = {n: was[n] if v in _PLACEHOLDERS else v for n, v in change.after.items()}
    fields = changes[-1].fields if changes else []
    defaults = {field["field"]: value_of(field.get("default"), field) for field in fields}
    return [{n: row.get(n, d) for n, d in defaults.items()} for row in (*keyed.values(), *keyless)]


def value_of(value, schema):
    if value is None:
        return None
    match schema.get("name", schema["type"]).rpartition(".")[2]:
        case "array":
            return [value_of(item, schema["items"]) for item in value]
        case "bytes":
            return base64.b64decode(value)
        case "float" | "double":
            return float(value)
        case "Decimal":
            return _decimal(value, int(schema["parameters"]["scale"]))
        case "VariableScaleDecimal":
            return format(_decimal(value["value"], value["scale"]), "f")
        case "Timestamp":
            return value * 1000
        case "ZonedTimestamp":
            return int(np.datetime64(value.lstrip("+").removesuffix("Z"), "us").astype(np.int64))
        case "MicroTime":
            return "24:00:00" if value == 86400 * 10**6 else str(timedelta(microseconds=value))
    return value


def avro_payload(data, registry):
    """With no logical types, so that its values are as in JSON."""

    def plain(schema):
        if isinstance(schema, dict):
            return {key: plain(value) for key, value in schema.items() if key != "logicalType"}
        return list(map(plain, schema)) if isinstance(schema, list) else schema

    assert data[0] == 0
    stream = io.BytesIO(data[5:])
    found = fastavro.schemaless_reader(stream, plain(registry.schemas[int.from_bytes(data[1:5])]))
    assert not stream.read()
    return found


def _decimal(text, scale):
    return Decimal(int.from_bytes(base64.b64decode(text), signed=True)).scaleb(-scale, _EXACT)


def _row(image, fields, notes):
    """A rescued value is taken from the header. Every other one is the envelope's own."""

    def cell(field):
        note, value = notes.get(field["field"], {}), image[field["field"]]
        if "rescued" in note or (value is None and "text" in note):
            return note.get("rescued") or note["text"]
        return value_of(value, field)

    return image and {field["field"]: cell(field) for field in fields}
