"""`copy.mode: only`, which reads no log."""

import pytest

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.model.errors import ConfigError
from cdc_assets.sources.mysql.copy import result_set
from tests.support.captured import Captured
from tests.support.lab import Lab
from tests.support.mysql_reads import ids_in, readers
from tests.support.sources import database_at

ONLY = {"mode": "only", "chunk_rows": 2}


def has_news(lab):
    return lab.replicator.source.probe(lab.store.bookmark()).has_news


def test_select_is_enough_and_each_table_is_read_at_one_point(
    mysql_server, mysql_database, tmp_path, engine, monkeypatch
):
    admin = database_at(mysql_database)
    user = admin.name
    admin.sql(f"""
        CREATE TABLE hidden (id int PRIMARY KEY); CREATE TABLE keyless (id int, v text);
        CREATE TABLE t (id int PRIMARY KEY, v text, parent int,
            FOREIGN KEY (parent) REFERENCES hidden (id) ON DELETE CASCADE);
        INSERT INTO t SELECT n, repeat('x', 50000), NULL FROM {admin.dialect.numbers(1, 9)};
        INSERT INTO keyless SELECT id, v FROM t; CREATE USER {user}@localhost;
        GRANT SELECT ON t TO {user}@localhost; GRANT SELECT ON keyless TO {user}@localhost
    """)
    lab = Captured(mysql_server.url(user, user), tmp_path, engine)
    lab.configure(copy=ONLY)
    assert has_news(lab)
    lab.attach()

    monkeypatch.setattr(result_set, "PIECE_BYTES", 1000)
    for name in ("t", "keyless"):
        [reader] = readers(lab, name)
        pieces = reader()
        assert next(pieces).exact
        first = next(pieces)
        admin.sql(f"UPDATE {name} SET id = -id")
        assert ids_in([first, *pieces]) == list(range(1, 10))
    assert not has_news(lab)
    assert lab.status(ask_source=True).source.state == "OK"
    with pytest.raises(ConfigError, match="no log is read"):
        lab.replicator.source.goal_at("binlog.000001:4")

    admin.sql(f"ALTER TABLE t ADD more int; GRANT SELECT ON hidden TO {user}@localhost")
    assert has_news(lab)
    lab.sync()
    assert "more" in lab.table("t").columns and lab.table("hidden")
    assert not lab.staged("t") and not has_news(lab)


def test_a_change_of_mode_copies_every_table_again(mysql_database, tmp_path, engine):
    lab = Captured(mysql_database, tmp_path, engine).begin()
    for copy in (ONLY, {}):
        lab.configure(copy=copy)
        assert has_news(lab)
        lab.sync()
        assert lab.doubted() == {"t"}
    lab.sql("INSERT INTO t VALUES (1, 'logged')")
    lab.assert_follows()


@pytest.mark.slow
@pytest.mark.parametrize("flavour", ["mysql", "mariadb"])
def test_a_server_with_no_log_is_copied_and_then_followed_once_it_has_one(
    flavour, tmp_path, engine
):
    server = ThrowawayMySql(flavour)
    logging = dict(server.settings)
    del server.settings["log_bin"]
    server.settings["skip_log_bin"] = "1"
    with server:
        database_at(server.url()).create("shop")
        lab = Lab(server.url("shop"), tmp_path, engine)
        assert not lab.value("SELECT @@log_bin")
        lab.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE keyless (id int)")
        lab.configure(copy=ONLY)
        for number in (1, 2):
            lab.sql(f"INSERT INTO t VALUES ({number}); INSERT INTO keyless VALUES (1)")
            lab.sync()
            lab.assert_equal()

        lab.sql("DELETE FROM t WHERE id = 1")
        server.stop()
        server.settings = logging
        server.start()
        lab.configure()
        lab.sync()
        lab.assert_equal()
