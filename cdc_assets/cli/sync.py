"""`cdc-assets sync`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from rich.text import Text

from cdc_assets.cli.progress import run_all
from cdc_assets.cli.render import NO_TABLES, applied_changes, print_remarks, state_text
from cdc_assets.cli.signals import Interrupted, exit_now, interruptible
from cdc_assets.cli.terminal import aligned, note, problem_text, show, show_json, text
from cdc_assets.cli.units import counted
from cdc_assets.replicator.project import Project
from cdc_assets.replicator.run import Run, Until
from cdc_assets.replicator.status import Status, TableStatus, status

_MOST_IDLE_TABLES = 20


def sync(
    config: Path | None, names: Sequence[str] | None, follow: bool, as_json: bool, verbose: bool
) -> int:
    project = Project.load(config)
    replicators = project.replicators(names)
    before = [status(replicator, ask_source=False) for replicator in replicators]
    with interruptible(), project.engine(verbose=verbose) as engine:
        try:
            runs = run_all(replicators, engine, Until(caught_up=not follow))
        except Interrupted as interrupted:
            note("Stopped. The next sync carries on from here.")
            if follow and as_json:
                stopped = [status(replicator, ask_source=False) for replicator in replicators]
                show_json({"replicators": [asdict(found) for found in stopped]})
            exit_now(0 if follow else interrupted.code)
    after = [_outcome(run) for run in runs]
    if as_json:
        show_json({"replicators": [asdict(found) for found in after]})
    else:
        for earlier, found in zip(before, after, strict=True):
            _print_summary(earlier, found)
    return int(any(found.failing for found in after))


def _outcome(run: Run) -> Status:
    found = status(run.replicator, ask_source=False)
    if run.error:
        return replace(found, source=replace(found.source, state="FAILING", error=run.error))
    return found


def _print_summary(before: Status, after: Status) -> None:
    if after.source.error:
        show(problem_text(after.source.error, after.name))
        return
    show(text(after.name, "bold"), ": ", _conclusion(after))
    earlier = {table.id: table for table in before.tables}
    work = [(table, _work(earlier.get(table.id), table)) for table in after.tables]
    if len(work) > _MOST_IDLE_TABLES:
        work = [(table, done) for table, done in work if done or table.error]
    for line in aligned([(table.full_name, state_text(table), done) for table, done in work]):
        show(line, indent=2)
    print_remarks(after.tables)


def _conclusion(found: Status) -> Text:
    tables = counted(len(found.tables), "table")
    if failing := sum(table.error is not None for table in found.tables):
        return text(f"{failing:,} of {tables} failing", "red")
    if found.paused:
        remedy = f"To resume, switch on the sensor {found.name}_changes."
        return text(f"paused, so changes were staged but not applied. {remedy}", "yellow")
    return text(f"{tables} caught up", "green") if found.tables else text(NO_TABLES, "yellow")


def _work(before: TableStatus | None, after: TableStatus) -> str:
    done = []
    if after.copies > (before.copies if before else 0):
        done.append(f"copied {counted(after.copied_rows, 'row')}")
    if (changes := applied_changes(after) - (applied_changes(before) if before else 0)) > 0:
        done.append(f"applied {counted(changes, 'change')}")
    return ", ".join(done)
