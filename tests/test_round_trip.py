"""Random values of every type, through the copy and through the log. PostgreSQL is the judge."""

import random

import psycopg
import pytest
from psycopg import sql

from tests.support.random_values import COLUMNS, SETUP, random_row

DEFINITIONS = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
SLOW_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3)]


def insert(url, table, rng, ids):
    """Return the rows, each as its id and then its values."""
    rows = [[number, *random_row(rng).values()] for number in ids]
    statement = f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(rows[0]))})"
    with psycopg.connect(url) as connection:
        psycopg.ClientCursor(connection).executemany(statement, rows)
    return rows


@pytest.mark.parametrize("seed", [1, *SLOW_SEEDS])
def test_every_type_survives_copy_and_log(lab, seed):
    rng = random.Random(seed)
    lab.sql(f"{SETUP}; CREATE TABLE every (id int PRIMARY KEY, {DEFINITIONS})")
    insert(lab.url, "every", rng, range(150))
    lab.sync()
    lab.assert_equal()

    insert(lab.url, "every", rng, range(150, 300))
    lab.sql("DELETE FROM every WHERE id % 10 = 0")
    lab.sql("ALTER TABLE every REPLICA IDENTITY FULL; UPDATE every SET id = -id WHERE id % 3 = 0")
    lab.sync()
    lab.assert_equal()
    assert lab.table("every").copies == 1
    assert lab.table("every").rescued_values > 0


@pytest.mark.slow
def test_copy_and_log_agree_on_every_type_in_a_table_without_a_key(lab):
    """A delete finds its row only if the log's image of it equals the copy's, cell for cell."""
    lab.sql(f"{SETUP}; CREATE TABLE every (id int, {DEFINITIONS})")
    lab.sql("ALTER TABLE every REPLICA IDENTITY FULL")
    insert(lab.url, "every", random.Random(4), range(100))
    lab.sync()
    lab.sql("DELETE FROM every WHERE id % 2 = 0; UPDATE every SET id = -id WHERE id % 3 = 0")
    lab.sync()

    lab.assert_equal()
    assert lab.table("every").copies == 1


@pytest.mark.slow
def test_old_rows_take_a_constant_default_of_every_type(lab):
    lab.sql(f"{SETUP}; CREATE TABLE every (id int PRIMARY KEY); INSERT INTO every VALUES (1)")
    lab.sync()
    lab.sql("INSERT INTO every VALUES (2)")
    # A regrole cannot be a default, and a column of a user's type may rightly cause a copy.
    additions = (
        f"ADD {name} {COLUMNS[name]} DEFAULT {sql.Literal(text).as_string()}"
        for name, text in random_row(random.Random(5)).items()
        if not COLUMNS[name].startswith(("public.", "regrole"))
    )
    lab.sql(f"ALTER TABLE every {', '.join(additions)}")
    lab.sync()

    lab.assert_equal()
    assert lab.table("every").copies == 1
