"""Inserts, updates, deletes and the transactions around them, with a key and without."""

from tests.scenarios.scenario import Scenario


def delete_one(table, condition):
    """SQL that deletes a single one of several equal rows."""
    return f"DELETE FROM {table} WHERE ctid = (SELECT max(ctid) FROM {table} WHERE {condition});"


SEATS = "CREATE TABLE seats (seat int PRIMARY KEY, guest text);"
SCANS = "CREATE TABLE scans (gate text); ALTER TABLE scans REPLICA IDENTITY FULL;"

SCENARIOS = [
    Scenario(
        "keys_are_left_and_used_again",
        SEATS,
        [
            "INSERT INTO seats VALUES (7, 'Ines'); UPDATE seats SET seat = 8;",
            """UPDATE seats SET seat = 9; DELETE FROM seats;
            INSERT INTO seats VALUES (7, 'Omar'), (8, 'Yuki');
            UPDATE seats SET guest = 'Yuki T.' WHERE seat = 8;""",
        ],
    ),
    Scenario(
        "one_transaction_changes_keys_often",
        SEATS + "INSERT INTO seats VALUES (1, 'Ines'), (2, 'Omar');",
        [
            """BEGIN;
            INSERT INTO seats VALUES (3, 'stays'), (4, 'leaves');
            UPDATE seats SET guest = guest || '!'; UPDATE seats SET guest = guest || '?';
            DELETE FROM seats WHERE seat IN (2, 4); INSERT INTO seats VALUES (2, 'Yuki');
            COMMIT;"""
        ],
    ),
    # The highest sequence number in the replica falls, and must not be where replay starts.
    Scenario(
        "newest_row_is_deleted",
        SEATS,
        [
            "INSERT INTO seats VALUES (1, 'Ines'); INSERT INTO seats VALUES (2, 'Omar');",
            "DELETE FROM seats WHERE seat = 2;",
            "INSERT INTO seats VALUES (3, 'Yuki');",
        ],
    ),
    Scenario(
        "transaction_exceeds_the_batch",
        SEATS,
        [
            """BEGIN;
            INSERT INTO seats SELECT n, sha256(int4send(n)) FROM generate_series(1, 12000) n;
            DELETE FROM seats WHERE seat % 10 = 3;
            UPDATE seats SET seat = seat + 50000 WHERE seat % 4 = 0;
            COMMIT;"""
        ],
        config={"batch": {"max_changes": 2000}},
    ),
    # Large enough for the server to spill it to disk while decoding.
    Scenario(
        "savepoint_is_rolled_back",
        SEATS,
        [
            """BEGIN;
            INSERT INTO seats SELECT n, lpad('kept', 150) FROM generate_series(1, 1000) n;
            SAVEPOINT doubt;
            UPDATE seats SET guest = lpad('undone', 150); INSERT INTO seats VALUES (-1, 'undone');
            ROLLBACK TO doubt;
            DELETE FROM seats WHERE seat = 500;
            COMMIT;"""
        ],
    ),
    # Rows of one COPY share a log position. An open prepared transaction would keep every other
    # scenario on its server from creating a slot.
    Scenario(
        "early_write_commits_late",
        SEATS,
        [
            """BEGIN; INSERT INTO seats VALUES (-1, 'slow'); PREPARE TRANSACTION 'slow';
            BEGIN; INSERT INTO seats VALUES (-2, 'undone'); PREPARE TRANSACTION 'undone';
            INSERT INTO seats VALUES (-3, 'quick');""",
            "ROLLBACK PREPARED 'undone'; COMMIT PREPARED 'slow';\nCOPY seats (seat) FROM STDIN;\n"
            + "".join(f"{seat}\n" for seat in range(1500))
            + "\\.\n",
        ],
        server={"max_prepared_transactions": "2"},
    ),
    Scenario(
        "truncate_cascades_in_mid_transaction",
        SEATS
        + """CREATE TABLE meals (seat int PRIMARY KEY REFERENCES seats);
        INSERT INTO seats VALUES (1, 'Ines'), (2, 'Omar'); INSERT INTO meals VALUES (2);""",
        [
            """BEGIN;
            INSERT INTO seats VALUES (3, 'before'); TRUNCATE seats CASCADE;
            INSERT INTO seats VALUES (1, 'after');
            COMMIT;"""
        ],
    ),
    Scenario(
        "keyless_twins_change_together",
        SCANS,
        [
            """INSERT INTO scans VALUES ('north'), ('north'), ('east');
            UPDATE scans SET gate = 'south' WHERE gate = 'north';""",
            """UPDATE scans SET gate = 'west' WHERE gate = 'south';
            DELETE FROM scans WHERE gate = 'west';""",
        ],
    ),
    # Replaying the second step would take another 'north'.
    Scenario(
        "keyless_newest_row_is_deleted",
        SCANS + "INSERT INTO scans SELECT 'north' FROM generate_series(1, 4);",
        [
            "INSERT INTO scans VALUES ('east');",
            delete_one("scans", "gate = 'north'") + "DELETE FROM scans WHERE gate = 'east';",
            "INSERT INTO scans VALUES ('west');",
        ],
    ),
    Scenario(
        "keyless_duplicates_are_counted",
        """CREATE TABLE readings (place text, level real);
        ALTER TABLE readings REPLICA IDENTITY FULL;
        INSERT INTO readings SELECT NULL, 0.3 FROM generate_series(1, 5);""",
        [
            delete_one("readings", "true")
            + """UPDATE readings SET place = '' WHERE ctid = (SELECT min(ctid) FROM readings);
            INSERT INTO readings SELECT 'weir', 'NaN' FROM generate_series(1, 3);""",
            delete_one("readings", "level = 'NaN'") + delete_one("readings", "place IS NULL"),
        ],
    ),
    # Neighbours differ in one cell only, in a way that Spark's or PostgreSQL's `=` overlooks.
    Scenario(
        "keyless_lookalikes_stay_apart",
        """CREATE TABLE readings (level float8, doc json, tags text[], trace float8[], due date);
        ALTER TABLE readings REPLICA IDENTITY FULL;
        INSERT INTO readings (level) VALUES ('0'), ('-0'), ('-0');
        INSERT INTO readings (doc) VALUES ('{"k":1}'), ('{"k": 1}'), ('null');
        INSERT INTO readings (tags) VALUES ('{NULL}'), ('{"NULL"}'), ('{}'), ('{{x}}'), ('{{y}}');
        INSERT INTO readings (trace) VALUES ('{0}'), ('{-0}');
        INSERT INTO readings (due) VALUES ('infinity'), ('-infinity'), (NULL);""",
        [
            "INSERT INTO readings SELECT * FROM readings;"
            + delete_one("readings", "level::text = '-0'")
            + delete_one("readings", "due = 'infinity'"),
            """DELETE FROM readings WHERE level::text = '0' OR doc::text = '{"k":1}'
                OR tags::text IN ('{NULL}', '{{x}}') OR trace::text = '{-0}'
                OR due = '-infinity';""",
        ],
        rescued={"tags": {"{{y}}"}, "due": {"infinity"}},
    ),
]
