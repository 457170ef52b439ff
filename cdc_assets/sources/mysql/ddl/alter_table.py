"""Parses what follows the name in an ALTER TABLE."""

from typing import Literal

from cdc_assets.sources.mysql.ddl.clauses import (
    AddColumn,
    AddUnique,
    ChangeColumn,
    Clause,
    DropColumn,
    DropConstraint,
    Harmless,
    Option,
    RenameColumn,
    RenameIndex,
    SetDefault,
    Unfollowed,
)
from cdc_assets.sources.mysql.ddl.cursor import Cursor, NotUnderstoodError
from cdc_assets.sources.mysql.ddl.declarations import read_declaration, read_default
from cdc_assets.sources.mysql.ddl.effects import Alter, Create, Doubt, Drop, Effect, Rename
from cdc_assets.sources.mysql.ddl.foreign_keys import read_actions
from cdc_assets.sources.mysql.ddl.tokens import Dialect
from cdc_assets.sources.mysql.definition import Name

_ENDS = (",", "PARTITION BY", "REMOVE PARTITIONING")
_CHANGING_ROWS = {
    "DROP PARTITION": "A partition was dropped.",
    "TRUNCATE PARTITION": "A partition was truncated.",
    "REPAIR PARTITION": "A partition was repaired.",
    "DISCARD": "Its tablespace was discarded.",
    "IMPORT": "A tablespace was imported into it.",
}
_KEEPING_ROWS = (
    "PARTITION BY",
    *(f"{verb} PARTITION" for verb in ("ADD", "COALESCE", "REBUILD", "ANALYZE", "CHECK")),
    "OPTIMIZE PARTITION",
)
_HARMLESS = (
    "FORCE",
    "ENABLE KEYS",
    "DISABLE KEYS",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "REMOVE PARTITIONING",
)
_HARMLESS_OPTIONS = frozenset(
    {"AUTO_INCREMENT", "AUTOEXTEND_SIZE", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION"}
    | {"DELAY_KEY_WRITE", "ENCRYPTED", "ENCRYPTION", "KEY_BLOCK_SIZE", "LOCK", "MAX_ROWS"}
    | {"MIN_ROWS", "PACK_KEYS", "PAGE_COMPRESSED", "PAGE_COMPRESSION_LEVEL", "ROW_FORMAT"}
    | {"STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "TABLESPACE"}
)
_OPTIONS: dict[str, Literal["engine", "charset", "collation", "algorithm"]] = {
    "ENGINE": "engine",
    "ALGORITHM": "algorithm",
    "CHARACTER SET": "charset",
    "CHAR SET": "charset",
    "CHARSET": "charset",
    "COLLATE": "collation",
}
_CONSTRAINTS = ("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK")
_NEW_KEY = Unfollowed("Its primary key was changed.")


def alter_table(cursor: Cursor, name: Name, dialect: Dialect) -> list[Effect]:
    """Raises NotUnderstoodError only where another table's name may have been missed."""
    clauses: list[Clause] = []
    effects: list[Effect] = []
    new_name = name
    while not cursor.done:
        if cursor.take(","):
            continue
        if moved := _moved_rows(cursor, name):
            effects += moved
            cursor.until()
        elif cursor.sees("RENAME") and cursor.peek(1).keyword not in ("COLUMN", "INDEX", "KEY"):
            cursor.expect("RENAME TO", "RENAME AS", "RENAME =", "RENAME")
            new_name = cursor.table()
        else:
            start = cursor.at
            try:
                clauses += _clause(cursor, dialect)
            except NotUnderstoodError:
                clauses.append(Unfollowed("It was altered in a way that is not followed in place."))
                cursor.at = start
                cursor.until(",")
    if clauses and not effects:
        effects.append(Alter(name, tuple(clauses), dialect))
    return effects + ([Rename(((name, new_name),))] if new_name != name else [])


def read_unique(cursor: Cursor) -> AddUnique:
    """The cursor holds an index's definition, from anywhere before its parts."""
    outside = list(cursor.until("(").rest())
    parts = cursor.group().items()
    outside += cursor.rest()
    return AddUnique(
        tuple(part.name() for part in parts if not part.sees("(")),
        hashed=any(token.keyword == "HASH" for token in outside),
    )


def _moved_rows(cursor: Cursor, name: Name) -> list[Effect]:
    if phrase := cursor.take(*_CHANGING_ROWS):
        return [Doubt(name, _CHANGING_ROWS[phrase])]
    if cursor.take("EXCHANGE PARTITION"):
        cursor.name()
        cursor.expect("WITH TABLE")
        reason = "A partition was exchanged with a table."
        return [Doubt(name, reason), Doubt(cursor.table(), reason)]
    if cursor.take("CONVERT PARTITION"):
        cursor.name()
        cursor.expect("TO TABLE")
        other, reason = cursor.table(), "A partition became a table."
        return [Doubt(name, reason), Create(other, replaces=False), Doubt(other, reason)]
    if cursor.take("CONVERT TABLE"):
        return [Doubt(name, "A table became a partition of it."), Drop(cursor.table())]
    return []


def _clause(cursor: Cursor, dialect: Dialect) -> list[Clause]:
    if cursor.take(*_HARMLESS):
        return [Harmless()]
    if phrase := cursor.take(*_KEEPING_ROWS, "REORGANIZE PARTITION"):
        return _partitioning(cursor.until(), phrase)
    if verb := cursor.take("ADD", "DROP", "CHANGE", "MODIFY", "ALTER", "RENAME"):
        own = cursor.until(*_ENDS)
        clauses = _action(own, verb, dialect)
        own.expect_end()
        fields = [c.declaration.field for c in clauses if isinstance(c, AddColumn | ChangeColumn)]
        return clauses + [AddUnique((f.name,), hashed=False) for f in fields if f.in_unique]
    cursor.take("DEFAULT")
    if phrase := cursor.take(*_OPTIONS):
        cursor.take("=")
        return [Option(_OPTIONS[phrase], cursor.setting())]
    if cursor.next().keyword not in _HARMLESS_OPTIONS:
        raise NotUnderstoodError
    cursor.take("=")
    cursor.next()
    return [Harmless()]


def _partitioning(cursor: Cursor, phrase: str) -> list[Clause]:
    # Ranges must cover what they did, but a list may leave out a value, and its rows are deleted.
    if phrase == "REORGANIZE PARTITION" and not Cursor(cursor.rest()).seek("VALUES LESS THAN"):
        return [Unfollowed("Its partitions were reorganized, which can delete rows.")]
    clauses: list[Clause] = [Harmless()]
    while cursor.seek("ENGINE"):
        cursor.take("=")
        if cursor.peek().kind != "symbol":
            clauses.append(Option("engine", cursor.setting()))
    return clauses


def _action(cursor: Cursor, verb: str, dialect: Dialect) -> list[Clause]:
    if verb == "ADD":
        return _add(cursor, dialect)
    if verb == "DROP":
        return [_drop(cursor)]
    if verb == "ALTER" and cursor.take("INDEX", "KEY", "CHECK", "CONSTRAINT"):
        cursor.until()
        return [Harmless()]
    if verb == "RENAME" and cursor.take("INDEX", "KEY"):
        cursor.take("IF EXISTS")
        name = cursor.name()
        cursor.expect("TO")
        return [RenameIndex(name, cursor.name())]
    cursor.take("COLUMN")
    optional = bool(cursor.take("IF EXISTS"))
    column = cursor.peek().text if verb == "MODIFY" else cursor.name()
    if verb in ("CHANGE", "MODIFY"):
        return [ChangeColumn(column, read_declaration(cursor, dialect), optional)]
    if verb == "RENAME":
        cursor.expect("TO")
        return [RenameColumn(column, cursor.name(), optional)]
    if cursor.take("SET VISIBLE", "SET INVISIBLE"):
        return [Harmless()]
    if cursor.take("DROP DEFAULT"):
        return [SetDefault(column, None, optional)]
    cursor.expect("SET DEFAULT")
    if dialect.foreign:
        raise NotUnderstoodError
    return [SetDefault(column, read_default(cursor), optional)]


def _add(cursor: Cursor, dialect: Dialect) -> list[Clause]:
    if constraint := _constraint(cursor):
        return [constraint]
    cursor.take("COLUMN")
    optional = bool(cursor.take("IF NOT EXISTS"))
    return [
        _constraint(item) or AddColumn(read_declaration(item, dialect), optional)
        for item in (cursor.group().items() if cursor.sees("(") else [cursor])
    ]


def _constraint(cursor: Cursor) -> Clause | None:
    if cursor.take("CONSTRAINT"):
        cursor.take("IF NOT EXISTS")
        if not cursor.sees(*_CONSTRAINTS):
            cursor.name()
    kind = cursor.take(*_CONSTRAINTS, "INDEX", "KEY", "FULLTEXT", "SPATIAL")
    if kind is None:
        return None
    definition = cursor.until()
    if kind == "UNIQUE":
        return read_unique(definition)
    if kind == "FOREIGN KEY" and any(read_actions(definition)):
        return Unfollowed("It was given a foreign key whose actions are not logged.")
    return _NEW_KEY if kind == "PRIMARY KEY" else Harmless()


def _drop(cursor: Cursor) -> Clause:
    if cursor.take("PRIMARY KEY", "CONSTRAINT PRIMARY KEY"):
        return _NEW_KEY
    kind = cursor.take("INDEX", "KEY", "FOREIGN KEY", "CONSTRAINT", "CHECK", "COLUMN")
    optional = bool(cursor.take("IF EXISTS"))
    name = cursor.name()
    match kind:
        case "INDEX" | "KEY":
            return DropConstraint(name, "index")
        case "FOREIGN KEY":
            return DropConstraint(name, "foreign key")
        case "CONSTRAINT":
            return DropConstraint(name, "any")
        case "CHECK":
            return Harmless()
    cursor.take("RESTRICT", "CASCADE")
    return DropColumn(name, optional)
