"""The SLO, "X% of the time within Y", from the recorded waits and from those that are open now.

A commit that was made at `since` and landed at `until` kept lag above Y from `since + Y` to
`until`. Nothing is sampled, so time when no process ran counts like any other.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, func, select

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
    waits: dict[str, list[Span]] = {table_id: [] for table_id in waiting}
    if waiting:
        with store.database.read() as connection:
            first = _beginnings(store, connection, now - config.retention)
            starts = {id_: max(at, now - goal.window) for id_, at in first.items() if id_ in waits}
            for row in connection.execute(_long_waits(store, goal, now)):
                if row.table_id in waits:
                    waits[row.table_id].append((row.since, row.until))
            for table_id, since in waiting.items():
                if since is not None and since + goal.lag < now:
                    # What a rewind has undone was on time until then.
                    since = max(since, _rewound_at(store, connection, table_id))
                    waits[table_id].append((since, now))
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


def _of_steps(store: Store, value: Any, **where: Any) -> Select[Any]:
    """For each row of `replicas` in the query around it."""
    return select(value).where(*store.ours(t.steps, table_id=t.replicas.c.table_id, **where))


def _beginnings(store: Store, connection: Connection, pruned_before: float) -> dict[str, float]:
    """When each replica was first written. Until then it has no lag that a reader could suffer."""
    steps, replicas = t.steps.c, t.replicas.c
    landed = _of_steps(store, steps.began_at).where(steps.version.is_not(None))
    delays = select(func.min(t.delays.c.until))
    query = select(
        replicas.table_id,
        _of_steps(store, func.min(steps.number)).scalar_subquery(),
        landed.order_by(steps.number).limit(1).scalar_subquery(),
        delays.where(*store.ours(t.delays, table_id=replicas.table_id)).scalar_subquery(),
    ).where(*store.ours(t.replicas), replicas.version.is_not(None))
    return {
        # A first step that has been pruned is older than all that is left.
        table_id: began
        if number == 1 and began
        else min(filter(None, (began, ended, pruned_before)))
        for table_id, number, began, ended in connection.execute(query)
    }


def _rewound_at(store: Store, connection: Connection, table_id: str) -> float:
    query = select(func.max(t.steps.c.began_at))
    rewinds = store.ours(t.steps, table_id=table_id, kind="rewind")
    return float(connection.scalar(query.where(*rewinds)) or 0)
