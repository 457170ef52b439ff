"""What MariaDB has and MySQL has not."""

from tests.scenarios.mysql.values import by_copy_and_log
from tests.scenarios.scenario import Scenario
from tests.scenarios.schema_changes import BOOKS, WRITE

SCENARIOS = [
    Scenario(
        "events_are_compressed",
        BOOKS,
        [
            WRITE
            + """UPDATE books SET author = repeat(author, 500); DELETE FROM books WHERE id = 1;
            ALTER TABLE books ADD pages int; UPDATE books SET pages = 90 WHERE id = 2;"""
        ],
        server={"log_bin_compress": "ON", "log_bin_compress_min_len": "10"},
    ),
    # The log has each as bytes, without the zeros at the end.
    by_copy_and_log(
        "uuids_and_addresses",
        {
            "token uuid": [
                "'6ccd780c-baba-1026-9564-5b8c65602400'",
                "'9f1c2d3e-4a5b-4c6d-8e7f-000000000000'",
                "'00000000-0000-0000-0000-000000000000'",
            ],
            "host inet6": ["'fe80::'", "'::ffff:192.0.2.1'", "'::'", "'1:0:0:2:0:0:0:3'"],
            "old_host inet4": ["'192.0.2.0'", "'0.0.0.0'"],
        },
    ),
    # A delete is logged as an update, and an update also inserts the row that it replaces.
    Scenario(
        "history_rows_stay_out_of_the_replica",
        BOOKS + "ALTER TABLE books ADD SYSTEM VERSIONING; UPDATE books SET price = 1;",
        [
            WRITE + "UPDATE books SET id = 9 WHERE id = 1; DELETE FROM books WHERE id = 2;",
            "DELETE HISTORY FROM books; INSERT INTO books (id) VALUES (2);",
        ],
    ),
    Scenario(
        "long_unique_key_has_a_hidden_column",
        BOOKS + "ALTER TABLE books ADD UNIQUE (author);",
        [WRITE + "UPDATE books SET author = 'J. Austen' WHERE id = 1;"],
    ),
    Scenario(
        "sequence_is_not_a_table",
        """CREATE SEQUENCE tickets NOCACHE;
        CREATE TABLE queue (id int PRIMARY KEY DEFAULT nextval(tickets));""",
        ["INSERT INTO queue VALUES (), ();"],
    ),
    Scenario(
        "writes_come_from_several_gtid_domains",
        BOOKS,
        [
            f"SET gtid_domain_id = 7; {WRITE} SET gtid_domain_id = 0; UPDATE books SET price = 1;",
            "SET gtid_domain_id = 3; DELETE FROM books WHERE id = 3;",
        ],
        alone=True,
    ),
    Scenario(
        "conditional_ddl_may_do_nothing",
        BOOKS,
        [
            """ALTER TABLE books ADD IF NOT EXISTS title int, DROP IF EXISTS absent,
                ADD IF NOT EXISTS pages int;
            UPDATE books SET pages = 474 WHERE id = 1;"""
        ],
    ),
    Scenario(
        "ddl_removes_rows_or_replaces_the_table",
        BOOKS + "INSERT INTO books VALUES (3, 'Emma', 'a namesake', 1);",
        [
            "ALTER IGNORE TABLE books ADD UNIQUE (title);",
            "CREATE OR REPLACE TABLE books (id int PRIMARY KEY) SELECT 7 AS id;",
            """SET sql_mode = ORACLE;
            ALTER TABLE books ADD fee number(3, 1) DEFAULT 2, ADD due date;""",
        ],
        may_recopy=True,
        alone=True,
    ),
]
