"""Prepared transactions, cascading truncation, and keyless rows that only look alike."""

from tests.scenarios.rows import SEATS
from tests.scenarios.scenario import Scenario
from tests.support.dialects import POSTGRES

SCENARIOS = [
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
            + POSTGRES.delete_one("readings", "level::text = '-0'")
            + POSTGRES.delete_one("readings", "due = 'infinity'"),
            """DELETE FROM readings WHERE level::text = '0' OR doc::text = '{"k":1}'
                OR tags::text IN ('{NULL}', '{{x}}') OR trace::text = '{-0}'
                OR due = '-infinity';""",
        ],
        rescued={"tags": {"{{y}}"}, "due": {"infinity"}},
    ),
]
