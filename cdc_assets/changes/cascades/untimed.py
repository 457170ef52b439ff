"""Watches a replay whose base was read at unknown moments, for what may make it go wrong.

A row of such a base may already show the future. That is harmless as long as no cascade takes it
for a row of its own time, or a later logged event puts the row right. Each doubt here is a history
in which neither is certain.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable

from cdc_assets.changes.cascades.held import Held
from cdc_assets.changes.cascades.terms import Change, Lookup, Row, Values, Wants, pick
from cdc_assets.model.schema import ForeignKey

_MOVED = "it changed the table's key or `chunk_by` column while the table was being read"
_REUSED = "a value that it removed was used again while the table was being read"
_LEFT_OUT = "an update left out a value that it depends on while the table was being read"
_BROKEN = "it went through rows that were gone before the table was read"


class Untimed:
    def __init__(self, held: Held, wants: Wants, doubt: Callable[[str], None]) -> None:
        self._held, self._table, self._wants, self._doubt = held, held.table, wants, doubt
        self._links = [link for link in self._table.relayed if link.parent == self._table.id]
        # For each row, the columns that the log has given, which are therefore of the present.
        self._given: dict[Values, set[int]] = {}
        self._partial_updates: set[tuple[frozenset[int], frozenset[int]]] = set()
        self._deleted: set[Values] = set()
        self._removed: dict[Lookup, dict[int, set[Hashable]]] = {}
        self._guessed: defaultdict[Lookup, set[Values]] = defaultdict(set)
        if self._links:
            wants.all_events = True
            if self._table.reading == "in pieces":
                doubt(_BROKEN)

    def logged(self, change: Change) -> None:
        """Called before the change is made."""
        old = None if change.before is None else self._held.identity(change.before)
        known = set() if old is None else self._given.pop(old, set())
        if change.after is None:
            return
        new, given = self._held.identity(change.after), set(change.after)
        unknown = set(self._table.columns) - given - known
        if unknown and (old != new or old in self._deleted):
            self._doubt(_LEFT_OUT)
        elif unknown:
            fresh = given.difference(self._table.key)
            self._partial_updates.add((frozenset(fresh), frozenset(unknown)))
        self._deleted.discard(new)
        if self._links:
            earlier = self._held.rows.get(old, {}) if old else {}
            row = dict.fromkeys(self._table.columns) | dict(earlier) | dict(change.after)
            for lookup, values in self._guessed.items():
                # The cascade may have taken this row for one of its time, and its children with it.
                if self._held.weights(lookup, row) in values:
                    self._doubt(_REUSED)
            same = {c for c in given & known if earlier.get(c) == row[c]}
            changed = given - same - set(self._table.key if old == new else ())
            for link in self._links:
                if not changed.isdisjoint(link.parent_columns):
                    self._arrived(link, row, old)
        self._given[new] = known | given

    def cascaded(self, lookup: Lookup, old: Values, writes: Row | None, hit: list[Values]) -> None:
        matcher = self._held.matcher
        if writes:
            # A row can go from a piece that is yet to be read into one that has been.
            if not writes.keys().isdisjoint(self._table.split_by):
                self._doubt(_MOVED)
            for other, removed in self._removed.items():
                written = [pair for pair in zip(*other, strict=True) if pair[0] in writes]
                if written and all(
                    matcher.weight(by, writes[c]) in removed[c] for c, by in written
                ):
                    self._doubt(_REUSED)
        weights = matcher.weights(lookup, old)
        removed = self._removed.setdefault(lookup, defaultdict(set))
        for column, weight in zip(lookup.columns, weights, strict=True):
            removed[column].add(weight)
        if any(not self._given.get(row, set()).issuperset(lookup.columns) for row in hit):
            self._guessed[lookup].add(weights)

    def derived(self, key: Values, after: Row | None) -> None:
        if after is None:
            self._given.pop(key, None)
            self._deleted.add(key)
        elif self._held.identity(after) != key:
            self._doubt(_MOVED)

    def end(self) -> None:
        for given, unknown in self._partial_updates:
            # Half of the present and half of the future make a value that the row never had.
            if any(given & set(by.columns) and unknown & set(by.columns) for by in self._removed):
                self._doubt(_LEFT_OUT)
        for link in self._links:
            parents = Lookup(link.parent_columns, link.collations)
            for key in self._given.keys() & self._held.rows.keys():
                values = pick(self._held.rows[key], link.columns)
                if None not in values:
                    self._wants.values[parents].add(values)
                    # A logged row outlives its parent if the base lacks a row between it and the
                    # start of the cascade.
                    if not self._held.find(parents, values):
                        self._doubt(_BROKEN)

    def _arrived(self, link: ForeignKey, row: Row, old: Values | None) -> None:
        """Children that are older than their parent have outlived an earlier one."""
        values = pick(row, link.parent_columns)
        children = [] if None in values else self._held.find(Lookup.of(link), values)
        if any(child in self._given and child != old for child in children):
            self._doubt(_BROKEN)
