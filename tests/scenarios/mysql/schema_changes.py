"""DDL is in the log as text, and an old event has the columns and labels of its time."""

from tests.scenarios.scenario import Scenario
from tests.scenarios.schema_changes import BOOKS, WRITE

LOANS = """
CREATE TABLE loans (id int PRIMARY KEY, stage enum('out', 'back'), marks set('torn', 'wet'));
INSERT INTO loans VALUES (1, 'out', 'wet'), (2, 'back', 'torn,wet');
"""


def scenarios(sql):
    return [
        Scenario(
            "columns_change_in_place",
            BOOKS
            + "ALTER TABLE books ADD state enum('new', 'worn') DEFAULT 'worn', ADD spare int;",
            [
                """INSERT INTO books (id, title, author) VALUES (3, 'Ulysses', 'Joyce');
                ALTER TABLE books ADD pages int AFTER id, ADD shelf varchar(9) DEFAULT 'it''s up';
                INSERT INTO books (id, pages, shelf) VALUES (4, 90, NULL);
                ALTER TABLE books MODIFY author text FIRST, DROP spare;
                UPDATE books SET author = 'J. Austen' WHERE id = 1;
                CREATE INDEX by_title ON books (title);
                ALTER TABLE books MODIFY state enum('new', 'worn', 'lost');
                UPDATE books SET state = 'lost' WHERE id = 2;""",
                f"""ALTER TABLE books CHANGE id isbn bigint, MODIFY title varchar(300),
                    MODIFY price decimal(24, 2), RENAME COLUMN author TO writer;
                INSERT INTO books (isbn, title, price) VALUES ({2**40}, repeat('t', 300), 1e20);
                DROP INDEX by_title ON books; DELETE FROM books WHERE isbn = 3;
                ALTER TABLE books ADD printed date;""",
            ],
        ),
        Scenario(
            "columns_are_added_with_constant_defaults",
            BOOKS,
            [
                WRITE
                + """ALTER TABLE books ADD stock int unsigned NOT NULL DEFAULT 4000000000,
                    ADD fee decimal(3, 1) DEFAULT -0.5, ADD weight float DEFAULT 0.7,
                    ADD lent bool DEFAULT true, ADD flags bit(3) DEFAULT b'101',
                    ADD mark binary(3) DEFAULT 'x', ADD kind enum('a', 'b') DEFAULT 'b',
                    ADD due date DEFAULT '2030-01-02', ADD wait time(2) DEFAULT '01:00:00';
                ALTER TABLE books ALTER stock SET DEFAULT 1; INSERT INTO books (id) VALUES (4);"""
            ],
        ),
        Scenario(
            "columns_are_added_with_defaults_that_the_server_interprets",
            BOOKS,
            [
                "ALTER TABLE books ADD due date DEFAULT '2030-1-2', ADD wait time DEFAULT '-1:00';",
                """SET time_zone = '-08:00';
                ALTER TABLE books ADD seen timestamp NULL DEFAULT '2020-02-02 20:20:00';""",
            ],
            may_recopy=True,
        ),
        Scenario(
            "columns_are_added_with_implicit_defaults",
            BOOKS,
            [
                """ALTER TABLE books ADD stock int NOT NULL, ADD blurb text NOT NULL,
                    ADD kind enum('first', 'second') NOT NULL;"""
            ],
            may_recopy=True,
        ),
        Scenario(
            "columns_are_added_with_computed_values",
            BOOKS,
            [
                "ALTER TABLE books ADD twice decimal(5, 2) AS (2 * price) STORED;",
                "ALTER TABLE books ADD place int NOT NULL AUTO_INCREMENT UNIQUE;",
            ],
            may_recopy=True,
        ),
        # Both columns have one type, so nothing in a row event shows the change.
        Scenario(
            "like_columns_trade_places_and_names",
            "CREATE TABLE trips (id int PRIMARY KEY, start char(3), finish char(3));",
            [
                """INSERT INTO trips VALUES (1, 'AMS', 'BER');
                ALTER TABLE trips MODIFY start char(3) AFTER finish;
                INSERT INTO trips (id, start, finish) VALUES (2, 'CAI', 'DEL');
                ALTER TABLE trips CHANGE start finish char(3), CHANGE finish start char(3);
                INSERT INTO trips (id, start, finish) VALUES (3, 'EDI', 'FRA');"""
            ],
        ),
        Scenario(
            "indexes_and_rebuilds_change_nothing",
            BOOKS,
            [
                WRITE
                + """ALTER TABLE books ADD UNIQUE KEY one_title (title), COMMENT 'drop title';
                ALTER TABLE books RENAME INDEX one_title TO by_title, ADD CHECK (price > 0);
                OPTIMIZE TABLE books; ANALYZE TABLE books; DELETE FROM books WHERE id = 1;
                ALTER TABLE books ENGINE = InnoDB, ROW_FORMAT = COMPACT, ALGORITHM = COPY;
                CREATE VIEW cheap AS SELECT id FROM books; UPDATE books SET price = 1;"""
            ],
        ),
        Scenario(
            "enum_and_set_gain_labels",
            LOANS,
            [
                """ALTER TABLE loans MODIFY stage enum('out', 'back', 'late'),
                    MODIFY marks set('torn', 'wet', 'inked');
                INSERT INTO loans VALUES (3, 'late', 'inked,torn');"""
            ],
        ),
        Scenario(
            "enum_labels_change_places",
            LOANS,
            [
                """INSERT INTO loans VALUES (3, 'out', 'torn');
                ALTER TABLE loans MODIFY stage enum('late', 'back', 'out'),
                    MODIFY marks set('wet', 'torn');
                INSERT INTO loans VALUES (4, 'out', 'torn');"""
            ],
            may_recopy=True,
        ),
        # One kind of change for each step, so that the copy which one causes covers for no other.
        Scenario(
            "narrowing_changes_values",
            BOOKS + "INSERT INTO books VALUES (3, 'Ωmega ', NULL, 1);",
            [
                "ALTER TABLE books MODIFY price decimal(4, 1);",
                "ALTER TABLE books MODIFY title char(8);",
                "SET sql_mode = ''; ALTER TABLE books MODIFY author text NOT NULL;",
                "SET sql_mode = ''; ALTER TABLE books CONVERT TO CHARACTER SET latin1;",
            ],
            may_recopy=True,
        ),
        Scenario(
            "primary_key_goes_and_another_comes",
            BOOKS,
            [
                """ALTER TABLE books DROP PRIMARY KEY;
                INSERT INTO books VALUES (1, 'Twin', '', 1);""",
                "ALTER TABLE books ADD PRIMARY KEY (title); UPDATE books SET id = 5 WHERE id = 1;",
            ],
            may_recopy=True,
        ),
        Scenario(
            "ddl_is_read_as_its_session_wrote_it",
            BOOKS,
            [
                r"""SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES';
                /* DROP TABLE books; */ alter table "books" -- DROP title,
                    add "a ""b"", c" varchar(4) default 'x\' /*!50100 , DROP price */;
                SET sql_mode = DEFAULT; SET NAMES latin1; ALTER TABLE books ADD `é` int;
                UPDATE books SET title = 'Ivanhoe' WHERE id = 1;"""
            ],
        ),
        # Rare syntax need not be understood, but must not be taken for harmless.
        Scenario(
            "rare_ddl_is_never_ignored",
            BOOKS,
            [
                WRITE
                + """ALTER TABLE books ADD (
                    code national character varying(4) DEFAULT _utf8 'a' 'b',
                    lump long varbinary, sum int DEFAULT (1 + 2)), FORCE, ORDER BY title;
                UPDATE books SET lump = 'x' WHERE id = 1;""",
                "DELETE FROM books WHERE id = 2;",
            ],
            may_recopy=True,
            alone=True,
        ),
        Scenario(
            "ddl_is_kept_out_of_the_log",
            BOOKS,
            [
                """SET sql_log_bin = OFF; ALTER TABLE books ADD pages int DEFAULT 100 AFTER id;
                SET sql_log_bin = ON; UPDATE books SET pages = 474 WHERE id = 1;""",
                "DELETE FROM books WHERE id = 2;",
            ],
            may_recopy=True,
        ),
        Scenario(
            "odd_column_names",
            """CREATE TABLE form (
                `form no` int PRIMARY KEY, form_no int, `x.y` int, `it's ``so``` int, `5%s` int,
                `from` int, _sequence_num int, _rescued int);
            INSERT INTO form VALUES (1, 2, 3, 4, 5, 6, 7, 8);""",
            [
                """ALTER TABLE form CHANGE `IT'S ``SO``` `drop` int;
                UPDATE form SET `drop` = 0, _sequence_num = 0;"""
            ],
        ),
    ]
