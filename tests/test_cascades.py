"""The replay of foreign keys' actions, held to SQLite, which carries them out itself."""

import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace
from random import Random

import pytest

from cdc_assets.changes.cascades import terms
from cdc_assets.changes.cascades.derive import derive
from cdc_assets.changes.cascades.matching import Matcher
from cdc_assets.changes.cascades.terms import Cascade, Change, Found, Participant, pick
from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import ForeignKey
from cdc_assets.replicator.relays import passes_on
from tests.support.families import TABLES, definition, random_change, statement

CHILDREN = [name for name in TABLES if name != "root"]
NAMES = [*TABLES, "root", "tree"]
seed_counts = pytest.mark.parametrize("seeds", [30, pytest.param(1000, marks=pytest.mark.slow)])


class History:
    """What a source would stage of some random changes, and the tables after each of them."""

    def __init__(self, seed, length, **odds):
        self.random = Random(seed)
        self.minimal = seed % 2
        self.logged, self.cascades = defaultdict(list), defaultdict(list)
        self.sequence = 0
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as self.database:
            self.database.execute("PRAGMA foreign_keys = ON")
            for name in TABLES:
                self.database.execute(definition(name))
            for _ in range(200):
                self.change(**odds | {"deletes": 0})
            self.logged.clear()
            self.cascades.clear()
            self.states = [{name: self.rows(name) for name in TABLES}]
            for _ in range(length):
                if self.change(**odds):
                    self.states.append({name: self.rows(name) for name in TABLES})

    def rows(self, name):
        return self.database.execute(f"SELECT * FROM {name}").fetchall()

    def change(self, **odds):
        name, before, after = random_change(self.random, self.rows, NAMES, **odds)
        try:
            done = self.database.execute(*statement(name, before, after, same="IS", mark="?"))
        except sqlite3.IntegrityError:
            return False
        table = TABLES[name]
        old = before and {n: before[n] for n in table.key or range(len(before))}
        new = after and dict(enumerate(after))
        if self.minimal and table.key and before and after:
            new = {n: value for n, value in new.items() if n in table.key or value != before[n]}
        for _ in range(done.rowcount):
            self.sequence += 2
            self.logged[name].append(Change(self.sequence, old, new))
            if before and (after is None or pick(before, table.key) != pick(after, table.key)):
                self.cascade(name, before, after)
        return True

    def cascade(self, parent, before, after):
        for name, table in TABLES.items():
            for key in table.foreign_keys:
                if key.parent == parent:
                    old, new = (row and pick(row, key.parent_columns) for row in (before, after))
                    self.cascades[name].append(Cascade(self.sequence - 1, key, old, new))
                elif parent in ancestors(key.parent):
                    self.cascades[name].append(Cascade(self.sequence - 1, None))

    def derive(self, name, base, reading):
        names = [name, *sorted(ancestors(name) - {name, "root"})]
        tables = [self.participant(name) for name in names]
        split_by = tables[0].key if reading == "in pieces" else ()
        tables[0] = replace(tables[0], reading=reading, split_by=split_by)
        bases = self.states[0] | {name: base}
        finders = {t.id: finder(t, as_rows(bases[t.id]), self.logged[t.id]) for t in tables}
        return derive(tables, finders, Matcher(None))

    def participant(self, name):
        table = TABLES[name]
        keys = table.foreign_keys
        relayed = tuple(key for key in keys if passes_on(TABLES[key.parent].foreign_keys, key))
        columns = tuple(range(len(table.names)))
        return Participant(name, columns, table.key, self.cascades[name], relayed)


def ancestors(name):
    found, pending = set(), [name]
    while pending:
        parents = {key.parent for key in TABLES[pending.pop()].foreign_keys} - found
        found |= parents
        pending += parents
    return found


def as_rows(tuples):
    return [dict(enumerate(row)) for row in tuples]


def finder(table, base, logged):
    """Gives no more than is wanted."""

    def holds(row, wants):
        return row is not None and any(
            tuple(row.get(n) for n in by.columns) in values for by, values in wants.values.items()
        )

    def concerns(change, wants):
        _, before, after = change
        if not table.key:
            return holds(before, wants) or holds(after, wants)
        keys = {pick(row, table.key) for row in (before, after) if row}
        if wants.all_events or keys & wants.keys or holds(after, wants):
            return True
        frees = (set(by.columns) - set(table.key) for by in wants.values if after)
        return any(free - after.keys() and (free & after.keys() or len(keys) > 1) for free in frees)

    return lambda wants: Found(
        [row for row in base if holds(row, wants)], [c for c in logged if concerns(c, wants)]
    )


def applied(name, base, logged, derived, *, untimed=False):
    """What the diff, or the fold of a copy, makes of the events. None if it would be in doubt."""
    table = TABLES[name]
    columns = range(len(table.names))
    if not table.key:
        rows = Counter(base)
        for _, before, after in logged + derived:
            rows.subtract([pick(before, columns)] if before else [])
            rows.update([pick(after, columns)] if after else [])
        return rows

    def key(row):
        return row and pick(row, table.key)

    changes = logged + [
        Change(n, old, new and {c: v for c, v in new.items() if c in table.key or v != old[c]})
        for n, old, new in derived
    ]
    held = {key(row): row for row in as_rows(base)}
    moves = [(key(old), key(new)) for _, old, new in changes if key(old) != key(new)]
    trusted = held
    if untimed:
        present = held.keys() | {new for _, new in moves}
        turnover = {end for move in moves for end in move}
        trusted = {at: row for at, row in held.items() if at not in turnover}
        changes = [
            (n, old, new)
            for n, old, new in changes
            if key(old) != key(new) or len(new) == len(columns) or key(new) in present
        ]
    trails = dict(trusted)
    for _, old, new in sorted(changes, key=lambda change: change[0]):
        held.pop(key(old), None)
        if new:
            held[key(new)] = trails[key(new)] = trails.get(key(old), {}) | new
    if any(len(row) < len(columns) for row in held.values()):
        return None
    return Counter(pick(row, columns) for row in held.values())


def read_sometime(history, name, pieces):
    key = TABLES[name].key
    states = [history.random.choice(history.states)[name] for _ in range(pieces)]
    return [row for n in range(pieces) for row in states[n] if row[key[0]] % pieces == n]


def copy_outcomes(history, name, pieces):
    base = read_sometime(history, name, pieces)
    try:
        derived = history.derive(name, base, "at once" if pieces == 1 else "in pieces")
    except InDoubtError:
        return "doubted"
    rows = applied(name, base, history.logged[name], derived, untimed=True)
    if rows is None:
        return "doubted"
    return "right" if rows == Counter(history.states[-1][name]) else "wrong"


@seed_counts
def test_derived_events_complete_the_log(seeds):
    reached = Counter()
    for seed in range(seeds):
        history = History(seed, 150)
        for name in CHILDREN:
            base = history.states[0][name]
            derived = history.derive(name, base, "exact")
            rows = applied(name, base, history.logged[name], derived)
            assert rows == Counter(history.states[-1][name]), (seed, name)
            reached[name] += len(derived)
    assert min(reached.values()) > seeds / 2


@seed_counts
def test_copy_read_at_unknown_moments_is_right_or_in_doubt(seeds):
    outcomes = Counter()
    for seed in range(seeds):
        history = History(seed, 20 + seed % 7 * 15, span=4 + seed % 5 * 2, moves=seed % 3 * 0.05)
        for name in ("middle", "diamond", "part", "piece", "tree", "staff"):
            for pieces in (1, 1, 1, 3):
                outcome = copy_outcomes(history, name, pieces)
                assert outcome != "wrong", (seed, name, pieces)
                outcomes[name, outcome] += 1
    assert all(outcomes[name, "right"] > seeds / 2 for name, _ in list(outcomes))


@seed_counts
def test_copy_under_deletes_is_never_in_doubt_if_no_key_is_used_twice(seeds):
    for seed in range(seeds):
        history = History(seed, 100, span=10**9, moves=0)
        for name in ("middle", "diamond", "part"):
            assert copy_outcomes(history, name, 3) == "right", (seed, name)


def link(columns, on_delete=None, on_update=None, collation=None):
    collations = (collation,) + (None,) * (len(columns) - 1)
    return ForeignKey(str(columns), columns, "t", (0,), on_delete, on_update, collations)


def derived_from(base, cascades, logged=(), key=(0,), relayed=(), source=None, **read):
    table = Participant("t", tuple(range(len(base[0]))), key, cascades, relayed, **read)
    found = Found(as_rows(base), logged)
    changes = derive([table], {"t": lambda wants: found}, Matcher(source))
    return sorted((tuple(old.values()), new and tuple(new.values())) for _, old, new in changes)


def test_texts_match_by_collation_and_keep_their_spelling_unless_the_parents_changes():
    class Source:
        def __init__(self):
            self.asked = []

        def collate(self, collation, texts):
            self.asked += texts
            return [text.lower().rstrip().encode() for text in texts]

    key, source = link((1, 2), on_update="cascade", collation="loose"), Source()
    cascades = [Cascade(1, key, ("ABC", 1), ("ABC", 2)), Cascade(3, key, ("X", 1), ("Y", 1))]
    assert derived_from([(1, "abc ", 1), (2, "x", 1), (3, "ab", 1)], cascades, source=source) == [
        ((1, "abc ", 1), (1, "abc ", 2)),
        ((2, "x", 1), (2, "Y", 1)),
    ]
    assert len(source.asked) == len(set(source.asked))


def test_keyless_row_that_refers_to_itself_is_deleted_once():
    key = link((1,), on_delete="cascade")
    logged = [Change(2, {0: 7, 1: 7}, None)]
    derived = derived_from([(7, 7), (8, 7)], [Cascade(1, key, (7,))], logged, (), (key,))
    assert derived == [((8, 7), None)]


def test_actions_whose_order_matters_are_doubted():
    one, other = link((1,), on_delete="set null"), link((1, 2), on_delete="cascade")
    with pytest.raises(InDoubtError, match="order"):
        derived_from([(1, 5, 6)], [Cascade(1, one, (5,)), Cascade(1, other, (5, 6))])


def test_row_that_may_have_moved_into_a_piece_already_read_is_doubted():
    cascades = [Cascade(1, link((1,), on_update="cascade"), (5,), (2,))]
    assert derived_from([(1, 9)], cascades, reading="in pieces", split_by=(0,)) == []
    with pytest.raises(InDoubtError, match="chunk_by"):
        derived_from([(1, 9)], cascades, reading="in pieces", split_by=(0, 1))


def test_half_a_foreign_key_is_not_joined_to_a_half_that_was_read_later():
    cascades = [Cascade(3, link((1, 2), on_update="cascade"), (1, 2), (5, 6))]
    logged = [Change(1, {0: 7}, {0: 7, 1: 1})]
    with pytest.raises(InDoubtError, match="left out"):
        derived_from([(7, 5, 6)], cascades, logged, reading="at once")


def test_more_rows_than_there_is_room_for_are_doubted(monkeypatch):
    monkeypatch.setattr(terms, "MAX_ROWS", 2)
    with pytest.raises(InDoubtError, match="more than 2 rows"):
        derived_from([(1, 5), (2, 5), (3, 5)], [Cascade(1, link((1,), "cascade"), (5,))])
