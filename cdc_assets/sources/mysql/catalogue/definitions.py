"""Puts a table's Definition together from information_schema."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from cdc_assets.sources.mysql.catalogue.fields import (
    COLUMNS,
    ListedColumn,
    field_of,
    listed_labels,
)
from cdc_assets.sources.mysql.catalogue.labels import with_labels
from cdc_assets.sources.mysql.catalogue.references import ListedReference, read_references
from cdc_assets.sources.mysql.catalogue.tables import TABLE_TYPES, Listing, Row, create_statement
from cdc_assets.sources.mysql.connection import Connection, is_mariadb, quote
from cdc_assets.sources.mysql.ddl.collations import canonical
from cdc_assets.sources.mysql.definition import Definition, Field, Index, Name, Reference

_READINGS = 3


class _Unique(NamedTuple):
    name: str
    columns: list[str]
    """In lower case. Empty text for an expression."""
    whole: bool
    hashed: bool


def read_definitions(
    connection: Connection, names: Collection[Name], *, thorough: bool = False
) -> dict[Name, Definition]:
    """A table that is gone is left out.

    On MySQL, labels that information_schema obscures are sought in a table's first rows, or, if
    `thorough`, in all of them.
    """
    found: dict[Name, Definition] = {}
    pending = set(names)
    # The views are read one after another, so DDL can come between them. Column grants have the
    # same look and do not pass, so the last reading stands.
    for _ in range(_READINGS):
        if not pending:
            break
        for name in pending:
            found.pop(name, None)
        readings = list(_read(connection, pending, thorough))
        found |= {name: definition for name, definition, _ in readings}
        pending = {name for name, _, coherent in readings if not coherent}
    return found


def _read(
    connection: Connection, names: Collection[Name], thorough: bool
) -> Iterator[tuple[Name, Definition, bool]]:
    mariadb = is_mariadb(connection)
    listing = Listing(connection, names)
    all_columns = listing.read("columns", COLUMNS)
    all_parts = listing.read(
        "statistics",
        "index_name, seq_in_index, column_name, sub_part, index_type",
        "non_unique = 0",
    )
    all_references = read_references(connection, listing)
    tables = listing.read("tables", "table_type, engine, table_collation")
    for name, [(table_type, engine, collation), *_] in tables.items():
        if table_type not in TABLE_TYPES:
            continue
        engine = (engine or "").lower()
        columns = sorted(ListedColumn(*row) for row in all_columns.get(name, ()))
        uniques = _uniques(all_parts.get(name, ()))
        in_unique = {column for unique in uniques for column in unique.columns}
        fields = []
        for id_, column in enumerate(columns, 1):
            field = field_of(id_, column, mariadb)
            if None in field.labels:
                field = with_labels(connection, name, field, listed_labels(column), thorough)
            fields.append(replace(field, in_unique=field.name.lower() in in_unique))
        if table_type == "SYSTEM VERSIONED":
            fields += _period(fields)
        # A MEMORY table's hash indexes are the engine's own.
        if mariadb and engine != "memory":
            fields += _hashes(fields, uniques)
        key = _key(fields, _first(connection, name, _candidates(columns, fields, uniques)))
        listed = all_references.get(name, [])
        references = _references(fields, listed)
        coherent = (
            bool(columns)
            and in_unique <= {field.name.lower() for field in fields} | {""}
            and (key is not None) == any(column.in_key for column in columns)
            and len(references) == len(listed)
        )
        definition = Definition(
            tuple(fields), key, references, engine, canonical(collation), len(fields)
        )
        yield name, definition, coherent


def _uniques(parts: Sequence[Row]) -> list[_Unique]:
    uniques = []
    for name in dict.fromkeys(part[0] for part in parts):
        own = sorted((part for part in parts if part[0] == name), key=lambda part: part[1])
        columns = [(part[2] or "").lower() for part in own]
        whole = all(part[3] is None for part in own)
        uniques.append(_Unique(name, columns, whole, own[0][4] == "HASH"))
    return uniques


def _period(fields: list[Field]) -> list[Field]:
    if any(field.generated == "row end" for field in fields):
        return []
    start = Field(len(fields) + 1, "row_start", "timestamp", scale=6, nullable=False, hidden=True)
    end = replace(start, id=start.id + 1, name="row_end", generated="row end")
    return [replace(start, generated="row start"), end]


def _hashes(fields: list[Field], uniques: list[_Unique]) -> list[Field]:
    """MariaDB keeps a unique index that is too long for its engine as a column of hashes."""
    taken = {field.name.upper() for field in fields}
    names = (name for number in count(1) if (name := f"DB_ROW_HASH_{number}") not in taken)
    return [
        Field(
            id_,
            next(names),
            "bigint",
            unsigned=True,
            nullable=any(f.nullable for f in fields if f.name.lower() in unique.columns),
            generated="virtual",
            hidden=True,
        )
        for id_, unique in enumerate((u for u in uniques if u.hashed), len(fields) + 1)
    ]


def _candidates(
    columns: list[ListedColumn], fields: list[Field], uniques: list[_Unique]
) -> list[_Unique]:
    """The server marks as PRI the columns of the index that it uses for want of a primary key."""
    ends = {field.name.lower() for field in fields if field.generated == "row end"}
    marked = {column.name.lower() for column in columns if column.in_key} - ends
    found = [unique for unique in uniques if unique.name == "PRIMARY"] or [
        unique for unique in uniques if unique.whole and set(unique.columns) - ends == marked
    ]
    return [u._replace(columns=[c for c in u.columns if c not in ends]) for u in found]


def _first(connection: Connection, table: Name, uniques: list[_Unique]) -> _Unique | None:
    """In the table's own order, which MySQL's information_schema does not keep."""
    statement = (create_statement(connection, table) or "") if len(uniques) > 1 else ""
    return min(uniques, key=lambda u: statement.find(f"UNIQUE KEY {quote(u.name)} "), default=None)


def _key(fields: list[Field], unique: _Unique | None) -> Index | None:
    ids = {field.name.lower(): field.id for field in fields}
    if not unique or not unique.columns or not set(unique.columns) <= ids.keys():
        return None
    return Index(unique.name, tuple(ids[column] for column in unique.columns))


def _references(fields: list[Field], listed: list[ListedReference]) -> tuple[Reference, ...]:
    ids = {field.name.lower(): field.id for field in fields}
    return tuple(
        Reference(
            each.name,
            tuple(ids[column.lower()] for column in each.columns),
            each.parent,
            each.parent_columns,
            each.on_delete,
            each.on_update,
        )
        for each in listed
        if all(column.lower() in ids for column in each.columns)
    )
