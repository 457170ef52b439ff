"""Random changes to a table's definition, which leave the bank's own columns alone."""

import random

from chaos import bank
from chaos.database import Database, Session

_NAMES = ("a", "b", "c", "d")
_TYPES = ("int", "bigint", "varchar(9)", "varchar(30)", "decimal(6,1)", "decimal(9,1)")


def random_ddl(database: Database, sql: Session, table: str, rng: random.Random) -> str:
    """Some are applied in place, and some copy the table again."""
    added = [name for name in sql.columns(table) if name not in bank.COLUMNS[table]]
    free = [name for name in _NAMES if name not in added]
    kind, alter = rng.choice(_TYPES), f"ALTER TABLE {table}"
    choices = []
    if free:
        new = rng.choice(free)
        add = f"{alter} ADD COLUMN {new} {kind}"
        choices += [add, f"{add} DEFAULT {rng.randrange(100)}"]
    if added:
        old = rng.choice(added)
        choices.append(f"{alter} DROP COLUMN {old}")
        if database.is_postgres:
            retype = f"{alter} ALTER {old} TYPE {kind} USING {rng.randrange(100)}"
            choices += [retype, f"VACUUM FULL {table}"]
        else:
            # Any of the values reads as a decimal, and any decimal as text.
            wider = rng.choice(("decimal(12,2)", "varchar(40)"))
            choices += [f"{alter} MODIFY {old} {wider} FIRST", f"{alter} FORCE"]
        if free:
            choices.append(f"{alter} RENAME COLUMN {old} TO {new}")
    return rng.choice(choices)
