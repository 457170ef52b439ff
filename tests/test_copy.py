"""The copy, with things done to the source between its chunks."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from deltalake import DeltaTable

from cdc_assets.model.errors import CdcError, TransientError
from cdc_assets.model.source import CopyRequest
from cdc_assets.replicator.reading import Reading
from cdc_assets.sources.postgres import chunk
from tests.support.judge import read_replica
from tests.support.lab import eventually

KEYED = """
CREATE TABLE keyed (id int PRIMARY KEY, n int, long text, filler char(200) DEFAULT '');
ALTER TABLE keyed ALTER long SET STORAGE EXTERNAL;
INSERT INTO keyed SELECT n, 0, repeat(md5(n::text), 100) FROM generate_series(1, 300) n;
ANALYZE keyed;
"""
KEYLESS = """
CREATE TABLE keyless (n int, filler char(200) DEFAULT '');
ALTER TABLE keyless REPLICA IDENTITY FULL;
INSERT INTO keyless SELECT n % 50 FROM generate_series(1, 300) n;
ANALYZE keyless;
"""


@pytest.fixture
def lab(lab):
    lab.configure(copy={"chunk_rows": 100, "parallelism": 1})
    return lab


@pytest.fixture
def chunks(monkeypatch):
    """Notes each chunk that is read. `before[n]` is called ahead of every table's nth chunk."""

    class Chunks:
        def __init__(self):
            self.read, self.before = [], {}

    seen, original = Chunks(), Reading.read

    def read(self, snapshot, copy, bounds):
        number = 1 + sum(table_id == copy.table_id for table_id, _ in seen.read)
        if action := seen.before.get(number):
            action()
        done = original(self, snapshot, copy, bounds)
        seen.read.append((copy.table_id, bounds["start"]))
        return done

    monkeypatch.setattr(Reading, "read", read)
    return seen


def cut_short():
    raise CdcError("test", "Cut short.", "None.")


def test_a_keyed_copy_resumes_and_a_keyless_one_starts_again(lab, chunks):
    lab.sql(KEYED + KEYLESS)
    chunks.before[3] = cut_short
    lab.sync(fails=True)
    progress = lab.table("keyed").copy
    assert (progress.chunks_done, progress.chunks > 2, progress.rows > 0) == (2, True, True)
    assert lab.table("keyed").version is None

    # Rows move from read pages to unread ones and back, with their long values left out.
    lab.sql("DELETE FROM keyed WHERE id BETWEEN 10 AND 40; DELETE FROM keyless WHERE n = 7")
    lab.sql("VACUUM keyed, keyless")
    lab.sql("""
        UPDATE keyed SET n = 1 WHERE id IN (1, 2, 300); UPDATE keyed SET id = -3 WHERE id = 3;
        INSERT INTO keyed VALUES (3, 2, 'reused'), (301, 2, 'new');
        UPDATE keyed SET long = 'short' WHERE id = 299; UPDATE keyless SET n = n + 1 WHERE n < 20
    """)
    chunks.before.clear()
    lab.sync()

    lab.assert_equal()
    starts = {
        name: [start for table_id, start in chunks.read if table_id == lab.table(name).id]
        for name in ("keyed", "keyless")
    }
    assert starts["keyless"].count(0) == 2
    assert starts["keyed"].count(0) == 1, "the finished chunks were read again"
    assert DeltaTable(lab.table("keyed").location).version() == 0
    assert not list(lab.folder.glob(".cdc/staging/*/copies/*"))


def test_a_resumed_copy_never_takes_another_rows_long_value(lab, chunks):
    lab.sql(KEYED)
    chunks.before[2] = cut_short
    lab.sync(fails=True)
    lab.sql("""
        UPDATE keyed SET id = 0 WHERE id = 299; UPDATE keyed SET id = 299 WHERE id = 300;
        UPDATE keyed SET id = 300 WHERE id = 0
    """)
    chunks.before.clear()
    lab.sync()

    lab.assert_equal()


def test_a_rewrite_between_chunks_restarts_the_copy(lab, chunks):
    lab.sql(KEYED + "DELETE FROM keyed WHERE id < 60")

    def rewrite():
        del chunks.before[2]
        lab.sql("VACUUM FULL keyed")

    chunks.before[2] = rewrite
    lab.sync()

    lab.assert_equal()
    assert (lab.table("keyed").copies, lab.table("keyed").failures) == (1, 0)


def test_a_copy_ends_under_continuous_writes(lab):
    lab.sql(KEYED + KEYLESS)
    done = threading.Event()

    def write():
        with psycopg.connect(lab.url, autocommit=True) as connection:
            for number in itertools.takewhile(lambda _: not done.wait(0.005), itertools.count(301)):
                connection.execute(f"""
                    INSERT INTO keyed VALUES ({number}); INSERT INTO keyless VALUES (1);
                    UPDATE keyed SET id = -id WHERE id = {number % 300};
                    DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless)
                """)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            lab.sync()
        finally:
            done.set()
        writer.result()
    lab.sync()

    lab.assert_equal()
    assert [table.copies for table in lab.status().tables] == [1, 1]


def test_a_second_copy_writes_only_the_differences(lab):
    lab.sql(KEYED)
    lab.sync()
    before = read_replica(lab.table("keyed").location).to_pylist()
    lab.sql("""
        SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
        WHERE database = current_database()
    """)
    lab.sql("DELETE FROM keyed WHERE id = 1; UPDATE keyed SET n = 1 WHERE id = 2")
    lab.sync()

    lab.assert_equal()
    after = read_replica(lab.table("keyed").location).to_pylist()
    assert lab.table("keyed").copies == 2
    assert [row["id"] for row in after if row not in before] == [2]


def test_a_chunk_gives_way_to_a_session_that_it_blocks(lab, monkeypatch):
    lab.sql(KEYED)
    source = lab.replicator.source
    [table] = source.assess(lab.store.bookmark()).tables
    request = CopyRequest(table.id, table.schema, 1000)
    original = chunk.read_text

    def read_once_altered(*arguments):
        lab.sql("SET lock_timeout = '60s'; ALTER TABLE keyed RENAME n TO renamed")
        return original(*arguments)

    with source.snapshot() as snapshot:
        [bounds] = snapshot.plan(request)
        with monkeypatch.context() as patch, pytest.raises(TransientError):
            patch.setattr(chunk, "read_text", read_once_altered)
            list(snapshot.reader(request, bounds)())
        assert sum(len(piece) for piece in snapshot.reader(request, bounds)()) == 300


def test_other_tables_go_on_during_a_copy(lab, chunks):
    lab.sql("CREATE TABLE small (id int PRIMARY KEY)")
    lab.sync()
    release = threading.Event()
    chunks.before[2] = release.wait
    lab.sql(KEYED)
    with lab.following():
        try:
            eventually(lambda: chunks.read, "the copy begins")
            lab.sql("INSERT INTO small VALUES (1)")
            small, keyed = lab.table("small").id, lab.table("keyed").id
            eventually(lambda: lab.store.cut().entries[small].version, "a cut has the new row")
            assert lab.store.cut().entries[keyed].version is None
            assert lab.table("keyed").state == "SNAPSHOTTING"
        finally:
            release.set()
        lab.sync()

    lab.assert_equal()
