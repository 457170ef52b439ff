"""What a replay is given, what it asks for, and what it gives back."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import ForeignKey

MAX_ROWS = 500_000
"""How many rows, events or cascades of one table a replay may hold in memory."""

Row = Mapping[int, Hashable]
"""Values by column id. NULL is None."""
Values = tuple[Hashable, ...]

Reading = Literal["exact", "at once", "in pieces"]
"""When a base was read: just before its events, or at one or at several unknown moments of them."""


class Lookup(NamedTuple):
    """Columns by which rows are found."""

    columns: tuple[int, ...]
    collations: tuple[str | None, ...]

    @classmethod
    def of(cls, foreign_key: ForeignKey) -> "Lookup":
        return cls(foreign_key.columns, foreign_key.collations)

    @classmethod
    def exact(cls, columns: tuple[int, ...]) -> "Lookup":
        return cls(columns, (None,) * len(columns))


class Cascade(NamedTuple):
    sequence: int
    foreign_key: ForeignKey | None
    """None if only another table's cascade can reach the table."""
    old: Values = ()
    new: Values | None = None
    """None if the parent's row was deleted."""


class Change(NamedTuple):
    """An insert has no `before`, and a delete no `after`. `after` lacks what is left out."""

    sequence: int
    before: Row | None
    after: Row | None


@dataclass(frozen=True)
class Participant:
    """The table whose events are derived, or an ancestor that passes cascades on to it."""

    id: str
    columns: tuple[int, ...]
    """Those that the replay keeps: the identity, and both ends of the foreign keys."""
    key: tuple[int, ...]
    cascades: Sequence[Cascade]
    relayed: tuple[ForeignKey, ...] = ()
    """Its foreign keys whose parents are participants, and may pass a cascade on."""
    reading: Reading = "exact"
    split_by: tuple[int, ...] = ()
    """The columns whose values may have told the base's pieces apart."""

    @property
    def identity(self) -> tuple[int, ...]:
        return self.key or self.columns


@dataclass
class Wants:
    """The part of a table that a replay depends on."""

    values: defaultdict[Lookup, set[Values]] = field(default_factory=lambda: defaultdict(set))
    """The base's rows with these values, and each event that may give a row one of them."""
    keys: set[Values] = field(default_factory=set)
    """The events at these keys, old or new."""
    all_events: bool = False

    def extend(self, other: "Wants") -> bool:
        """Whether that added anything."""
        size = self._size()
        for lookup, values in other.values.items():
            self.values[lookup] |= values
        self.keys |= other.keys
        self.all_events |= other.all_events
        return self._size() > size

    def _size(self) -> int:
        return sum(map(len, self.values.values())) + len(self.keys) + self.all_events


class Found(NamedTuple):
    """At least what was wanted."""

    base: Sequence[Row] = ()
    logged: Sequence[Change] = ()


def pick(row: Row, columns: Iterable[int]) -> Values:
    return tuple([row[column] for column in columns])


def underivable(reason: str) -> InDoubtError:
    return InDoubtError(
        "cascade", f"A foreign key's action, which the log omits, cannot be followed: {reason}."
    )


def require_room(count: int) -> None:
    if count > MAX_ROWS:
        raise underivable(f"it involves more than {MAX_ROWS:,} rows at once")
