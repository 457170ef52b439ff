"""Seeded transactions of 60 updates and 10 deletes at random keys, and 30 inserts."""

import time

import numpy as np

from benchmarks.sources import Source

TABLE = "orders"
ROWS = 2_000_000
BACKLOG = 2_000_000
UPDATES, DELETES, INSERTS = 60, 10, 30
TRANSACTION = UPDATES + DELETES + INSERTS

_UPDATE = """
UPDATE {table}
SET status = 'changed', price = price + 1, changed_at = changed_at + interval '1' hour
WHERE id IN ({keys})
"""
_DELETE = "DELETE FROM {table} WHERE id IN ({keys})"


class Workload:
    """The only writer of a table that holds the ids from 1 to `rows`.

    Inserted ids rise, so a replica that has `last_id` has every transaction so far.
    """

    def __init__(self, source: Source, table: str, rows: int, seed: int) -> None:
        self.source, self.table = source, table
        self.rows = self.last_id = rows
        self._random = np.random.default_rng(seed)
        # The first `rows` of these are the table's keys.
        self._keys = np.arange(1, rows + 1)

    def commit(self, changes: int = TRANSACTION) -> float:
        """Write one transaction, and return the time of its commit."""
        self.source.execute("BEGIN")
        for _ in range(changes // TRANSACTION):
            self._change()
        self.source.execute("COMMIT")
        return time.time()

    def write(self, changes: int, transaction: int = TRANSACTION) -> None:
        for _ in range(changes // transaction):
            self.commit(transaction)
        self.source.settle()

    def _change(self) -> None:
        places = self._random.choice(self.rows, UPDATES + DELETES, replace=False)
        keys = list(map(str, self._keys[places].tolist()))
        first, last = self.last_id + 1, self.last_id + INSERTS
        self._expect(UPDATES, _UPDATE.format(table=self.table, keys=",".join(keys[:UPDATES])))
        self._expect(DELETES, _DELETE.format(table=self.table, keys=",".join(keys[UPDATES:])))
        self._expect(INSERTS, self.source.INSERT.format(table=self.table, first=first, last=last))

        new, rows = np.arange(first, last + 1), self.rows + INSERTS - DELETES
        if rows > len(self._keys):
            self._keys = np.resize(self._keys, rows + rows // 4)
        self._keys[places[UPDATES:]] = new[:DELETES]
        self._keys[self.rows : rows] = new[DELETES:]
        self.rows, self.last_id = rows, last

    def _expect(self, count: int, statement: str) -> None:
        if (changed := self.source.execute(statement)) != count:
            raise RuntimeError(f"This changed {changed} rows instead of {count}: {statement}")
