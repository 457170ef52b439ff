"""Tells what kind of statement a Query event holds, and which tables it touches."""

from cdc_assets.sources.mysql.ddl.alter_table import alter_table, read_unique
from cdc_assets.sources.mysql.ddl.clauses import Clause, DropConstraint, Harmless, Option
from cdc_assets.sources.mysql.ddl.cursor import Cursor, NotUnderstoodError
from cdc_assets.sources.mysql.ddl.effects import (
    Alter,
    Create,
    Doubt,
    Drop,
    DropDatabase,
    DropProgram,
    Effect,
    Rename,
    Truncate,
)
from cdc_assets.sources.mysql.ddl.tokens import Dialect, tokenize
from cdc_assets.sources.mysql.ddl.writes import every_name, has_call, written
from cdc_assets.sources.mysql.definition import Name

_TABLE = ("TABLE", "TABLES")
_DATABASE = ("DATABASE", "SCHEMA")
_PROGRAMS = ("TRIGGER", "VIEW", "FUNCTION", "PROCEDURE", "PACKAGE", "AGGREGATE FUNCTION")
_OTHER_OBJECTS = (
    *("USER", "ROLE", "EVENT", "SEQUENCE", "SERVER", "TABLESPACE", "UNDO TABLESPACE", "INSTANCE"),
    *("LOGFILE GROUP", "RESOURCE GROUP", "SPATIAL REFERENCE", "LIBRARY"),
)
_HARMLESS = (
    *("GRANT", "REVOKE", "FLUSH", "INSTALL", "UNINSTALL", "RENAME USER"),
    *("SET PASSWORD", "SET DEFAULT ROLE", "DELETE HISTORY FROM", "REPAIR VIEW"),
    # Not ANALYZE alone: MariaDB's ANALYZE UPDATE carries out the update.
    *(f"ANALYZE {word}" for word in (*_TABLE, "LOCAL", "NO_WRITE_TO_BINLOG")),
)
# ANSI_QUOTES, MSSQL and NO_BACKSLASH_ESCAPES, in every combination.
_QUOTINGS = [a << 2 | b << 10 | c << 20 for a in (0, 1) for b in (0, 1) for c in (0, 1)]


def parse(sql: str, database: str | None, sql_mode: int, mariadb: bool) -> list[Effect]:
    """Never raises. `database` and `sql_mode` are those of the Query event."""
    dialect = Dialect(sql_mode, mariadb)
    tokens = tokenize(sql, dialect)
    while tokens and tokens[-1].keyword == ";":
        tokens.pop()
    cursor = Cursor(tokens, database)
    own_mode = False
    while cursor.take("SET STATEMENT"):
        own_mode |= any(t.text.lower() == "sql_mode" for t in cursor.until("FOR").rest())
        cursor.take("FOR")
    if own_mode:
        # It was parsed under the session's mode, which is not the one that the event gives.
        readings = {tuple(tokenize(sql, Dialect(mode, mariadb))) for mode in _QUOTINGS}
        if len(readings) > 1:
            return [every_name([token for each in readings for token in each], database)]
    try:
        effects = _statement(cursor, dialect)
    except NotUnderstoodError:
        effects = None
    if effects is None:
        return [every_name(tokens, database)]
    return _doubted(effects, "It was altered under a mode of its own.") if own_mode else effects


def _statement(cursor: Cursor, dialect: Dialect) -> list[Effect] | None:
    if cursor.done or cursor.take(*_HARMLESS):
        return []
    match cursor.take("CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR", "OPTIMIZE"):
        case "CREATE":
            return _create(cursor, dialect)
        case "ALTER":
            return _alter(cursor, dialect)
        case "DROP":
            return _drop(cursor, dialect)
        case "RENAME":
            return [_rename(cursor)]
        case "TRUNCATE":
            cursor.take("TABLE")
            name = cursor.table()
            cursor.skip_wait()
            cursor.take("DROP STORAGE", "REUSE STORAGE")
            cursor.expect_end()
            return [Truncate(name)]
        case "REPAIR":
            cursor.take("NO_WRITE_TO_BINLOG", "LOCAL")
            cursor.expect(*_TABLE)
            return [Doubt(item.table(), "It was repaired.") for item in cursor.items()]
        case "OPTIMIZE":
            cursor.take("NO_WRITE_TO_BINLOG", "LOCAL")
            cursor.expect(*_TABLE)
            # It can rebuild a table, as any ALTER can.
            return [Alter(item.table(), (Harmless(),), dialect) for item in cursor.items()]
    write = written(cursor)
    return [write] if write else None


def _create(cursor: Cursor, dialect: Dialect) -> list[Effect]:
    replaces = bool(cursor.take("OR REPLACE"))
    temporary = bool(cursor.take("TEMPORARY"))
    if cursor.take("TABLE"):
        return _create_table(cursor, replaces, temporary)
    if cursor.take(*_DATABASE):
        return [DropDatabase(cursor.name())] if replaces else []
    if replaces and not temporary and cursor.take("SEQUENCE"):
        # It takes the place of a table of that name too.
        return [Drop(cursor.table())]
    kind = cursor.take("UNIQUE INDEX", "FULLTEXT INDEX", "SPATIAL INDEX", "VECTOR INDEX", "INDEX")
    if kind:
        return [_create_index(cursor, kind == "UNIQUE INDEX", replaces, dialect)]
    _skip_characteristics(cursor)
    if cursor.take(*_PROGRAMS):
        return [DropProgram()] if replaces else []
    cursor.expect(*_OTHER_OBJECTS)
    return []


def _create_table(cursor: Cursor, replaces: bool, temporary: bool) -> list[Effect]:
    cursor.take("IF NOT EXISTS")
    name = cursor.table()
    effects: list[Effect] = [] if temporary else [Create(name, replaces)]
    # In row format the server logs a bare CREATE in place of one with a query, and then the rows.
    while phrase := cursor.seek("VALUES LESS", "VALUES IN", "VALUES", "SELECT", "TABLE"):
        if phrase in ("VALUES", "SELECT", "TABLE"):
            if not temporary:
                effects.append(Doubt(name, "It was filled with rows that are not logged."))
            if has_call(cursor.rest()):
                effects.append(every_name(cursor.rest(), cursor.database))
            break
    return effects


def _create_index(cursor: Cursor, unique: bool, replaces: bool, dialect: Dialect) -> Alter:
    cursor.take("IF NOT EXISTS")
    index = cursor.name()
    method = cursor.until("ON").rest()
    cursor.expect("ON")
    name = cursor.table()
    clauses: list[Clause] = [DropConstraint(index, "index")] if replaces else []
    clauses.append(read_unique(Cursor([*method, *cursor.rest()])) if unique else Harmless())
    return Alter(name, (*clauses, *_algorithm(cursor)), dialect)


def _algorithm(cursor: Cursor) -> list[Option]:
    cursor.until("ALGORITHM")
    return (
        [Option("algorithm", cursor.setting())] if cursor.take("ALGORITHM =", "ALGORITHM") else []
    )


def _alter(cursor: Cursor, dialect: Dialect) -> list[Effect]:
    modifiers = list(iter(lambda: cursor.take("ONLINE", "IGNORE"), None))
    if cursor.take("TABLE"):
        cursor.take("IF EXISTS")
        name = cursor.table()
        cursor.skip_wait()
        effects = alter_table(cursor, name, dialect)
        if "IGNORE" in modifiers:
            return _doubted(effects, "ALTER IGNORE can delete rows and change values.")
        return effects
    _skip_characteristics(cursor)
    kind = cursor.expect(*_DATABASE, *_PROGRAMS, *_OTHER_OBJECTS)
    return [DropProgram()] if kind == "VIEW" else []


def _drop(cursor: Cursor, dialect: Dialect) -> list[Effect]:
    if cursor.take("TEMPORARY", *_OTHER_OBJECTS):
        return []
    if cursor.take(*_PROGRAMS):
        return [DropProgram()]
    kind = cursor.expect(*_TABLE, *_DATABASE, "INDEX")
    cursor.take("IF EXISTS")
    if kind in _TABLE:
        return [Drop(_whole_name(item)) for item in cursor.items()]
    name = cursor.name()
    if kind in _DATABASE:
        cursor.expect_end()
        return [DropDatabase(name)]
    cursor.expect("ON")
    return [Alter(cursor.table(), (DropConstraint(name, "index"), *_algorithm(cursor)), dialect)]


def _whole_name(cursor: Cursor) -> Name:
    name = cursor.table()
    cursor.skip_wait()
    cursor.take("RESTRICT", "CASCADE")
    cursor.expect_end()
    return name


def _rename(cursor: Cursor) -> Rename:
    cursor.expect(*_TABLE)
    cursor.take("IF EXISTS")
    pairs = []
    for item in cursor.items():
        old = _whole_name(item.until("TO"))
        item.expect("TO")
        pairs.append((old, _whole_name(item)))
    return Rename(tuple(pairs))


def _skip_characteristics(cursor: Cursor) -> None:
    """What the server writes before VIEW, TRIGGER, EVENT and a routine's kind."""
    while phrase := cursor.take("ALGORITHM =", "SQL SECURITY", "DEFINER ="):
        cursor.next()
        if phrase == "DEFINER =" and cursor.take("@", "("):
            cursor.until(*_PROGRAMS, "EVENT", "SQL SECURITY", ")")
            cursor.take(")")


def _doubted(effects: list[Effect], reason: str) -> list[Effect]:
    return [Doubt(e.name, reason) if isinstance(e, Alter) else e for e in effects]
