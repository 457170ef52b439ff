"""Any one session may log less than whole rows, whatever the server's settings."""

from tests.scenarios.scenario import Scenario
from tests.support.dialects import MYSQL

PAGES = """
CREATE TABLE pages (
    page int PRIMARY KEY, views int NOT NULL DEFAULT 7, state enum('new', 'old') DEFAULT 'old',
    title varchar(9) DEFAULT 'untitled', body text, scan blob);
INSERT INTO pages (page, body, scan) VALUES (1, 'one', X'01'), (2, 'two', X'02'), (3, 'three', '');
"""
EDITS = """
UPDATE pages SET views = 8 WHERE page = 1; UPDATE pages SET body = NULL WHERE page = 2;
UPDATE pages SET page = 12 WHERE page = 2; DELETE FROM pages WHERE page = 3;
INSERT INTO pages (page) VALUES (4); INSERT INTO pages (page, title, body) VALUES (5, NULL, 'five');
UPDATE pages SET views = views + 1 WHERE page > 3;
"""
MINIMAL = "SET binlog_row_image = MINIMAL;"
SETTINGS = """
CREATE TABLE settings (id int PRIMARY KEY, saves int, doc json);
INSERT INTO settings SELECT 1, 0, json_object(
    'filler', repeat('f', 800), 'theme', 'dark', 'tabs', json_array(1, 2, 3), 'a b', true);
"""
PARTIAL_EDITS = """
SET binlog_row_value_options = PARTIAL_JSON;
UPDATE settings SET saves = 1, doc = json_replace(doc, '$.theme', 'pale', '$.tabs[0]', 9);
UPDATE settings SET doc = json_remove(doc, '$.tabs[1]', '$."a b"');
"""


def scenarios(sql):
    # MariaDB logs a REPLACE as it does such an update, though that resets the other columns.
    unclear = sql is not MYSQL
    found = [
        Scenario("minimal_images_leave_columns_out", PAGES, [MINIMAL + EDITS], may_recopy=unclear),
        Scenario(
            "noblob_images_leave_blobs_out",
            PAGES,
            ["SET binlog_row_image = NOBLOB;" + EDITS],
            may_recopy=unclear,
        ),
        Scenario(
            "minimal_images_of_a_keyless_table",
            PAGES.replace(" PRIMARY KEY", ""),
            [MINIMAL + EDITS],
        ),
        Scenario(
            "minimal_insert_takes_the_default_of_its_time",
            PAGES,
            [
                f"""{MINIMAL} INSERT INTO pages (page) VALUES (4);
                ALTER TABLE pages ALTER views SET DEFAULT 70; INSERT INTO pages (page) VALUES (5);
                ALTER TABLE pages ALTER views SET DEFAULT 700;"""
            ],
        ),
        Scenario(
            "minimal_images_omit_computed_values",
            """CREATE TABLE tiles (
                id int AUTO_INCREMENT PRIMARY KEY, side int, area int AS (side * side) STORED,
                token char(36) DEFAULT (uuid()), cut datetime(6) DEFAULT now(6) ON UPDATE now(6));
            INSERT INTO tiles (side) VALUES (2);""",
            [MINIMAL + "UPDATE tiles SET side = 3; INSERT INTO tiles (side) VALUES (4);"],
            may_recopy=True,
        ),
    ]
    partial = [
        Scenario("json_is_logged_as_a_difference", SETTINGS, [PARTIAL_EDITS]),
        # The document that the difference applies to is not in the log.
        Scenario(
            "json_difference_has_no_before_image",
            SETTINGS,
            [MINIMAL + PARTIAL_EDITS],
            may_recopy=True,
        ),
    ]
    return found + partial if sql is MYSQL else found
