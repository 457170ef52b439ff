"""Foreign keys' actions reach the replica without a copy, although the binary log omits them."""

import shutil
from random import Random

import pymysql
import pytest

from cdc_assets.changes.cascades import terms
from cdc_assets.replicator.verify import verify
from tests.support.families import TABLES, definition, random_change, statement
from tests.support.lab import Lab

CLASH = 1761  # A cascade would give two rows one key.
CHAIN = """
CREATE TABLE shop (id int PRIMARY KEY);
CREATE TABLE sale (
    id int PRIMARY KEY, shop int, FOREIGN KEY (shop) REFERENCES shop (id) ON DELETE CASCADE
);
CREATE TABLE line (
    id int PRIMARY KEY, sale int, n int DEFAULT 0, note text,
    FOREIGN KEY (sale) REFERENCES sale (id) ON DELETE CASCADE
);
INSERT INTO shop WITH RECURSIVE s (n) AS (SELECT 0 UNION SELECT n + 1 FROM s WHERE n < 59)
    SELECT n FROM s;
INSERT INTO sale SELECT id, id FROM shop;
INSERT INTO line (id, sale, note) SELECT id, id, 'a' FROM sale;
INSERT INTO line (id, sale, note) SELECT id + 60, id, 'b' FROM sale;
"""


@pytest.fixture
def lab(mysql_database, tmp_path, engine):
    return Lab(mysql_database, tmp_path, engine)


def copies(lab):
    replicas = lab.store.view().replicas
    return {table.table: replicas[table.id].copies for table in lab.status().tables}


def assert_exact_with_one_copy(lab):
    lab.assert_equal()
    assert set(copies(lab).values()) == {1}, copies(lab)


def work(lab, random, names, count, image="FULL", **odds):
    with lab.database.session() as run:
        run(f"SET binlog_row_image = {image}")

        def rows(name):
            return sorted(run(f"SELECT * FROM {name}"), key=repr)

        for _ in range(count):
            change = random_change(random, rows, names, **odds)
            try:
                run(*statement(*change, same="<=>", mark="%s"))
            except pymysql.MySQLError as error:
                if not isinstance(error, pymysql.IntegrityError) and error.args[0] != CLASH:
                    raise


@pytest.mark.parametrize(
    ("names", "images"),
    [
        pytest.param(["root", "middle", "diamond", "part"], ["FULL"], marks=pytest.mark.slow),
        pytest.param(list(TABLES), ["FULL", "MINIMAL", "FULL"], marks=pytest.mark.slow),
    ],
    ids=["some", "all"],
)
def test_random_cascades_need_no_copy(lab, names, images):
    random = Random(1)
    lab.sql("SET foreign_key_checks = 0;" + ";".join(map(definition, names)))
    work(lab, random, names, 60 * len(names), deletes=0)
    lab.sync()
    for image in images:
        work(lab, random, [*names, "root"], 30 * len(names), image)
        lab.sync()
        assert_exact_with_one_copy(lab)


@pytest.mark.slow
def test_first_copy_and_verify_finish_under_deletes_of_a_grandparent(lab, chunks):
    lab.sql(CHAIN)
    lab.configure(tables={"exclude": ["*.line"]})
    lab.sync()
    lab.configure(copy={"chunk_rows": 60, "parallelism": 1})
    shops = iter(range(0, 60, 3))

    def churn():
        shop = next(shops)
        lab.sql(f"""
            SET binlog_row_image = MINIMAL;
            UPDATE line SET n = n + 1 WHERE sale IN ({shop}, 59);
            INSERT INTO line (id, sale) VALUES ({shop + 200}, {shop});
            DELETE FROM shop WHERE id = {shop}
        """)

    chunks.before = dict.fromkeys(range(2, 6), churn)
    lab.sync()
    assert_exact_with_one_copy(lab)
    assert len({copy.id for copy, _ in chunks.of(lab.table("line"))}) == 1
    assert lab.value("SELECT count(*) FROM shop") < 60

    chunks.read.clear()
    chunks.before = {2: churn}
    assert [verdict for verdict in verify(lab.replicator, lab.engine) if not verdict.equal] == []


@pytest.mark.slow
def test_first_copies_of_a_chain_finish_under_deletes(lab, chunks):
    lab.sql(CHAIN)
    lab.sql("""
        CREATE TABLE mark (sale int, FOREIGN KEY (sale) REFERENCES sale (id) ON DELETE CASCADE);
        INSERT INTO mark SELECT sale FROM line
    """)
    lab.configure(copy={"chunk_rows": 50, "parallelism": 1})
    chunks.before = dict.fromkeys(range(1, 50), lambda: lab.sql("DELETE FROM shop LIMIT 1"))
    lab.sync()
    chunks.before = {}
    lab.sync()
    assert_exact_with_one_copy(lab)


@pytest.mark.slow
def test_texts_match_by_their_collation_and_other_values_survive(lab):
    lab.sql("""
        CREATE TABLE city (
            name varchar(9) COLLATE utf8mb4_general_ci, since date, PRIMARY KEY (name, since)
        );
        CREATE TABLE visit (
            name varchar(9) COLLATE utf8mb4_general_ci, since date,
            f float, d double, b blob, t timestamp(6) NULL, w datetime(6), m decimal(65, 2),
            FOREIGN KEY (name, since) REFERENCES city (name, since)
                ON DELETE CASCADE ON UPDATE CASCADE
        );
        INSERT INTO city VALUES
            ('Koln', '2000-01-01'), ('Köln', '2001-01-01'), ('Ulm', '2000-01-01'),
            ('Bonn', '2000-01-01');
        INSERT INTO visit (name, since) VALUES
            ('KOLN ', '2000-01-01'), ('köln', '2000-01-01'), ('koln', '2001-01-01'),
            ('ulm', '2000-01-01'), ('ulm', '2000-01-01'), ('BONN', '2000-01-01');
        SET sql_mode = '';
        UPDATE visit SET f = 0.1, d = -0e0, b = x'00ff', t = '2020-01-01 01:02:03.000004',
            w = '0000-00-00', m = 1e60
    """)
    lab.sync()
    lab.sql("""
        DELETE FROM city WHERE name = 'koln' AND since = '2000-01-01';
        UPDATE city SET since = '0001-01-01' WHERE name = 'Ulm';
        UPDATE city SET name = 'BoNN' WHERE name = 'Bonn'
    """)
    lab.sync()
    assert_exact_with_one_copy(lab)
    lab.sql("UPDATE city SET name = 'Cöln' WHERE name = 'Köln'")
    lab.sync()
    assert_exact_with_one_copy(lab)


@pytest.mark.slow
def test_columns_may_change_between_cascades(lab):
    lab.sql(CHAIN)
    lab.sync()
    lab.sql("""
        DELETE FROM shop WHERE id = 1; UPDATE sale SET shop = 2 WHERE id = 3;
        ALTER TABLE sale ADD total int DEFAULT 7; ALTER TABLE line RENAME COLUMN note TO remark;
        DELETE FROM shop WHERE id = 2
    """)
    lab.sync()
    assert_exact_with_one_copy(lab)


@pytest.mark.slow
def test_what_cannot_be_followed_is_copied(lab, monkeypatch):
    lab.sql(CHAIN)
    lab.sync()
    monkeypatch.setattr(terms, "MAX_ROWS", 3)
    lab.sql("DELETE FROM shop WHERE id < 2")
    lab.sync()
    lab.assert_equal()
    assert copies(lab) == {"shop": 1, "sale": 1, "line": 2}

    shutil.rmtree(lab.table("sale").location)
    lab.sql("DELETE FROM shop WHERE id = 2")
    lab.sync()
    lab.assert_equal()
    assert copies(lab) == {"shop": 1, "sale": 2, "line": 3}
