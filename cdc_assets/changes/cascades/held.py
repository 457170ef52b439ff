"""The rows of one table that a replay holds."""

from collections import defaultdict
from collections.abc import Iterable

from cdc_assets.changes.cascades.matching import Matcher
from cdc_assets.changes.cascades.terms import Lookup, Participant, Row, Values, pick


class Held:
    """Rows by identity: their key, or all their values if equal rows may repeat."""

    def __init__(self, table: Participant, base: Iterable[Row], matcher: Matcher) -> None:
        self.table = table
        self.matcher = matcher
        self.rows: dict[Values, Row] = {}
        self.counts: dict[Values, int] = {}
        self._indexes: dict[Lookup, defaultdict[Values, set[Values]]] = {}
        for row in base:
            self.add(row)

    def identity(self, row: Row) -> Values:
        return pick(row, self.table.identity)

    def add(self, row: Row, count: int = 1) -> None:
        """It takes the place of any other row with its key."""
        identity = self.identity(row)
        if self.table.key:
            self.remove(identity)
        self.rows[identity] = row
        self.counts[identity] = self.counts.get(identity, 0) + count
        for lookup, index in self._indexes.items():
            index[self.weights(lookup, row)].add(identity)

    def remove(self, identity: Values, count: int = 1) -> None:
        if identity not in self.rows:
            return
        self.counts[identity] -= count
        if not self.counts[identity]:
            del self.counts[identity]
            row = self.rows.pop(identity)
            for lookup, index in self._indexes.items():
                index[self.weights(lookup, row)].remove(identity)

    def find(self, lookup: Lookup, values: Values) -> list[Values]:
        if lookup not in self._indexes:
            index = self._indexes[lookup] = defaultdict(set)
            for identity, row in self.rows.items():
                index[self.weights(lookup, row)].add(identity)
        return list(self._indexes[lookup].get(self.matcher.weights(lookup, values), ()))

    def weights(self, lookup: Lookup, row: Row) -> Values:
        return self.matcher.weights(lookup, pick(row, lookup.columns))
