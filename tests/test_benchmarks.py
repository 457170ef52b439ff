"""What the benchmarks' figures rest on: the clock, the checker and the report."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from benchmarks import checker
from benchmarks.delta_log import Commit, DeltaLog
from benchmarks.memory import PeakMemory
from benchmarks.plot import plot
from benchmarks.report import table
from benchmarks.results import Results, Round
from benchmarks.sources import COLUMNS, Postgres
from benchmarks.workload import Workload
from cdc_assets.machine.postgres import ThrowawayPostgres


def add(path, rows, last_id, deleted=0):
    statistics = json.dumps({"numRecords": rows, "maxValues": {"id": last_id}})
    vector = {"cardinality": deleted} if deleted else None
    return {"add": {"path": path, "stats": statistics, "deletionVector": vector}}


def remove(path):
    return {"remove": {"path": path}}


def commit(location, version, *actions):
    file = location / "_delta_log" / f"{version:020}.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join(map(json.dumps, actions)))
    os.utime(file, (0, 100 + version))


def test_the_log_tells_the_first_commit_that_holds_an_id_and_all_the_rows(tmp_path):
    log = DeltaLog(tmp_path)
    assert log.holding(1) is None
    commit(tmp_path, 0, {"metaData": {}})
    commit(tmp_path, 1, add("a", 50, 100))
    commit(tmp_path, 2, add("b", 50, 50))
    commit(tmp_path, 3, add("a", 50, 100, deleted=10), remove("a"), add("c", 30, 130))
    commit(tmp_path, 4, remove("a"), remove("b"), add("d", 90, 100))
    assert log.holding(100) == Commit(1, 101, 50, 100)
    assert log.holding(100, rows=100) == Commit(2, 102, 100, 100)
    assert log.holding(101) == log.holding(130) == Commit(3, 103, 120, 130)
    assert log.commits[-1] == Commit(4, 104, 120, 130)
    assert log.holding(131) is None


def test_a_writer_that_has_ended_fails_the_wait_unless_it_committed_first(tmp_path):
    def ended():
        commit(tmp_path, 0, add("a", 5, 5))
        raise RuntimeError("ended")

    assert DeltaLog(tmp_path).wait(ended, 5).version == 0
    with pytest.raises(RuntimeError, match="ended"):
        DeltaLog(tmp_path).wait(ended, 6)


@pytest.fixture(scope="module")
def source():
    with ThrowawayPostgres() as server, closing(Postgres(server, "postgres")) as database:
        yield database


def changed_rows(source, name, seed):
    source.fill(name, 200)
    workload = Workload(source, name, 200, seed)
    workload.commit(1_000)
    rows = pa.Table.from_batches(source.read(name)).sort_by("id").to_pylist()
    assert (len(rows), rows[-1]["id"]) == (workload.rows, workload.last_id) == (400, 500)
    return rows


def test_the_seed_decides_the_workload(source):
    first = changed_rows(source, "first", seed=1)
    assert first == changed_rows(source, "again", seed=1) != changed_rows(source, "other", seed=2)


def test_the_checker_takes_any_order_and_catches_any_wrong_row(source, tmp_path):
    rows = changed_rows(source, "orders", seed=1)
    expected = checker.digest(source.read("orders"))
    first, *rest = rows
    wrong = [rest, [*rows, first], [rest[0], *rest], [first | {"note": None}, *rest]]
    for name in COLUMNS.names:
        place, other = next((n, row) for n, row in enumerate(rows) if row[name] != first[name])
        swapped = [first | {name: other[name]}, *rest]
        swapped[place] = other | {name: first[name]}
        wrong.append(swapped)
    for replica in (rows[::-1], *wrong):
        write_deltalake(tmp_path, pa.Table.from_pylist(replica, COLUMNS), mode="overwrite")

    checker.check(tmp_path, 0, expected)
    for version in range(1, len(wrong) + 1):
        with pytest.raises(checker.WrongReplica):
            checker.check(tmp_path, version, expected)


def test_memory_includes_descendants_and_counts_shared_pages_once():
    script = "import os; held = b'x' * 200 * 2**20; os.fork(); os.write(1, b'.'); os.read(0, 1)"
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        assert shell.stdout.read(2) == b".."
        assert len(psutil.Process(shell.pid).children(recursive=True)) == 2
        with PeakMemory(lambda: [shell.pid]) as memory:
            while not memory.megabytes:
                time.sleep(0.05)
    assert 200 < memory.megabytes < 300


def record(results, measure, scale=1, **seconds):
    figures = {f"{route}.seconds": value for route, value in seconds.items()}
    results.add(measure, Round(figures, scale, 1, "2 cores", "2026-01-01T00:00:00+00:00"))


def line(folder: Path, title):
    [found] = [text for text in table(Results(folder).rows()).splitlines() if title in text]
    return found.strip("| ").split(" | ")


def test_ratios_are_taken_within_each_round_and_judged_by_their_median(tmp_path):
    results = Results(tmp_path)
    for ours, debezium in ((10, 20), (20, 100), (40, 160)):
        record(results, "copy", ours=ours, debezium=debezium, jdbc=10)
    fast = ["100.00 s ÷ 20.00 s", "4.00", "2.00 to 5.00", "3", "≥ 3", "yes"]
    assert line(tmp_path, "First copy: Debezium")[1:] == fast
    assert line(tmp_path, "JDBC")[2:] == ["2.00", "1.00 to 4.00", "3", "≤ 1.3", "**no**"]
    assert line(tmp_path, "Lag, p50")[2] == "not measured"
    plot(results.rows(), tmp_path / "plot.svg")
    assert "Spark JDBC" in (tmp_path / "plot.svg").read_text()


def test_a_later_run_replaces_only_its_own_measures_unless_it_appends(tmp_path):
    record(Results(tmp_path), "copy", ours=1, debezium=9)
    record(Results(tmp_path), "backlog", ours=1, debezium=9)
    record(Results(tmp_path), "backlog", scale=0.5, ours=1, debezium=2)
    record(Results(tmp_path, append=True), "copy", ours=1, debezium=5)
    assert line(tmp_path, "First copy: Debezium")[2:5] == ["7.00", "5.00 to 9.00", "2"]
    title, _, result, *_ = line(tmp_path, "from PostgreSQL")
    assert (title.endswith("(scale 0.5)"), result) == (True, "2.00")
