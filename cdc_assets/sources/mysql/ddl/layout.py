"""A table's fields after an ALTER, in the order that the server gives them."""

from dataclasses import replace
from itertools import count

from cdc_assets.sources.mysql.ddl.clauses import (
    AddColumn,
    ChangeColumn,
    ColumnClause,
    Declaration,
    DropColumn,
    RenameColumn,
)
from cdc_assets.sources.mysql.ddl.columns import added, changed, doubt, with_default
from cdc_assets.sources.mysql.ddl.effects import Alter
from cdc_assets.sources.mysql.definition import Definition, Field

_UNCLEAR = "Its columns were changed in a way that is not followed in place."


def rearranged(alter: Alter, table: Definition) -> Definition:
    """Every clause names a column by its old name, except that AFTER takes a new one.

    The server changes the old columns where they stand, and then adds and moves in order.
    """
    fields = {field.id: field for field in table.visible}
    placed: list[tuple[Field, Declaration]] = []
    touched: set[int] = set()
    ids = count(table.last_id + 1)
    for clause in alter.clauses:
        if isinstance(clause, AddColumn):
            if not (clause.optional and table.named(clause.declaration.field.name)):
                new = added(next(ids), clause.declaration, table, alter.dialect)
                placed.append((new, clause.declaration))
        elif isinstance(clause, ColumnClause) and (old := _subject(clause, alter, table)):
            if old.id in touched or old.generated in ("row start", "row end"):
                raise doubt(_UNCLEAR)
            touched.add(old.id)
            if isinstance(clause, DropColumn):
                del fields[old.id]
            elif isinstance(clause, RenameColumn):
                fields[old.id] = replace(old, name=clause.to)
            elif isinstance(clause, ChangeColumn):
                fields[old.id] = changed(old, clause.declaration, table, alter.dialect)
                placed.append((fields[old.id], clause.declaration))
            else:
                fields[old.id] = with_default(old, clause.default)
    ordered = list(fields.values())
    for field, declaration in placed:
        _place(ordered, field, declaration)
    ordered += [field for field in table.fields if field.hidden]
    if len({field.name.lower() for field in ordered}) != len(ordered):
        raise doubt(_UNCLEAR)
    # MySQL may put its generated primary key back in front.
    if any(field.name == "my_row_id" and field.id in table.key_ids for field in ordered[1:]):
        raise doubt(_UNCLEAR)
    return replace(table, fields=tuple(ordered), last_id=next(ids) - 1)


def _subject(clause: ColumnClause, alter: Alter, table: Definition) -> Field | None:
    if field := table.named(clause.column):
        return field
    # MariaDB can find a column among those that the statement declares, and folds case its own way.
    declared = {
        other.declaration.field.name.lower()
        for other in alter.clauses
        if isinstance(other, AddColumn | ChangeColumn) and other is not clause
    }
    names = clause.column + "".join(field.name for field in table.fields)
    if clause.optional and clause.column.lower() not in declared and names.isascii():
        return None
    raise doubt(_UNCLEAR)


def _place(ordered: list[Field], field: Field, declaration: Declaration) -> None:
    if not declaration.first and declaration.after is None:
        if field not in ordered:
            ordered.append(field)
        return
    if field in ordered:
        ordered.remove(field)
    names = [other.name.lower() for other in ordered]
    if declaration.after is None:
        ordered.insert(0, field)
    elif declaration.after.lower() in names:
        ordered.insert(names.index(declaration.after.lower()) + 1, field)
    else:
        raise doubt(_UNCLEAR)
