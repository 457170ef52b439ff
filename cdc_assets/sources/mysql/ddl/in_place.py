"""Applies an ALTER to a Definition, if it surely leaves the values of old rows as they are."""

from dataclasses import replace

from cdc_assets.sources.mysql.ddl.clauses import ChangeColumn, Option, Unfollowed
from cdc_assets.sources.mysql.ddl.columns import collation_for, doubt, is_strict
from cdc_assets.sources.mysql.ddl.constraints import with_key, with_references
from cdc_assets.sources.mysql.ddl.effects import Alter
from cdc_assets.sources.mysql.ddl.layout import rearranged
from cdc_assets.sources.mysql.definition import Definition

_WITHOUT_COPYING = frozenset({"instant", "nocopy", "inplace"})


def altered(alter: Alter, definition: Definition) -> Definition:
    """Raises InDoubtError if the table must be copied again."""
    for clause in alter.clauses:
        if isinstance(clause, Unfollowed):
            raise doubt(clause.reason)
    if any(field.hidden and field.generated == "virtual" for field in definition.fields):
        # MariaDB decides anew at each ALTER which unique indexes need one.
        raise doubt("It has a hidden column of hashes, which any ALTER may remove.")
    new = rearranged(alter, _with_options(alter, definition))
    new = with_references(alter, definition, with_key(alter, definition, new))
    _check_generated(alter, definition, new)
    algorithms = set(_options(alter, "algorithm"))
    if not algorithms or not algorithms <= _WITHOUT_COPYING:
        _check_copying(alter, definition)
    return new


def _options(alter: Alter, name: str) -> list[str]:
    return [c.value for c in alter.clauses if isinstance(c, Option) and c.name == name]


def _with_options(alter: Alter, table: Definition) -> Definition:
    """A new default collation holds for the columns that the same statement declares."""
    if any(engine != table.engine for engine in _options(alter, "engine")):
        raise doubt("Its engine has changed.")
    charsets, collations = _options(alter, "charset"), _options(alter, "collation")
    if not charsets and not collations:
        return table
    if len(charsets) > 1 or len(collations) > 1 or "binary" in charsets + collations:
        raise doubt("It was given a character set or collation that is not followed in place.")
    charset, collation = next(iter(charsets), None), next(iter(collations), None)
    return replace(table, collation=collation_for(charset, collation, alter.dialect))


def _check_generated(alter: Alter, old: Definition, new: Definition) -> None:
    """An expression can turn on the type of a column that it names, or find another by the name."""
    kept = {field.id for field in new.fields}
    if not any(f.generated in ("virtual", "stored") for f in old.fields if f.id in kept):
        return
    rebound = any((f := old.named(field.name)) and f.id != field.id for field in new.visible)
    if rebound or any(isinstance(clause, ChangeColumn) for clause in alter.clauses):
        raise doubt("A column was changed, and a generated column may depend on it.")


def _check_copying(alter: Alter, table: Definition) -> None:
    """The log does not say whether the server copied the rows, and a copy stores each anew."""
    kinds = {field.kind for field in table.fields if not field.hidden}
    if kinds & {"date", "datetime"} and not is_strict(table, alter.dialect):
        raise doubt("It was altered outside strict mode, which can turn invalid dates into zeros.")
    if any(field.generated == "stored" for field in table.fields):
        raise doubt("A generated column may have been computed again in another time zone.")
