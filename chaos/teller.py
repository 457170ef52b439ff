"""One branch's random transactions."""

import random
import time

from chaos import bank
from chaos.database import Database, Session


class Teller:
    def __init__(self, database: Database, branch: int, rng: random.Random) -> None:
        self.database = database
        self.branch = branch
        self.rng = rng
        self.committed = 0
        """The number of its last line in the ledger."""

    def resume(self, sql: Session) -> None:
        """A commit that was under way when the server died may have counted, or not."""
        [(last,)] = sql("SELECT max(number) FROM ledger WHERE branch = %s", self.branch)
        if last < self.committed:
            raise RuntimeError(f"The server has lost commit {self.committed} of a branch.")
        self.committed = last
        if self.database.kind == "mysql" and self.branch == bank.BRANCHES[0]:
            # MySQL's way to leave an unchanged value out of the log.
            sql("SET SESSION binlog_row_image = MINIMAL")

    def transact(self, sql: Session) -> None:
        rng = self.rng
        sql("BEGIN")
        self._transfer(sql)
        if rng.random() < 0.05:
            # Stays open while the other branch commits, and while copies begin.
            time.sleep(rng.uniform(0, 0.4))
        extras = [self._move, self._swap, self._reopen, self._redraft, self._amend, self._annotate]
        for extra in rng.choices(extras, k=rng.randrange(4)):
            extra(sql)
        if rng.random() < 0.05:
            sql("SAVEPOINT regret")
            self._transfer(sql)
            sql("ROLLBACK TO SAVEPOINT regret")
        if rng.random() < 0.05:
            sql("ROLLBACK")
            return
        bank.sign(sql, self.branch, self.committed + 1)
        sql("COMMIT")
        self.committed += 1

    def _transfer(self, sql: Session) -> None:
        amount = self.rng.randrange(1, 20)
        for table, sign in zip(("accounts", "vaults"), self.rng.sample((1, -1), 2), strict=True):
            key = self.rng.choice(self._keys(sql, table))
            sql(f"UPDATE {table} SET balance = balance + %s WHERE id = %s", sign * amount, key)
        for _ in range(self.rng.choice((1, 1, 2, 3))):
            bank.insert(sql, "entries", self.branch, amount, bank.MEMO)
        [(count,)] = sql("SELECT count(*) FROM entries WHERE branch = %s", self.branch)
        if count > bank.ENTRIES:
            self._on_some_twins(sql, "DELETE FROM entries", 4)

    def _move(self, sql: Session) -> None:
        table, taken, free = self._keyed(sql)
        sql(f"UPDATE {table} SET id = %s WHERE id = %s", free, self.rng.choice(taken))

    def _swap(self, sql: Session) -> None:
        table, taken, free = self._keyed(sql)
        one, other = self.rng.sample(taken, 2)
        for new, old in ((free, one), (one, other), (other, free)):
            sql(f"UPDATE {table} SET id = %s WHERE id = %s", new, old)

    def _reopen(self, sql: Session) -> None:
        table, taken, free = self._keyed(sql)
        key = self.rng.choice(taken)
        [row] = sql(f"SELECT {', '.join(bank.COLUMNS[table])} FROM {table} WHERE id = %s", key)
        sql(f"DELETE FROM {table} WHERE id = %s", key)
        bank.insert(sql, table, self.rng.choice((key, free)), *row[1:])

    def _redraft(self, sql: Session) -> None:
        key = self.rng.choice(self._keys(sql, "vaults"))
        sql("UPDATE vaults SET deed = %s WHERE id = %s", bank.new_deed(self.rng), key)

    def _amend(self, sql: Session) -> None:
        self._on_some_twins(sql, f"UPDATE entries SET amount = {self.rng.randrange(1, 20)}", 2)

    def _annotate(self, sql: Session) -> None:
        """Writes to a column that DDL has added. Any of their types takes a short number."""
        table = self.rng.choice(bank.ALTERED)
        added = [name for name in sql.columns(table) if name not in bank.COLUMNS[table]]
        if not added:
            return
        update = f"UPDATE {table} SET {self.rng.choice(added)} = '{self.rng.randrange(100)}'"
        if table == "entries":
            self._on_some_twins(sql, update, 2)
        else:
            sql(f"{update} WHERE id = %s", self.rng.choice(self._keys(sql, table)))

    def _on_some_twins(self, sql: Session, statement: str, most: int) -> None:
        some = f"WHERE branch = %s AND amount = %s LIMIT {most}"
        if self.database.is_postgres:
            some = f"WHERE ctid IN (SELECT ctid FROM entries {some})"
        sql(f"{statement} {some}", self.branch, self.rng.randrange(1, 20))

    def _keyed(self, sql: Session) -> tuple[str, list[int], int]:
        """A table with a key, the branch's keys in it, and one that is free."""
        table = self.rng.choice(("accounts", "vaults"))
        taken = self._keys(sql, table)
        return table, taken, self.rng.choice(sorted(set(bank.keys(self.branch)) - set(taken)))

    def _keys(self, sql: Session, table: str) -> list[int]:
        rows = sql(f"SELECT id FROM {table} WHERE branch = %s ORDER BY id", self.branch)
        return [key for (key,) in rows]
