"""Tables that cannot be replicated exactly fail alone, and stay writable for the application."""

from tests.scenarios.scenario import Scenario

ROWS = "INSERT INTO visits VALUES (1, 'home'), (2, 'cart'), (3, 'till');"
KEYLESS = "CREATE TABLE visits (id int, page text);" + ROWS
# The server rejects both on a published table that has no replica identity.
WRITES = "UPDATE visits SET page = page || '/'; DELETE FROM visits WHERE id = 1;"
NO_IDENTITY = {"public.visits": "replica identity"}

SCENARIOS = [
    Scenario("refused_without_a_key", KEYLESS, [WRITES], refused=NO_IDENTITY),
    Scenario(
        "refused_with_identity_nothing",
        KEYLESS + "ALTER TABLE visits ADD PRIMARY KEY (id), REPLICA IDENTITY NOTHING;",
        [WRITES],
        refused=NO_IDENTITY,
    ),
    Scenario(
        "refused_with_a_deferrable_key",
        KEYLESS + "ALTER TABLE visits ADD PRIMARY KEY (id) DEFERRABLE;",
        [WRITES],
        refused=NO_IDENTITY,
    ),
    Scenario(
        "refused_newcomer_stops_no_other_table",
        "CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1);",
        [KEYLESS + WRITES, WRITES + "INSERT INTO users VALUES (2);"],
        refused=NO_IDENTITY,
        refused_after={1, 2},
    ),
    Scenario(
        "refused_table_is_mended",
        KEYLESS,
        [
            WRITES + "ALTER TABLE visits REPLICA IDENTITY FULL;",
            "UPDATE visits SET page = 'exit' WHERE id = 3;",
        ],
        refused=NO_IDENTITY,
        refused_after={0},
    ),
    Scenario(
        "refused_when_unlogged",
        "CREATE UNLOGGED TABLE visits (id int PRIMARY KEY, page text);" + ROWS,
        [WRITES],
        refused={"public.visits": "unlogged"},
    ),
    Scenario(
        "refused_when_a_policy_hides_rows",
        KEYLESS
        + """CREATE POLICY not_the_till ON visits USING (id < 3);
        ALTER TABLE visits ADD PRIMARY KEY (id),
            ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;""",
        [WRITES],
        refused={"public.visits": "row.level security|row.security|BYPASSRLS"},
        role="REPLICATION",
    ),
]
