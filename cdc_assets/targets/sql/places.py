"""Moves, drops and releases replicas, and makes and drops their schemas.

Where DDL commits by itself, an entry comes before its table and goes after it. So a crash can
leave an entry with no table, which means nothing, and never a replica with no entry.
"""

from cdc_assets.targets.sql import pasts
from cdc_assets.targets.sql.ledger import Entry
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.session import Session
from cdc_assets.targets.sql.standing import Standing, occupied, swap


def require_schema(session: Session, schema: str) -> None:
    if session.tables(schema) is None:
        name = Name(schema, "")
        session.require_ledger(name)
        session.commit(session.swap(None, Entry(*name)))
        session.create_schema(schema)


def move(session: Session, old: Name, new: Name) -> None:
    with session.atomically(old, new):
        here = Standing.of(session, old)
        if old == new or (here.found and not here.replica):
            return
        if here.replica:
            there = Standing.of(session, new)
            if there.found and not _is_copy(there.replica, here.replica):
                raise occupied(new)
            if there.found:
                # Where a rename is a copy and a drop, it was cut short between the two.
                session.drop(new)
            session.require_ledger(new)
            require_schema(session, new.schema)
            moved = here.replica.then(schema_name=new.schema, table_name=new.table)
            swap(session, there.entry, moved)
            session.rename(old, new)
            # A stale writer may have landed a step meanwhile.
            dirty = here.is_disturbed or session.entry(old) != here.replica
            if found := session.describe(new):
                swap(session, moved, moved.then(dirty=dirty, fingerprint=found.fingerprint))
        _leave(session, old)


def drop(session: Session, name: Name) -> None:
    with session.atomically(name):
        if entry := Standing.of(session, name).replica:
            pasts.discard(session, entry)
            session.drop(name)
        _leave(session, name)


def release(session: Session, name: Name) -> None:
    with session.atomically(name):
        if (entry := Standing.of(session, name).replica) and not entry.released:
            swap(session, entry, entry.then(released=True))


def held(session: Session) -> list[Name]:
    names = {entry.name for entry in session.entries() if entry.table_name and not entry.released}
    there = {schema: session.tables(schema) or () for schema in {name.schema for name in names}}
    return sorted(name for name in names if name.table in there[name.schema])


def _is_copy(one: Entry | None, other: Entry) -> bool:
    return one is not None and one.writer == other.writer and one.step <= other.step


def _leave(session: Session, name: Name) -> None:
    session.sweep(name)
    session.forget(name)
    schema = Name(name.schema, "")
    if session.entry(schema) and not session.tables(name.schema) and session.drop_schema(name[0]):
        session.forget(schema)
