"""Rows that are in the log before their fate is known, or although they were rolled back."""

from tests.scenarios.rows import SEATS
from tests.scenarios.scenario import Scenario
from tests.support.dialects import MYSQL

NO_GTIDS = {"gtid_mode": "OFF", "enforce_gtid_consistency": "OFF"}
TAKEN = SEATS + "INSERT INTO seats VALUES (1, 'Ines'), (2, 'Omar');"


def xa(xid, statements, ending="PREPARE {}"):
    return f"XA START {xid}; {statements} XA END {xid}; XA {ending.format(xid)};"


def scenarios(sql):
    found = [
        Scenario(
            "xa_is_decided_in_a_later_sync",
            TAKEN,
            [
                "INSERT INTO seats VALUES (3, 'plain');"
                + xa("'a', 'branch', 7", "UPDATE seats SET guest = 'late' WHERE seat = 1;"),
                "INSERT INTO seats VALUES (4, 'overtakes');"
                + xa("'b'", "INSERT INTO seats VALUES (5, 'at once');", "COMMIT {} ONE PHASE")
                + xa("'b'", "DELETE FROM seats WHERE seat = 2;"),
                """XA ROLLBACK 'b'; XA COMMIT 'a', 'branch', 7;
                UPDATE seats SET guest = concat(guest, '!') WHERE seat = 1;""",
            ],
            alone=True,
        ),
        Scenario(
            "xa_name_is_used_again",
            TAKEN,
            [
                xa("X'00FF'", "DELETE FROM seats WHERE seat = 1;")
                + "XA ROLLBACK X'00FF';"
                + xa("X'00FF'", "DELETE FROM seats WHERE seat = 2;")
                + "XA COMMIT X'00FF';"
            ],
            alone=True,
        ),
        # Its rows are neither in the copy nor in the log that follows.
        Scenario(
            "xa_is_prepared_before_the_first_sync",
            TAKEN + xa("'old'", "UPDATE seats SET guest = 'late' WHERE seat = 1;"),
            ["XA COMMIT 'old';"],
            may_recopy=True,
            alone=True,
        ),
        # A write that cannot be undone makes the server log the undone ones, and the rollback.
        Scenario(
            "myisam_write_outlives_a_rollback",
            TAKEN + "CREATE TABLE diary (entry varchar(9) PRIMARY KEY) ENGINE = MyISAM;",
            [
                """BEGIN; DELETE FROM seats WHERE seat = 1; SAVEPOINT `outer one`;
                INSERT INTO seats VALUES (3, 'undone'); SAVEPOINT inner_one;
                INSERT INTO diary VALUES ('savepoint'); DELETE FROM seats WHERE seat = 2;
                ROLLBACK TO `OUTER ONE`; INSERT INTO seats VALUES (4, 'kept'); COMMIT;
                BEGIN; DELETE FROM seats; INSERT INTO diary VALUES ('rollback'); ROLLBACK;
                INSERT INTO diary VALUES ('last');"""
            ],
            server=NO_GTIDS if sql is MYSQL else {},
        ),
        Scenario(
            "one_statement_writes_several_tables",
            TAKEN
            + """CREATE TABLE moves (seat int, guest text);
            CREATE TRIGGER noting AFTER UPDATE ON seats FOR EACH ROW
                INSERT INTO moves VALUES (OLD.seat, OLD.guest);""",
            [
                """UPDATE seats SET seat = seat + 10;
                DELETE seats, moves FROM seats JOIN moves USING (guest) WHERE guest = 'Ines';"""
            ],
        ),
    ]
    compressed = Scenario(
        "session_compresses_its_transactions",
        TAKEN,
        [
            """SET binlog_transaction_compression = ON;
            BEGIN; UPDATE seats SET guest = repeat(guest, 2000); DELETE FROM seats WHERE seat = 2;
            COMMIT;
            SET binlog_transaction_compression = OFF; INSERT INTO seats VALUES (2, 'plain');"""
        ],
    )
    return [*found, compressed] if sql is MYSQL else found
