"""Which DDL makes capture ask for another copy. Paused, so that no Spark is needed."""

import psycopg
import pytest

PLAIN = "CREATE TABLE t (id int PRIMARY KEY, a int, b int);"
PARTITIONED = """
CREATE TABLE t (id int PRIMARY KEY, a int) PARTITION BY LIST (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
"""
TYPES = "CREATE TYPE e AS ENUM ('x'); CREATE TYPE c AS (x int);"
ROW = "INSERT INTO t VALUES (1, 2)"
REPLACE_B = "ALTER TABLE t DROP b, ADD b int"

IN_DOUBT = {
    "column_replaced_in_a_savepoint": (
        PLAIN,
        [f"BEGIN; SAVEPOINT s; {REPLACE_B}; RELEASE s; {ROW}; COMMIT"],
    ),
    "column_renamed_used_and_replaced": (
        PLAIN,
        ["ALTER TABLE t RENAME b TO c", ROW, "ALTER TABLE t DROP c, ADD c int"],
    ),
    "type_changed_and_back": (
        "CREATE TABLE t (id int PRIMARY KEY, a varchar)",
        ["ALTER TABLE t ALTER a TYPE text", ROW, "ALTER TABLE t ALTER a TYPE varchar"],
    ),
    "key_dropped_and_added": (
        PLAIN + "ALTER TABLE t REPLICA IDENTITY FULL",
        ["ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE t ADD PRIMARY KEY (id)"],
    ),
    "partition_born_unlogged": (
        PARTITIONED,
        ["CREATE UNLOGGED TABLE t2 PARTITION OF t DEFAULT", "ALTER TABLE t2 SET LOGGED"],
    ),
    "nested_label_added_used_and_renamed": (
        TYPES + "CREATE TABLE t (id int PRIMARY KEY, a e[])",
        [
            "ALTER TYPE e ADD VALUE 'y'",
            "INSERT INTO t VALUES (1, '{y}')",
            "ALTER TYPE e RENAME VALUE 'y' TO 'z'",
        ],
    ),
    "composite_of_a_new_column_changes": (
        TYPES + PLAIN,
        [
            "ALTER TABLE t ADD v c; INSERT INTO t (id, v) VALUES (1, row(1))",
            "ALTER TYPE c ADD ATTRIBUTE y int",
        ],
    ),
}
IN_PLACE = {
    "drop_and_add_under_other_names": (
        PLAIN,
        [ROW, "ALTER TABLE t DROP b", "ALTER TABLE t ADD c int", "UPDATE t SET c = 3"],
    ),
    "partition_vacuumed_in_full": (PARTITIONED, [ROW, "VACUUM FULL t"]),
    "partition_analyzed_and_reindexed": (PARTITIONED, ["ANALYZE t", "REINDEX TABLE t", ROW]),
    "legacy_string_syntax": (
        "CREATE SCHEMA pgboss; CREATE TABLE pgboss.t (id int PRIMARY KEY)",
        [
            """DO $$ BEGIN EXECUTE format(
                'ALTER DATABASE %I SET standard_conforming_strings = off', current_database()
            ); END $$"""
        ],
    ),
}


def begin(lab, setup):
    """Return a function that says whether the table has been put in doubt since."""
    lab.sql(setup)
    lab.store.set_paused(True)
    lab.sync()
    [before] = lab.store.view().selected

    def is_doubted():
        lab.sync()
        [after] = lab.store.view().selected
        return after.last_doubt > before.last_doubt

    return is_doubted


@pytest.mark.parametrize("name", [*IN_DOUBT, *IN_PLACE])
def test_ddl(lab, name):
    setup, statements = (IN_DOUBT | IN_PLACE)[name]
    is_doubted = begin(lab, setup)
    for statement in statements:
        lab.sql(statement)
    assert is_doubted() == (name in IN_DOUBT)


@pytest.mark.parametrize(("first", "second"), [(REPLACE_B, ROW), (ROW, REPLACE_B)])
def test_transaction_ids_do_not_decide_between_two_columns_of_one_name(lab, first, second):
    is_doubted = begin(lab, PLAIN)
    with psycopg.connect(lab.url) as older:
        older.execute("SELECT pg_current_xact_id()")
        lab.sql(first)
        older.execute(second)
    assert is_doubted()


def test_a_followed_partition_cannot_slip_out_of_the_log(lab):
    begin(lab, PARTITIONED)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
        lab.sql("ALTER TABLE t1 SET UNLOGGED")
