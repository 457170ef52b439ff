"""Plays logged events and cascades in order, over the rows that have been found so far.

Only some rows and events are at hand, so a held row may be stale, and one that a cascade should
reach may be missing. The replay notes in `wants` all that its outcome depends on. If that was at
hand, the outcome is the one that whole tables would give. Otherwise it means nothing, and nor does
its doubt, which is therefore noted and not raised.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from cdc_assets.changes.cascades.held import Held
from cdc_assets.changes.cascades.matching import Matcher
from cdc_assets.changes.cascades.terms import (
    Cascade,
    Change,
    Found,
    Lookup,
    Participant,
    Row,
    Values,
    Wants,
    pick,
    require_room,
)
from cdc_assets.changes.cascades.untimed import Untimed
from cdc_assets.model.schema import ForeignKey


class _Hit(NamedTuple):
    foreign_key: ForeignKey
    writes: Row | None
    """None deletes the row."""

    def on(self, row: Row) -> Row | None:
        return None if self.writes is None else {**row, **self.writes}


_Hits = dict[str, dict[Values, list[_Hit]]]


class Replay:
    def __init__(
        self, tables: Sequence[Participant], found: Mapping[str, Found], matcher: Matcher
    ) -> None:
        """Events are derived for the first of the `tables`. Only its base may be inexact."""
        self.derived: list[Change] = []
        self.wants = {table.id: Wants() for table in tables}
        self.doubts: set[str] = set()
        self._subject = subject = tables[0]
        self._found = found
        self._held = {table.id: Held(table, found[table.id].base, matcher) for table in tables}
        self._untimed: dict[str, Untimed] = {}
        if subject.reading != "exact":
            held, wants = self._held[subject.id], self.wants[subject.id]
            self._untimed[subject.id] = Untimed(held, wants, self.doubts.add)
        self._children: dict[str, list[tuple[str, ForeignKey]]] = defaultdict(list)
        self._moments: dict[int, list[tuple[str, Cascade]]] = defaultdict(list)
        for table in tables:
            for foreign_key in table.relayed:
                self._children[foreign_key.parent].append((table.id, foreign_key))
            for cascade in table.cascades:
                self._moments[cascade.sequence].append((table.id, cascade))

    def run(self) -> "Replay":
        timeline: list[tuple[float, str, Change | None]] = [(s, "", None) for s in self._moments]
        for table_id, found in self._found.items():
            for change in found.logged:
                # A deleted row is out of the reach of its own cascade, even if it refers to itself.
                first = change.after is None and change.sequence - 1 in self._moments
                timeline.append((change.sequence - (1.5 if first else 0), table_id, change))
        for moment, table_id, logged in sorted(timeline, key=lambda entry: entry[0]):
            if logged:
                self._log(table_id, logged)
                continue
            for reached, hits in self._hits(self._moments[int(moment)]).items():
                self._carry_out(int(moment), reached, hits)
        for untimed in self._untimed.values():
            untimed.end()
        return self

    def _log(self, table_id: str, change: Change) -> None:
        held, untimed = self._held[table_id], self._untimed.get(table_id)
        after = change.after
        if untimed:
            untimed.logged(change)
        if change.before is not None:
            identity = held.identity(change.before)
            if after is not None and len(after) < len(held.table.columns):
                earlier = self._earlier(held, identity) if held.table.key else change.before
                after = None if earlier is None else {**earlier, **after}
            held.remove(identity)
        if after is not None:
            held.add(after)

    def _earlier(self, held: Held, key: Values) -> Row | None:
        wants = self.wants[held.table.id]
        wants.keys.add(key)
        if key not in held.rows:
            wants.values[Lookup.exact(held.table.key)].add(key)
            # An inexact base lacks the rows that were gone by the time it was read.
            if held.table.reading == "exact":
                self.doubts.add("an update left out a value, and no earlier copy of it is held")
        return held.rows.get(key)

    def _hits(self, moment: list[tuple[str, Cascade]]) -> _Hits:
        """Every match is against the rows as they were before, so the order does not count."""
        reached = {table_id for table_id, _ in moment}
        pending = [(table_id, c.foreign_key, c.old, c.new) for table_id, c in moment]
        seen = set()
        hits: _Hits = defaultdict(lambda: defaultdict(list))
        while pending:
            table_id, foreign_key, old, new = entry = pending.pop()
            if not foreign_key or entry in seen or not (hit := _action(foreign_key, old, new)):
                continue
            seen.add(entry)
            held, lookup = self._held[table_id], Lookup.of(foreign_key)
            self.wants[table_id].values[lookup].add(old)
            identities = held.find(lookup, old)
            if untimed := self._untimed.get(table_id):
                untimed.cascaded(lookup, old, hit.writes, identities)
            links = [(child, link) for child, link in self._children[table_id] if child in reached]
            for identity in identities:
                hits[table_id][identity].append(hit)
                row = held.rows[identity]
                after = hit.on(row)
                for child, link in links:
                    becomes = None if after is None else pick(after, link.parent_columns)
                    pending.append((child, link, pick(row, link.parent_columns), becomes))
        return hits

    def _carry_out(self, sequence: int, table_id: str, hits: dict[Values, list[_Hit]]) -> None:
        held = self._held[table_id]
        if held.table.key:
            self.wants[table_id].keys.update(hits)
        changes = []
        for identity, row_hits in hits.items():
            row, count = held.rows[identity], held.counts[identity]
            if (after := self._outcome(row, row_hits)) != row:
                held.remove(identity, count)
                changes.append((identity, row, after, count))
        for identity, row, after, count in changes:
            if after is not None:
                held.add(after, count)
                if held.table.key and identity != held.identity(after) in hits:
                    self.doubts.add("it gave one row the key of another")
            if table_id == self._subject.id:
                self.derived += [Change(sequence, row, after)] * count
            if untimed := self._untimed.get(table_id):
                untimed.derived(identity, after)
        require_room(len(self.derived))

    def _outcome(self, row: Row, hits: list[_Hit]) -> Row | None:
        for one, other in permutations(hits, 2):
            hides = one.writes and not one.writes.keys().isdisjoint(other.foreign_key.columns)
            if hides and one.on(row) != other.on(row):
                self.doubts.add("two actions met in one row, and their order is not known")
        for hit in hits:
            if (after := hit.on(row)) is None:
                return None
            row = after
        return row


def _action(foreign_key: ForeignKey, old: Values, new: Values | None) -> _Hit | None:
    action = foreign_key.on_delete if new is None else foreign_key.on_update
    if action is None or None in old or old == new:
        return None
    if action == "set null":
        return _Hit(foreign_key, dict.fromkeys(foreign_key.columns))
    if new is None:
        return _Hit(foreign_key, None)
    # Where the parent's value stays, the child keeps its own spelling of it.
    values = zip(foreign_key.columns, old, new, strict=True)
    return _Hit(foreign_key, {column: now for column, was, now in values if now != was})
