"""`cdc-assets maintain`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from cdc_assets.cli.signals import Interrupted, exit_now, interruptible
from cdc_assets.cli.terminal import aligned, problem_text, show, show_json, spinner, text
from cdc_assets.model.errors import CdcError, Problem
from cdc_assets.model.schema import Json
from cdc_assets.replicator.errands import perform
from cdc_assets.replicator.project import Project, Replicator
from cdc_assets.spark.engine import Engine


def maintain(
    config: Path | None,
    names: Sequence[str] | None,
    targets: Sequence[str] | None,
    as_json: bool,
    verbose: bool,
) -> int:
    project = Project.load(config)
    replicators = project.replicators(names, targets)
    reports = []
    with interruptible(), project.engine(verbose=verbose) as engine:
        for replicator in replicators:
            outcome, error = _maintain(replicator, targets, engine)
            failure = {"error": asdict(error) if error else None}
            reports.append({"name": replicator.name, "errors": []} | outcome | failure)
            if error and not as_json:
                show(problem_text(error, replicator.name))
            elif not as_json:
                _print_outcome(replicator.name, outcome)
    if as_json:
        show_json({"replicators": reports})
    return int(any(report["error"] or report["errors"] for report in reports))


def _maintain(
    replicator: Replicator, targets: Sequence[str] | None, engine: Engine
) -> tuple[Json, Problem | None]:
    try:
        with spinner(f"Maintaining {replicator.name}"):
            return perform(replicator, engine, "maintain", label="maintain", targets=targets), None
    except Interrupted as interrupted:
        exit_now(interrupted.code)
    except CdcError as error:
        return {}, error.problem


def _print_outcome(name: str, outcome: Json) -> None:
    errors = outcome.get("errors", [])
    conclusion = text("maintained in part", "red") if errors else text("maintained", "green")
    show(text(name, "bold"), ": ", conclusion)
    counts = [(key.replace("_", " "), f"{n:,}") for key, n in outcome.items() if key != "errors"]
    for line in aligned(counts, right=(1,)):
        show(line, indent=2)
    for error in errors:
        show(text(error, "red", lines=True), indent=2)
