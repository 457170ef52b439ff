"""Tables come, go, change names and are selected; names that a path or Delta cannot take."""

from tests.scenarios.scenario import Scenario


def table(name):
    """SQL for a table whose rows tell which table they were made in."""
    return f"""CREATE TABLE {name} (id int PRIMARY KEY, origin text);
        INSERT INTO {name} VALUES (1, '{name}'), (2, '{name}');"""


def scenarios(sql):
    odd_names = [sql.quote(name) for name in ("../a/b.c", "_10%25 größer", "Stock", "stock")]
    return [
        Scenario(
            "tables_appear",
            table("first"),
            [
                table("second") + "CREATE TABLE bare (id int PRIMARY KEY);",
                "DELETE FROM second WHERE id = 1; INSERT INTO bare VALUES (1);",
            ],
        ),
        Scenario(
            "table_is_dropped",
            table("kept") + table("scrap"),
            ["DELETE FROM scrap WHERE id = 1; DROP TABLE scrap; DELETE FROM kept WHERE id = 2;"],
        ),
        Scenario(
            "table_is_renamed",
            table("draft"),
            [
                """DELETE FROM draft WHERE id = 1; ALTER TABLE draft RENAME TO final;
                INSERT INTO final VALUES (3, 'renamed');""",
                "UPDATE final SET origin = 'followed' WHERE id = 2;",
            ],
        ),
        Scenario(
            "tables_swap_names",
            table("blue") + table("green"),
            [
                "DELETE FROM blue WHERE id = 1;"
                + sql.rename(("blue", "spare"), ("green", "blue"), ("spare", "green"))
                + "INSERT INTO blue VALUES (3, 'swapped');"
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
                + sql.rename(("live", "retired"), ("shadow", "live"))
                + "DROP TABLE retired;",
                "DELETE FROM live WHERE id = 1;",
            ],
            may_recopy=True,
        ),
        # Were `notes` published, PostgreSQL would refuse the writes to it.
        Scenario(
            "table_outside_include_stays_writable",
            table("wanted") + "CREATE TABLE notes AS SELECT 'hello' AS note;",
            ["UPDATE notes SET note = 'bye'; DELETE FROM notes; DELETE FROM wanted WHERE id = 1;"],
            config={"tables": {"include": ["*.want*"]}},
        ),
        Scenario(
            "exclude_wins_over_include",
            table("wanted") + table("tmp_early"),
            [table("tmp_late") + "DELETE FROM tmp_early; DELETE FROM wanted WHERE id = 1;"],
            config={"tables": {"include": ["*.*"], "exclude": ["*.tmp_*"]}},
        ),
        Scenario(
            "odd_table_names",
            "".join(map(table, odd_names)),
            ["".join(f"UPDATE {name} SET id = 3 WHERE id = 1;" for name in odd_names)],
        ),
    ]
