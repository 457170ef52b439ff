"""Replays, finds what the replay lacked, and replays again, until it lacks nothing."""

from collections.abc import Callable, Mapping, Sequence

from cdc_assets.changes.cascades.matching import Matcher
from cdc_assets.changes.cascades.replay import Replay
from cdc_assets.changes.cascades.terms import Change, Found, Participant, Wants, underivable

# A level of a chain takes two rounds, and InnoDB allows fifteen levels.
_MAX_ROUNDS = 64


def derive(
    tables: Sequence[Participant], finders: Mapping[str, Callable[[Wants], Found]], matcher: Matcher
) -> list[Change]:
    """What cascades did to the first of the `tables`: at most one change per row and number."""
    wants = {table.id: Wants() for table in tables}
    found = {table.id: Found() for table in tables}
    for _ in range(_MAX_ROUNDS):
        _learn_texts(tables, found, matcher)
        replay = Replay(tables, found, matcher).run()
        grown = [id_ for id_, wanted in wants.items() if wanted.extend(replay.wants[id_])]
        now = found | {id_: finders[id_](wants[id_]) for id_ in grown}
        if now == found:
            if replay.doubts:
                raise underivable(min(replay.doubts))
            return replay.derived
        found = now
    raise underivable("the chain of rows is too long")


def _learn_texts(
    tables: Sequence[Participant], found: Mapping[str, Found], matcher: Matcher
) -> None:
    def learn(collation: str, table_id: str, column: int) -> None:
        base, logged = found[table_id]
        rows = [*base, *(change.after for change in logged if change.after)]
        matcher.learn(collation, (row.get(column) for row in rows))

    for table in tables:
        for key in {*table.relayed, *(c.foreign_key for c in table.cascades if c.foreign_key)}:
            for n, collation in enumerate(key.collations):
                if collation is None:
                    continue
                direct = [cascade for cascade in table.cascades if cascade.foreign_key == key]
                matcher.learn(collation, (v[n] for c in direct for v in (c.old, c.new) if v))
                learn(collation, table.id, key.columns[n])
                if key in table.relayed:
                    learn(collation, key.parent, key.parent_columns[n])
