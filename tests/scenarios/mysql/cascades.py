"""InnoDB logs nothing of what a foreign key does to a child, so it must be worked out."""

from tests.scenarios.scenario import Scenario

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
TO_NULL = "ON DELETE SET NULL ON UPDATE SET NULL"
TOWNS_AND_SHOPS = f"""
CREATE TABLE towns (id int PRIMARY KEY);
CREATE TABLE shops (
    id int PRIMARY KEY, town int,
    CONSTRAINT in_town FOREIGN KEY (town) REFERENCES towns (id) {BOTH});
INSERT INTO towns VALUES (1), (2), (3), (4);
INSERT INTO shops VALUES (10, 1), (11, 1), (20, 2), (30, 3), (40, 4), (50, NULL);
"""
CHAIN = f"""{TOWNS_AND_SHOPS}
CREATE TABLE clerks (
    id int PRIMARY KEY, shop int, FOREIGN KEY (shop) REFERENCES shops (id) {TO_NULL});
INSERT INTO clerks VALUES (100, 10), (110, 11), (200, 20), (300, 30), (400, 40);
"""
CLOSURES = "DELETE FROM towns WHERE id = 1; UPDATE towns SET id = 22 WHERE id = 2;"


def scenarios(sql):
    return [
        # Order counts: a cascade takes the children that there are at its moment, and no others.
        Scenario(
            "cascades_go_down_several_levels",
            CHAIN,
            [
                f"""INSERT INTO shops VALUES (12, 1); INSERT INTO clerks VALUES (120, 12);
                UPDATE shops SET town = 3 WHERE id = 11; {CLOSURES}
                INSERT INTO towns VALUES (1); INSERT INTO shops VALUES (13, 1);
                UPDATE towns SET id = 23 WHERE id = 22; UPDATE shops SET id = 31 WHERE id = 30;
                SET foreign_key_checks = OFF; DELETE FROM towns WHERE id = 4;"""
            ],
        ),
        Scenario(
            "cascade_starts_in_an_unselected_table",
            CHAIN,
            [CLOSURES, "DELETE FROM towns WHERE id = 22;"],
            config={"tables": {"exclude": ["*.towns"]}},
        ),
        # Nothing that is replicated says which shops the town had.
        Scenario(
            "cascade_passes_through_an_unselected_table",
            CHAIN,
            [CLOSURES],
            config={"tables": {"exclude": ["*.shops"]}},
            may_recopy=True,
        ),
        Scenario(
            "nothing_cascades_without_checks",
            TOWNS_AND_SHOPS,
            [
                f"""BEGIN; SET foreign_key_checks = OFF; {CLOSURES}
                SET foreign_key_checks = ON; DELETE FROM towns WHERE id = 3; COMMIT;""",
                "DELETE FROM towns WHERE id = 22; INSERT INTO towns VALUES (1); DELETE FROM towns;",
            ],
        ),
        Scenario(
            "replace_cascades_and_rollback_does_not",
            TOWNS_AND_SHOPS,
            [
                """BEGIN; REPLACE INTO towns VALUES (1);
                SAVEPOINT doubt; DELETE FROM towns; ROLLBACK TO doubt; COMMIT;"""
            ],
        ),
        Scenario(
            "cascade_changes_composite_keys",
            f"""CREATE TABLE halls (site int, hall int, PRIMARY KEY (site, hall));
            CREATE TABLE racks (site int, hall int, rack int, PRIMARY KEY (site, hall, rack),
                FOREIGN KEY (site, hall) REFERENCES halls (site, hall) {BOTH});
            CREATE TABLE hosts (id int PRIMARY KEY, r int, h int, s int,
                FOREIGN KEY (s, h, r) REFERENCES racks (site, hall, rack) {BOTH});
            INSERT INTO halls VALUES (1, 1), (1, 2), (2, 1);
            INSERT INTO racks VALUES (1, 1, 1), (1, 1, 2), (1, 2, 1), (2, 1, 1);
            INSERT INTO hosts VALUES (1, 1, 1, 1), (2, 2, 1, 1), (3, 1, 2, 1), (4, 1, 1, 2),
                (5, NULL, 2, 1);""",
            [
                """DELETE FROM halls WHERE hall = 2; UPDATE halls SET hall = 2 WHERE site = 1;
                DELETE FROM racks WHERE rack = 2; UPDATE hosts SET id = 6 WHERE id = 1;"""
            ],
        ),
        Scenario(
            "cascade_stays_within_one_table",
            """CREATE TABLE posts (id int PRIMARY KEY, answers int, quotes int,
                FOREIGN KEY (answers) REFERENCES posts (id) ON DELETE CASCADE,
                FOREIGN KEY (quotes) REFERENCES posts (id) ON DELETE SET NULL);
            INSERT INTO posts VALUES (1, NULL, NULL), (2, 1, NULL), (3, 2, 1), (4, 3, NULL),
                (5, NULL, 4), (6, 5, 5), (7, 7, NULL);""",
            ["INSERT INTO posts VALUES (8, 4, 6); DELETE FROM posts WHERE id IN (1, 7);"],
        ),
        # A child may spell its parent in any way that the collation takes for the same.
        Scenario(
            "cascade_reaches_keyless_child_by_collation",
            f"""CREATE TABLE tags (tag varchar(9) PRIMARY KEY) COLLATE utf8mb4_unicode_ci;
            CREATE TABLE uses (tag varchar(9), FOREIGN KEY (tag) REFERENCES tags (tag) {BOTH})
                COLLATE utf8mb4_unicode_ci;
            INSERT INTO tags VALUES ('cafe'), ('tea'), ('mate'), ('teas');
            INSERT INTO uses VALUES ('cafe'), ('cafe'), ('CAFE'), ('Café'), ('cafe '), ('Tea'),
                ('Tea'), ('téa'), ('maté'), ('teas'), (NULL);""",
            [
                """DELETE FROM tags WHERE tag = 'cafe';
                UPDATE tags SET tag = 'chai' WHERE tag = 'tea';
                UPDATE tags SET tag = 'MATE' WHERE tag = 'mate';"""
                + sql.delete_one("uses", "tag = 'chai'")
            ],
        ),
        Scenario(
            "cascade_tells_case_apart_in_a_binary_collation",
            f"""CREATE TABLE tags (tag varchar(9) PRIMARY KEY) COLLATE utf8mb4_bin;
            CREATE TABLE uses (id int PRIMARY KEY, tag varchar(9),
                FOREIGN KEY (tag) REFERENCES tags (tag) {TO_NULL}) COLLATE utf8mb4_bin;
            INSERT INTO tags VALUES ('tea'), ('Tea');
            INSERT INTO uses VALUES (1, 'tea'), (2, 'Tea'), (3, 'tea ');""",
            ["DELETE FROM tags WHERE tag = 'tea';"],
        ),
        Scenario(
            "foreign_key_holds_only_while_it_exists",
            TOWNS_AND_SHOPS,
            [
                """DELETE FROM towns WHERE id = 1; ALTER TABLE shops DROP FOREIGN KEY in_town;
                DELETE FROM towns WHERE id = 2;""",
            ],
        ),
        Scenario(
            "cascade_follows_a_renamed_parent",
            TOWNS_AND_SHOPS,
            ["RENAME TABLE towns TO cities; DELETE FROM cities WHERE id = 3;"],
        ),
        # Its parent may not have been followed until then.
        Scenario(
            "foreign_key_is_added",
            TOWNS_AND_SHOPS + "ALTER TABLE shops DROP FOREIGN KEY in_town;",
            [
                f"""ALTER TABLE shops ADD FOREIGN KEY (town) REFERENCES towns (id) {TO_NULL};
                DELETE FROM towns WHERE id = 3;""",
                "DELETE FROM towns WHERE id = 1;",
            ],
            may_recopy=True,
        ),
        # The log gives the parent's primary key alone, which is not what the child refers to.
        Scenario(
            "cascade_follows_a_column_left_out",
            f"""CREATE TABLE towns (id int PRIMARY KEY, zip int UNIQUE);
            CREATE TABLE shops (
                id int PRIMARY KEY, zip int, FOREIGN KEY (zip) REFERENCES towns (zip) {BOTH});
            INSERT INTO towns VALUES (1, 1000), (2, 2000);
            INSERT INTO shops VALUES (10, 1000), (20, 2000);""",
            [
                """SET binlog_row_image = MINIMAL; DELETE FROM towns WHERE id = 1;
                UPDATE towns SET zip = 2001;"""
            ],
            may_recopy=True,
        ),
    ]
