"""Relates a new reading of a table to the Definition that we hold."""

from dataclasses import replace
from itertools import count

from cdc_assets.sources.mysql.ddl.collations import is_obscured
from cdc_assets.sources.mysql.definition import Definition, Field


def carry_over(old: Definition, new: Definition) -> Definition:
    """`new`, with the ids and fills that `old` has for fields of the same names."""
    known = {(field.name.lower(), field.hidden): field for field in old.fields}
    last_id = max([old.last_id, *(field.id for field in old.fields)])
    fresh = count(last_id + 1)
    fields = {}
    for field in new.fields:
        if before := known.pop((field.name.lower(), field.hidden), None):
            # A fill is a value of its type, and need not be one of another.
            fill = before.fill if _type(before) == _type(field) else None
            fields[field.id] = replace(field, id=before.id, fill=fill)
        else:
            fields[field.id] = replace(field, id=next(fresh))

    def renumbered(ids: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(fields[id_].id for id_ in ids)

    return replace(
        new,
        fields=tuple(fields.values()),
        key=new.key and replace(new.key, fields=renumbered(new.key.fields)),
        references=tuple(replace(r, fields=renumbered(r.fields)) for r in new.references),
        last_id=next(fresh) - 1,
    )


def same_rows(old: Definition, new: Definition) -> bool:
    """Whether what we did with `old` stands, given `new` as `carry_over` returns it."""
    compared = {*old.key_ids, *(id_ for reference in old.references for id_ in reference.fields)}
    return (
        len(old.fields) == len(new.fields)
        and all(map(_same_field, old.fields, new.fields))
        and all(old.field(id_).collation == new.field(id_).collation for id_ in compared)
        and old.key_ids == new.key_ids
        and old.engine == new.engine
        and _cascades(old) == _cascades(new)
    )


def with_known_labels(old: Definition, new: Definition) -> Definition:
    """`new`, which has the same rows, with the labels that only `old` knows."""

    def merged(before: Field, after: Field) -> Field:
        pairs = zip(before.labels, after.labels, strict=True)
        return replace(after, labels=tuple(was if now is None else now for was, now in pairs))

    return replace(new, fields=tuple(map(merged, old.fields, new.fields)))


def _type(field: Field) -> tuple[object, ...]:
    return field.kind, field.unsigned, field.length, field.scale, field.charset


def _same_field(old: Field, new: Field) -> bool:
    def shape(field: Field) -> tuple[object, ...]:
        identity = field.id, field.name, field.hidden
        return *identity, *_type(field), field.nullable, field.generated, len(field.labels)

    return (
        shape(old) == shape(new)
        and old.default in (None, new.default)
        and all(
            before in (None, after) or (after is None and is_obscured(before or "", old.charset))
            for before, after in zip(old.labels, new.labels, strict=True)
        )
    )


def _cascades(definition: Definition) -> set[tuple[object, ...]]:
    return {
        (r.fields, r.parent, tuple(map(str.lower, r.parent_fields)), r.on_delete, r.on_update)
        for r in definition.references
    }
