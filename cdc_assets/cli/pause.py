"""`cdc-assets pause` and `resume`."""

from collections.abc import Sequence
from pathlib import Path

from cdc_assets.cli.terminal import show, show_json, spinner, text
from cdc_assets.replicator import errands
from cdc_assets.replicator.project import Project, Replicator
from cdc_assets.state.lease import is_live


def pause(config: Path | None, names: Sequence[str] | None, as_json: bool) -> int:
    replicators = Project.load(config, connect=False).replicators(names)
    # All at once, since the wait for one writer may be long.
    for replicator in replicators:
        replicator.store.set_paused(True)
    for replicator in replicators:
        with spinner(f"Waiting for the writes that {replicator.name} has in hand"):
            errands.pause(replicator)
    _report(replicators, as_json, paused=True)
    return 0


def resume(config: Path | None, names: Sequence[str] | None, as_json: bool) -> int:
    replicators = Project.load(config, connect=False).replicators(names)
    for replicator in replicators:
        replicator.store.set_paused(False)
    _report(replicators, as_json, paused=False)
    return 0


def _report(replicators: Sequence[Replicator], as_json: bool, *, paused: bool) -> None:
    running = {replicator.name: is_live(replicator.store.holder()) for replicator in replicators}
    if as_json:
        listed = [{"name": n, "paused": paused, "running": live} for n, live in running.items()]
        show_json({"replicators": listed})
        return
    for name, live in running.items():
        if paused:
            state = text("paused", "yellow")
            rest = f". Runs only stage its changes until `cdc-assets resume {name}`."
        else:
            state = text("resumed", "green")
            rest = "." if live else ". Its next run, or `cdc-assets sync`, applies what is staged."
        show(text(name, "bold"), ": ", state, rest)
