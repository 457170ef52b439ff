"""The chaos harness: the product survives it, and a wrong product or replica does not."""

import json
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from shutil import rmtree

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from cdc_assets.state import tables
from cdc_assets.state.database import Database as StateDatabase
from chaos import bank, processes
from chaos.copies import Copies
from chaos.database import Database
from chaos.judge import Judge, branch_digest
from chaos.plan import POINTS, TARGET_FAULTS, rounds
from chaos.postgres_reader import PostgresReader
from chaos.replay import Replay
from chaos.state import State
from chaos.teller import Teller
from chaos.workload import Alteration
from tests.support.judge import read_replica
from tests.support.sources import database_at

ROOT = Path(__file__).parent.parent


def chaos(*arguments):
    command = [sys.executable, "-m", "chaos", "--json", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as run:
        try:
            [trial] = json.loads(run.communicate()[0])["trials"]
        finally:
            run.terminate()
    assert run.returncode == (trial["outcome"] != "passed")
    return trial


def assert_survived(trial, faults):
    assert (trial["outcome"], trial["findings"]) == ("passed", []), trial
    assert trial["survived"] == faults
    assert trial["cuts_checked"] > trial["cuts_lacking_a_table"]


@pytest.mark.slow
def test_a_short_run():
    trial = chaos("--seed", 1, "--source", "postgres", "--faults", 4)
    assert_survived(trial, 4)


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("source", ["postgres", "mysql", "mariadb"])
def test_a_run_with_every_kind_of_fault_and_every_crash_point(source):
    trial = chaos("--seed", 2, "--source", source, "--faults", 100)
    assert_survived(trial, 100)
    assert {f"python@{point}" for point in POINTS} | {"freeze@before_write"} <= set(trial["hits"])


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("target", ["postgres", "kafka"])
def test_a_run_on_a_target_with_a_server(target):
    trial = chaos("--seed", 3, "--source", "postgres", "--target", target, "--faults", 30)
    assert_survived(trial, 30)
    assert set(map(str, TARGET_FAULTS)) <= set(trial["hits"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "source", "fault", "words"),
    [
        ("early-ack", "postgres", "python@after_read", "Nothing explains a copy of accounts"),
        ("early-offset", "mysql", "python@after_read", "no commit left branch"),
        ("torn-cut", "postgres", "jvm@after_merge", "at different commits"),
    ],
)
def test_a_planted_bug_is_caught(plant, source, fault, words):
    trial = chaos("--seed", 1, "--source", source, "--plant", plant, "--only", fault)
    assert words in " ".join(trial["findings"]), trial
    rmtree(trial["folder"])


@pytest.mark.parametrize("seed", range(5))
def test_twelve_rounds_hold_every_kind_and_every_crash_point(seed):
    faults = [fault for round_ in islice(rounds(random.Random(seed)), 12) for fault in round_]
    kinds = {"python", "jvm", "database", "connection", "freeze", "rival"}
    assert {fault.kind for fault in faults} == kinds
    for victim in ("python", "database"):
        assert {fault.point for fault in faults if fault.kind == victim} == {None, *POINTS}


def test_the_judge_imports_nothing_of_the_product():
    modules = "chaos.judge, chaos.copies, chaos.postgres_reader, chaos.kafka_reader"
    code = f"import sys, {modules}; sys.exit('cdc_assets' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_only_live_processes_are_found():
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as child:
        try:
            assert [p.name for p in processes.running() if p.session == child.pid] == ["sleep"]
        finally:
            processes.kill([child.pid])
        assert child.pid not in [process.pid for process in processes.running()]


class Forger:
    """Writes replicas and state by hand. Version N of each table is right after N transactions."""

    def __init__(self, database, folder):
        self.database, self.folder, self.cuts = database, folder, 0
        self.store = StateDatabase(folder)
        for name in bank.COLUMNS:
            table = {"table_id": name, "schema_name": "public", "name": name}
            self.insert(tables.source_tables, **table, standing="selected")
            self.insert(tables.replicas, table_id=name, location=str(folder / name), copies=1)
        teller = Teller(database, 1, random.Random(1))
        with database.session() as sql:
            for number in range(3):
                while teller.committed < number:
                    teller.transact(sql)
                for name in bank.COLUMNS:
                    columns, rows = sql.columns(name), sql(f"SELECT * FROM {name}")
                    self.write(name, [dict(zip(columns, row, strict=True)) for row in rows])
        self.state = State(folder / "state.db")
        self.judge = Judge(database, self.state)

    def insert(self, table, **values):
        scope = {name: "bank" for name in ("replicator", "target") if name in table.c}
        with self.store.write() as connection:
            connection.execute(table.insert().values(scope | values))

    def write(self, name, rows):
        write_deltalake(self.folder / name, pa.Table.from_pylist(rows), mode="overwrite")

    def doctor(self, name, change):
        rows = read_replica(self.folder / name).to_pylist()
        self.write(name, change(rows))

    def cut(self, **versions):
        self.cuts += 1
        self.insert(tables.cuts, number=self.cuts, source_offset="", source_time=0)
        for name, version in versions.items():
            self.insert(tables.cut_entries, table_id=name, cut=self.cuts, version=version)
        return " ".join(self.judge.check_cuts())


@pytest.fixture
def forger(postgres, tmp_path):
    database = Database("postgres", postgres.port)
    bank.open_bank(database, random.Random(1))
    try:
        yield Forger(database, tmp_path)
    finally:
        database_at(postgres.url()).drop(database.name)


def test_the_judge_tells_right_cuts_from_torn_and_backward_ones(forger):
    assert not forger.cut(accounts=1, vaults=1, entries=1)
    assert not forger.cut(accounts=2, vaults=2, entries=None)
    assert "at different commits" in forger.cut(entries=1)
    assert "went back" in forger.cut(accounts=0, vaults=0, entries=0)
    assert not forger.cut(accounts=2, vaults=2, entries=2)
    assert (forger.judge.checked, forger.judge.lacking) == (5, 1)
    assert not forger.judge.compare()

    with forger.database.session() as sql:
        sql("ALTER TABLE vaults ADD a int")
    assert "vaults ends with columns" in forger.judge.compare()[0]


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("entries", lambda rows: [*rows, rows[0]]),
        ("accounts", lambda rows: rows[1:]),
        ("vaults", lambda rows: [rows[0] | {"deed": None}, *rows[1:]]),
    ],
    ids=["doubled", "lost", "emptied"],
)
def test_the_judge_fails_a_doctored_replica(forger, table, change):
    forger.doctor(table, change)
    assert f"as it is in {table}" in forger.cut(**dict.fromkeys(bank.COLUMNS, 2) | {table: 3})
    assert [finding.split()[0] for finding in forger.judge.compare()] == [table]


def test_the_reader_of_a_database_sees_a_torn_cut_unless_it_is_declared(forger):
    """The source stands in for a target that is right."""
    database = forger.database
    reader = PostgresReader(database, forger.state, database)
    with database.session() as sql:
        sql("CREATE SCHEMA _cdc_assets")
        sql("CREATE TABLE _cdc_assets.offsets AS SELECT 1 AS sequence_num, '{}'::text[] AS lacks")
        assert (reader.check_cuts(), reader.checked, reader.compare()) == ([], 1, [])

        sql("DELETE FROM entries")
        for row in read_replica(forger.folder / "entries", 1).to_pylist():
            bank.insert(sql, "entries", *row.values())
        assert "at different commits" in " ".join(reader.check_cuts())

        sql("UPDATE _cdc_assets.offsets SET lacks = '{public.entries}'")
        assert (reader.check_cuts(), reader.lacking) == ([], 1)


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ("r0 u1 u2 u3", ""),
        ("r0 u1 r1 u2", ""),
        ("r0 u2 u3", "takes branch 1 from {0} to {2}"),
        ("r0 u1 r2 u3", "takes branch 1 from {1} to {2}"),
        ("r0 u1 u2 u1 u2", "takes branch 1 from {2} to {1}"),
        ("r0 u1 u1 u2", "change 2 of a transaction"),
        ("r0 c1", "already"),
    ],
)
def test_the_consumer_notices_a_change_that_is_lost_or_comes_again(sent, words):
    """Each word is an operation on one account, and the commit that it is from."""
    ledger = defaultdict(set, {(2, "accounts", bank.digest([])): {0}})
    rows = [{"id": 1, "branch": 1, "balance": commit} for commit in range(4)]
    for commit, row in enumerate(rows):
        ledger[1, "accounts", branch_digest("accounts", [row], 1)].add(commit)
    changes = [
        {
            "op": op,
            "before": None,
            "after": rows[int(commit)],
            "transaction": None if op == "r" else {"id": commit, "data_collection_order": 1},
        }
        for op, commit in sent.split()
    ]
    findings = Replay("accounts").play(changes, ledger)
    assert [words in finding for finding in findings] == [True] * bool(words), findings


def test_a_copy_needs_a_request_or_recent_ddl_on_its_table(forger):
    now = time.time()
    alterations = [Alteration("vaults", now - 2, now - 1), Alteration("entries", 0, 1)]
    copies = Copies(forger.state, alterations)
    batch = {"source_offset": "", "source_time": now, "staged_at": now, "changes": 1}
    forger.insert(tables.batches, last_sequence=5, **batch)
    for name in bank.COLUMNS:
        step = {"number": 1, "kind": "copy", "after": 5, "began_at": now, "version": 0}
        forger.insert(tables.steps, table_id=name, **step)
        forger.insert(tables.table_events, table_id=name, sequence=1, kind="doubt", time=now)

    def suspects():
        return Counter(finding.split()[5].rstrip(":") for finding in copies.unexplained())

    assert not suspects()
    with forger.store.write() as connection:
        connection.execute(tables.replicas.update().values(copies=2))
    copies.excused["entries"] += 1
    assert suspects() == {"accounts": 1, "vaults": 1}

    for name in bank.COLUMNS:
        forger.insert(tables.table_events, table_id=name, sequence=6, kind="doubt", time=now)
    assert suspects() == {"accounts": 1, "entries": 1}


def test_a_copy_that_was_asked_for_may_be_cut_short_but_lands_once(forger):
    copies = Copies(forger.state, [])
    copies.excused.update(list(bank.COLUMNS))
    copies.struck |= {("accounts", 2), ("entries", 2)}
    for name, kind in (("accounts", "copy"), ("entries", "merge"), ("vaults", "copy")):
        forger.insert(tables.steps, table_id=name, number=2, kind=kind, after=5, began_at=0)
    doubt = "A copy or a rewind of it was cut short."
    with forger.store.write() as connection:
        connection.execute(tables.replicas.update().values(doubt=doubt))
    copies.watch()
    assert [finding.split()[5] for finding in copies.unexplained()] == ["entries:", "vaults:"]

    with forger.store.write() as connection:
        connection.execute(tables.replicas.update().values(copies=3))
    assert "Nothing explains a copy of accounts: It has had 3 copies." in copies.unexplained()
