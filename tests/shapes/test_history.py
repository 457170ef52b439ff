"""Random commits, cut into random batches. The source's state after each is the judge."""

import random
from collections import Counter

import psycopg
import pytest

from tests.support.judge import read_replica

COLUMNS = ("id", "n", "note")
# Too large for a page, and so left out of an update that does not change it.
LARGE = "(SELECT string_agg(md5(i || '{}'), '') FROM generate_series(1, 90) i)"
WHERE = "n IS NULL OR n % 3 != 0"
TABLES = {
    "keyed": {"mode": "history"},
    "bag": {"mode": "history"},
    "keyed_soft": {"mode": "soft_delete"},
    "bag_soft": {"mode": "soft_delete", "where": WHERE},
    "keyed_some": {"mode": "history", "where": WHERE},
    "keyed_mirror": {"where": WHERE},
    "bag_mirror": {"where": WHERE},
}


def statement(dice, is_keyed):
    one, other, n = dice.randrange(8), dice.randrange(8), dice.choice([0, 1, 2, 3, "NULL"])
    note = dice.choice(["'a'", "NULL", LARGE.format(dice.randrange(3))] if is_keyed else ["'a'"])
    free = f"NOT EXISTS (SELECT FROM {{0}} WHERE id = {other})" if is_keyed else "true"
    some = f"ctid = (SELECT min(ctid) FROM {{0}} WHERE id = {one})"
    choices = {
        f"INSERT INTO {{0}} SELECT {other}, {n}::int, {note} WHERE {free}": 12,
        f"UPDATE {{0}} SET n = {n} WHERE id <= {one}": 3,
        f"UPDATE {{0}} SET n = {n} WHERE {some}": 5,
        f"UPDATE {{0}} SET note = {note} WHERE id = {one}": 2,
        f"UPDATE {{0}} SET id = {other} WHERE {some} AND {free}": 6,
        f"DELETE FROM {{0}} WHERE {some}": 4,
        "TRUNCATE {0}": 0.5,
    }
    return dice.choices(list(choices), list(choices.values()))[0]


class Story:
    def __init__(self, lab, names):
        self.lab, self.names, self.states = lab, names, []
        for name in names:
            key = "PRIMARY KEY" if name.startswith("keyed") else ""
            lab.sql(f"CREATE TABLE {name} (id int {key}, n int, note text)")
            lab.sql(f"ALTER TABLE {name} ALTER note SET STORAGE EXTERNAL")
            # A row that comes to match needs its left-out values, which only this logs.
            if not key or "where" in TABLES[name]:
                lab.sql(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
            lab.sql(f"INSERT INTO {name} SELECT i, i, 'a' FROM generate_series(0, 3) i")
        lab.configure(tables={"options": {f"public.{name}": TABLES[name] for name in names}})
        lab.sync()

    def commit(self, dice, count):
        with psycopg.connect(self.lab.url, autocommit=True) as connection:
            for _ in range(count):
                self._note(connection)
                with connection.transaction():
                    for name in dice.choices(self.names, k=dice.randint(1, 3 * len(self.names))):
                        connection.execute(statement(dice, name.startswith("keyed")).format(name))
            self._note(connection)

    def _note(self, connection):
        def rows(name):
            query = f"SELECT id, n, note FROM {name} WHERE {TABLES[name].get('where', 'true')}"
            return Counter(connection.execute(query).fetchall())

        [now] = connection.execute("SELECT clock_timestamp()").fetchone()
        self.states.append((now, {name: rows(name) for name in self.names}))

    def check(self):
        for name in self.names:
            rows = read_replica(self.lab.table(name).location).to_pylist()
            states = [(time, state[name]) for time, state in self.states]
            mode = TABLES[name].get("mode", "mirror")
            CHECKS[mode](rows, states, name)


def values(rows):
    return Counter(tuple(row[column] for column in COLUMNS) for row in rows)


def ended(states):
    """Each row that a commit took away, with the times just before and after that commit."""
    for (before, old), (after, new) in zip(states, states[1:], strict=False):  # noqa: RUF007
        yield from ((row, before, after) for row in (old - new).elements())


def check_history(rows, states, name):
    for time, state in states:
        begun = (row for row in rows if row["_valid_from"] <= time)
        assert values(r for r in begun if not r["_valid_to"] or r["_valid_to"] > time) == state, (
            name
        )
    # So there is no version that no commit left, such as one from within a transaction.
    assert values(row for row in rows if row["_valid_to"]) == Counter(e[0] for e in ended(states))


def check_soft_delete(rows, states, name):
    last = states[-1][1]
    assert values(row for row in rows if not row["_deleted_at"]) == last, name
    gone = list(ended(states))
    if name.startswith("keyed"):
        kept = {row[0] for row in last}
        gone = list({end[0][0]: end for end in gone if end[0][0] not in kept}.values())
    deleted = [row for row in rows if row["_deleted_at"]]
    assert values(deleted) == Counter(end[0] for end in gone), name
    for row, before, after in gone:
        assert row in values(each for each in deleted if before < each["_deleted_at"] < after), name


def check_mirror(rows, states, name):
    assert values(rows) == states[-1][1], name


CHECKS = {"history": check_history, "soft_delete": check_soft_delete, "mirror": check_mirror}


@pytest.mark.parametrize(
    ("seed", "names", "batches"),
    [
        (1, ["keyed", "bag"], 2),
        *(pytest.param(seed, list(TABLES), 3, marks=pytest.mark.slow) for seed in (2, 3)),
    ],
)
def test_replica_gives_the_source_as_of_every_commit(lab, seed, names, batches):
    dice, story = random.Random(seed), Story(lab, names)
    for _ in range(batches):
        story.commit(dice, dice.choice([3, 40, 120]))
        lab.sync()
        story.check()
    assert {table.copies for table in lab.status().tables} == {1}


@pytest.mark.slow
def test_copy_keeps_the_past_and_every_version_that_waited(lab, cdc):
    dice, story = random.Random(4), Story(lab, list(TABLES)[:4])
    story.commit(dice, 30)
    lab.store.request_copies(table.id for table in lab.status().tables)
    lab.sync()
    story.check()
    assert {table.copies for table in lab.status().tables} == {2}
    assert cdc("verify", config=lab.config).exit_code == 0
