"""What serves as a key, and how a copy is split along it."""

from tests.scenarios.scenario import Scenario
from tests.support.dialects import MYSQL

TINY_CHUNKS = {"copy": {"chunk_rows": 3}}
BY_SHELF = TINY_CHUNKS | {"tables": {"options": {"*.t": {"chunk_by": "shelf"}}}}
SHELVED = """
INSERT INTO t VALUES (1, NULL), (2, 5), (3, NULL), (4, 5), (5, 5), (6, 5), (7, -1), (8, 90), (9, 6);
"""
RESHELVING = """
UPDATE t SET shelf = 90 WHERE id = 1; UPDATE t SET shelf = NULL WHERE id = 2;
DELETE FROM t WHERE id = 7;
"""


def split_along(name, columns, keys, change):
    """A table of these keys, each an SQL list, which is copied three rows at a time."""
    rows = ", ".join(f"({key}, {n})" for n, key in enumerate(keys))
    return Scenario(
        name,
        f"CREATE TABLE t ({columns}, n int); INSERT INTO t VALUES {rows};",
        [f"{change}; UPDATE t SET n = -n WHERE n % 3 = 1; DELETE FROM t WHERE n = 2;"],
        config=TINY_CHUNKS,
    )


def scenarios(sql):
    found = [
        # Steps of equal width would make countless empty chunks, or one that holds nearly all.
        split_along(
            "sparse_keys_make_few_chunks",
            "id bigint PRIMARY KEY",
            [-(2**63), -(10**12), 0, 10**6, 10**15, 2**63 - 2, 2**63 - 1],
            "UPDATE t SET id = 1 WHERE n = 0",
        ),
        split_along(
            "skewed_keys_reach_the_unsigned_end",
            "id bigint unsigned PRIMARY KEY",
            [*range(7), 2**63, 2**64 - 1],
            f"UPDATE t SET id = {2**64 - 2} WHERE n = 0",
        ),
        split_along(
            "composite_key_splits_inside_its_first_column",
            "size enum('small', 'medium', 'large'), at datetime(6), PRIMARY KEY (size, at)",
            [
                f"'{size}', '2030-01-01 00:00:00.00000{tick}'"
                for size, ticks in (("small", "12345"), ("medium", "1"), ("large", "12"))
                for tick in ticks
            ],
            "UPDATE t SET size = 'large' WHERE n = 3",
        ),
        # To the server the new spellings are the same key, and to the replica they are not.
        split_along(
            "collated_keys_split_in_the_servers_order",
            "word varchar(9) COLLATE utf8mb4_unicode_ci PRIMARY KEY",
            ["'oak'", "'Pine'", "'Ärle'", "'yew'", "'Zelkova'", "'_'", "'öl''s'", "'7'"],
            "UPDATE t SET word = 'OAK' WHERE n = 0; UPDATE t SET word = 'ol''s' WHERE n = 6",
        ),
        # The log drops the zeros at the end of a BINARY.
        split_along(
            "binary_keys_keep_their_padding",
            "digest binary(3) PRIMARY KEY",
            ["X'FF'", "X'7F'", "X''", "X'7F20'", "X'0001'", "X'80'", "X'27005C'"],
            "UPDATE t SET digest = X'01' WHERE n = 0",
        ),
        split_along(
            "float_keys_split_exactly",
            "x float PRIMARY KEY",
            ["0.1", "0.2", "0.3", "0.7", "16777214", "16777215", "16777216"],
            "UPDATE t SET x = 0.15 WHERE n = 0",
        ),
        split_along(
            "key_is_a_prefix_and_descends",
            "url text, hit int, PRIMARY KEY (url(3), hit DESC)",
            [f"'{url}', {hit}" for url in ("abc/z", "abd/a") for hit in range(4)],
            "UPDATE t SET url = 'abc/other' WHERE n = 0",
        ),
        Scenario(
            "chunk_by_splits_a_keyed_table",
            "CREATE TABLE t (id int PRIMARY KEY, shelf int, KEY (shelf));" + SHELVED,
            [RESHELVING],
            config=BY_SHELF,
        ),
        Scenario(
            "chunk_by_splits_a_keyless_table",
            "CREATE TABLE t (id int, shelf int);" + SHELVED * 2,
            [RESHELVING + sql.delete_one("t", "id = 3")],
            config=BY_SHELF,
        ),
        # A minimal image gives only the unique key, so the table cannot be taken as keyless.
        Scenario(
            "unique_key_stands_in_for_a_primary_key",
            """CREATE TABLE badges (nick varchar(9) UNIQUE, code int NOT NULL UNIQUE, holder text);
            INSERT INTO badges VALUES (NULL, 1, 'Ines'), (NULL, 2, 'Omar'), ('y', 3, 'Yuki');""",
            [
                """UPDATE badges SET code = 10 WHERE code = 1; SET binlog_row_image = MINIMAL;
                UPDATE badges SET nick = 'o' WHERE code = 2; DELETE FROM badges WHERE code = 3;"""
            ],
        ),
        Scenario(
            "nullable_unique_key_is_no_key",
            """CREATE TABLE badges (nick varchar(9) UNIQUE, holder text);
            INSERT INTO badges VALUES (NULL, 'Ines'), (NULL, 'Ines'), (NULL, 'Omar');""",
            [sql.delete_one("badges", "holder = 'Ines'")],
        ),
        Scenario(
            "upserts_displace_rows",
            """CREATE TABLE badges (id int PRIMARY KEY, code int UNIQUE, uses int DEFAULT 0);
            INSERT INTO badges (id, code) VALUES (1, 10), (2, 20), (3, 30), (4, 40);""",
            [
                """REPLACE INTO badges VALUES (1, 20, 5), (9, 30, 6);
                INSERT INTO badges VALUES (8, 40, 0) ON DUPLICATE KEY UPDATE uses = uses + 1;"""
            ],
        ),
    ]
    generated = Scenario(
        "server_generates_an_invisible_key",
        """SET sql_generate_invisible_primary_key = ON; CREATE TABLE scans (gate text);
        INSERT INTO scans VALUES ('north'), ('north');""",
        [sql.delete_one("scans", "true") + "INSERT INTO scans VALUES ('east');"],
    )
    return [*found, generated] if sql is MYSQL else found
