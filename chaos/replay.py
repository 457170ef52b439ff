"""Plays one table's changes, in Debezium's envelope, against the ledger.

Every transaction of a branch writes to every table. So if each change comes once and in order, a
table's rows pass through every line of the branch's ledger, and skip none.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from chaos import bank
from chaos.judge import Ledger, Records, branch_digest

LEFT_OUT = "__debezium_unavailable_value"

Change = dict[str, Any]


class Replay:
    def __init__(self, table: str) -> None:
        self.table = table
        self.rows: Records = []
        self.checked = 0
        self.commits = {branch: {-1} for branch in bank.BRANCHES}
        """Those that the rows may stand at. Two commits can leave a table alike."""
        self._transaction: str | None = None
        """None in a copy."""
        self._count = 0
        """How many changes have come since the rows were last judged."""
        self._touched: set[int] = set()
        self._removed: dict[str, Any] = {}

    def play(self, changes: Iterable[Change], ledger: Ledger) -> list[str]:
        """The first thing that is wrong, since all that follows is then wrong too."""
        return [f"The topic of {self.table}: {wrong}" for wrong in self._play(changes, ledger)][:1]

    def _play(self, changes: Iterable[Change], ledger: Ledger) -> Iterator[str]:
        for change in changes:
            block = change["transaction"] or {}
            if self._count and block.get("id") != self._transaction:
                yield from self._judge(ledger)
                self._count = 0
            self._transaction, self._count = block.get("id"), self._count + 1
            if block and block["data_collection_order"] != self._count:
                yield f"change {self._count} of a transaction says that it is {block}."
            yield from self._apply(change)
        # If they are wrong, that may be because the rest has yet to come.
        if self._count and not list(self._judge(ledger)):
            self._count = 0

    def _apply(self, change: Change) -> Iterator[str]:
        operation, columns = change["op"], bank.COLUMNS[self.table]
        if operation == "t":
            self.rows = []
            return
        is_keyed = "id" in columns
        named = change["before"] or change["after"]
        identity = ("id",) if is_keyed else columns
        found = (row for row in self.rows if all(row[name] == named[name] for name in identity))
        held = next(found, None) if is_keyed or operation in "ud" else None
        if operation in "ud" and held is None:
            yield f"{operation!r} in {self._where} finds no row {named!r:.100}."
        if operation == "c" and held:
            yield f"'c' in {self._where} finds a row with id {named['id']} already."
        if held:
            self.rows.remove(held)
            self._touched.add(held["branch"])
            self._removed = held
        if after := change["after"]:
            # A key update is a delete, and then a create that may leave a value out.
            row = {c: self._removed.get(c) if after[c] == LEFT_OUT else after[c] for c in columns}
            self.rows.append(row)
            self._touched.add(row["branch"])

    def _judge(self, ledger: Ledger) -> Iterator[str]:
        commits = {}
        for branch, last in self.commits.items():
            found = ledger[branch, self.table, branch_digest(self.table, self.rows, branch)]
            if self._transaction:
                commits[branch] = found & {n + (branch in self._touched) for n in last}
            elif self.table in bank.ALTERED or last == {-1}:
                # A copy stands for the changes before it, or for those that DDL put in doubt.
                commits[branch] = {n for n in found if n >= min(last)}
            else:
                commits[branch] = found & last
            if not commits[branch]:
                yield f"{self._where} takes branch {branch} from {last} to {found or 'no commit'}."
                return
        self.commits, self._touched = commits, set()
        self.checked += 1

    @property
    def _where(self) -> str:
        return f"transaction {self._transaction}" if self._transaction else "a copy"
