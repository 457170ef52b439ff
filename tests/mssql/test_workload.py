"""Random transactions from two sessions, judged by the database. `CDC_FUZZ_SEED` varies them."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mssql.workload import ALTERED, TABLES, Workload

SEED = int(os.environ.get("CDC_FUZZ_SEED", "0"))


def write(workloads, transactions):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda workload: workload.run(transactions), workloads))


def copies(lab):
    return {table.table: table.copies for table in lab.status().tables}


@pytest.mark.slow
def test_inserts_updates_and_deletes_of_every_type(lab):
    workloads = [Workload(lab.database, f"{SEED} {n}", ["typed"]) for n in range(2)]
    workloads[0].create()
    for _ in range(3):
        write(workloads, 15)
        lab.sync()
        lab.assert_equal()

    assert copies(lab) == {"typed": 1}
    assert min(lab.table("typed").metrics[f"dml.{kind}"] for kind in ("insert", "update", "delete"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEED, SEED + 3))
def test_writes_ddl_and_cleanup_beside_a_job_that_lags(lab, server, seed):
    """A copy would mend a lost change, so only the table that gets DDL and gaps may have two."""
    chance = random.Random(seed)
    lab.configure(copy={"chunk_rows": 7}, batch={"max_changes": 40, "interval": "0.1s"})
    workloads = [Workload(lab.database, f"{seed} {n}", list(TABLES)) for n in range(2)]
    workloads[0].create()
    write(workloads, 20)
    for _ in range(5):
        server.scan_seconds = chance.choice([0.01, 0.3])
        server.transactions_per_scan = chance.choice([5, 500])
        with lab.following():
            for _ in range(3):
                write(workloads, 10)
                workloads[0].disturb()
        write(workloads, 10)
        lab.sync()
        lab.assert_equal()

    assert {name for name, count in copies(lab).items() if count > 1} == {ALTERED}
