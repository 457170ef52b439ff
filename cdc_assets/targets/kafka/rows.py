"""A table's rows in Debezium's forms, with notes of whatever those cannot say."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.arrays import Mask, as_mask
from cdc_assets.model.columnar import arrow_type, from_plain
from cdc_assets.model.debezium.fields import from_connect
from cdc_assets.model.debezium.types import kind_of
from cdc_assets.model.schema import Column, Fill, Json, Schema
from cdc_assets.targets.kafka.forms import MYSQL, Form, form_of
from cdc_assets.targets.kafka.json_format import json_texts
from cdc_assets.targets.kafka.origin import OTHER

SHAPE = "__cdc_assets.shape"
"""The header that marks a message as ours, and names the ledger's record of its columns."""
NOTES = "__cdc_assets.notes"
NEW_KEY, OLD_KEY = "__debezium.newkey", "__debezium.oldkey"
AFTER, BEFORE_IMAGE = "after", "before"
RESCUED, TEXT, UNAVAILABLE = "rescued", "text", "unavailable"

Notes = dict[int, dict[str, dict[str, Json]]]
"""By message, image and field: what is RESCUED, the source's TEXT, or that it is UNAVAILABLE."""


def new_notes() -> Notes:
    return defaultdict(lambda: defaultdict(dict))


def placeholder_for(column: Column, form: Form, placeholder: str) -> Json:
    """Debezium's, or None if it has none that a reader could tell from a value."""
    octets = placeholder.encode()
    plain = {"string": placeholder, "binary": octets}
    lists: Json = {"array<string>": [placeholder], "array<binary>": [octets]}
    lists |= {"array<int>": list(octets), "array<bigint>": list(octets)}
    is_plain = column.type in plain and not form.is_respelled and form.schema["type"] != "struct"
    return plain[column.type] if is_plain else lists.get(column.type)


class RowShape:
    def __init__(
        self, schema: Schema, names: dict[int, str], connector: str, placeholder: str
    ) -> None:
        self.schema, self.names = schema, names
        self._connector, self._placeholder = connector, placeholder
        self._forms = {column.id: form_of(column, connector) for column in schema.columns}
        self.fields = {column.id: self._field(column) for column in schema.columns}

    @cached_property
    def record(self) -> Json:
        """All that reading its messages back takes."""
        columns = [
            {"id": c.id, "type": c.type, "rescuable": c.rescuable, "treatment": c.treatment}
            | {"field": self.fields[c.id]}
            for c in self.schema.columns
        ]
        return {"connector": self._connector, "columns": columns, "key": list(self.schema.key)}

    @cached_property
    def name(self) -> str:
        return hashlib.sha256(json.dumps(self.record).encode()).hexdigest()[:16]

    def image(
        self, events: pa.RecordBatch, prefix: str, given: Mask, notes: Notes
    ) -> dict[int, pa.Array]:
        """The values of the cells under `prefix`, by column. NULL in the rows not `given`."""
        image, values = BEFORE_IMAGE if prefix else AFTER, {}
        rows = pa.array(np.arange(len(events)), mask=~given)
        lists = events["_left_out"].take(rows)
        left_out, by_row = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()

        def note(column: Column, what: str, at: Iterable[int], contents: Iterable[Json]) -> None:
            for row, content in zip(at, contents, strict=True):
                notes[int(row)][image][self.names[column.id]] = {what: content}

        for column in self.schema.columns:
            form, cells = self._forms[column.id], events[prefix + column.cell].take(rows)
            found = form.encode(cells)
            if form.is_respelled:
                kind = kind_of(from_connect(form.schema), self._connector == MYSQL)
                back = kind.decode(found)[0].cast(pa.string())
                differs = as_mask(cells.is_valid()) & ~as_mask(pc.equal(back, cells))
                note(column, TEXT, np.flatnonzero(differs), cells.filter(differs).to_pylist())
            if column.rescuable:
                texts = events[prefix + column.rescue].take(rows)
                note(
                    column, RESCUED, np.flatnonzero(texts.is_valid()), texts.drop_null().to_pylist()
                )
                for text, value in form.infinities.items() if texts.null_count < len(texts) else ():
                    found = pc.if_else(as_mask(pc.equal(texts, text)), value, found)
            if not prefix and len(at := by_row[left_out == column.id]):
                placeholder = placeholder_for(column, form, self._placeholder)
                assert placeholder is not None, "the others are filled in before they come here"
                lacks = np.isin(np.arange(len(events)), at)
                found = pc.if_else(lacks, pa.scalar(placeholder, found.type), found)
                note(column, UNAVAILABLE, at, [True] * len(at))
            values[column.id] = found
        return values

    def struct(self, values: dict[int, pa.Array], given: Mask) -> pa.Array:
        if not values:
            return pa.array([{}] * len(given), pa.struct([]), mask=~given)
        names = [self.names[id_] for id_ in values]
        return pa.StructArray.from_arrays(list(values.values()), names, mask=pa.array(~given))

    def _field(self, column: Column) -> Json:
        form, is_key = self._forms[column.id], column.id in self.schema.key
        may_be_null = column.rescuable or form.is_respelled or self._connector == OTHER
        field = form.schema | {"optional": may_be_null or not is_key}
        # It is how a reader learns what a new column holds in the rows that it already has.
        if column.fill and column.fill.value is not None and field["type"] != "struct":
            fill = pa.array([from_plain(column.fill.value, arrow_type(column.type))])
            default = json.loads(json_texts(form.encode(fill))[0].as_py())
            is_named = field["type"] in ("float", "double") and isinstance(default, str)
            if not (default is None or is_named or field["type"] == "array"):
                field["default"] = default
        return field | {"field": self.names[column.id]}


def is_followed(
    sent: list[Json], old: Schema, coming: list[RowShape], *, has_defaults: bool
) -> bool:
    """A reader knows a column only by its name, and its old rows only by its default."""
    new, records = coming[-1], (*sent, *(shape.record for shape in coming))
    known = {(c["id"], c["field"]["field"]) for record in records for c in record["columns"]}
    names, taken = new.names, set(new.names.values())
    if any(names.get(id_) != name for id_, name in known if id_ in names or name in taken):
        return False
    return all(
        has_defaults and "default" in new.fields[column.id]
        for column in new.schema.columns
        if column.id not in old.ids and column.fill not in (None, Fill(None))
    )
