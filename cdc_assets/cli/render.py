"""What more than one command prints."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from cdc_assets.cli.terminal import problem_text, show, text, warning_text

if TYPE_CHECKING:
    from cdc_assets.replicator.status import TableStatus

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


def print_remarks(tables: Sequence["TableStatus"], name: str) -> None:
    """`name` is the replicator's."""
    for table in tables:
        if table.error or table.warnings or table.held:
            show()
        if table.held:
            show(held_text(name, table), indent=2)
        if table.error:
            show(problem_text(table.error, table.full_name), indent=2)
        for warning in table.warnings:
            show(warning_text(warning, table.full_name), indent=2)
