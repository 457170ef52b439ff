"""Shows what runs are doing: bars on a terminal, and otherwise a plain line now and then."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from cdc_assets.cli.json_lines import is_json
from cdc_assets.cli.render import applied_changes, held_text
from cdc_assets.cli.terminal import console, is_animated, note, problem_text, text, warning_text
from cdc_assets.cli.units import counted, duration
from cdc_assets.model.errors import CdcError
from cdc_assets.replicator.run import Run
from cdc_assets.replicator.status import Status, TableStatus, status

_MOST_COPIES = 6
_PLAIN_SECONDS = 10.0


@dataclass(frozen=True)
class _Activity:
    subject: str
    detail: str
    done: int = 0
    total: int = 0


class Display:
    def __init__(self) -> None:
        # Only lines that go through the bars' own console are kept clear of them.
        self._console = stderr = console(stderr=True)
        self._live = None
        if is_animated():
            self._live = Live(
                console=stderr, transient=True, auto_refresh=False, redirect_stdout=False
            )
        self._interval = 0.5 if self._live else 1.0
        self._spinner = Spinner("line", style="cyan", speed=0.25)
        self._began = self._printed_at = time.monotonic()
        self._due_at = self._began + self._interval
        self._printed: list[_Activity] = []
        self._told: dict[str, set[str]] = {}
        self._backlog_from: dict[str, int] = {}

    def __enter__(self) -> "Display":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()

    @property
    def due_in(self) -> float:
        return max(0.0, self._due_at - time.monotonic())

    def ended(self, run: Run, *, last: bool) -> None:
        # The others may follow the log for days, so this cannot wait for the summary.
        if run.error and run.until.never and not last:
            self._print(problem_text(run.error, run.replicator.name))

    def refresh(self, runs: Sequence[Run]) -> None:
        began = time.monotonic()
        activities: list[_Activity] = []
        for run in runs:
            # The run meets the same failure, and reports it.
            with suppress(CdcError):
                found = status(run.replicator, ask_source=False)
                self._tell(found.name, list(_notices(run, found)))
                activities += [] if is_json() else self._activities(run, found)
        now = time.monotonic()
        # With many tables a look takes long, and it shares the interpreter with capture.
        self._due_at = now + max(self._interval, 30 * (now - began))
        if self._live:
            self._live.update(self._bars(activities, now), refresh=True)
        elif activities != self._printed and now - self._printed_at >= _PLAIN_SECONDS:
            for activity in activities:
                note(f"{activity.subject}: {activity.detail}")
            self._printed, self._printed_at = activities, now

    def _print(self, line: Text) -> None:
        if self._live:
            self._console.print(line, soft_wrap=True)
        else:
            note(line)

    def _tell(self, name: str, notices: list[Text]) -> None:
        """Each is told once for as long as it lasts."""
        for notice in {notice.plain: notice for notice in notices}.values():
            if notice.plain not in self._told.get(name, ()):
                self._print(Text.assemble(text(f"{name}:", "bold"), " ", notice))
        self._told[name] = {notice.plain for notice in notices}

    def _activities(self, run: Run, found: Status) -> list[_Activity]:
        if found.paused:
            return [_Activity(found.name, "paused")]
        activities = [
            activity
            for target in found.targets
            if not target.paused
            for activity in self._work(found.title(target), found.tables_in(target))
        ]
        if activities and not (run.engine.started or run.engine.direct or run.waiting):
            return [_Activity(found.name, "starting Spark")]
        if activities:
            return activities
        if run.waiting:
            return [_Activity(found.name, "waiting for another process")]
        if not (run.until.never and found.source.position):
            return [_Activity(found.name, "reading the log" if found.tables else "connecting")]
        rate = f"{found.changes_per_second:,g} changes/s"
        tables = counted(len({table.id for table in found.tables}), "table")
        return [_Activity(found.name, f"following {tables}, {rate}")]

    def _work(self, title: str, tables: list[TableStatus]) -> Iterator[_Activity]:
        yield from _copies(title, tables)
        backlog = sum(table.backlog for table in tables if table.state == "REPLICATING")
        applied = sum(map(applied_changes, tables))
        if backlog:
            done = max(0, applied - self._backlog_from.setdefault(title, applied))
            yield _Activity(title, f"{counted(backlog, 'change')} to apply", done, done + backlog)
        else:
            self._backlog_from.pop(title, None)

    def _bars(self, activities: list[_Activity], now: float) -> Table:
        grid = Table.grid(*(Column(no_wrap=True) for _ in range(4)), padding=(0, 1))
        for activity in activities:
            subject, detail = text(activity.subject, "bold"), text(activity.detail)
            bar = ProgressBar(activity.total, activity.done, width=20) if activity.total else ""
            grid.add_row(self._spinner, subject, bar, detail)
        grid.add_row("", text(duration(now - self._began), "dim"))
        return grid


def _copies(title: str, tables: list[TableStatus]) -> Iterator[_Activity]:
    copying = [table for table in tables if table.state == "SNAPSHOTTING"]
    if not copying:
        return
    done = sum(table.state == "REPLICATING" for table in tables)
    total = done + len(copying)
    yield _Activity(title, f"{done:,} of {counted(total, 'table')} copied", done, total)
    begun = [(table.full_name, table.copy) for table in copying if table.copy]
    begun.sort(key=lambda pair: not pair[1].chunks_done)
    for name, copy in begun[:_MOST_COPIES]:
        rows = counted(copy.rows, "row")
        detail = f"{rows} read, chunk {copy.chunks_done + 1:,} of {copy.chunks:,}"
        if copy.chunks_done >= copy.chunks:
            detail = f"writing {rows}"
        # Writing the replica counts as one more chunk, so that a full bar means done.
        yield _Activity(f"{title} {name}", detail, copy.chunks_done, copy.chunks + 1)


def _notices(run: Run, found: Status) -> Iterator[Text]:
    if run.waiting:
        holder = run.store.holder()
        who = f" (process {holder.pid} on {holder.host})" if holder else ""
        yield text(f"another process is replicating it{who}. Waiting for that one.")
    if found.paused:
        yield warning_text("paused. Changes are staged, but not applied.")
    for target in () if found.paused else found.targets:
        if target.paused:
            yield warning_text("paused. Its changes are staged, but not applied.", target.name)
    if run.until.never:
        if found.source.error and run.waiting:
            yield problem_text(found.source.error)
        for table in found.tables:
            yield from (warning_text(warning, found.label(table)) for warning in table.warnings)
            if table.held:
                yield held_text(found.name, table)
            if table.error:
                yield problem_text(table.error, found.label(table))
    elif any(table.warnings for table in found.tables):
        # Only what holds the run up. Its summary has the rest.
        for record in run.store.view().selected:
            if record.waiting:
                yield warning_text(record.waiting, record.full_name)
