"""Schemas, inheritance, and columns that are absent or oddly named."""

from tests.scenarios.scenario import Scenario
from tests.scenarios.tables import table

SCENARIOS = [
    Scenario(
        "table_changes_schema",
        table("draft") + "CREATE SCHEMA archive;",
        ["ALTER TABLE draft SET SCHEMA archive; DELETE FROM archive.draft WHERE id = 2;"],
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
