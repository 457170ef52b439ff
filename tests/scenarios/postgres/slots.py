"""Someone tampers with the slot or the publication, which leaves a gap in the log."""

from tests.scenarios.scenario import Scenario

STOCK = """
CREATE TABLE stock (item text PRIMARY KEY, count int);
INSERT INTO stock VALUES ('bolt', 1), ('nut', 2), ('rivet', 3);
"""
MISSED = "DELETE FROM stock WHERE item = 'bolt'; UPDATE stock SET count = 20 WHERE item = 'nut';"
OUR_SLOTS = "pg_replication_slots WHERE database = current_database()"


def gap(name, tampering, **expectations):
    """Resuming after the gap would miss a delete and an update. The stream must then go on."""
    return Scenario(
        name,
        STOCK,
        [
            tampering + "INSERT INTO stock VALUES ('screw', 4);",
            "UPDATE stock SET count = 30 WHERE item = 'rivet';",
        ],
        may_recopy=True,
        **expectations,
    )


def for_each(rows, statements):
    """SQL that runs `statements` for each row `it`. Before the first sync there is none."""
    loop = f"FOR it IN SELECT * FROM {rows} LOOP {statements} END LOOP;"
    return f"DO $$ DECLARE it record; BEGIN {loop} END $$;"


SCENARIOS = [
    gap(
        "slot_is_dropped",
        MISSED + for_each(OUR_SLOTS, "PERFORM pg_drop_replication_slot(it.slot_name);"),
    ),
    gap(
        "slot_is_dropped_and_created_again",
        MISSED
        + for_each(
            OUR_SLOTS,
            """PERFORM pg_drop_replication_slot(it.slot_name);
            PERFORM pg_create_logical_replication_slot(it.slot_name, 'pgoutput');""",
        ),
    ),
    gap(
        "slot_is_advanced",
        MISSED
        + for_each(
            OUR_SLOTS,
            "PERFORM pg_replication_slot_advance(it.slot_name, pg_current_wal_insert_lsn());",
        ),
    ),
    gap(
        "slot_is_invalidated",
        MISSED
        + "UPDATE stock SET count = count + 1; SELECT pg_switch_wal();" * 4
        + "CHECKPOINT;"
        + for_each(OUR_SLOTS, "ASSERT it.wal_status = 'lost';"),
        server={"max_slot_wal_keep_size": "16MB"},
    ),
    gap(
        "publication_is_dropped",
        for_each("pg_publication", "EXECUTE 'DROP PUBLICATION ' || quote_ident(it.pubname);")
        + MISSED,
    ),
    gap(
        "table_leaves_publication_and_returns",
        "CREATE TEMPORARY TABLE was AS TABLE pg_publication_tables;"
        + for_each("was", "EXECUTE format('ALTER PUBLICATION %I DROP TABLE stock', it.pubname);")
        + MISSED
        + for_each("was", "EXECUTE format('ALTER PUBLICATION %I ADD TABLE stock', it.pubname);"),
    ),
]
