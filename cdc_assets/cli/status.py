"""`cdc-assets status`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from cdc_assets.cli.render import NO_TABLES, applied_changes, print_remarks, state_text
from cdc_assets.cli.terminal import aligned, problem_text, show, show_json, text
from cdc_assets.cli.units import counted, duration, size
from cdc_assets.replicator.project import Project
from cdc_assets.replicator.status import Status, TableStatus
from cdc_assets.replicator.status import status as status_of

_AT_ONCE = 32
_HEADINGS = ("TABLE", "STATE", "LAG", "BACKLOG", "APPLIED", "COPY")


def status(config: Path | None, names: Sequence[str] | None, check: bool, as_json: bool) -> int:
    replicators = Project.load(config).replicators(names)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        statuses = list(pool.map(status_of, replicators))
    if as_json:
        show_json({"replicators": [asdict(found) for found in statuses]})
    else:
        for index, found in enumerate(statuses):
            if index:
                show()
            _print_status(found)
    return int(check and any(found.failing for found in statuses))


def _print_status(found: Status) -> None:
    show(text(found.name, "bold"), ": ", ", ".join(_facts(found)))
    if found.source.error:
        show(text("Source FAILING", "bold red"), indent=2)
        show(problem_text(found.source.error), indent=2)
    elif not found.source.position and not found.running:
        show("Start it with `cdc-assets sync` or `cdc-assets up`.", indent=2)
    elif found.source.position and not found.tables:
        show(text(NO_TABLES, "yellow"), indent=2)
    if not found.tables:
        return
    rows = [
        (
            table.full_name,
            state_text(table),
            duration(table.lag_seconds),
            f"{table.backlog:,}",
            f"{applied_changes(table):,}",
            _copy(table),
        )
        for table in found.tables
    ]
    headings = [text(heading, "dim") for heading in _HEADINGS]
    for line in aligned([headings, *rows], right=(2, 3, 4)):
        show(line, indent=2)
    print_remarks(found.tables)


def _facts(found: Status) -> list[str]:
    source = found.source
    facts = ["running" if found.running else "not running" if source.position else "not started"]
    if found.paused:
        facts.append("paused")
    if source.position:
        facts += [f"offset {source.position}", f"{found.changes_per_second:,g} changes/s"]
    if source.retained_log_bytes is not None:
        facts.append(f"{size(source.retained_log_bytes)} of log retained")
    return facts


def _copy(table: TableStatus) -> str:
    if copy := table.copy:
        chunks = counted(copy.chunks, "chunk")
        return f"{copy.chunks_done:,} of {chunks}, {counted(copy.rows, 'row')}"
    if table.state == "SNAPSHOTTING":
        return "waiting"
    return counted(table.copied_rows, "row") if table.copies else ""
