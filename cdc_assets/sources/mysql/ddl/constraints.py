"""A table's key and references after an ALTER."""

import re
from dataclasses import replace

from cdc_assets.sources.mysql.ddl.clauses import AddUnique, DropConstraint, RenameIndex
from cdc_assets.sources.mysql.ddl.columns import doubt, most_bytes
from cdc_assets.sources.mysql.ddl.effects import Alter
from cdc_assets.sources.mysql.definition import Definition, Field, Reference
from cdc_assets.sources.mysql.types import SPATIAL

# Bytes that a key may surely have. InnoDB's is for pages of 8 kB or more.
_LONGEST_KEY = {"innodb": 1536}
_LONGEST_OTHER_KEY = 1000
_NEW_KEY = "Its key may have changed."
_NEW_HASH = "A unique index may have become a hidden column of hashes."


def with_key(alter: Alter, old: Definition, new: Definition) -> Definition:
    """`new` has its fields already."""
    key = old.key
    for clause in alter.clauses:
        if isinstance(clause, AddUnique):
            new = _with_unique(clause, new, alter.dialect.mariadb)
        elif old.key is None:
            continue
        elif isinstance(clause, DropConstraint):
            if clause.kind != "foreign key" and _same(clause.name, old.key.name):
                raise doubt(_NEW_KEY)
        elif isinstance(clause, RenameIndex) and _same(clause.name, old.key.name):
            key = replace(old.key, name=clause.to)
    before = {field.id: field for field in old.fields}
    after = {field.id: field for field in new.fields}
    if not after.keys() >= set(old.key_ids):
        raise doubt(_NEW_KEY)
    unique = [field for field in new.fields if field.in_unique]
    if key is None and _may_gain_key(before, after):
        raise doubt(_NEW_KEY)
    grown = any(most_bytes(field) > most_bytes(before.get(field.id, field)) for field in unique)
    if alter.dialect.mariadb and grown and _too_long(unique, new):
        raise doubt(_NEW_HASH)
    return replace(new, key=key)


def with_references(alter: Alter, old: Definition, new: Definition) -> Definition:
    """`new` has its fields already."""
    references = list(old.references)
    for clause in alter.clauses:
        if isinstance(clause, DropConstraint) and clause.kind != "index":
            references = [r for r in references if not _drops(clause, r, alter.dialect.mariadb)]
    names = {field.id: field.name for field in new.fields}

    def kept(reference: Reference) -> Reference:
        if not names.keys() >= set(reference.fields):
            raise doubt("A column of a foreign key was dropped.")
        if not all(map(_same, reference.parent, alter.name)):
            return reference
        parents = [old.named(name) for name in reference.parent_fields]
        renamed = tuple(names[field.id] for field in parents if field and field.id in names)
        if len(renamed) != len(parents):
            raise doubt("A column of a foreign key was dropped.")
        # Whether it is this table turns on lower_case_table_names.
        if reference.parent != alter.name and renamed != reference.parent_fields:
            raise doubt("A column that a foreign key refers to may have been renamed.")
        return replace(reference, parent_fields=renamed)

    return replace(new, references=tuple(map(kept, references)))


def _with_unique(clause: AddUnique, table: Definition, mariadb: bool) -> Definition:
    parts = [field for name in clause.columns if (field := table.named(name))]
    could_be_key = table.key is None and not any(field.nullable for field in parts)
    if could_be_key or len(parts) != len(clause.columns):
        raise doubt(_NEW_KEY)
    if mariadb and (clause.hashed or _too_long(parts, table)):
        raise doubt(_NEW_HASH)
    fields = (replace(f, in_unique=True) if f in parts else f for f in table.fields)
    return replace(table, fields=tuple(fields))


def _may_gain_key(before: dict[int, Field], after: dict[int, Field]) -> bool:
    """A unique index becomes the key once it has no column that may be NULL."""
    return any(
        field.in_unique and (id_ not in after or after[id_].nullable < field.nullable)
        for id_, field in before.items()
    )


def _too_long(parts: list[Field], table: Definition) -> bool:
    unbounded = any(
        field.kind in SPATIAL or field.kind.endswith(("text", "blob")) for field in parts
    )
    limit = _LONGEST_KEY.get(table.engine, _LONGEST_OTHER_KEY)
    return unbounded or sum(map(most_bytes, parts)) > limit


def _drops(clause: DropConstraint, reference: Reference, mariadb: bool) -> bool:
    if _same(clause.name, reference.name):
        # In MariaDB a CHECK can have the same name, and goes first.
        if clause.kind == "any" and mariadb:
            raise doubt("A foreign key may have been dropped.")
        return True
    # Renaming a table renames the foreign keys that the server named after it.
    number = re.search(r"_ibfk_\d+$", clause.name.lower())
    if number and reference.name.lower().endswith(number[0]):
        raise doubt("A foreign key may have been dropped.")
    return False


def _same(one: str, other: str) -> bool:
    return one.lower() == other.lower()
