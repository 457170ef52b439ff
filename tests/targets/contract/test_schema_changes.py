"""DDL. Each case has a table of its own, and all cases of a test share its syncs."""

from typing import NamedTuple


class Case(NamedTuple):
    ddl: str
    writes: str
    """What follows, once the DDL is staged."""
    copies: int = 1


COLUMNS = {
    "added": Case(
        "ALTER TABLE added ADD empty date, ADD filled numeric(5,2) DEFAULT 1.5",
        "INSERT INTO added VALUES (4, 4, 'd', 4, '2024-02-29', NULL)",
    ),
    "dropped": Case(
        "ALTER TABLE dropped DROP n, DROP v; ALTER TABLE dropped ADD v int",
        "UPDATE dropped SET v = 1 WHERE id = 1",
    ),
    "renamed": Case(
        "ALTER TABLE renamed RENAME id TO code; ALTER TABLE renamed RENAME n TO was_n;"
        " ALTER TABLE renamed RENAME v TO n; ALTER TABLE renamed RENAME was_n TO v",
        "UPDATE renamed SET n = 'z' WHERE code = 1",
    ),
    "widened": Case(
        "ALTER TABLE widened ALTER price TYPE numeric(36,2)",
        "UPDATE widened SET price = 1e33 + 0.01 WHERE id = 1",
    ),
    "retyped": Case(
        "ALTER TABLE retyped ALTER id TYPE bigint, ALTER n TYPE text,"
        " ALTER v TYPE int USING ascii(v)",
        "INSERT INTO retyped VALUES (5000000000, 'text', 4, 4)",
        copies=2,
    ),
}

TABLES = {
    "old_name": "ALTER TABLE old_name RENAME TO new_name; DELETE FROM new_name WHERE id = 1",
    "swapped": "BEGIN; ALTER TABLE swapped RENAME TO passing; ALTER TABLE other RENAME TO swapped;"
    " ALTER TABLE passing RENAME TO other; COMMIT",
    "moved": "CREATE SCHEMA PREFIX_new; ALTER TABLE moved SET SCHEMA PREFIX_new",
    "truncated": "INSERT INTO truncated VALUES (4); TRUNCATE truncated;"
    " INSERT INTO truncated VALUES (2)",
}


def create(bench, *names):
    """Each table has rows that no other has."""
    for name in names:
        bench.play(
            f"CREATE TABLE {name} (id int PRIMARY KEY, n int, v text, price numeric(6,2))",
            f"INSERT INTO {name} SELECT n, -n, '{name}', n / 4.0 FROM generate_series(1, 3) n",
        )


def assert_only_in_their_places(bench):
    places = {table.location: (table.schema, table.table) for table in bench.status().tables}
    assert places == {bench.kit.place(*names): names for names in places.values()}
    assert bench.kit.tables() == set(places)
    if bench.kit.has_schemas:
        assert bench.kit.schemas() == {schema for schema, _ in places.values()}


def test_columns_are_added_dropped_renamed_widened_and_retyped(bench):
    cases = bench.within(COLUMNS)
    create(bench, *cases)
    bench.sync()

    bench.play(*(case.ddl for case in cases.values()))
    bench.sync()
    if not bench.kit.is_log:
        # A log shows a new shape with the next change.
        bench.assert_equal()

    bench.play(*(case.writes for case in cases.values()))
    bench.sync()
    bench.assert_equal()
    assert_only_in_their_places(bench)
    if not bench.kit.is_log:
        assert bench.copies() == {name: case.copies for name, case in cases.items()}


def test_tables_are_renamed_swapped_moved_and_truncated(bench):
    cases = bench.within(TABLES)
    create(bench, "other", *cases)
    bench.sync()

    bench.play(*cases.values())
    bench.sync()
    bench.assert_equal()

    bench.play("UPDATE other SET id = 0 WHERE id = 1")
    bench.sync()
    bench.assert_equal()
    if not bench.kit.is_log:
        assert_only_in_their_places(bench)
        assert set(bench.copies().values()) == {1}


def test_tables_and_schemas_are_dropped_and_their_names_used_again(bench):
    bench.play("CREATE SCHEMA PREFIX_gone")
    create(bench, "PREFIX_gone.inside", "reborn")
    bench.sync()
    assert_only_in_their_places(bench)

    bench.play(
        "DROP SCHEMA PREFIX_gone CASCADE; DROP TABLE reborn",
        "CREATE TABLE reborn (code text PRIMARY KEY); INSERT INTO reborn VALUES ('new')",
        "CREATE TABLE still_empty (id int PRIMARY KEY)",
    )
    bench.sync()
    bench.assert_equal()
    if not bench.kit.is_log:
        assert_only_in_their_places(bench)
        assert len(bench.kit.leftovers()) == 2, "a dropped table's replica is kept for a while"
