"""The log is rotated or purged, or holds statements in place of rows."""

from tests.scenarios.scenario import Scenario

STOCK = """
CREATE TABLE stock (item varchar(9) PRIMARY KEY, count int);
INSERT INTO stock VALUES ('bolt', 1), ('nut', 2), ('rivet', 3);
"""
CHANGES = "DELETE FROM stock WHERE item = 'bolt'; UPDATE stock SET count = 20 WHERE item = 'nut';"
LATER = "UPDATE stock SET count = count + 1 WHERE item = 'rivet';"
AS_STATEMENTS = "SET binlog_format = STATEMENT;"
# MySQL 8.4 has only the second spelling, and the others only the first.
NUMBER_FROM_999999 = """
SET @reset = IF(version() LIKE '8.0.%' OR version() LIKE '%MariaDB%',
    'RESET MASTER TO 999999', 'RESET BINARY LOGS AND GTIDS TO 999999');
PREPARE renumber FROM @reset; EXECUTE renumber;
"""


def purge_unread(database):
    database.play(CHANGES)
    database.lose_position()
    database.play("INSERT INTO stock VALUES ('screw', 4);")


def purge_read(database):
    database.purge_log()
    database.play(LATER)


def scenarios(sql):
    return [
        Scenario("unread_log_is_purged", STOCK, [purge_unread, LATER], may_recopy=True, alone=True),
        Scenario(
            "purging_what_was_read_loses_nothing",
            STOCK,
            ["FLUSH BINARY LOGS;" + CHANGES, purge_read],
            alone=True,
        ),
        # As text, the next file's name sorts before this one's.
        Scenario(
            "log_file_numbers_gain_a_digit",
            NUMBER_FROM_999999 + STOCK,
            [LATER + "FLUSH BINARY LOGS;" + CHANGES, LATER],
            alone=True,
        ),
        Scenario("log_has_no_checksums", STOCK, [CHANGES], server={"binlog_checksum": "NONE"}),
        Scenario(
            "statement_is_logged_in_place_of_rows",
            STOCK,
            [AS_STATEMENTS + CHANGES, LATER],
            may_recopy=True,
            alone=True,
        ),
        # The statement names only a table that is not replicated.
        Scenario(
            "statement_writes_through_a_trigger",
            STOCK
            + """CREATE TABLE orders (item varchar(9));
            CREATE TRIGGER taking AFTER INSERT ON orders FOR EACH ROW
                UPDATE stock SET count = count - 1 WHERE item = NEW.item;""",
            [AS_STATEMENTS + "INSERT INTO orders VALUES ('nut');"],
            config={"tables": {"include": ["*.stock"]}},
            may_recopy=True,
            alone=True,
        ),
        Scenario(
            "user_is_not_root",
            STOCK,
            [CHANGES],
            role="REPLICATION SLAVE, REPLICATION CLIENT",
        ),
    ]
