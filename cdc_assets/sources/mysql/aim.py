"""How far the log is read before the catalogue is looked at."""

import time
from collections.abc import Callable

from cdc_assets.model.errors import TransientError
from cdc_assets.model.events import Offset
from cdc_assets.sources.mysql.connection import Connection
from cdc_assets.sources.mysql.offsets import Position


class Aim:
    """The goal, or else the log's end as of the deadline. It outlasts batches that fill up."""

    def __init__(self, connection: Connection, position: Position, interval: float) -> None:
        """`position` moves on as the log is read."""
        self.end: Position | None = None
        self.moment = 0.0
        """Just before `end` was read."""
        self._connection = connection
        self._position = position
        self._deadline = time.monotonic() + interval
        self._wanted: Offset | None = None
        self._target: Position | None = None

    def find_end(self) -> Position:
        self.moment = time.time()
        self.end = Position.end_of_log(self._connection)
        # The stream itself may say nothing of it.
        if self.end.server != self._position.server or self.end.order < self._position.order:
            raise TransientError(
                "log_replaced",
                "The source's log is no longer the one that is being read.",
                "If this lasts, point `source.url` at one server rather than at a balancer.",
            )
        return self.end

    def is_reached(self, goal: Callable[[], Offset | None]) -> bool:
        if (wanted := goal()) and wanted != self._wanted:
            self._wanted, target, end = wanted, Position.parse(wanted), self.find_end()
            # A goal from before a failover or a reset is no place in this log.
            if target.server == end.server and end.has_reached(target):
                self._target = target
        if self._target is None and time.monotonic() >= self._deadline:
            self._target = self.find_end()
        return self._target is not None and self._position.has_reached(self._target)
