"""A partitioned table is one replica, though the log names its leaves and omits their DDL."""

from tests.scenarios.scenario import Scenario

SALES = """
CREATE TABLE sales (id int, year int, item text, PRIMARY KEY (id, year)) PARTITION BY RANGE (year);
CREATE TABLE sales_24 PARTITION OF sales FOR VALUES FROM (2024) TO (2025);
CREATE TABLE sales_25 PARTITION OF sales FOR VALUES FROM (2025) TO (2026);
INSERT INTO sales VALUES (1, 2024, 'oar'), (2, 2024, 'sail'), (3, 2025, 'rope');
"""
NEW_LEAF = """
CREATE TABLE sales_26 PARTITION OF sales FOR VALUES FROM (2026) TO (2027);
INSERT INTO sales VALUES (4, 2026, 'mast'), (5, 2026, 'keel');
"""
REORDERED_LEAF = """
CREATE TABLE sales_23 (item text, year int NOT NULL, id int NOT NULL);
INSERT INTO sales_23 VALUES ('buoy', 2023, 6), ('flag', 2023, 7);
ALTER TABLE sales ATTACH PARTITION sales_23 FOR VALUES FROM (2023) TO (2024);
"""
# A detached leaf would otherwise be replicated as a table of its own.
ROOT_ONLY = {"tables": {"include": ["public.sales"]}}

SCENARIOS = [
    Scenario(
        "row_moves_between_partitions",
        SALES,
        [
            """UPDATE sales SET year = 2025 WHERE id = 2; DELETE FROM sales_25 WHERE id = 3;
            INSERT INTO sales_24 VALUES (4, 2024, 'mast');"""
        ],
    ),
    Scenario(
        "partition_has_another_column_order",
        SALES + REORDERED_LEAF,
        [
            """UPDATE sales SET year = 2023 WHERE id = 1; DELETE FROM sales WHERE id = 6;
            UPDATE sales SET item = 'pennant' WHERE id = 7;"""
        ],
    ),
    Scenario(
        "partition_is_created",
        SALES,
        [NEW_LEAF, "UPDATE sales SET item = 'boom' WHERE id = 4;"],
    ),
    Scenario(
        "partitioned_root_is_truncated",
        SALES,
        ["TRUNCATE sales; INSERT INTO sales VALUES (1, 2025, 'anchor');"],
    ),
    # One kind of change for each step, so that the copy which one causes cannot cover for another.
    Scenario(
        "partitions_are_attached_emptied_detached",
        SALES,
        [REORDERED_LEAF, "TRUNCATE sales_24;", "ALTER TABLE sales DETACH PARTITION sales_25;"],
        config=ROOT_ONLY,
        may_recopy=True,
    ),
    Scenario(
        "partition_lives_between_two_syncs",
        SALES,
        [NEW_LEAF + "UPDATE sales SET year = 2026 WHERE id = 1; DROP TABLE sales_26;"],
        may_recopy=True,
    ),
    Scenario(
        "partition_is_written_while_detached",
        SALES,
        [
            """ALTER TABLE sales DETACH PARTITION sales_24;
            DELETE FROM sales_24 WHERE id = 1; UPDATE sales_24 SET item = 'jib';
            ALTER TABLE sales ATTACH PARTITION sales_24 FOR VALUES FROM (2024) TO (2025);"""
        ],
        may_recopy=True,
    ),
    # A new leaf does not inherit the replica identity. It must be writable before the next sync
    # as well as after it.
    Scenario(
        "keyless_root_gains_leaf_without_identity",
        SALES
        + """ALTER TABLE sales DROP CONSTRAINT sales_pkey, REPLICA IDENTITY FULL;
        ALTER TABLE sales_24 REPLICA IDENTITY FULL; ALTER TABLE sales_25 REPLICA IDENTITY FULL;""",
        [NEW_LEAF + "UPDATE sales SET item = upper(item);", "UPDATE sales SET item = item || '!';"],
        refused={"public.sales": "replica identity"},
        refused_after={1, 2},
    ),
]
