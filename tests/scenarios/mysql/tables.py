"""Tables and databases that are made, emptied or replaced by a statement with no row events."""

from tests.scenarios.scenario import Scenario
from tests.scenarios.tables import table

ONLY_LIVE = {"tables": {"include": ["*.live"]}}
SALES = """
CREATE TABLE live (id int PRIMARY KEY, origin text) PARTITION BY RANGE (id) (
    PARTITION units VALUES LESS THAN (10), PARTITION teens VALUES LESS THAN (20),
    PARTITION twenties VALUES LESS THAN (30));
INSERT INTO live VALUES (5, 'live'), (15, 'live'), (25, 'live');
"""


def truncate_from_elsewhere(database):
    database.play(f"USE mysql; # why not\n Truncate /* it */ Table {database.name} . `live`;")


def scenarios(sql):
    return [
        Scenario(
            "gh_ost_swaps_in_its_table",
            table("live"),
            [
                """CREATE /* gh-ost */ TABLE _live_gho LIKE live;
                ALTER /* gh-ost */ TABLE _live_gho ADD rating int NOT NULL DEFAULT 3 FIRST;
                INSERT IGNORE INTO _live_gho (id, origin) SELECT * FROM live;
                DELETE FROM live WHERE id = 1; DELETE FROM _live_gho WHERE id = 1;
                CREATE TABLE _live_del (id int PRIMARY KEY); DROP TABLE IF EXISTS _live_del;
                RENAME /* gh-ost */ TABLE live TO _live_del, _live_gho TO live;
                INSERT INTO live VALUES (5, 3, 'swapped'); DROP TABLE _live_del;"""
            ],
            config=ONLY_LIVE,
            may_recopy=True,
        ),
        # Every table is selected, so the shadow is a replica too while the migration runs.
        Scenario(
            "pt_osc_swaps_in_its_table",
            table("live"),
            [
                """CREATE TABLE _live_new LIKE live; ALTER TABLE _live_new ADD rating int;
                CREATE TRIGGER pt_osc_upd AFTER UPDATE ON live FOR EACH ROW
                    REPLACE INTO _live_new (id, origin) VALUES (NEW.id, NEW.origin);
                UPDATE live SET origin = 'meanwhile' WHERE id = 2;""",
                """INSERT LOW_PRIORITY IGNORE INTO _live_new (id, origin) SELECT * FROM live;
                RENAME TABLE live TO _live_old, _live_new TO live;
                DROP TABLE IF EXISTS _live_old; DROP TRIGGER IF EXISTS pt_osc_upd;""",
                "UPDATE live SET rating = 1 WHERE id = 1;",
            ],
            may_recopy=True,
        ),
        Scenario(
            "unselected_table_brings_its_own_rows",
            table("live") + table("staged") + "UPDATE staged SET id = 7 WHERE id = 1;",
            [
                sql.rename(("live", "spare"), ("staged", "live"), ("spare", "staged")),
                "DELETE FROM live WHERE id = 2; DELETE FROM staged;",
            ],
            config=ONLY_LIVE,
            may_recopy=True,
        ),
        Scenario(
            "tables_are_created_from_others",
            table("live"),
            [
                """CREATE TABLE filled (PRIMARY KEY (id)) SELECT id, upper(origin) loud FROM live;
                CREATE TABLE alike LIKE live; INSERT INTO alike SELECT * FROM live;
                CREATE TABLE IF NOT EXISTS live (other date);""",
                "DELETE FROM filled WHERE id = 1; DELETE FROM live WHERE id = 2;",
            ],
        ),
        Scenario(
            "temporary_table_hides_a_real_one",
            table("live"),
            [
                """CREATE TEMPORARY TABLE live (n int); INSERT INTO live VALUES (9); TRUNCATE live;
                ALTER TABLE live ADD m int; DROP TABLE live; DELETE FROM live WHERE id = 1;"""
            ],
        ),
        Scenario("truncate_comes_from_another_database", table("live"), [truncate_from_elsewhere]),
        Scenario(
            "row_moves_between_partitions",
            SALES,
            ["UPDATE live SET id = 16 WHERE id = 5; DELETE FROM live PARTITION (twenties);"],
        ),
        # One kind of change for each step, so that the copy which one causes covers for no other.
        Scenario(
            "partitions_are_exchanged_emptied_dropped",
            SALES + table("outside"),
            [
                "ALTER TABLE live EXCHANGE PARTITION units WITH TABLE outside;",
                "ALTER TABLE live TRUNCATE PARTITION teens;",
                "ALTER TABLE live DROP PARTITION twenties;",
            ],
            may_recopy=True,
        ),
        Scenario(
            "every_database_is_followed",
            "CREATE DATABASE early;" + table("early.stock"),
            [
                f"""CREATE DATABASE late CHARACTER SET latin1; {table("late.stock")}
                DELETE FROM early.stock WHERE id = 1; CREATE USER not_a_change;""",
                "DROP DATABASE early; UPDATE late.stock SET origin = 'café' WHERE id = 2;",
            ],
            whole_server=True,
        ),
        Scenario(
            "table_moves_to_another_database",
            "CREATE DATABASE archive;" + table("stock"),
            ["RENAME TABLE stock TO archive.stock; DELETE FROM archive.stock WHERE id = 1;"],
            whole_server=True,
        ),
        Scenario(
            "namesake_in_another_database_is_ignored",
            table("live") + "CREATE DATABASE other;" + table("other.live"),
            [
                """DELETE FROM other.live WHERE id = 1; DELETE FROM live WHERE id = 2; USE other;
                ALTER TABLE live DROP origin; TRUNCATE live; DROP DATABASE other;"""
            ],
            alone=True,
        ),
    ]
