"""When a child's values refer to a parent's."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from cdc_assets.changes.cascades.terms import Lookup, Values
from cdc_assets.model.source import Collating


class Matcher:
    """Asks the source about each text once. `source` may be None if no key has a collation."""

    def __init__(self, source: Collating | None) -> None:
        self._source = source
        self._weights: defaultdict[str, dict[str, bytes]] = defaultdict(dict)

    def folds_ascii(self, collation: str) -> bool:
        assert self._source
        return self._source.folds_ascii(collation)

    def learn(self, collation: str, values: Iterable[Hashable]) -> None:
        """Ask about many at once, which `weight` would ask about one by one."""
        known = self._weights[collation]
        if texts := list({v for v in values if isinstance(v, str) and v not in known}):
            assert self._source
            known.update(zip(texts, self._source.collate(collation, texts), strict=True))

    def weight(self, collation: str | None, value: Hashable) -> Hashable:
        """The same just for the values that count as equal."""
        if collation is None or not isinstance(value, str):
            return value
        if value not in self._weights[collation]:
            self.learn(collation, [value])
        return self._weights[collation][value]

    def weights(self, lookup: Lookup, values: Values) -> Values:
        if not any(lookup.collations):
            return values
        return tuple(map(self.weight, lookup.collations, values))
