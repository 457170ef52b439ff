"""The alerts that stand or wait to be sent. Anyone may write them, with no lease.

A condition's row has the condition's key, and stays until that clears. Any other row is a
notice, and goes once it is sent. One more row says up to which sequence number events are told.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from cdc_assets.state import clock
from cdc_assets.state import tables as t
from cdc_assets.state.database import fetch
from cdc_assets.state.lease import Transaction
from cdc_assets.state.records import TableEvent
from cdc_assets.state.store import Store

_EVENTS = "events"
_NOTICE = "notice/"
_NOTICE_SECONDS = 86400.0
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 60.0


@dataclass(frozen=True)
class Entry:
    key: str
    payload: dict[str, Any]
    """`alert` is the body, and `wait` the seconds from `tried_at` to the next try."""
    raised_at: float
    tried_at: float | None
    sent_at: float | None


@dataclass(frozen=True)
class Told:
    conditions: dict[str, dict[str, Any]]
    through: int | None
    """None until a webhook is first used."""
    unsent: bool


class Outbox:
    def __init__(self, store: Store) -> None:
        self.store = store

    def told(self) -> Told:
        with self.store.database.read() as connection:
            return _told(self._entries(connection))

    def events(self, after: int, through: int) -> list[TableEvent]:
        events = t.table_events.c
        query = self.store.rows(t.table_events).where(
            events.sequence > after,
            events.sequence <= through,
            events.kind.in_(("truncate", "dropped")),
        )
        with self.store.database.read() as connection:
            return fetch(connection, TableEvent, query.order_by(events.sequence))

    def record(
        self,
        before: Told,
        through: int | None,
        raised: dict[str, dict[str, Any]],
        cleared: list[str],
        notices: list[dict[str, Any]],
    ) -> bool:
        """False if someone has recorded other news since `before`, which may be newer than ours."""
        with self.store.database.write() as connection:
            entries, transaction = self._entries(connection), Transaction(self.store, connection)
            told = _told(entries)
            if (told.conditions, told.through) != (before.conditions, before.through):
                return False
            now = max([clock.now(), *(entry.raised_at for entry in entries)])
            for entry in entries:
                if entry.key in cleared and entry.sent_at is None:
                    key = _NOTICE + entry.payload["alert"]["id"]
                    transaction.update(t.alerts, {"key": entry.key}, key=key)
                elif entry.key in (*cleared, _EVENTS):
                    transaction.delete(t.alerts, key=entry.key)
            mark = {"through": through}
            transaction.insert(t.alerts, key=_EVENTS, payload=mark, raised_at=now, sent_at=now)
            new = {_NOTICE + notice["id"]: notice for notice in notices} | raised
            for place, (key, alert) in enumerate(new.items(), 1):
                # They are sent in the order of this time, so no two have the same.
                at = now + place / 1e5
                transaction.insert(t.alerts, key=key, payload={"alert": alert}, raised_at=at)
        return True

    def claim(self, seconds: float) -> Entry | None:
        """The oldest unsent alert, if it is due. Nobody else sends any for that long."""
        with self.store.database.write() as connection:
            now, transaction = clock.now(), Transaction(self.store, connection)
            for entry in self._entries(connection, sent_at=None):
                if entry.key.startswith(_NOTICE) and entry.raised_at < now - _NOTICE_SECONDS:
                    transaction.delete(t.alerts, key=entry.key)
                elif entry.tried_at and 0 <= now - entry.tried_at < entry.payload["wait"]:
                    return None
                else:
                    payload = entry.payload | {"wait": seconds}
                    transaction.update(t.alerts, {"key": entry.key}, tried_at=now, payload=payload)
                    return entry
        return None

    def settle(self, claimed: Entry, *, sent: bool) -> None:
        with self.store.database.write() as connection:
            now, transaction = clock.now(), Transaction(self.store, connection)
            # Its key changes if its condition clears meanwhile.
            for entry in self._entries(connection, sent_at=None, raised_at=claimed.raised_at):
                key = {"key": entry.key}
                if not sent:
                    wait = min(max((now - entry.raised_at) / 4, _SHORTEST_WAIT), _LONGEST_WAIT)
                    payload = entry.payload | {"wait": wait}
                    transaction.update(t.alerts, key, tried_at=now, payload=payload)
                elif entry.key.startswith(_NOTICE):
                    transaction.delete(t.alerts, **key)
                else:
                    transaction.update(t.alerts, key, sent_at=now)

    def _entries(self, connection: Connection, **where: Any) -> list[Entry]:
        query = self.store.rows(t.alerts, **where).order_by(t.alerts.c.raised_at)
        return fetch(connection, Entry, query)


def _told(entries: list[Entry]) -> Told:
    rows = {entry.key: entry.payload for entry in entries if not entry.key.startswith(_NOTICE)}
    through = rows.pop(_EVENTS, {}).get("through")
    conditions = {key: payload["alert"] for key, payload in rows.items()}
    return Told(conditions, through, any(entry.sent_at is None for entry in entries))
