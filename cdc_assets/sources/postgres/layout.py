"""Finds which of a table's columns a Relation message lists.

The message has names and types but no column numbers, and the catalogue may have moved on since.
Columns keep their order, so those that must have existed often settle it, whatever the names.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

from cdc_assets.model.errors import InDoubtError
from cdc_assets.sources.postgres.catalogue import Attribute
from cdc_assets.sources.postgres.messages import Relation
from cdc_assets.sources.postgres.positions import xid_distance

Reading = Sequence[Attribute]
"""All of a leaf's attributes, dropped ones too, as one look at the catalogue found them."""

_MOST_CANDIDATES = 10_000


@dataclass(frozen=True)
class Layout:
    """How to read the row messages that follow one Relation message."""

    ids: tuple[int | None, ...]
    """The id of each column in the message; None if it has been dropped since."""
    younger: dict[int, str | None]
    """The text of each column that has been added since."""


def attribute_numbers(relation: Relation, readings: Sequence[Reading], xid: int) -> tuple[int, ...]:
    """The first reading is from before transaction `xid` wrote, and the last from after."""
    newest = readings[-1]
    candidates = list(islice(_candidates(readings, len(relation.columns)), _MOST_CANDIDATES))
    fitting = [numbers for numbers in candidates if _types_fit(relation, readings, numbers)]
    if len({_surviving(numbers, newest) for numbers in fitting}) > 1:
        # Names can be swapped, and transaction ids are not in commit order. So the names alone
        # must leave one answer, and the ids may only object to it.
        fitting = [numbers for numbers in fitting if _names_fit(relation, readings, numbers)]
        if not all(_order_fits(readings, numbers, xid) for numbers in fitting):
            fitting = []
    if len(candidates) == _MOST_CANDIDATES or len({_surviving(n, newest) for n in fitting}) != 1:
        raise InDoubtError("ambiguous_columns", "Its columns changed in a way the log leaves open.")
    return fitting[0]


def _candidates(readings: Sequence[Reading], count: int) -> Iterator[tuple[int, ...]]:
    oldest, newest = readings[0], readings[-1]
    absent = {attribute.number for attribute in oldest if not attribute.replicated}
    for existing in range(len(oldest), len(newest) + 1):
        possible = [a for a in newest[:existing] if a.number not in absent]
        certain = [a.number for a in possible if a.replicated]
        dropped = [a.number for a in possible if a.dropped]
        if count >= len(certain):
            for chosen in combinations(dropped, count - len(certain)):
                yield tuple(sorted((*certain, *chosen)))


def _sightings(readings: Sequence[Reading], number: int) -> list[Attribute]:
    seen = (reading[number - 1] for reading in readings if number <= len(reading))
    return [attribute for attribute in seen if not attribute.dropped]


def _types_fit(relation: Relation, readings: Sequence[Reading], numbers: tuple[int, ...]) -> bool:
    for column, number in zip(relation.columns, numbers, strict=True):
        types = {attribute.type for attribute in _sightings(readings, number)}
        if types and column.type not in types:
            return False
    return True


def _surviving(numbers: tuple[int, ...], newest: Reading) -> tuple[int | None, ...]:
    return tuple(None if newest[number - 1].dropped else number for number in numbers)


def _names_fit(relation: Relation, readings: Sequence[Reading], numbers: tuple[int, ...]) -> bool:
    """A column that came and went between two readings may have had any name."""
    for column, number in zip(relation.columns, numbers, strict=True):
        names = {attribute.name for attribute in _sightings(readings, number)}
        if names and column.name not in names:
            return False
    return True


def _order_fits(readings: Sequence[Reading], numbers: tuple[int, ...], xid: int) -> bool:
    oldest, newest = readings[0], readings[-1]
    for attribute in newest:
        existed = attribute.number <= len(oldest)
        if existed and oldest[attribute.number - 1].dropped == attribute.dropped:
            continue
        distance = xid_distance(xid, attribute.xmin)
        present = (distance > 0) != attribute.dropped
        if distance == 0 or present != (attribute.number in numbers):
            return False
    return True
