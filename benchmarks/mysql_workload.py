"""The PostgreSQL workload's table and statements, for MySQL."""

from collections import Counter
from collections.abc import Iterable

from pymysql.cursors import Cursor

_TABLE = """
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer int, quantity smallint, price decimal(12,2), weight double,
    paid boolean, status text, note text, due date, changed_at timestamp(6) NULL
)
"""
_INSERT = """
INSERT INTO orders
WITH RECURSIVE series (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM series WHERE n < {last})
SELECT n, n % 50000, n % 20, n % 99991 / 100.0, n / 7e0, n % 2 = 0,
    elt(1 + n % 4, 'new', 'paid', 'sent', 'done'), md5(n),
    date '2026-01-01' + interval n % 365 day,
    timestamp '2026-01-01 00:00:00' + interval n * 1000001 microsecond
FROM series
"""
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
