"""The tables, and the ledger that ties each of them to one commit.

Every row belongs to a branch, which one teller alone writes. Each of its transactions ends by
adding a line to the ledger, with a digest of the branch's rows in every table. So the ledger lists
all the states that a reader may ever see. It is not replicated.
"""

import hashlib
import random
from collections.abc import Iterable

from chaos.database import Database, Row, Session

BRANCHES = (1, 2)
ACCOUNTS, VAULTS, ENTRIES = 100, 15, 120
"""About how many rows a branch has."""
OPENING_BALANCE = 1000
TOTAL = len(BRANCHES) * (ACCOUNTS + VAULTS) * OPENING_BALANCE
MEMO = "a-row-of-the-bank"
"""Every transaction writes it, so the proxy can tell a row from other traffic."""

COLUMNS = {
    "accounts": ("id", "branch", "balance"),
    "vaults": ("id", "branch", "balance", "deed"),
    "entries": ("branch", "amount", "memo"),
}
"""Those that no DDL touches."""
ALTERED = ("vaults", "entries")
"""The tables that get DDL. One gets none, so that nothing can excuse a copy of it."""


def open_bank(database: Database, rng: random.Random) -> None:
    with Database(database.kind, database.port, None).session() as sql:
        sql(f"CREATE DATABASE {database.name}")
    with database.session() as sql:
        sql("CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance bigint)")
        sql("CREATE TABLE vaults (id int PRIMARY KEY, branch int, balance bigint, deed text)")
        sql("CREATE TABLE entries (branch int, amount int, memo varchar(40))")
        sql("CREATE INDEX entries_by_branch ON entries (branch, amount)")
        sql(
            "CREATE TABLE ledger (branch int, number int, accounts text, vaults text, entries text,"
            " PRIMARY KEY (branch, number))"
        )
        if database.is_postgres:
            sql("ALTER TABLE entries REPLICA IDENTITY FULL")
            sql("ALTER TABLE vaults ALTER deed SET STORAGE EXTERNAL")
        sql("BEGIN")
        for branch in BRANCHES:
            for key in rng.sample(keys(branch), ACCOUNTS):
                insert(sql, "accounts", key, branch, OPENING_BALANCE)
            for key in rng.sample(keys(branch), VAULTS):
                insert(sql, "vaults", key, branch, OPENING_BALANCE, new_deed(rng))
            for _ in range(ENTRIES):
                insert(sql, "entries", branch, rng.randrange(1, 20), MEMO)
            sign(sql, branch, 0)
        sql("COMMIT")


def keys(branch: int) -> range:
    """Few enough that a key which one row has left is soon another's."""
    return range(branch * 1000, branch * 1000 + 2 * ACCOUNTS)


def new_deed(rng: random.Random) -> str:
    """Long enough for PostgreSQL to keep it out of line, and out of the log while unchanged."""
    return rng.randbytes(rng.randrange(2000, 6000)).hex()


def insert(sql: Session, table: str, *values: object) -> None:
    places = ", ".join(["%s"] * len(values))
    sql(f"INSERT INTO {table} ({', '.join(COLUMNS[table])}) VALUES ({places})", *values)


def sign(sql: Session, branch: int, number: int) -> None:
    digests = [
        digest(sql(f"SELECT {', '.join(columns)} FROM {table} WHERE branch = %s", branch))
        for table, columns in COLUMNS.items()
    ]
    sql("INSERT INTO ledger VALUES (%s, %s, %s, %s, %s)", branch, number, *digests)


def digest(rows: Iterable[Row]) -> str:
    lines = sorted(map(repr, rows))
    return f"{len(lines)} rows, {hashlib.sha256(''.join(lines).encode()).hexdigest()[:16]}"
