"""From PostgreSQL to a verified replica, with a Spark that is never asked for."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cdc_assets.model.config import SparkConfig
from cdc_assets.replicator.verify import verify
from cdc_assets.spark.engine import Engine
from tests.support.lab import Lab

TABLES = """
CREATE TABLE t (id int PRIMARY KEY, n int, note text, day date, price numeric(9, 2), tags text[]);
INSERT INTO t SELECT n, 0, md5(n::text), CASE WHEN n % 9 = 0 THEN date 'infinity' END, n, '{a,NULL}'
FROM generate_series(1, 2000) n;
CREATE TABLE pairs (name text, at timestamptz, n float8, PRIMARY KEY (name, at));
INSERT INTO pairs SELECT n % 7, to_timestamp(n), 'NaN' FROM generate_series(1, 200) n;
ANALYZE
"""


@pytest.fixture
def idle_engine(tmp_path):
    engine = Engine(SparkConfig(), log=tmp_path / "spark.log")
    yield engine
    engine.stop()


def write(lab, turn):
    lab.sql(f"""
        UPDATE t SET n = n + 1, day = '-infinity', price = 'NaN' WHERE id % 97 = {turn % 97};
        DELETE FROM t WHERE id = {turn * 7};
        UPDATE t SET id = -id WHERE id = {turn * 7 + 1};
        INSERT INTO t (id) VALUES ({10**6 + turn});
        UPDATE pairs SET name = name || 'x', n = '-0' WHERE at = to_timestamp({turn % 200})
    """)


def test_a_copy_merges_and_verify_under_writes_start_no_spark(
    database, tmp_path, idle_engine, chunks
):
    lab, turns, done = Lab(database, tmp_path, idle_engine), count(1), Event()
    lab.configure(copy={"chunk_rows": 500, "parallelism": 1})
    lab.sql(TABLES)
    # Whatever the other writer's pace, every copy and every check has changes to catch up with.
    chunks.before[2] = lambda: write(lab, next(turns))

    def keep_writing():
        while not done.wait(0.05):
            lab.sql(f"UPDATE pairs SET n = random() WHERE at = to_timestamp({200 - next(turns)})")

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_writing)
        try:
            for _ in range(3):
                lab.sync()
                write(lab, next(turns))
            verdicts = verify(lab.replicator, idle_engine)
        finally:
            done.set()
        writer.result()
    assert [(verdict.equal, verdict.doubt) for verdict in verdicts] == [(True, None)] * 2
    lab.sync()
    lab.assert_equal()
    assert [(table.copies, table.version > 1) for table in lab.status().tables] == [(1, True)] * 2
    assert not idle_engine.started
    assert not (tmp_path / "spark.log").exists()


def test_verify_finds_a_wrong_cell_of_which_the_log_says_nothing(lab):
    lab.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    lab.sync()
    [file] = Path(lab.table("t").location).glob("*.parquet")
    rows = pq.read_table(file)
    size = file.stat().st_size
    wrong = rows.set_column(1, "n", pa.array([1, 3], pa.int32()))
    pq.write_table(wrong, file, store_schema=False)
    commit = file.parent / f"_delta_log/{0:020}.json"
    commit.write_text(commit.read_text().replace(f":{size},", f":{file.stat().st_size},"))

    [verdict] = verify(lab.replicator, lab.engine)
    assert verdict.doubt is None
    assert verdict.samples == [{"kind": "different", "key": {"id": "2"}, "columns": ["n"]}]
