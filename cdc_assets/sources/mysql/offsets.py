"""A point between two transactions of the binary log, and its text."""

from dataclasses import dataclass
from typing import Self

from cdc_assets.model.errors import CdcError
from cdc_assets.model.events import Offset
from cdc_assets.sources.mysql.binlogs import file_number, log_end
from cdc_assets.sources.mysql.connection import Connection, is_mariadb, one
from cdc_assets.sources.mysql.gtids import Gtids, MariaDbGtids, MySqlGtids, executed

ASKED = " asked"
"""Ends an offset that a user has named in the present log. Its GTIDs are not known."""
_LOGLESS = "no log; tables as of "


@dataclass
class Position:
    file: str
    position: int
    server: str
    """MySQL's `server_uuid` or MariaDB's `server_id`. A file's positions hold only there."""
    gtids: Gtids | None

    @classmethod
    def parse(cls, offset: Offset) -> Self:
        rest, has_gtids, gtids = offset.removesuffix(ASKED).partition(" gtids=")
        rest, _, server = rest.rpartition(" server=")
        file, _, position = rest.rpartition(":")
        if not file:
            raise CdcError(
                "source_replaced",
                "This replicator has so far followed another kind of database.",
                "Correct `source.url`, or give the replicator a new name and target.",
            )
        kind = MariaDbGtids if server.isdigit() else MySqlGtids
        return cls(file, int(position), server, kind(gtids) if has_gtids else None)

    @classmethod
    def end_of_log(cls, connection: Connection) -> Self:
        """Its GTIDs are read first, so they hold only visible commits, and the place holds all."""
        identity = "server_id" if is_mariadb(connection) else "server_uuid"
        [server] = one(connection, f"SELECT @@GLOBAL.{identity}")
        gtids = executed(connection)
        return cls(*log_end(connection), str(server), gtids)

    @property
    def order(self) -> tuple[int, int]:
        return file_number(self.file), self.position

    def has_reached(self, goal: "Position") -> bool:
        if self.server == goal.server:
            return self.order >= goal.order
        return self.gtids is not None and goal.gtids is not None and self.gtids.covers(goal.gtids)

    def unlogged_at(self, end: "Position") -> MySqlGtids | None:
        """The GTIDs of `end`, if we have read that far and still lack some: a dump has set them."""
        if isinstance(end.gtids, MySqlGtids) and self.gtids and self.has_reached(end):
            return None if self.gtids.covers(end.gtids) else end.gtids
        return None

    def __str__(self) -> Offset:
        gtids = "" if self.gtids is None else f" gtids={self.gtids}"
        return f"{self.file}:{self.position} server={self.server}{gtids}"


def logless_now(connection: Connection) -> Offset:
    """The offset of `copy.mode: only`. The server's clock is the one that all processes share."""
    return f"{_LOGLESS}{one(connection, 'SELECT UTC_TIMESTAMP(6)')[0]:%Y-%m-%dT%H:%M:%S.%fZ}"


def is_logless(offset: Offset | None) -> bool:
    return offset is not None and offset.startswith(_LOGLESS)


def position_of(offset: Offset | None) -> Position | None:
    """None unless the log was being read."""
    return None if offset is None or is_logless(offset) else Position.parse(offset)


def has_reached(offset: Offset, goal: Offset) -> bool:
    """An offset from before `copy.mode` was changed has reached nothing since."""
    if is_logless(offset) or is_logless(goal):
        return is_logless(offset) and is_logless(goal) and offset >= goal
    at, wanted = Position.parse(offset), Position.parse(goal)
    # Any other server's log was read before the present one.
    return at.has_reached(wanted) or (offset.endswith(ASKED) and at.server != wanted.server)
