"""`cdc-assets approve`."""

from collections.abc import Sequence
from pathlib import Path

from cdc_assets.cli.table_names import named_tables
from cdc_assets.cli.terminal import aligned, show, show_json, text
from cdc_assets.cli.units import counted
from cdc_assets.replicator.project import Project
from cdc_assets.state.lease import is_live


def approve(config: Path | None, name: str, names: Sequence[str], as_json: bool) -> int:
    store = Project.load(config, connect=False).replicator(name).store
    view = store.view()
    tables = {table.table_id: table for table in named_tables(name, view.selected, names)}
    # Only those that are shown here: one that comes meanwhile waits for its own approval.
    holds = [hold for hold in view.holds if hold.table_id in tables]
    store.approve(holds)
    pairs = [(tables[hold.table_id], hold) for hold in holds]
    if as_json:
        approved = [
            {"schema": t.schema_name, "table": t.name, "kind": hold.kind, "detail": hold.detail}
            for t, hold in pairs
        ]
        show_json({"replicators": [{"name": name, "approved": approved}]})
        return 0
    if not holds:
        show(text(name, "bold"), ": nothing is held for ", ", ".join(names))
        return 0
    show(text(name, "bold"), ": ", text(f"approved {counted(len(holds), 'change')}", "green"))
    for line in aligned([(table.full_name, hold.detail) for table, hold in pairs]):
        show(line, indent=2)
    if store.is_paused():
        show(f"It is paused, so nothing is written until `cdc-assets resume {name}`.")
    elif not is_live(store.holder()):
        show("Its next run, or `cdc-assets sync`, does the rest.")
    return 0
