"""Tables come, go, change names and are selected; names that a path or Delta cannot take."""

from tests.scenarios.scenario import Scenario


def table(name):
    """SQL for a table whose rows tell which table they were made in."""
    return f"""CREATE TABLE {name} (id int PRIMARY KEY, origin text);
        INSERT INTO {name} VALUES (1, '{name}'), (2, '{name}');"""


ODD_NAMES = ['"../a/b.c"', '"_10%25 größer"', '"Stock"', "stock"]

SCENARIOS = [
    Scenario(
        "tables_appear",
        table("first"),
        [
            table("second") + "CREATE TABLE empty (id int PRIMARY KEY);",
            "DELETE FROM second WHERE id = 1; INSERT INTO empty VALUES (1);",
        ],
    ),
    Scenario(
        "table_is_dropped",
        table("kept") + table("scrap"),
        ["DELETE FROM scrap WHERE id = 1; DROP TABLE scrap; DELETE FROM kept WHERE id = 2;"],
    ),
    Scenario(
        "table_is_renamed_and_changes_schema",
        table("draft") + "CREATE SCHEMA archive;",
        [
            """DELETE FROM draft WHERE id = 1; ALTER TABLE draft RENAME TO final;
            INSERT INTO final VALUES (3, 'renamed');""",
            """ALTER TABLE final SET SCHEMA archive;
            UPDATE archive.final SET origin = 'moved' WHERE id = 2;""",
        ],
    ),
    Scenario(
        "tables_swap_names",
        table("blue") + table("green"),
        [
            """DELETE FROM blue WHERE id = 1;
            BEGIN;
            ALTER TABLE blue RENAME TO spare; ALTER TABLE green RENAME TO blue;
            ALTER TABLE spare RENAME TO green;
            COMMIT;
            INSERT INTO blue VALUES (3, 'swapped');"""
        ],
        may_recopy=True,
    ),
    Scenario(
        "table_is_dropped_and_created_again",
        table("cache"),
        [
            """DROP TABLE cache; CREATE TABLE cache (id int PRIMARY KEY, origin text);
            INSERT INTO cache VALUES (2, 'again');""",
            "INSERT INTO cache VALUES (3, 'followed');",
        ],
        may_recopy=True,
    ),
    Scenario(
        "table_is_replaced_through_a_rename",
        table("live"),
        [
            table("shadow")
            + """BEGIN;
            ALTER TABLE live RENAME TO retired; ALTER TABLE shadow RENAME TO live;
            DROP TABLE retired;
            COMMIT;""",
            "DELETE FROM live WHERE id = 1;",
        ],
        may_recopy=True,
    ),
    # `carts` has no identity, so publishing its parent must not publish it too.
    Scenario(
        "parent_and_heir_are_separate_tables",
        table("vehicles")
        + """CREATE TABLE trucks (axles int, PRIMARY KEY (id)) INHERITS (vehicles);
        CREATE TABLE carts () INHERITS (vehicles);
        INSERT INTO trucks VALUES (1, 'trucks', 3), (2, 'trucks', 4);
        INSERT INTO carts VALUES (1, 'carts');""",
        ["UPDATE vehicles SET origin = upper(origin); DELETE FROM trucks WHERE id = 1;"],
        config={"tables": {"exclude": ["public.carts"]}},
    ),
    Scenario(
        "table_has_no_columns",
        """CREATE TABLE ticks (); ALTER TABLE ticks REPLICA IDENTITY FULL;
        INSERT INTO ticks SELECT FROM generate_series(1, 4);""",
        [
            """INSERT INTO ticks DEFAULT VALUES;
            DELETE FROM ticks WHERE ctid IN (SELECT ctid FROM ticks LIMIT 2);"""
        ],
    ),
    # Were `notes` published, the server would refuse the writes to it.
    Scenario(
        "table_outside_include_stays_writable",
        table("wanted") + "CREATE TABLE notes AS SELECT 'hello' AS note;",
        ["UPDATE notes SET note = 'bye'; DELETE FROM notes; DELETE FROM wanted WHERE id = 1;"],
        config={"tables": {"include": ["public.want*"]}},
    ),
    Scenario(
        "exclude_wins_over_include",
        table("wanted") + table("tmp_early"),
        [table("tmp_late") + "DELETE FROM tmp_early; DELETE FROM wanted WHERE id = 1;"],
        config={"tables": {"include": ["public.*"], "exclude": ["*.tmp_*"]}},
    ),
    Scenario(
        "odd_table_names",
        "".join(map(table, ODD_NAMES)),
        ["".join(f"UPDATE {name} SET id = 3 WHERE id = 1;" for name in ODD_NAMES)],
    ),
    Scenario(
        "odd_column_names",
        """CREATE TABLE form (
            "form no" int PRIMARY KEY, "form_no" int, "Total" int, total int, "x.y" int,
            "`it's ""so""`" int, "höhe {cm}=5%;" int, "from" int, _commit_version int,
            _sequence_num int, _rescued date, "due by" date);
        INSERT INTO form VALUES (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 'infinity', '-infinity');""",
        [
            """INSERT INTO form VALUES (11, 12, 13, 14, 15, 16, 17, 18, 19, 20, '2028-02-29');
            UPDATE form SET "Total" = 0, "x.y" = 0, _sequence_num = 0 WHERE "form no" = 1;"""
        ],
        rescued={"_rescued": {"infinity"}, "due by": {"-infinity"}},
    ),
]
