"""The SLO, "X% of the time within Y", from the recorded waits and from those that are open now.

A commit that was made at `since` and landed at `until` kept lag above Y from `since + Y` to
`until`. Nothing is sampled, so time when no process ran counts like any other.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, Table, func, select

from cdc_assets.model.config import ReplicatorConfig, SloConfig
from cdc_assets.state import tables as t
from cdc_assets.state.store import Store

Span = tuple[float, float]


@dataclass(frozen=True)
class Slo:
    lag_seconds: float
    percent: float
    window_seconds: float
    achieved_percent: float
    met: bool


def measure(
    store: Store, config: ReplicatorConfig, waiting: Mapping[str, float | None], now: float
) -> tuple[Slo, dict[str, Slo]]:
    """The replicator's and each table's. The replicator is late whenever any table is.

    `waiting` gives, for each table, the time of its oldest commit that is not applied.
    """
    goal = config.slo
    starts: dict[str, float] = {}
    waits: dict[str, list[Span]] = {
        table_id: [] if since is None else [(since, now)] for table_id, since in waiting.items()
    }
    if waiting:
        with store.database.read() as connection:
            first = _first_landings(store, connection, now - config.retention)
            starts = {id_: max(at, now - goal.window) for id_, at in first.items() if id_ in waits}
            for row in connection.execute(_long_waits(store, goal, now)):
                if row.table_id in waits:
                    waits[row.table_id].append((row.since, row.until))
    late = {
        id_: [(max(since + goal.lag, start), min(until, now)) for since, until in waits[id_]]
        for id_, start in starts.items()
    }
    all_late = [span for spans in late.values() for span in spans]
    return _judge(goal, all_late, now - min(starts.values(), default=now)), {
        id_: _judge(goal, late.get(id_, ()), now - starts.get(id_, now)) for id_ in waiting
    }


def _judge(goal: SloConfig, late: Iterable[Span], seconds: float) -> Slo:
    achieved = 100 * (1 - _covered(late) / seconds) if seconds > 0 else 100.0
    # Rounded down, so that a miss never reads as the goal.
    achieved = max(0.0, math.floor(achieved * 10**4 + 1e-6) / 10**4)
    return Slo(goal.lag, goal.percent, goal.window, achieved, achieved >= goal.percent)


def _covered(spans: Iterable[Span]) -> float:
    total, reached = 0.0, -math.inf
    for begin, end in sorted(spans):
        if end > (begin := max(begin, reached)):
            total, reached = total + end - begin, end
    return total


def _long_waits(store: Store, goal: SloConfig, now: float) -> Select[Any]:
    delays = t.delays.c
    # Naming the tables lets the primary key skip the rows from before the window.
    tables = select(t.replicas.c.table_id).where(*store.ours(t.replicas))
    return store.rows(t.delays).where(
        delays.table_id.in_(tables),
        delays.until > now - goal.window,
        delays.until - delays.since > goal.lag,
    )


def _first_landings(store: Store, connection: Connection, pruned_before: float) -> dict[str, float]:
    """When each replica came to be. Until then it has no lag that a reader could suffer."""

    def of_replica(table: Table, value: Any) -> Select[Any]:
        return select(value).where(*store.ours(table, table_id=t.replicas.c.table_id))

    steps = t.steps.c
    landed = of_replica(t.steps, steps.began_at).where(steps.version.is_not(None))
    landed = landed.order_by(steps.number).limit(1)
    query = select(
        t.replicas.c.table_id,
        of_replica(t.steps, func.min(steps.number)).scalar_subquery(),
        landed.scalar_subquery(),
        landed.offset(1).scalar_subquery(),
        of_replica(t.delays, func.min(t.delays.c.until)).scalar_subquery(),
    ).where(*store.ours(t.replicas), t.replicas.c.version.is_not(None))
    found = {}
    for table_id, number, first, second, ended in connection.execute(query):
        if number != 1 or first is None:
            # Its first step has been pruned, and so is older than all that is left.
            found[table_id] = min(filter(None, (first, ended, pruned_before)))
        else:
            # The oldest wait is the first step's own only if it ended before the second began.
            found[table_id] = ended if ended and ended <= (second or math.inf) else first
    return found
