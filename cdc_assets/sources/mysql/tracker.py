"""The tables as they stand at the log's position, and the news of them.

The catalogue may be far ahead of the log. What it says counts only once the log has been read
past the moment of the look, and only for tables that no DDL has named meanwhile.
"""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

from cdc_assets.model.events import Described, Gone
from cdc_assets.sources.mysql.catalogue import await_ddl, carry_over, same_rows
from cdc_assets.sources.mysql.catalogue.comparison import with_known_labels
from cdc_assets.sources.mysql.definition import Name
from cdc_assets.sources.mysql.selection import Look, Selection
from cdc_assets.sources.mysql.tracked import MEMORY, Tracked, describe

# How often all tables are compared with the catalogue, for DDL that was kept out of the log.
_SURVEY_SECONDS = 60.0


class Tracker:
    def __init__(
        self, selection: Selection, tables: Iterable[Tracked], retired: Iterable[tuple[Name, str]]
    ) -> None:
        self.selection = selection
        self.retired = dict(retired)
        """The ids of tables that have left the selection. One that returns finds its replica."""
        self.tables: dict[Name, Tracked] = {}
        self._children: dict[Name, set[Name]] = defaultdict(set)
        self._changed: set[Name] = set()
        self._displaced: dict[str, Literal["dropped", "unselected"]] = {}
        """By id: what has become of it, unless it has turned up under another name."""
        self._doubts: dict[str, str] = {}
        self._gapped: set[str] = set()
        """The ids among those whose doubt is a gap in the log."""
        for table in tables:
            self.put(table)
        self._changed.clear()
        self._told = {
            t.id: (t, describe(t, self.tables)) for t in self.tables.values() if t.selected
        }
        self._due = {name for name, table in self.tables.items() if table.adrift}
        self._named: set[Name] = set()
        """By DDL, since the last look."""
        self._look: Look = {}
        self._survey_at = 0.0

    @property
    def wants_look(self) -> bool:
        return bool(self._due) or time.monotonic() >= self._survey_at

    def children(self, name: Name) -> list[Tracked]:
        return [self.tables[child] for child in sorted(self._children.get(name, ()))]

    def exists(self, name: Name) -> bool:
        return name in self.tables or (name not in self._named and bool(self._look.get(name)))

    def concerns(self, name: Name) -> bool:
        known = name in self.tables or name in self._look
        return known or self.selection.selects(name) or bool(self._children.get(name))

    def within(self, database: str) -> list[Name]:
        return [name for name in {*self.tables, *self._look, *self._due} if name[0] == database]

    def note_ddl(self, name: Name) -> None:
        if self.concerns(name):
            # A child's foreign keys follow its parent's names.
            self._due |= {name, *(child.name for child in self.children(name))}
            self._named.add(name)

    def put(self, table: Tracked) -> None:
        self.remove(table.name)
        self.tables[table.name] = table
        for reference in table.definition.references:
            self._children[reference.parent].add(table.name)

    def remove(self, name: Name, *, dropped: bool = False) -> Tracked | None:
        self._changed.add(name)
        if table := self.tables.pop(name, None):
            self._displaced[table.id] = "dropped" if dropped else "unselected"
            for reference in table.definition.references:
                self._children[reference.parent].discard(name)
        return table

    def doubt(self, name: Name, reason: str) -> None:
        """Ignore its rows until the next look, and then have it copied."""
        if (table := self.tables.get(name)) and not table.adrift:
            self._due.add(name)
            self._doubts[table.id] = reason
            self.put(replace(table, adrift=reason))

    def doubt_all(self, reason: str, chosen: Callable[[Tracked], bool] = bool) -> None:
        for table in list(filter(chosen, self.tables.values())):
            self.doubt(table.name, reason)

    def note_gap(self, reason: str) -> None:
        """The log lacks changes, which may have been to any table, also to one that is adrift."""
        self.doubt_all(reason)
        for table in self.tables.values():
            self._changed.add(table.name)
            self._doubts[table.id] = reason
            self._gapped.add(table.id)

    def doubt_descendants(self, name: Name) -> None:
        todo, seen = [name], set()
        while todo:
            for child in self.children(todo.pop()):
                if child.name not in seen:
                    seen.add(child.name)
                    todo.append(child.name)
                    self.doubt(child.name, f"A change to {'.'.join(name)} may have cascaded to it.")

    def survey_next(self) -> None:
        """Have the next look take in every table."""
        self._survey_at = 0.0

    def look(self) -> None:
        for name in self._named:
            await_ddl(self.selection.connection, name)
        names = set(self._due)
        if time.monotonic() >= self._survey_at:
            names |= self.tables.keys() | self.selection.names()
            self._survey_at = time.monotonic() + _SURVEY_SECONDS
        adrift = {name for name, table in self.tables.items() if table.adrift}
        self._look, self._due, self._named = self.selection.look(names, adrift), set(), set()

    def reconcile(self, *, last: bool) -> None:
        """Called once the log is read to where it ended after the look.

        After a batch's `last` look, a new table that is still unsettled is listed as waiting.
        """
        look, self._look = self._look, {}
        stale = set(self._named)
        while (
            more := {
                name
                for name, table in look.items()
                if table
                and any(reference.parent in stale for reference in table.definition.references)
            }
            - stale
        ):
            stale |= more
        self._due |= stale
        fresh = {name: table for name, table in look.items() if name not in stale}
        for name, table in fresh.items():
            old = self.tables.get(name)
            if table and _cascading(table) != _cascading(old):
                self.doubt_descendants(name)
        for name, table in fresh.items():
            self._due.discard(name)
            if table:
                self._adopt(table)
            elif name in self.tables:
                self._lose(self.tables[name])
        for name in stale if last else ():
            if (table := look.get(name)) and table.selected and name not in self.tables:
                self.put(replace(table, id=uuid.uuid4().hex, adrift="DDL keeps changing it."))
        self._prune()

    def news(self, ordinals: Callable[[], int]) -> Iterator[Described | Gone]:
        # A table's description names its parents.
        names = self._changed.union(*(self._children.get(name, ()) for name in self._changed))
        tables = [self.tables[name] for name in sorted(names) if name in self.tables]
        selected = {table.id: table for table in tables if table.selected}
        for id_, standing in self._displaced.items():
            if id_ not in selected and id_ in self._told:
                del self._told[id_]
                yield Gone(ordinals(), id_, standing)
        for id_, table in selected.items():
            info = describe(table, self.tables)
            if self._told.get(id_) != (table, info) or id_ in self._doubts:
                self._told[id_] = table, info
                memory = MEMORY.dump_python(table, mode="json")
                yield Described(
                    ordinals(), info, memory, self._doubts.get(id_), id_ in self._gapped
                )
        self._changed, self._displaced, self._doubts, self._gapped = set(), {}, {}, set()

    def _lose(self, table: Tracked) -> None:
        """The catalogue lacks it, which it also does once the user may not read it."""
        if problem := self.selection.denial(table.name):
            selected = self.selection.selects(table.name)
            self.put(replace(table, selected=selected, refusal=problem, adrift=None))
        else:
            self.remove(table.name, dropped=True)

    def _adopt(self, found: Tracked) -> None:
        old = self.tables.get(found.name)
        doubt: str | None = "The log does not have its earlier rows."
        if old is None:
            new = replace(found, id=self.retired.pop(found.name, uuid.uuid4().hex))
        else:
            new = replace(found, id=old.id, definition=carry_over(old.definition, found.definition))
            if not same_rows(old.definition, new.definition):
                doubt = old.adrift or "Its definition is not what the log's DDL has made it."
            elif old.adrift:
                doubt = old.adrift
            else:
                new = replace(new, definition=with_known_labels(old.definition, new.definition))
                doubt = doubt if new.flowing and not old.flowing else None
        if doubt:
            self._doubts[new.id] = doubt
        if new != old or doubt:
            self.put(new)

    def _prune(self) -> None:
        """Forget the unselected tables from which nothing cascades to a selected one."""
        todo = [table for table in self.tables.values() if table.selected]
        needed = {table.name for table in todo}
        while todo:
            for reference in todo.pop().definition.references:
                if reference.parent in self.tables and reference.parent not in needed:
                    needed.add(reference.parent)
                    todo.append(self.tables[reference.parent])
        for name in self.tables.keys() - needed:
            if (id_ := self.tables[name].id) in self._told:
                self.retired[name] = id_
            self.remove(name)


def _cascading(table: Tracked | None) -> set[object]:
    references = table.definition.references if table else ()
    return {
        (reference.parent, reference.on_delete, reference.on_update) for reference in references
    }
