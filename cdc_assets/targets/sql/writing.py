"""One step of one replica: whether it may be written, its DDL, and its commit."""

import json
from dataclasses import dataclass

from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.target import Diff, Replica, Step
from cdc_assets.targets.sql import pasts
from cdc_assets.targets.sql.catalogue import Found
from cdc_assets.targets.sql.ledger import Entry
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.places import require_schema
from cdc_assets.targets.sql.rows import Load
from cdc_assets.targets.sql.session import Change, Session
from cdc_assets.targets.sql.standing import Standing, moved_on, occupied, swap
from cdc_assets.targets.sql.table import Table


@dataclass(frozen=True)
class Writing:
    table: Table
    replica: Replica
    diff: Diff
    step: Step
    former: Table | None = None
    """What the table is, if it is to be reshaped in place."""

    @property
    def writer(self) -> str:
        return self.replica.writer

    def recorded(self, standing: Standing) -> int | None:
        """The version, if the table has this step or a later one. Raises if it cannot take it."""
        name, entry = self.table.name, standing.replica
        if standing.found and not (entry and (entry.writer == self.writer or entry.released)):
            raise occupied(name)
        own = entry if entry and entry.writer == self.writer else None
        if own and own.step >= self.step.number:
            return own.step
        if own is None and self.diff.method != "overwrite":
            raise gone(name)
        if entry and self.diff.base not in (None, entry.step):
            raise moved_on(name)
        return None

    def land(self, session: Session, load: Load, staged: Name | None) -> int:
        """Returns the version."""
        table, step = self.table, self.step
        with session.atomically(table.name):
            standing = Standing.of(session, table.name)
            if (version := self.recorded(standing)) is not None:
                return version
            before, found = self._shaped(session, standing)
            is_copy = step.kind in ("copy", "rewind")
            planned = before.then(
                writer=self.writer,
                step=step.number,
                released=False,
                dirty=standing.is_disturbed and not is_copy,
                fingerprint=found.fingerprint,
                column_ids=json.dumps({name: id_ for id_, name in table.names.items()}),
                layout=table.layout,
            )
            # A reshape writes the old columns' values again.
            old = json.loads(before.column_ids).values() if step.kind == "reshape" else ()
            counted = frozenset(table.names.keys() - set(old))
            change = Change(load, self.diff.method, staged, before, planned, counted, is_copy)
            if session.apply(change):
                if before.dirty and table.schema.ending and change.method == "overwrite":
                    pasts.discard(session, before)
                return step.number
        if (version := self.recorded(Standing.of(session, table.name))) is None:
            raise moved_on(table.name)
        return version

    def _shaped(self, session: Session, standing: Standing) -> tuple[Entry, Found]:
        """The entry is dirty from before any DDL, which a crash may leave without its rows."""
        table, entry, found = self.table, standing.replica, standing.found
        if entry is None or found is None:
            entry = swap(session, standing.entry, Entry(*table.name, self.writer, dirty=True))
            require_schema(session, table.name.schema)
            session.create_replica(table)
        elif self.former:
            if (found.types, entry.layout) != (self.former.types, self.former.layout):
                raise altered(table.name)
            entry = swap(session, entry, entry.then(dirty=True))
            session.reshape(self.former, table)
        elif found.types == table.types and entry.layout == table.layout:
            return entry, found
        elif self.diff.method == "overwrite":
            ids = json.loads(entry.column_ids) if entry.writer == self.writer else {}
            names = {old: table.names.get(id_, old) for old, id_ in ids.items()}
            renamed = {old: new for old, new in names.items() if old != new and old in found.types}
            if table.schema.ending:
                pasts.keep(session, entry)
            entry = swap(session, entry, entry.then(dirty=True))
            session.alter(table, found, renamed, entry.layout != table.layout)
        elif self._only_adds(entry, found):
            entry = swap(session, entry, entry.then(dirty=True))
            session.add_columns(table, [f for f in table.fields if f.name not in found.types])
        else:
            raise altered(table.name)
        if (found := session.describe(table.name)) is None or found.types != table.types:
            raise altered(table.name)
        return entry, found

    def _only_adds(self, entry: Entry, found: Found) -> bool:
        may_add = (self.step.kind, self.diff.method) == ("reshape", "append")
        is_within = found.types.items() <= self.table.types.items()
        return may_add and is_within and entry.layout == self.table.layout


def gone(name: Name) -> InDoubtError:
    return InDoubtError("replica_gone", f"The replica {name} is no longer there.")


def altered(name: Name) -> InDoubtError:
    return InDoubtError("replica_altered", f"The columns of {name} are not those written.")
