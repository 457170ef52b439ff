"""What counts as committed, however the log frames it."""

from types import SimpleNamespace

import pytest

from cdc_assets.machine.mysql import ThrowawayMySql
from cdc_assets.sources.mysql import decoder, reader
from cdc_assets.sources.mysql.decoder import Decoder
from cdc_assets.sources.mysql.transactions import Change, Transaction
from tests.support.captured import Captured
from tests.support.sources import new_database

MANY = """
INSERT INTO t
WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 499)
SELECT {first} + i, repeat(md5(i), 30) FROM n
"""


@pytest.fixture(scope="module")
def server(mysql_server):
    """Without GTIDs, under which MySQL lets no transaction write to a MyISAM table."""
    if mysql_server.flavour == "mariadb":
        yield mysql_server
        return
    series = "8.0" if "8.0" in str(mysql_server.program) else None
    settings = {"gtid_mode": "OFF", "enforce_gtid_consistency": "OFF"}
    with ThrowawayMySql(version=series, settings=settings) as server:
        yield server


@pytest.fixture
def lab(server, tmp_path, engine):
    with new_database(server) as url:
        myisam = "CREATE TABLE m (id int PRIMARY KEY) ENGINE = MyISAM"
        yield Captured(url, tmp_path, engine).begin(myisam)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(reader, "PART_BYTES", 50_000)
    monkeypatch.setattr(decoder, "_SPILL_BYTES", 50_000)


def xa(name, work, end="PREPARE '{}'"):
    return f"XA START '{name}'; {work}; XA END '{name}'; XA {end.format(name)}"


def test_xa_rows_count_where_they_commit(lab, small_parts):
    lab.database.play(xa("large", MANY.format(first=1000)))
    lab.database.play(xa("never", "INSERT INTO t VALUES (1, 'never')"))
    lab.database.play(xa("later", "INSERT INTO t VALUES (2, 'later')"))
    lab.database.play(xa("soon", "INSERT INTO t VALUES (3, 'soon')") + "; XA COMMIT 'soon'")
    lab.database.play(xa("one", "INSERT INTO t VALUES (4, 'one')", "COMMIT '{}' ONE PHASE"))
    lab.database.play(xa("both", MANY.format(first=2000), "COMMIT '{}' ONE PHASE"))
    lab.assert_follows()

    lab.sql("FLUSH BINARY LOGS; XA ROLLBACK 'never'; XA COMMIT 'later'; XA COMMIT 'large'")
    lab.assert_follows()
    assert lab.value("SELECT count(*) FROM t") == 1003
    assert lab.store.bookmark().memory["prepared"] == {}


def test_an_xa_commit_whose_rows_are_purged_puts_the_tables_in_doubt(lab):
    lab.database.play(xa("old", "INSERT INTO t VALUES (1, 'old')"))
    lab.sql("FLUSH BINARY LOGS")
    lab.assert_follows()
    lab.database.purge_log()
    lab.assert_follows()
    lab.sql("XA COMMIT 'old'")
    lab.sync()

    assert lab.doubted() == {"t", "m"}


def test_a_rollback_to_a_savepoint_takes_its_rows_back(lab, small_parts):
    script = """
        BEGIN; INSERT INTO t VALUES ({0}, 'kept'); SAVEPOINT `a``b`; INSERT INTO m VALUES ({0});
        {1}; SAVEPOINT inner_one; ROLLBACK TO `A``B`; INSERT INTO t VALUES (-{0}, 'kept'); COMMIT
    """
    lab.sql(script.format(1, "INSERT INTO t VALUES (10, 'undone')"))
    lab.assert_follows()
    assert [event["c1"] for event in lab.events("m")] == [1]

    lab.sql(script.format(2, MANY.format(first=1000)))
    if "mariadb" in lab.url:
        lab.sync()
        assert lab.doubted() == {"t"}
    else:
        # It cuts such rows out of its log.
        lab.assert_follows()


@pytest.mark.parametrize(
    ("steps", "kept", "doubted"),
    [
        ("a; SAVEPOINT `s`; b; SAVEPOINT `S`; c; ROLLBACK TO s; d; COMMIT", "abd", ""),
        ("a; SAVEPOINT `s`; b; SAVEPOINT `t`; c; ROLLBACK TO `s`; COMMIT", "a", ""),
        ("a; PART; SAVEPOINT `s`; b; ROLLBACK TO `s`; c; COMMIT", "c", ""),
        ("a; SAVEPOINT `s`; b; PART; c; ROLLBACK TO `s`; d; COMMIT", "d", "ab"),
        ("a; PART; b; ROLLBACK", "", "a"),
        ("a; ROLLBACK TO `unlogged`; COMMIT", "a", "a"),
    ],
)
def test_what_a_rollback_cannot_remove_it_puts_in_doubt(steps, kept, doubted):
    transaction = Transaction("log.1", 4, 0)
    for step in steps.split("; "):
        if step == "PART":
            transaction.continued()
        elif not transaction.control(step.encode()):
            transaction.steps.append(Change(SimpleNamespace(name=step), None, b"", True))

    assert transaction.ended
    assert "".join(step.table_map.name for step in transaction.steps) == kept
    assert transaction.doubted == set(doubted)


def test_compressed_transactions_and_events_over_many_packets(lab):
    on, off = (
        ("SET GLOBAL log_bin_compress = ON", "SET GLOBAL log_bin_compress = OFF")
        if "mariadb" in lab.url
        else ("SET binlog_transaction_compression = ON", "DO 0")
    )
    lab.sql(f"""
        {on}; {MANY.format(first=1000)}; DELETE FROM t WHERE id < 1100;
        UPDATE t SET v = concat(v, '!'); ALTER TABLE t COMMENT '{"long " * 100}'; {off}
    """)
    lab.sql("INSERT INTO t VALUES (1, repeat('x', 9000000)); UPDATE t SET id = 2 WHERE id = 1")
    lab.assert_follows()


def test_a_connection_cut_inside_a_transaction_resumes_at_a_commit(lab, small_parts, monkeypatch):
    lab.sql("INSERT INTO t VALUES (0, 'before')")
    # More than the sockets' buffers hold, so that the cut is felt.
    lab.sql(MANY.format(first=1).replace("30)", "3000)"))
    add, cuts = Decoder.add, []

    def cut_once(self, transaction):
        if transaction.parts == 2 and not cuts:
            cuts.append(lab.database.cut_log_readers())
        seen.append(transaction.parts)
        return add(self, transaction)

    seen = []
    monkeypatch.setattr(reader, "PART_BYTES", 2**21)
    monkeypatch.setattr(Decoder, "add", cut_once)
    lab.assert_follows()
    assert seen.count(1) == 2


def test_a_statement_doubts_only_the_tables_that_it_can_reach(lab):
    as_statement = "SET binlog_format = STATEMENT; INSERT INTO m VALUES ({})"
    lab.sql(as_statement.format(1))
    lab.sync()
    assert lab.doubted() == {"m"}

    lab.sql("CREATE TRIGGER echo AFTER INSERT ON m FOR EACH ROW INSERT INTO t VALUES (NEW.id, '')")
    lab.sql(as_statement.format(2) + "; DROP TRIGGER echo")
    lab.sync()
    assert lab.doubted() == {"m", "t"}


def test_ddl_that_is_kept_out_of_the_log_is_noticed(lab):
    lab.sql("SET sql_log_bin = 0; ALTER TABLE t RENAME COLUMN v TO w; CREATE TABLE n (i int)")
    lab.sync()

    assert lab.doubted() == {"t", "n"}
    assert list(lab.table("t").columns) == ["id", "w"]


def test_ddl_in_another_character_set_finds_its_table(lab):
    lab.sql("RENAME TABLE m TO `mé`")
    with lab.database._connect(charset="latin1") as connection:
        connection.query("ALTER TABLE `mé` ADD `ç` int")
    lab.sync()

    assert lab.table("mé").metrics["ddl"] == 2
    assert lab.store.view().tables[lab.table("mé").id].last_doubt == lab._doubts["m"][1]


def test_status_gives_the_age_of_our_oldest_unread_change(lab):
    source = lab.replicator.source
    assert source.oldest_unread(lab.store.bookmark()) is None
    began = lab.value("SELECT unix_timestamp()")
    lab.sql("INSERT INTO t VALUES (1, 'a')")

    probe = source.probe(lab.store.bookmark())
    assert probe.has_news and probe.retained_log_bytes > 0
    assert (
        began
        <= source.oldest_unread(lab.store.bookmark())
        <= lab.value("SELECT unix_timestamp() + 1")
    )
    lab.sync()
    assert not source.probe(lab.store.bookmark()).has_news
