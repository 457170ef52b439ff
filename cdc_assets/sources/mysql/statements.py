"""Carries out on the tracked tables what a statement in the log did to the source's."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from cdc_assets.model.errors import InDoubtError
from cdc_assets.sources.mysql.binlogs import log_end, place
from cdc_assets.sources.mysql.catalogue import SYSTEM_DATABASES, side_effects
from cdc_assets.sources.mysql.charsets import Charsets
from cdc_assets.sources.mysql.connection import is_mariadb
from cdc_assets.sources.mysql.ddl import altered, parse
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
    Write,
)
from cdc_assets.sources.mysql.definition import Name, Reference
from cdc_assets.sources.mysql.events import Statement
from cdc_assets.sources.mysql.tracked import Tracked
from cdc_assets.sources.mysql.tracker import Tracker

_AS_STATEMENT = "A write that may have reached it was logged as a statement, not as rows."
_IF_NOT_EXISTS = re.compile(rb"IF\s+NOT\s+EXISTS", re.IGNORECASE)


class Statements:
    def __init__(self, tracker: Tracker, charsets: Charsets) -> None:
        self._tracker = tracker
        self._charsets = charsets
        self._connection = tracker.selection.connection
        self._spelled = tracker.selection.spelled
        self._reaches_others: dict[frozenset[Name], bool] = {}
        self._trusted: set[Name] = set()
        self._trusted_until = 0
        """Writes to those names were judged by a catalogue that stood at this place of the log."""

    def effects(self, statement: Statement) -> list[Effect]:
        mariadb = is_mariadb(self._connection)
        effects = parse(self._text(statement), statement.database, statement.sql_mode, mariadb)
        if not effects or not all(isinstance(effect, Write) for effect in effects):
            self._reaches_others.clear()
        return effects

    def redefines(self, effect: Effect) -> bool:
        """Whether rows that came before it must be staged first."""
        return any(name in self._tracker.tables for name in self._names(effect))

    def apply(self, effect: Effect, statement: Statement, at: int) -> Iterator[Tracked]:
        """Yields each table that it empties."""
        tracker, names = self._tracker, self._names(effect)
        if at < self._trusted_until and self._hides_evidence(effect, names, statement):
            tracker.doubt_all(_AS_STATEMENT)
        keeps = isinstance(effect, Create) and not effect.replaces
        if keeps and _IF_NOT_EXISTS.search(statement.text) and tracker.exists(names[0]):
            return
        # These may come so often that no look at the catalogue would ever count.
        for name in () if isinstance(effect, Truncate) else names:
            tracker.note_ddl(name)
        match effect:
            case Write():
                self._write(frozenset(map(self._spelled, effect.names)), at)
            case Alter() | Rename() | Truncate() if statement.unsure:
                for name in names:
                    tracker.doubt(name, "DDL on it failed halfway, or met a temporary table.")
            case Drop() | DropDatabase():
                for name in names:
                    tracker.remove(name, dropped=True)
            case Create():
                tracker.remove(names[0], dropped=True)
                tracker.doubt_descendants(names[0])
            case Truncate() if (table := tracker.tables.get(names[0])) and table.flowing:
                yield table
            case Rename():
                self._rename(list(zip(names[::2], names[1::2], strict=True)))
            case Alter() if table := tracker.tables.get(names[0]):
                self._alter(effect, table)
            case Doubt():
                tracker.doubt(names[0], effect.reason)
        # A new foreign key may cascade, and be gone again before the catalogue is read.
        for name in names if b"references" in statement.text.lower() else ():
            if (table := tracker.tables.get(name)) and table.adrift:
                tracker.doubt_descendants(name)

    def _hides_evidence(self, effect: Effect, names: list[Name], statement: Statement) -> bool:
        """The trigger, view or routine that a write went through may have been gone at our look."""
        databases = {database.lower() for database, _ in self._trusted}
        match effect:
            case DropProgram():
                words = f"{statement.database} {self._text(statement)}".lower()
                return any(database in words for database in databases)
            case DropDatabase():
                return effect.database.lower() in databases
            case Drop() | Rename() | Create(replaces=True):
                return not self._trusted.isdisjoint(names)
        return False

    def _names(self, effect: Effect) -> list[Name]:
        match effect:
            case Write() | DropProgram():
                return []
            case DropDatabase():
                return self._tracker.within(self._spelled((effect.database, ""))[0])
            case Rename():
                return [self._spelled(name) for pair in effect.pairs for name in pair]
        return [self._spelled(effect.name)]

    def _write(self, names: frozenset[Name], at: int) -> None:
        # Managed servers keep their heartbeats there.
        if names and all(database in SYSTEM_DATABASES for database, _ in names):
            return
        if names not in self._reaches_others:
            self._reaches_others[names] = not names or side_effects(self._connection, names)
            self._trusted = self._trusted if at < self._trusted_until else set()
            self._trusted |= {name for name in names if self._tracker.within(name[0])}
            self._trusted_until = place(*log_end(self._connection))
        if self._reaches_others[names]:
            self._tracker.doubt_all(_AS_STATEMENT)
        for name in names:
            self._tracker.doubt(name, _AS_STATEMENT)
            self._tracker.doubt_descendants(name)

    def _alter(self, effect: Alter, table: Tracked) -> None:
        if table.adrift:
            return
        try:
            definition = altered(effect, table.definition)
        except InDoubtError as error:
            self._tracker.doubt(table.name, error.problem.message)
            return
        self._tracker.put(replace(table, definition=definition))
        names = {field.id: field.name for field in definition.fields}
        renamed = {old.name.lower(): names.get(old.id, old.name) for old in table.definition.fields}
        children = [child for child in self._tracker.children(table.name) if child.id != table.id]
        self._repoint(
            children,
            table.name,
            lambda old: replace(
                old, parent_fields=tuple(renamed.get(n.lower(), n) for n in old.parent_fields)
            ),
        )

    def _rename(self, pairs: list[tuple[Name, Name]]) -> None:
        tracker = self._tracker
        before = {table.id: table for table in tracker.tables.values()}
        for old, new in pairs:
            table = tracker.remove(old)
            # Foreign keys that pointed at nothing now point at it.
            tracker.doubt_descendants(new)
            if table:
                tracker.put(replace(table, name=new))
            self._repoint(tracker.children(old), old, _pointed_at(new))
        taken = {new for _, new in pairs}
        # One that has come into the selection is taken up at the next look.
        for table in [tracker.tables[name] for name in taken if name in tracker.tables]:
            if table.selected and not tracker.selection.selects(table.name):
                tracker.put(replace(table, id=uuid.uuid4().hex, selected=False))
                self._keep_replica(before[table.id], taken)

    def _keep_replica(self, table: Tracked, taken: set[Name]) -> None:
        """After an online schema change's swap, it stays readable until a copy mends it."""
        successor = self._tracker.tables.get(table.name)
        if table.name in taken and not (successor and successor.selected):
            self._tracker.put(table)
            self._tracker.doubt(table.name, "Another table has taken its name.")

    def _repoint(
        self, children: list[Tracked], parent: Name, change: Callable[[Reference], Reference]
    ) -> None:
        for child in children:
            references = tuple(
                change(reference) if reference.parent == parent else reference
                for reference in child.definition.references
            )
            self._tracker.put(
                replace(child, definition=replace(child.definition, references=references))
            )

    def _text(self, statement: Statement) -> str:
        text = statement.text
        if not text.isascii() and not text.endswith(b"/* generated by server */"):
            charset = self._charsets.of_collation(statement.collation)
            # A binary literal can hold bytes that are no character.
            with suppress(ValueError):
                return str(self._charsets.decode(pa.array([text]), charset)[0].as_py())
        return text.decode(errors="replace")


def _pointed_at(parent: Name) -> Callable[[Reference], Reference]:
    return lambda reference: replace(reference, parent=parent)
