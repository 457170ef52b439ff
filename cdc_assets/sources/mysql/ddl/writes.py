"""The names through which a statement could change rows."""

from collections.abc import Iterator, Sequence

from cdc_assets.sources.mysql.ddl.cursor import Cursor
from cdc_assets.sources.mysql.ddl.effects import Write
from cdc_assets.sources.mysql.ddl.tokens import Token
from cdc_assets.sources.mysql.definition import Name

_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE")
# Before a parenthesis, each is syntax or a built-in that no unqualified routine can stand for.
_NOT_ROUTINES = frozenset(
    {"AND", "AS", "BETWEEN", "BY", "CASE", "ELSE", "EXISTS", "FROM", "IN", "JOIN", "LIKE", "NOT"}
    | {"ON", "OR", "PARTITION", "ROW", "SELECT", "THEN", "USING", "VALUES", "WHEN", "WHERE"}
    | {"COALESCE", "CONCAT", "CONVERT", "CURRENT_TIMESTAMP", "IF", "IFNULL", "LOWER", "NAME_CONST"}
    | {"NOW", "REPEAT", "REPLACE", "UNIX_TIMESTAMP", "UPPER", "UTC_TIMESTAMP"}
)


def written(cursor: Cursor) -> Write | None:
    """For an INSERT, REPLACE, UPDATE or DELETE on one table, with no subquery and no call."""
    verb = cursor.expect("INSERT", "REPLACE", "UPDATE", "DELETE")
    while cursor.take(*_MODIFIERS):
        pass
    if verb == "DELETE" and not cursor.take("FROM"):
        return None
    cursor.take("INTO")
    name = cursor.table()
    if verb == "UPDATE" and not cursor.sees("SET"):
        return None
    if verb == "DELETE" and not (cursor.done or cursor.sees("WHERE", "ORDER BY", "LIMIT")):
        return None
    if verb in ("INSERT", "REPLACE"):
        if cursor.sees("(") and Cursor(cursor.group().rest()).seek("SELECT", "TABLE"):
            return None
        if not cursor.take("VALUES", "VALUE", "SET"):
            return None
    rest = cursor.rest()
    if has_call(rest) or any(token.keyword in ("SELECT", "TABLE") for token in rest):
        return None
    return Write((name,))


def has_call(tokens: Sequence[Token]) -> bool:
    return any(
        token.is_name
        and tokens[at + 1].keyword == "("
        and (token.keyword not in _NOT_ROUTINES or tokens[max(at - 1, 0)].keyword == ".")
        for at, token in enumerate(tokens[:-1])
    )


def every_name(tokens: Sequence[Token], database: str | None) -> Write:
    return Write(tuple(dict.fromkeys(_names(tokens, database))))


def _names(tokens: Sequence[Token], database: str | None) -> Iterator[Name]:
    for at, token in enumerate(tokens):
        if not token.is_name:
            continue
        if at >= 2 and tokens[at - 1].keyword == "." and tokens[at - 2].is_name:
            yield tokens[at - 2].text, token.text
            # A bare word there may be a keyword, as in `UPDATE .t`.
            if tokens[at - 2].kind == "name":
                continue
        if database:
            yield database, token.text
