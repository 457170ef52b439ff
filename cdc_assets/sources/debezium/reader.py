"""Turns a topic's messages into columns. One that cannot be read spoils no other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.arrays import as_mask
from cdc_assets.model.debezium import wire
from cdc_assets.model.debezium.fields import PLACEHOLDER, Field
from cdc_assets.model.debezium.formats import FAULTS, Format, Formats, Registry
from cdc_assets.model.schema import Json
from cdc_assets.sources.debezium.inference import infer, infer_row, is_wrapped, may_hide_decimals
from cdc_assets.sources.debezium.positions import SOURCE_FIELDS, Source
from cdc_assets.sources.debezium.shape import Shape

TOMBSTONE, NOTHING = "x", "m"
"""Beside Debezium's own `c`, `r`, `u`, `d` and `t`. `m` is a message or a delete's tombstone."""

Messages = Sequence[bytes | None]

_HEAD = (Field("string", "op"), Field("int64", "ts_ms"), Field("int64", "ts_us"))
_TRANSACTION = Field(
    "struct", "transaction", members=(Field("string", "id"), Field("int64", "total_order"))
)
_SAMPLE = 500
_NO_ENVELOPE = "it is not Debezium's envelope, with `op`, `source` and `after`"


@dataclass(frozen=True)
class Decoded:
    """One row for each message.

    Beside the shape's columns and those of `positions`, it has `op`, `snapshot`, `emitted` (when
    Debezium made it), `transaction` with `total_order`, and `echoed` (its tombstone follows it).
    """

    shape: Shape
    events: pa.Table

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, rows: slice) -> "Decoded":
        return Decoded(self.shape, self.events[rows])

    def among(self, shape: Shape) -> "Decoded":
        """Messages that gave no row, numbered as those of a shape with the same key are."""
        places = {field.name: number for number, field in enumerate(shape.columns)}
        names = {
            f"{letter}{number}": f"{letter}{places[field.name]}"
            for number, field in enumerate(self.shape.columns)
            for letter in "vr"
        }
        renamed = [names.get(name, name) for name in self.events.column_names]
        return Decoded(shape, self.events.rename_columns(renamed))


@dataclass(frozen=True)
class Unreadable:
    reason: str
    """It quotes no value."""
    key: bytes | None
    value: bytes | None

    def __len__(self) -> int:
        return 1


class Reader:
    def __init__(
        self,
        registry: Registry | None = None,
        types: Mapping[str, Field] | None = None,
        placeholder: str = PLACEHOLDER,
    ) -> None:
        """`types` are those that the user has declared, for messages with no schema."""
        self._keys, self._values = Formats(registry), Formats(registry)
        self._types = types or {}
        self._placeholder = placeholder
        self._inferred: tuple[Field | None, Field | None] = (None, None)

    def read(self, keys: Messages, values: Messages) -> Iterator[Decoded | Unreadable]:
        """In order, and each message in just one of them."""
        start, most = 0, len(values)
        while start < len(values):
            some_keys, some_values, count = (
                keys[start : start + most],
                values[start : start + most],
                1,
            )
            try:
                of_keys, count = self._keys.leading(some_keys)
                limit, count = count, 1
                of_values, count = self._values.leading(some_values[:limit])
                found = self._decode(some_keys[:count], some_values[:count], of_keys, of_values)
            except FAULTS as error:
                if count > 1:
                    most = count // 2
                    continue
                found = Unreadable(_reason(error), keys[start], values[start])
            yield found
            start, most = start + len(found), 2 * len(found)

    def _decode(
        self, keys: Messages, values: Messages, of_keys: Format | None, of_values: Format | None
    ) -> Decoded | Unreadable:
        of_keys, of_values = of_keys or Format(None), of_values or Format(None)
        key, envelope = of_keys.schema, of_values.schema and _trimmed(of_values.schema)
        inferred = self._inferred
        if not (key and envelope) and not inferred[1] and (step := len(values) // _SAMPLE) > 1:
            some_keys, some = of_keys.documents(keys[::step]), of_values.documents(values[::step])
            inferred = self._guess([] if key else some_keys, [] if envelope else some)
        key_rows = rows = None
        if known := key or inferred[0]:
            key_rows = _quickly(of_keys, keys, known, None if key else ())
        if known := envelope or inferred[1]:
            rows = _quickly(of_values, values, known, None if envelope else ("after", "source"))
            if rows is not None and not envelope and not _ends_as(known, of_values, values):
                rows = None
        if rows is None or (key_rows is None and not _nulls(keys).all()):
            key_documents, documents = of_keys.documents(keys), of_values.documents(values)
            if not envelope:
                count = _alike(key_documents, documents)
                key_documents, documents = key_documents[:count], documents[:count]
                keys, values = keys[:count], values[:count]
            inferred = self._infer([] if key else key_documents, [] if envelope else documents)
            key, envelope = key or inferred[0], envelope or inferred[1]
            key_rows = wire.from_objects(key_documents, key) if key and key.members else None
            rows = wire.from_objects(documents, envelope)
        self._inferred = inferred
        key, envelope = key or inferred[0], envelope or inferred[1]
        assert envelope
        is_inferred = (any(values) and not of_values.schema) or (any(keys) and not of_keys.schema)
        return self._events(keys, values, key, envelope, key_rows, rows, is_inferred)

    def _guess(self, keys: list[Json], documents: list[Json]) -> tuple[Field | None, Field | None]:
        """From a sample. It counts only if Arrow finds that all the other messages fit it."""
        rows = [*keys, *(document.get("after") for document in documents if document)]
        if _alike(keys, documents) < len(documents) or may_hide_decimals(rows, self._types):
            return self._inferred
        return self._infer(keys, documents)

    def _infer(self, keys: list[Json], documents: list[Json]) -> tuple[Field | None, Field]:
        key, known = self._inferred
        given = [document for document in documents if document is not None]
        wrapped = is_wrapped(next(filter(None, keys), None))
        if any(keys):
            key = infer_row(keys, key, self._types, wrapped)
        rows, was = [document.get("after") for document in given], known and known.member("after")
        sources = [document.get("source") or {} for document in given] or [{}]
        source = infer(sources, "source", known and known.member("source"))
        after = infer_row(rows, was, self._types, wrapped)
        return key, _trimmed(Field("struct", members=(*_HEAD, after, source)))

    def _events(
        self,
        keys: Messages,
        values: Messages,
        key: Field | None,
        envelope: Field,
        key_rows: pa.Table | None,
        rows: pa.Table,
        is_inferred: bool,
    ) -> Decoded:
        op, is_null = rows["op"].combine_chunks(), _nulls(values)
        after = rows["after"].combine_chunks() if "after" in rows.column_names else None
        has_row = as_mask(pc.is_in(op, pa.array(["c", "r", "u"])))
        is_delete = as_mask(pc.equal(op, "d"))
        is_known = is_null | is_delete | as_mask(pc.is_in(op, pa.array(["t", NOTHING])))
        if after is not None:
            is_known |= has_row & as_mask(after.is_valid())
        if not is_known.all():
            raise ValueError(_NO_ENVELOPE)
        keyless = _nulls(keys) & (has_row | is_delete)
        if keyless.any():
            if not keyless.all():
                raise ValueError("only some of these messages have a key")
            key = key_rows = None
        echoed = np.zeros(len(op), bool)
        for row in np.flatnonzero(is_delete[:-1] & is_null[1:]).tolist():
            echoed[row] = keys[row] == keys[row + 1]
        is_idle = np.roll(echoed, 1) | (is_null & _nulls(keys))
        op = pc.if_else(pa.array(is_idle), NOTHING, op.fill_null(TOMBSTONE))

        source = Source(rows["source"].combine_chunks())
        columns = envelope.member("after") if has_row.any() else None
        shape = Shape(
            key.members if key else (),
            columns.members if columns else (),
            pc.max(source.text("connector")).as_py() or "",
            is_inferred,
        )
        emitted = pc.coalesce(rows["ts_us"], pc.multiply_checked(rows["ts_ms"], 1000)).fill_null(0)
        is_change = as_mask(pc.is_in(op, pa.array(["c", "u", "d"])))
        places = source.columns((emitted.to_numpy() * is_change).astype(np.uint64))
        transaction = rows["transaction"].combine_chunks()
        head = {
            "op": op,
            "snapshot": source.text("snapshot"),
            "emitted": emitted,
            "transaction": pc.struct_field(transaction, "id"),
            "total_order": pc.struct_field(transaction, "total_order"),
            "echoed": pa.array(echoed),
        }
        cells = shape.decode(key_rows, after, as_mask(pc.equal(op, "u")), self._placeholder)
        return Decoded(shape, pa.table(head | places | dict(cells)))


def _quickly(
    found: Format, messages: Messages, schema: Field, watched: tuple[str, ...] | None
) -> pa.Table | None:
    """None if Arrow cannot read them, or if an inferred schema lacks one of their fields."""
    if (payloads := found.payloads(messages)) is None:
        return None
    rows = wire.from_json(payloads, schema, notice_more=watched is not None)
    if rows is None or watched is None:
        return rows
    if not watched:
        return rows if rows.num_columns == len(schema.members) else None
    for name in set(watched) & set(rows.column_names):
        known, seen = schema.member(name), rows[name].type
        names = set(seen.names) if pa.types.is_struct(seen) else set()
        names &= set(SOURCE_FIELDS) if name == "source" else names
        if names - {member.name for member in (known.members if known else ())}:
            return None
        if not known and name == "after":
            return None
    return rows


def _ends_as(inferred: Field, found: Format, values: Messages) -> bool:
    """To Arrow a field that is absent is null, so it would never show a dropped column."""
    columns = (inferred.member("after") or _TRANSACTION).members
    for message in filter(None, reversed(values)):
        if row := found.documents([message])[0].get("after"):
            return len(row) == len(columns)
    return True


def _trimmed(envelope: Field) -> Field:
    """Just what is used. Above all the old row is not, since the message's key names it."""
    source, after = envelope.member("source"), envelope.member("after")
    if not (source and envelope.member("op")):
        raise ValueError(_NO_ENVELOPE)
    source = source.only(*SOURCE_FIELDS)
    if not source.member("connector"):
        source = replace(
            source, type="struct", members=(*source.members, Field("string", "connector"))
        )
    row = (after,) if after and after.members else ()
    return Field("struct", members=(*_HEAD, _TRANSACTION, source, *row))


def _alike(keys: list[Json], documents: list[Json]) -> int:
    """How many of them in a row have the same columns."""
    if is_wrapped(next(filter(None, keys), None)):
        return len(documents)
    rows = ((at, d["after"].keys()) for at, d in enumerate(documents) if d and d.get("after"))
    runs = groupby(rows, lambda row: row[1])
    next(runs, None)
    return next((next(run)[0] for _, run in runs), len(documents))


def _nulls(messages: Messages) -> np.ndarray:
    if None not in messages:
        return np.zeros(len(messages), bool)
    return np.array([message is None for message in messages])


def _reason(error: Exception) -> str:
    """Only our own words, since those of a library may quote the message."""
    if type(error) is ValueError and not str(error).startswith(("invalid literal", "Exceeds")):
        return str(error)
    is_text = type(error).__name__ in ("JSONDecodeError", "UnicodeDecodeError")
    return "it is not valid JSON" if is_text else "it does not have the form of a change event"
