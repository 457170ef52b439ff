"""Finds the tables that a command's TABLE arguments mean."""

from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from cdc_assets.model.errors import ConfigError
from cdc_assets.state.records import TableRecord

_MOST_LISTED = 10


def named_tables(
    replicator: str, tables: Sequence[TableRecord], names: Sequence[str]
) -> list[TableRecord]:
    """Raises unless every name means a table, so that a typo changes nothing."""
    chosen = {table.table_id for name in names for table in _meant(replicator, tables, name)}
    return [table for table in tables if table.table_id in chosen]


def _meant(replicator: str, tables: Sequence[TableRecord], name: str) -> list[TableRecord]:
    # A table's name may itself hold `.`, `*` or `[`.
    if exact := [table for table in tables if table.full_name == name]:
        return exact
    bare = [table for table in tables if table.name == name]
    if len(bare) > 1:
        raise ConfigError(
            "ambiguous_table",
            f"{replicator} has {len(bare)} tables named {name!r}.",
            f"Choose from: {_listed(bare)}.",
        )
    matched = bare or [
        table
        for table in tables
        if fnmatchcase(table.full_name, name) or ("." not in name and fnmatchcase(table.name, name))
    ]
    if not matched:
        message = f"{replicator} replicates no table that matches {name!r}."
        raise ConfigError("unknown_table", message, _remedy(replicator, tables, name))
    return matched


def _remedy(replicator: str, tables: Sequence[TableRecord], name: str) -> str:
    unseen = f"A new table is known once `cdc-assets sync {replicator}` has seen it."
    spellings = {(t.full_name if "." in name else t.name).lower(): t.full_name for t in tables}
    if near := get_close_matches(name.lower(), spellings, 1, 0.8):
        return f"Did you mean {spellings[near[0]]}? {unseen}"
    return f"Choose from: {_listed(tables)}. {unseen}" if tables else unseen


def _listed(tables: Sequence[TableRecord]) -> str:
    names = ", ".join(table.full_name for table in tables[:_MOST_LISTED])
    more = len(tables) - _MOST_LISTED
    return f"{names}, and {more:,} more" if more > 0 else names
