"""The replicator's state, read from its SQLite file with plain SQL."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chaos.database import Row


@dataclass(frozen=True)
class Cut:
    number: int
    sequence: int
    versions: dict[str, int]
    """By table, without those that it lacks."""


class State:
    def __init__(self, file: Path) -> None:
        self.file = file

    def rows(self, query: str, *values: object) -> list[Row]:
        """Empty until the replicator has made its tables."""
        if not self.file.exists():
            return []
        # A connection that stayed open would spare the replicator SQLite's recovery after a kill.
        with closing(sqlite3.connect(f"{self.file.as_uri()}?mode=ro", 60, uri=True)) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'cuts'").fetchall():
                return []
            return connection.execute(query, values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        return next((row[0] for row in self.rows(query, *values)), None)

    def cuts(self, after: int) -> list[Cut]:
        cuts = self.rows("SELECT number, sequence FROM cuts WHERE number > ? ORDER BY 1", after)
        return [Cut(number, sequence, self._versions(number)) for number, sequence in cuts]

    def last_cut(self) -> Cut | None:
        cuts = self.cuts(after=(self.value("SELECT max(number) FROM cuts") or 0) - 1)
        return cuts[-1] if cuts else None

    def replicas(self, column: str) -> dict[str, Any]:
        """By table, where it is neither SQL's NULL nor JSON's."""
        query = f"SELECT name, r.{column} FROM replicas r JOIN source_tables USING (table_id)"
        return {name: value for name, value in self.rows(query) if value not in (None, "null")}

    def staged_through(self) -> int:
        return self.value("SELECT last_sequence FROM replicators") or 0

    def staged_at(self) -> float:
        return self.value("SELECT max(staged_at) FROM batches") or 0.0

    def open_steps(self, since: float) -> list[tuple[str, int]]:
        """The table and number of each write that was recorded since then, and has not ended."""
        return self.rows(
            """SELECT name, number FROM steps
            JOIN replicas USING (table_id) JOIN source_tables USING (table_id)
            WHERE number > step AND began_at > ?""",
            since,
        )

    def lease_holder(self) -> int | None:
        pid: int | None = self.value("SELECT pid FROM leases")
        return pid

    def is_locked(self) -> bool:
        """Whether someone is in the middle of a write."""
        with closing(sqlite3.connect(self.file, 0.2, isolation_level=None)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def _versions(self, cut: int) -> dict[str, int]:
        # An entry stands until the same table's next one.
        entries = self.rows(
            """SELECT t.name, version, max(cut) FROM cut_entries
            JOIN source_tables t USING (table_id) WHERE cut <= ? GROUP BY table_id""",
            cut,
        )
        return {name: version for name, version, _ in entries if version is not None}
