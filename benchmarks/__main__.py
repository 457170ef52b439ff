"""Times three readers of the same million changes, each on a slot of its own.

pg_recvlogical  writes pgoutput's bytes to a file, undecoded: the pace of the server.
capture         decodes them into staged Parquet and commits the state, in this process.
cold sync       is a new `cdc-assets sync` process, from its start to its exit, JVM and all.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psycopg
import yaml
from deltalake import DeltaTable, QueryBuilder

from benchmarks import workload
from cdc_assets.machine.postgres import ThrowawayPostgres
from cdc_assets.replicator.project import Project, Replicator
from cdc_assets.replicator.run import Run, Until
from cdc_assets.replicator.status import status

GOALS = {"capture": 1.5, "cold sync": 6.0}
CHECKSUM = """
SELECT count(*) AS n, sum(id) AS ids, sum(price) AS prices, sum(length(status)) AS letters
FROM orders
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--transaction-size", type=int, default=100, help="a multiple of 10")
    parser.add_argument("--postgres", type=int, default=17, help="the major version")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, PostgreSQL {options.postgres}")
    rounds = []
    for number in range(1, options.rounds + 1):
        with (
            ThrowawayPostgres(settings={"max_wal_size": "4GB"}, version=options.postgres) as server,
            tempfile.TemporaryDirectory() as folder,
        ):
            rounds.append(measure(server, Path(folder), options.transaction_size))
        print(f"round {number}:", ", ".join(f"{k} {v:.2f} s" for k, v in rounds[-1].items()))
    for name, goal in GOALS.items():
        ratios = sorted(seconds[name] / seconds["pg_recvlogical"] for seconds in rounds)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"{name}: {statistics.median(ratios):.2f} x pg_recvlogical ({spread}; goal {goal})")


def measure(server: ThrowawayPostgres, folder: Path, transaction_size: int) -> dict[str, float]:
    url, config = server.url(), folder / "cdc.yaml"
    replicators = {n: {"source": {"url": url}, "target": {"url": n}} for n in ("full", "staged")}
    config.write_text(yaml.safe_dump({"replicators": replicators}))
    project = Project.load(config)
    full, staged = project.replicators(["full", "staged"])
    staged.store.set_paused(True)

    def sync() -> None:
        command = [Path(sys.executable).with_name("cdc-assets"), "sync", "full", "--config", config]
        subprocess.run(command, check=True, capture_output=True)

    workload.fill(url)
    seconds = {"first copy": timed(sync)}
    capture(staged)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE PUBLICATION plain FOR TABLE orders")
        connection.execute("SELECT pg_create_logical_replication_slot('plain', 'pgoutput')")
    end = workload.change(url, transaction_size)
    os.sync()

    receive = [server.bin / "pg_recvlogical", "--dbname", url, "--slot=plain", "--start"]
    receive += ["--option=proto_version=1", "--option=publication_names=plain", "--no-loop"]
    receive += ["--endpos", end, "--file", folder / "received"]
    seconds["pg_recvlogical"] = timed(lambda: subprocess.run(receive, check=True))
    seconds["capture"] = timed(lambda: capture(staged))
    seconds["cold sync"] = timed(sync)
    check(url, full, staged)
    return seconds


def capture(replicator: Replicator) -> None:
    with replicator.project.engine() as engine:
        run = Run(replicator, engine, Until(caught_up=True)).start()
        run.wait()
    if run.error:
        sys.exit(str(run.error))


def check(url: str, full: Replicator, staged: Replicator) -> None:
    """A time counts only if the work was done."""
    for replicator in (staged, full):
        [table] = status(replicator).tables
        assert sum(table.metrics.values()) == workload.CHANGES, table
    assert table.copies == 1, table
    replica = QueryBuilder().register("orders", DeltaTable(table.location))
    sums = tuple(column[0].as_py() for column in replica.execute(CHECKSUM).read_all().columns)
    with psycopg.connect(url) as connection:
        assert sums == connection.execute(CHECKSUM).fetchone()


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


main()
