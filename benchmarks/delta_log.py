"""When rows became readable, told from a Delta log alone, whoever writes it."""

import json
import time
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

_PATIENCE_SECONDS = 1800
_POLL_SECONDS = 0.02
_POLLS_PER_CHECK = 50


class Commit(NamedTuple):
    version: int
    time: float
    rows: int
    last_id: int
    """The highest id that the table has held so far."""


class DeltaLog:
    def __init__(self, location: Path) -> None:
        self.location = location
        self.commits: list[Commit] = []
        self._rows_by_file: dict[str, int] = {}

    def holding(self, last_id: int, rows: int = 0) -> Commit | None:
        """The first commit with that id, and with at least that many rows."""
        self._read_on()
        first = bisect_left(self.commits, last_id, key=lambda commit: commit.last_id)
        return next((commit for commit in self.commits[first:] if commit.rows >= rows), None)

    def wait(self, check: Callable[[], None], last_id: int, rows: int = 0) -> Commit:
        """As `holding`. `check` raises if the writer has ended."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            for _ in range(_POLLS_PER_CHECK):
                if commit := self.holding(last_id, rows):
                    return commit
                time.sleep(_POLL_SECONDS)
            try:
                check()
            except Exception:
                # It may have committed and ended since the last look.
                if not self.holding(last_id, rows):
                    raise
        raise TimeoutError(f"{self.location} lacks id {last_id} after {_PATIENCE_SECONDS} s.")

    def _read_on(self) -> None:
        while (file := self.location / "_delta_log" / f"{len(self.commits):020}.json").exists():
            actions = [json.loads(line) for line in file.read_text().splitlines() if line]
            self.commits.append(self._applied(actions, file.stat().st_mtime))

    def _applied(self, actions: list[dict[str, Any]], written: float) -> Commit:
        last_id = self.commits[-1].last_id if self.commits else 0
        # Removals first: a new deletion vector removes and adds one path, in either order.
        for action in actions:
            if removed := action.get("remove"):
                self._rows_by_file.pop(removed["path"], None)
        for action in actions:
            if added := action.get("add"):
                statistics = json.loads(added["stats"])
                deleted = (added.get("deletionVector") or {}).get("cardinality", 0)
                self._rows_by_file[added["path"]] = statistics["numRecords"] - deleted
                if statistics["numRecords"]:
                    last_id = max(last_id, statistics["maxValues"]["id"])
        return Commit(len(self.commits), written, sum(self._rows_by_file.values()), last_id)
