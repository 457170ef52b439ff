"""A million changes to the workload's table, in transactions of any size."""

import psycopg

from benchmarks.sources import Postgres

ROWS = 2_000_000
CHANGES = 1_000_000

_INSERT = Postgres.INSERT.format(
    table="orders", first=f"{ROWS + 1} + low", last=f"{ROWS} + low + span * 3 / 10"
)
# Of every ten changes, six update, three insert and one deletes. A prime scatters the keys, so
# that no key is changed twice and the changes touch every file of the replica.
_CHANGE = f"""
DO $$ DECLARE span int := {{size}}; BEGIN
    FOR low IN 0 .. {CHANGES - 1} BY span LOOP
        UPDATE orders SET status = 'changed', price = price + 1, changed_at = clock_timestamp()
        WHERE id = ANY (ARRAY(
            SELECT 1 + n::bigint * 7919 % {ROWS}
            FROM generate_series(low, low + span * 6 / 10 - 1) n));
        {_INSERT};
        DELETE FROM orders WHERE id = ANY (ARRAY(
            SELECT 1 + n::bigint * 7919 % {ROWS}
            FROM generate_series(low + span * 9 / 10, low + span - 1) n));
        COMMIT;
    END LOOP;
END $$
"""


def change(url: str, transaction_size: int) -> str:
    """Return the end of the log afterwards."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_CHANGE.format(size=transaction_size))
        connection.execute("CHECKPOINT")
        return connection.execute("SELECT pg_current_wal_flush_lsn()::text").fetchall()[0][0]
