"""What more than one command prints."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from cdc_assets.cli.terminal import aligned, problem_text, show, text, warning_text
from cdc_assets.cli.units import counted

if TYPE_CHECKING:
    from cdc_assets.replicator.status import TableStatus
    from cdc_assets.replicator.verify import Verdict

NO_TABLES = "No table is selected. Check the source's URL, `tables.include` and `tables.exclude`."

_STATE_STYLES = {"REPLICATING": "green", "SNAPSHOTTING": "cyan", "HELD": "yellow", "FAILING": "red"}


def applied_changes(table: "TableStatus") -> int:
    staged = sum(count for name, count in table.metrics.items() if name.startswith("dml."))
    return staged - table.backlog


def state_text(table: "TableStatus") -> Text:
    return text(table.state, _STATE_STYLES[table.state])


def held_text(name: str, table: "TableStatus") -> Text:
    command = shlex.join(("cdc-assets", "approve", name, table.full_name))
    held = warning_text(f"HELD. {' '.join(table.held)}", table.full_name)
    return Text.assemble(held, "\n", text(f"To let it through, run: {command}"))


def print_remarks(tables: Sequence["TableStatus"], name: str | None = None) -> None:
    """Given the replicator's `name`, also what is held and how to approve it."""
    for table in tables:
        if table.error or table.warnings or (name and table.held):
            show()
        if name and table.held:
            show(held_text(name, table), indent=2)
        if table.error:
            show(problem_text(table.error, table.full_name), indent=2)
        for warning in table.warnings:
            show(warning_text(warning, table.full_name), indent=2)


def print_verdicts(name: str, verdicts: Sequence["Verdict"]) -> None:
    show(text(name, "bold"), ": ", _conclusion(verdicts))
    rows = [(f"{verdict.schema}.{verdict.table}", *_finding(verdict)) for verdict in verdicts]
    for line, verdict in zip(aligned(rows), verdicts, strict=True):
        show(line, indent=2)
        if verdict.error:
            show(problem_text(verdict.error), indent=4)
        for sample in verdict.samples:
            key = ", ".join(
                f"{column}={'NULL' if value is None else value}"
                for column, value in sample["key"].items()
            )
            show(f"{sample['kind']:<9}  {key}", indent=4)


def _conclusion(verdicts: Sequence["Verdict"]) -> Text:
    if not verdicts:
        return text(NO_TABLES, "yellow")
    equal = sum(verdict.equal for verdict in verdicts)
    unchecked = sum(verdict.error is not None for verdict in verdicts)
    tables = counted(len(verdicts), "table")
    if equal == len(verdicts):
        return text(f"{tables} equal to the source", "green")
    differing = len(verdicts) - equal - unchecked
    counts = {"equal": equal, "different": differing, "not checked": unchecked}
    found = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return text(f"{tables}: {found}", "red")


def _finding(verdict: "Verdict") -> tuple[Text, str]:
    if verdict.error:
        return text("could not check", "yellow"), ""
    rows = counted(verdict.rows, "row")
    if verdict.equal:
        return text("equal", "green"), rows
    counts = (
        f"{verdict.missing:,} missing, {verdict.extra:,} extra, {verdict.different:,} different"
    )
    return text("differs", "red"), f"{rows} in the source; {counts}"
