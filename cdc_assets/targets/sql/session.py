"""One connection to a database. A dialect supplies what is abstract, and overrides what differs."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import pyarrow as pa

from cdc_assets.targets.sql.ledger import Entry, Ledger
from cdc_assets.targets.sql.names import Name, digest
from cdc_assets.targets.sql.rows import Keys, Load
from cdc_assets.targets.sql.table import Field, Table


@dataclass(frozen=True)
class Change:
    """A step's rows, for a table that has the right columns."""

    load: Load
    method: str
    """As in `Diff`. With `by_key` every row removes its `match`; with `by_group` a flagged one."""
    staged: Name | None
    """What `Session.staged` gave."""
    before: Entry
    planned: Entry
    counted: frozenset[int]
    """The ids of the columns whose rescued values are news."""
    is_copy: bool

    @property
    def table(self) -> Table:
        return self.load.table

    @property
    def after(self) -> Entry:
        """The entry that records the step. Right only once the load has been read."""
        return replace(self.planned, rescued=sum(self.load.rescued[id_] for id_ in self.counted))


class Session(Ledger):
    has_lasting_loads: ClassVar[bool] = True
    """Whether a crash can leave behind what `staged` makes."""
    alias: ClassVar[str] = "held"
    """What a statement calls the replica."""

    @contextmanager
    def staged(self, rows: Load | Keys) -> Iterator[Name | None]:
        """A table that holds the rows meanwhile. None if there are none."""
        if not rows.size:
            yield None
            return
        prefix = self.load_prefix(rows.table.name)
        name = self.dialect.naming.own(prefix + uuid.uuid4().hex[:16])
        try:
            self.create(name, rows.fields)
            self.load(name, rows.fields, rows)
            yield name
        finally:
            # What is left is swept away later.
            with suppress(Exception):
                self.drop(name)

    def sweep(self, name: Name) -> None:
        """Drop the loads that a killed writer of that table has left."""
        if self.has_lasting_loads:
            home, prefix = self.dialect.naming.own(self.load_prefix(name))
            for table in self.tables(home) or ():
                if table.startswith(prefix):
                    self.drop(Name(home, table))

    def apply(self, change: Change) -> bool:
        """Write the rows and the entry together, unless the ledger no longer has `before`.

        A database that needs several commits swaps in a dirty entry with the first, checks its
        revision in each, and swaps in `after` with the last.
        """
        return self.commit(self.swap(change.before, change.after), self.statements(change))

    def statements(self, change: Change) -> list[str]:
        table, load, statements = change.table, change.load, []
        full, flag = self.full(table.name), self.quote(table.flag.name)
        if change.method == "overwrite":
            statements.append(f"DELETE FROM {self.rows_of(table)} WHERE TRUE")
        if change.staged is None:
            return statements
        if change.method == "by_key" or load.removals:
            also = [] if change.method == "by_key" else [f"given.{flag}"]
            if table.ending:
                also.append(f"{self.held(table)}.{self.quote(table.ending)} IS NULL")
            for match in self._matches(table, self.held(table), load.has_null_keys):
                statements.append(self.removal(table, change.staged, " AND ".join([match, *also])))
        if load.removals < load.size:
            columns = ", ".join(self.quote(field.name) for field in table.fields)
            statements.append(
                f"INSERT INTO {full} ({columns}) SELECT {', '.join(map(self.added, table.fields))}"
                f" FROM {self.full(change.staged)} AS given WHERE NOT given.{flag}"
            )
        return statements

    def rows_of(self, table: Table) -> str:
        """What follows FROM, to read or delete the replica's rows."""
        return self.full(table.name)

    def held(self, table: Table) -> str:
        """What `removal` calls the replica."""
        return self.alias

    def removal(self, table: Table, staged: Name, condition: str) -> str:
        """Several staged rows may meet the condition for one row."""
        return (
            f"DELETE FROM {self.rows_of(table)} AS {self.alias}"
            f" USING {self.full(staged)} AS given WHERE {condition}"
        )

    def same(self, one: str, other: str) -> str:
        """As `=`, but NULL is the same as NULL."""
        return f"({one} = {other} OR ({one} IS NULL AND {other} IS NULL))"

    def added(self, field: Field) -> str:
        """SQL for a replica's value, from the staged row `given`."""
        return f"given.{self.quote(field.name)}"

    def selected(self, field: Field) -> str:
        """SQL for what `unload` is to read of the row `alias`."""
        return f"{self.alias}.{self.quote(field.name)}"

    def scan(self, table: Table, among: Keys | None) -> Iterator[pa.Table]:
        """The rows as `table.fields`, at one moment. Those not `among` may be left out."""
        columns = ", ".join(map(self.selected, table.fields))
        sql = f"SELECT {columns} FROM {self.rows_of(table)} AS {self.alias}"
        if among is None:
            yield from self.unload(sql, table.fields)
            return
        with self.staged(among) as staged:
            if staged:
                match, *nulls = self._matches(table, self.alias, among.has_null_keys)
                found = f"EXISTS (SELECT 1 FROM {self.full(staged)} AS given WHERE {match})"
                parts = [found, *(self._null_key(table, self.alias) for _ in nulls)]
                union = " UNION ALL ".join(f"{sql} WHERE {part}" for part in parts)
                yield from self.unload(union, table.fields)

    def _matches(self, table: Table, held: str, has_null_keys: bool) -> list[str]:
        """No index or hash join serves a comparison that takes NULLs, so they go apart."""
        pairs = [
            (f"{held}.{self.quote(f.name)}", f"given.{self.quote(f.name)}") for f in table.match
        ]
        equal = " AND ".join(f"{one} = {other}" for one, other in pairs)
        if not has_null_keys:
            return [equal]
        same = (self.same(one, other) for one, other in pairs)
        return [equal, " AND ".join([*(self._null_key(table, n) for n in (held, "given")), *same])]

    def _null_key(self, table: Table, row: str) -> str:
        return "(" + " OR ".join(f"{row}.{self.quote(f.name)} IS NULL" for f in table.match) + ")"

    def load_prefix(self, name: Name) -> str:
        return f"load_{digest(*name, length=16)}_"
