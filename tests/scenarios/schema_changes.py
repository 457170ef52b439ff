"""Columns and their types change while rows are being written."""

from tests.scenarios.scenario import Scenario

BOOKS = """
CREATE TABLE books (id int PRIMARY KEY, title varchar(8), author text, price numeric(4, 2));
INSERT INTO books VALUES (1, 'Emma', 'Austen', 99.99), (2, 'Kim', 'Kipling', 0.05);
"""
WRITE = "INSERT INTO books VALUES (3, 'Ulysses', 'Joyce', 12);"
LOANS = """
CREATE TYPE stage AS ENUM ('out', 'back');
CREATE TABLE loans (id int PRIMARY KEY, stage stage);
INSERT INTO loans VALUES (1, 'out'), (2, 'back');
"""

# A step that ends on DDL is deliberate: with no later write, the log never shows the change.
SCENARIOS = [
    Scenario(
        "column_is_added",
        BOOKS,
        [
            WRITE
            + """ALTER TABLE books ADD pages int; UPDATE books SET pages = 474 WHERE id = 1;
            INSERT INTO books (id, pages) VALUES (4, 90);""",
            "ALTER TABLE books ADD printed timestamp;",
        ],
    ),
    Scenario(
        "columns_are_added_with_constant_defaults",
        BOOKS,
        [
            WRITE
            + """ALTER TABLE books ADD shelf text DEFAULT 'a "b", c', ADD stock int DEFAULT 1,
                ADD lent bool NOT NULL DEFAULT false, ADD fee numeric(3, 1) DEFAULT 0.5,
                ADD tags text[] DEFAULT '{new,NULL}', ADD due date DEFAULT 'infinity',
                ADD seen timestamptz DEFAULT '2020-02-02 20:20Z', ADD mark bytea DEFAULT 'x';
            INSERT INTO books (id, shelf, tags, due) VALUES (4, NULL, NULL, NULL);"""
        ],
        rescued={"due": {"infinity"}},
    ),
    Scenario(
        "default_is_replaced_or_volatile",
        BOOKS,
        [
            """ALTER TABLE books ADD shelf text DEFAULT 'attic';
            ALTER TABLE books ALTER shelf SET DEFAULT 'hall';""",
            """INSERT INTO books (id, shelf) VALUES (3, NULL), (4, DEFAULT);
            ALTER TABLE books ADD luck float8 DEFAULT random();""",
        ],
        may_recopy=True,
    ),
    Scenario(
        "column_is_dropped",
        BOOKS,
        [
            WRITE + "ALTER TABLE books DROP title; INSERT INTO books VALUES (4, 'Woolf', 8);",
            "ALTER TABLE books DROP price;",
        ],
    ),
    Scenario(
        "column_and_key_are_renamed",
        BOOKS,
        [
            WRITE
            + """ALTER TABLE books RENAME author TO writer;
            UPDATE books SET writer = 'J. Austen' WHERE id = 1;""",
            "ALTER TABLE books RENAME id TO isbn; DELETE FROM books WHERE isbn = 2;",
        ],
    ),
    Scenario(
        "one_column_is_dropped_and_another_added",
        BOOKS,
        [
            WRITE
            + """ALTER TABLE books DROP author; INSERT INTO books VALUES (4, 'Orlando', 8);
            ALTER TABLE books ADD genre text; INSERT INTO books VALUES (5, 'Dune', 9, 'sand');"""
        ],
    ),
    # After each step, names and types are what they were.
    Scenario(
        "columns_are_readded_and_swapped",
        BOOKS + "ALTER TABLE books ALTER title TYPE text;",
        [
            "ALTER TABLE books DROP price; ALTER TABLE books ADD price numeric(4, 2);" + WRITE,
            """ALTER TABLE books RENAME title TO spare; ALTER TABLE books RENAME author TO title;
            ALTER TABLE books RENAME spare TO author;
            INSERT INTO books (id, title, author) VALUES (4, 'Orlando', 'Woolf');""",
        ],
        may_recopy=True,
    ),
    Scenario(
        "column_is_readded_written_and_renamed",
        BOOKS,
        [
            "ALTER TABLE books DROP price; ALTER TABLE books ADD price numeric(4, 2);"
            + WRITE
            + "ALTER TABLE books RENAME price TO cost;"
        ],
        may_recopy=True,
    ),
    Scenario(
        "keyless_columns_come_go_and_are_renamed",
        BOOKS
        + """ALTER TABLE books DROP CONSTRAINT books_pkey, REPLICA IDENTITY FULL;
        INSERT INTO books SELECT id, title, 'unknown', price FROM books;""",
        [
            WRITE
            + """ALTER TABLE books ADD pages int; UPDATE books SET pages = 474 WHERE id = 1;
            ALTER TABLE books RENAME title TO name; DELETE FROM books WHERE id = 3;""",
            # Rows that differed only in the dropped column become duplicates.
            """ALTER TABLE books DROP author;
            DELETE FROM books WHERE ctid = (SELECT min(ctid) FROM books WHERE id = 2);""",
        ],
    ),
    Scenario(
        "columns_are_widened_in_place",
        BOOKS,
        [
            WRITE
            + """ALTER TABLE books ALTER title TYPE varchar(80), ALTER price TYPE numeric(24, 2);
            INSERT INTO books VALUES (4, 'To the Lighthouse', 'Woolf', 1e21 + 0.01);"""
        ],
    ),
    Scenario(
        "columns_are_widened_by_a_rewrite",
        BOOKS + "ALTER TABLE books ADD weight real DEFAULT 0.7;",
        [
            """ALTER TABLE books ALTER id TYPE int8, ALTER price TYPE numeric(10, 4),
                ALTER weight TYPE float8;
            INSERT INTO books (id, price, weight) VALUES (2 ^ 40, 100.0001, 0.7);""",
            "UPDATE books SET id = 2 ^ 41 WHERE id = 2;",
        ],
        may_recopy=True,
    ),
    Scenario(
        "rewrite_changes_values",
        BOOKS,
        [
            "ALTER TABLE books ALTER author TYPE text USING upper(author);",
            "ALTER TABLE books ALTER price TYPE int USING price * 100;",
        ],
        may_recopy=True,
    ),
    Scenario(
        "vacuum_full_and_cluster_change_nothing",
        BOOKS,
        [
            WRITE + "VACUUM FULL books; DELETE FROM books WHERE id = 1;",
            "CLUSTER books USING books_pkey; UPDATE books SET price = 1 WHERE id = 2;",
        ],
    ),
    # Delta has to be told before a table may hold its first wall-clock timestamp.
    Scenario(
        "column_is_retyped_to_timestamp",
        "CREATE TABLE visits (id int PRIMARY KEY, at date); INSERT INTO visits SELECT 1, 'epoch';",
        ["ALTER TABLE visits ALTER at TYPE timestamp;"],
        may_recopy=True,
    ),
    Scenario(
        "enum_gains_a_label",
        LOANS,
        ["ALTER TYPE stage ADD VALUE 'late' BEFORE 'back'; INSERT INTO loans VALUES (3, 'late');"],
    ),
    Scenario(
        "enum_label_is_renamed",
        LOANS,
        ["ALTER TYPE stage RENAME VALUE 'back' TO 'returned';"],
        may_recopy=True,
    ),
    # The catalogue shows only a new label, while the log holds its former spelling.
    Scenario(
        "enum_label_is_added_used_and_renamed",
        LOANS,
        [
            """ALTER TYPE stage ADD VALUE 'late'; INSERT INTO loans VALUES (3, 'late');
            ALTER TYPE stage RENAME VALUE 'late' TO 'overdue';"""
        ],
        may_recopy=True,
    ),
    Scenario(
        "composite_type_gains_an_attribute",
        """CREATE TYPE size AS (width int, height int);
        CREATE TABLE frames (id int PRIMARY KEY, size size);
        INSERT INTO frames VALUES (1, (3, 4));""",
        ["ALTER TYPE size ADD ATTRIBUTE depth int;"],
        may_recopy=True,
    ),
]
