"""The PostgreSQL workload's table and statements, for MySQL."""

from collections import Counter
from collections.abc import Iterable

from pymysql.cursors import Cursor

from benchmarks.sources import MySql

_TABLE = MySql.CREATE.format(table="orders")
_INSERT = MySql.INSERT.replace("{table}", "orders")
_UPDATE = """
UPDATE orders SET status = 'changed', price = price + 1, changed_at = sysdate(6) WHERE id IN ({})
"""
_DELETE = "DELETE FROM orders WHERE id IN ({})"
_PRIME = 7919


def fill(cursor: Cursor, rows: int) -> None:
    """Make the table anew. The keys are scattered only if `rows` is no multiple of the prime."""
    cursor.execute("DROP TABLE IF EXISTS orders")
    cursor.execute(_TABLE)
    cursor.execute("SET cte_max_recursion_depth = 10000")
    for first in range(1, rows + 1, 10_000):
        cursor.execute(_INSERT.format(first=first, last=min(first + 9_999, rows)))


def change_by_hundreds(cursor: Cursor, rows: int, changes: int) -> Counter[str]:
    """Transactions of three statements: 60 updates, 30 inserts and 10 deletes."""
    counts = Counter[str]()
    for low in range(0, changes, 100):
        cursor.execute("BEGIN")
        counts["dml.update"] += cursor.execute(_UPDATE.format(_keys(range(low, low + 60), rows)))
        first = rows + low + 1
        counts["dml.insert"] += cursor.execute(_INSERT.format(first=first, last=first + 29))
        counts["dml.delete"] += cursor.execute(
            _DELETE.format(_keys(range(low + 90, low + 100), rows))
        )
        cursor.execute("COMMIT")
    return counts


def change_singly(cursor: Cursor, rows: int, changes: int) -> Counter[str]:
    """Transactions of one row. Of every ten, six update, three insert and one deletes."""
    counts = Counter[str]()
    for n in range(changes):
        if n % 10 < 6:
            counts["dml.update"] += cursor.execute(_UPDATE.format(_keys([n], rows)))
        elif n % 10 < 9:
            counts["dml.insert"] += cursor.execute(_INSERT.format(first=rows + n, last=rows + n))
        else:
            counts["dml.delete"] += cursor.execute(_DELETE.format(_keys([n], rows)))
    return counts


def _keys(numbers: Iterable[int], rows: int) -> str:
    return ", ".join(str(1 + n * _PRIME % rows) for n in numbers)
