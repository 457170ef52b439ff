"""Follows a table's columns from the shapes of its events. Debezium says nothing of old rows."""

from dataclasses import replace

import pyarrow as pa

from cdc_assets.model.columnar import plain_value
from cdc_assets.model.debezium import wire
from cdc_assets.model.debezium.fields import UNKNOWN, Field
from cdc_assets.model.debezium.types import Kind, source_type
from cdc_assets.model.errors import CdcError
from cdc_assets.model.events import MAY_DIFFER
from cdc_assets.model.schema import Column, Fill, widens
from cdc_assets.sources.debezium.inference import MAYBE_DECIMAL
from cdc_assets.sources.debezium.notes import Notes
from cdc_assets.sources.debezium.positions import NOWHERE, Mark
from cdc_assets.sources.debezium.shape import Shape

NEW_SNAPSHOT = "Have Debezium take a blocking snapshot of the whole table."

_UNTYPED = (UNKNOWN, f"array<{UNKNOWN}>")
_NO_SCHEMAS = (
    "Its messages have no schema, so times stay numbers, and decimals and bytes stay as they were"
    " sent. Enable schemas in the converter, or give the types under `source.columns`."
)


def reshape(notes: Notes, shape: Shape, at: Mark, has_rows: bool) -> None:
    """Make room for events of that shape. Raises CdcError if only a snapshot can."""
    if not shape.key:
        raise CdcError(
            "no_key",
            "Its messages have no key, so a change that comes twice would count twice.",
            "Give the table a primary key, or name a unique one in Debezium's"
            f" `message.key.columns`. {NEW_SNAPSHOT}",
        )
    old = {column.name: column for column in notes.columns}
    is_late = at.order != NOWHERE and notes.shaped_at is not None and at.is_before(notes.shaped_at)
    key = {column.name for column in notes.columns if column.id in notes.key}
    if has_rows and key != set(shape.key_names):
        raise CdcError("key_changed", "Its key has changed.", NEW_SNAPSHOT)
    if has_rows and is_late:
        return
    columns, added = dict(old) if shape.is_partial and has_rows else {}, []
    for field, kind in zip(shape.columns, shape.kinds, strict=True):
        was = old.get(field.name)
        if (
            was
            and has_rows
            and fits(field, kind, was)
            and (shape.inferred or was.type == kind.type)
        ):
            columns[field.name] = was
            continue
        _refuse_to_guess(field)
        column = Column(0, field.name, kind.type, source_type(field), kind.rescuable)
        if was and not has_rows:
            column = replace(column, id=was.id)
        elif was and widens(was.type, kind.type):
            column = replace(column, id=was.id, fill=was.fill)
        elif was and was.source_type not in _UNTYPED:
            raise _retyped(was, column, shape.inferred)
        else:
            # A column that has held only NULL takes its type by being replaced.
            notes.last_id += 1
            column = replace(column, id=notes.last_id)
            if has_rows and notes.is_whole and not was and not shape.is_partial:
                column = replace(column, fill=_fill(field, kind))
                added.append((field, column))
        columns[field.name] = column
    for field, column in added:
        if warning := _of_old_rows(field, column, bool(old.keys() - columns.keys()), shape):
            notes.warnings[f"column {column.name}"] = warning
    if shape.inferred:
        notes.warnings["no_schemas"] = _NO_SCHEMAS
    if tuple(columns.values()) != notes.columns and at.order != NOWHERE:
        notes.shaped_at = at
    notes.columns = tuple(columns.values())
    notes.key = tuple(columns[name].id for name in shape.key_names)
    notes.is_whole = bool(shape.row) or (notes.is_whole and has_rows)


def fits(field: Field, kind: Kind, column: Column) -> bool:
    """Whether the field's values can be cast to the column's type as they are."""
    if field.type == UNKNOWN or widens(kind.type, column.type):
        return column.source_type not in _UNTYPED or source_type(field) == column.source_type
    if source_type(field) in _UNTYPED:
        return column.type.startswith("array<")
    return (field.type, field.logical, column.source_type) == ("int64", "", "double")


def _refuse_to_guess(field: Field) -> None:
    if field.logical == MAYBE_DECIMAL:
        raise CdcError(
            "unknown_scale",
            f"The column {field.name} holds base64, and its messages have no schema. It may be a"
            " decimal, whose scale is only in the schema.",
            "Give its type under `source.columns`, as decimal(PRECISION,SCALE), bytes or string,"
            " and run `cdc-assets resnapshot`. Or enable schemas in Debezium's converter.",
        )


def _retyped(was: Column, column: Column, inferred: bool) -> CdcError:
    declare = "Give its type under `source.columns`, and run `cdc-assets resnapshot`. Otherwise: "
    return CdcError(
        "type_changed",
        f"The column {column.name} went from {was.type} to {column.type}, and Debezium does not"
        " say what became of its old values.",
        f"{declare if inferred else ''}{NEW_SNAPSHOT}",
    )


def _fill(field: Field, kind: Kind) -> Fill | None:
    # For a default such as now(), Debezium makes up the year 1970.
    if field.default is None or kind.rescuable:
        return None
    try:
        default = wire.from_objects(
            [{field.name: field.default}], Field("struct", members=(field,))
        )
        return Fill(plain_value(kind.decode(default[0].combine_chunks())[0][0]))
    except (ValueError, pa.ArrowException):
        return None


def _of_old_rows(field: Field, column: Column, others_went: bool, shape: Shape) -> str | None:
    added = f"The column {column.name} was added"
    if others_went:
        return f"{MAY_DIFFER} {added} as another went, perhaps by a rename. {NEW_SNAPSHOT}"
    if column.fill:
        return f"{added}. Its older rows were given its default, which Debezium does not confirm."
    if field.default is not None or not field.optional:
        return f"{MAY_DIFFER} {added}, and its older rows' values are not known. {NEW_SNAPSHOT}"
    return (
        f"{added}. Its older rows are NULL, even if it has a default." if shape.inferred else None
    )
