"""Defaults, rewrites and types of one's own, none of whose changes the log shows."""

from tests.scenarios.scenario import Scenario
from tests.scenarios.schema_changes import BOOKS, WRITE

LOANS = """
CREATE TYPE stage AS ENUM ('out', 'back');
CREATE TABLE loans (id int PRIMARY KEY, stage stage);
INSERT INTO loans VALUES (1, 'out'), (2, 'back');
"""

SCENARIOS = [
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
