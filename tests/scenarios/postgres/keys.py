"""Keys of awkward types, and the large values that updates leave out."""

from tests.scenarios.keys import moves
from tests.scenarios.scenario import Scenario

# EXTERNAL turns compression off, so that a few kilobytes are enough to be stored out of line.
PAGES = """
CREATE TABLE pages (page int PRIMARY KEY, views int DEFAULT 0, body text, scan bytea);
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL;
INSERT INTO pages SELECT n, 0, rpad('', 5000, 'body' || n), rpad('', 5000, 'scan' || n)::bytea
    FROM generate_series(1, 4) n;
"""
EDITS_THEN_VIEWS = """
UPDATE pages SET body = rpad('', 5000, 'edited') WHERE page = 1;
UPDATE pages SET body = NULL WHERE page = 2;
INSERT INTO pages (page, body) VALUES (5, rpad('', 5000, 'new'));
UPDATE pages SET views = views + 1;
"""
BADGES = """
CREATE TABLE badges (id int PRIMARY KEY, serial text NOT NULL, holder text);
CREATE UNIQUE INDEX by_serial ON badges (serial);
ALTER TABLE badges REPLICA IDENTITY USING INDEX by_serial;
INSERT INTO badges SELECT n, 'S' || n FROM generate_series(1, 4) n;
"""
# Under that identity the first logs no old row, and the second no id.
BADGE_CHANGES = "UPDATE badges SET id = 10 WHERE id = 1; DELETE FROM badges WHERE id = 2;"


SCENARIOS = [
    Scenario("toast_is_left_out", PAGES, [EDITS_THEN_VIEWS]),
    Scenario(
        "toast_is_left_out_under_identity_full",
        PAGES + "ALTER TABLE pages REPLICA IDENTITY FULL;",
        [EDITS_THEN_VIEWS],
    ),
    Scenario(
        "toast_in_a_keyless_table",
        PAGES
        + """ALTER TABLE pages DROP CONSTRAINT pages_pkey, REPLICA IDENTITY FULL;
        INSERT INTO pages SELECT * FROM pages;""",
        [
            EDITS_THEN_VIEWS
            + "DELETE FROM pages WHERE ctid = (SELECT min(ctid) FROM pages WHERE page = 3);"
        ],
    ),
    Scenario(
        "toast_follows_a_key_swap",
        PAGES,
        [
            f"BEGIN; {moves(1, 0)} {moves(2, 1)} {moves(0, 2)} COMMIT; {moves(3, 9)}"
            "INSERT INTO pages (page, body) VALUES (3, 'squatter');"
        ],
    ),
    # One value comes from the replica, the other from an event halfway along the chain.
    Scenario(
        "toast_follows_a_long_key_chain",
        PAGES,
        [
            moves(1, *range(100, 120))
            + "UPDATE pages SET scan = rpad('', 5000, 'rescanned')::bytea WHERE page = 119;"
            + moves(*range(119, 140))
            + moves(2, 1, 100, 119)
        ],
    ),
    Scenario(
        "key_is_itself_toasted",
        """CREATE TABLE links (url text PRIMARY KEY, clicks int);
        ALTER TABLE links ALTER url SET STORAGE EXTERNAL;
        INSERT INTO links SELECT rpad('', 2400, n::text), n FROM generate_series(1, 3) n;""",
        ["UPDATE links SET clicks = 9 WHERE clicks = 1; DELETE FROM links WHERE clicks = 2;"],
    ),
    Scenario(
        "identity_is_another_index",
        BADGES,
        [BADGE_CHANGES + "UPDATE badges SET serial = 'reissued' WHERE id = 3;"],
    ),
    Scenario(
        "identity_changes_between_writes",
        BADGES,
        [
            BADGE_CHANGES
            + """ALTER TABLE badges REPLICA IDENTITY FULL;
            UPDATE badges SET holder = 'Ines' WHERE id > 3;"""
        ],
        may_recopy=True,
    ),
    # Two rows hold one key for a moment, so the last event of a key is not its last row.
    Scenario(
        "deferrable_key_is_shifted",
        """CREATE TABLE queue (place int PRIMARY KEY DEFERRABLE, guest text);
        ALTER TABLE queue REPLICA IDENTITY FULL;
        INSERT INTO queue SELECT n, 'guest ' || n FROM generate_series(1, 5) n;""",
        ["UPDATE queue SET place = place + 1;"],
    ),
    # File statistics keep only milliseconds, and old time zones had offsets with seconds.
    Scenario(
        "timestamp_key_at_the_edge_of_statistics",
        """CREATE TABLE tides (at timestamptz PRIMARY KEY, height int);
        INSERT INTO tides VALUES ('1799-07-01 06:00Z', 1), ('2041-07-01 06:00:00.000999Z', 2);""",
        ["UPDATE tides SET height = 3 WHERE height = 2;", "DELETE FROM tides WHERE height = 1;"],
    ),
    Scenario(
        "infinite_keys_stay_apart",
        """CREATE TABLE rates (until date PRIMARY KEY, rate int);
        INSERT INTO rates VALUES ('infinity', 1), ('-infinity', 2), ('2027-01-01', 3);""",
        [
            "UPDATE rates SET rate = 10 WHERE until = 'infinity';",
            """DELETE FROM rates WHERE until = '-infinity';
            UPDATE rates SET until = '-infinity' WHERE rate = 3;""",
        ],
        rescued={"until": {"infinity", "-infinity"}},
    ),
    Scenario(
        "composite_key_of_text_bytea_and_uuid",
        r"""CREATE TABLE parts (
            n int, a text, b text, digest bytea, lot uuid, PRIMARY KEY (lot, digest, b, a));
        INSERT INTO parts SELECT row_number() OVER (), a, b, digest, md5(lot)::uuid
        FROM (VALUES ('xy', ''), ('x', 'y'), ('', 'xy')) AS halves (a, b),
            unnest('{"","\\x00","\\xfe","\\xff"}'::bytea[]) digest, unnest('{p,q}'::text[]) lot;""",
        [
            """DELETE FROM parts WHERE n % 5 = 0; UPDATE parts SET n = -n WHERE n % 5 = 1;
            UPDATE parts SET digest = digest || 'more' WHERE n % 5 = 2;"""
        ],
    ),
    Scenario(
        "float_key",
        """CREATE TABLE marks (x float8 PRIMARY KEY, n int);
        INSERT INTO marks VALUES (0, 1), ('NaN', 2), ('Infinity', 3), (0.3, 4),
            (0.30000000000000004, 5);""",
        [
            """UPDATE marks SET x = '-0' WHERE n = 1; UPDATE marks SET n = -n WHERE n IN (2, 5);
            DELETE FROM marks WHERE n = 3;"""
        ],
    ),
    Scenario(
        "numeric_key",
        """CREATE TABLE marks (x numeric, y numeric(30, 2), n int, PRIMARY KEY (x, y));
        INSERT INTO marks VALUES (1.0, 0, 1), ('NaN', 'NaN', 2), (5, 1e27, 3),
            (5, 1e27 + 0.01, 4);""",
        [
            """UPDATE marks SET x = 1.000 WHERE n = 1; UPDATE marks SET n = -n WHERE n = 2;
            DELETE FROM marks WHERE n = 4;"""
        ],
        rescued={"y": {"NaN"}},
    ),
]
