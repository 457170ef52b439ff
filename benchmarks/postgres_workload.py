"""A table of ten mixed columns, and a million changes to it."""

import psycopg

ROWS = 2_000_000
CHANGES = 1_000_000

_TABLE = """
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer int, quantity smallint, price numeric(12,2), weight float8,
    paid boolean, status text, note text, due date, changed_at timestamptz
) WITH (autovacuum_enabled = false)
"""
_ROW = """
n, n % 50000, n % 20, n % 99991 / 100.0, n / 7.0, n % 2 = 0,
(ARRAY['new', 'paid', 'sent', 'done'])[1 + n % 4], md5(n::text),
date '2026-01-01' + n % 365, timestamptz '2026-01-01' + n * interval '1.000001 s'
"""
# Of every ten changes, six update, three insert and one deletes. A prime scatters the keys, so
# that no key is changed twice and the changes touch every file of the replica.
_CHANGE = f"""
DO $$ DECLARE span int := {{size}}; BEGIN
    FOR low IN 0 .. {CHANGES - 1} BY span LOOP
        UPDATE orders SET status = 'changed', price = price + 1, changed_at = clock_timestamp()
        WHERE id = ANY (ARRAY(
            SELECT 1 + n::bigint * 7919 % {ROWS}
            FROM generate_series(low, low + span * 6 / 10 - 1) n));
        INSERT INTO orders SELECT {_ROW}
        FROM generate_series({ROWS + 1} + low, {ROWS} + low + span * 3 / 10) n;
        DELETE FROM orders WHERE id = ANY (ARRAY(
            SELECT 1 + n::bigint * 7919 % {ROWS}
            FROM generate_series(low + span * 9 / 10, low + span - 1) n));
        COMMIT;
    END LOOP;
END $$
"""


def fill(url: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_TABLE)
        connection.execute(f"INSERT INTO orders SELECT {_ROW} FROM generate_series(1, {ROWS}) n")
        connection.execute("VACUUM ANALYZE orders")
        connection.execute("CHECKPOINT")


def change(url: str, transaction_size: int) -> str:
    """Return the end of the log afterwards."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_CHANGE.format(size=transaction_size))
        connection.execute("CHECKPOINT")
        return connection.execute("SELECT pg_current_wal_flush_lsn()::text").fetchall()[0][0]
