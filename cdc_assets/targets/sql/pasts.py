"""Keeps the rows that the source has let go, while DDL that cannot be undone may lose them.

No copy could bring them back. So the table is first copied, and read from there while it is dirty.
"""

from cdc_assets.targets.sql.ledger import Entry
from cdc_assets.targets.sql.names import Name, digest
from cdc_assets.targets.sql.session import Session


def keep(session: Session, entry: Entry) -> None:
    if not session.undoes_ddl and not kept(session, entry):
        # One that is there may be from before someone else's writes.
        session.drop(_name(session, entry))
        session.copy(entry.name, _name(session, entry))


def kept(session: Session, entry: Entry) -> Name | None:
    name = _name(session, entry)
    return name if entry.dirty and not session.undoes_ddl and session.describe(name) else None


def discard(session: Session, entry: Entry) -> None:
    """That of its step, and any that a crash has left of an earlier one."""
    if not session.undoes_ddl:
        home, prefix = session.dialect.naming.own(_prefix(entry))
        for table in session.tables(home) or ():
            if table.startswith(prefix) and int(table.removeprefix(prefix)) <= entry.step:
                session.drop(Name(home, table))


def _name(session: Session, entry: Entry) -> Name:
    return session.dialect.naming.own(f"{_prefix(entry)}{entry.step}")


def _prefix(entry: Entry) -> str:
    return f"past_{digest(entry.writer, length=16)}_"
