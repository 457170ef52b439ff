"""`cdc-assets assess`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

from rich.text import Text

from cdc_assets.cli.assess_columns import column_lines, columns_of, excluded_columns
from cdc_assets.cli.render import NO_TABLES
from cdc_assets.cli.terminal import (
    aligned,
    problem_text,
    show,
    show_json,
    spinner,
    text,
    warning_text,
)
from cdc_assets.cli.units import counted
from cdc_assets.model.events import TableInfo
from cdc_assets.model.schema import Json
from cdc_assets.model.source import Assessment
from cdc_assets.replicator.assess import assess as assessment_of
from cdc_assets.replicator.project import Project, Replicator
from cdc_assets.replicator.prospects import copies_due, promises

_AT_ONCE = 32


def assess(config: Path | None, names: Sequence[str] | None, as_json: bool) -> int:
    return report(Project.load(config), names, as_json, columns=True)


def report(project: Project, names: Sequence[str] | None, as_json: bool, *, columns: bool) -> int:
    replicators = project.replicators(names)
    with project.engine() as engine, spinner("Assessing"), ThreadPoolExecutor(_AT_ONCE) as pool:
        assessments = list(pool.map(partial(assessment_of, engine=engine), replicators))
    pairs = list(zip(replicators, assessments, strict=True))
    if as_json:
        show_json({"replicators": [_as_json(*pair) for pair in pairs]})
    else:
        for index, (replicator, assessment) in enumerate(pairs):
            if index:
                show()
            _print_assessment(replicator, assessment, columns)
    return int(not all(map(_is_ready, assessments)))


def _is_ready(assessment: Assessment) -> bool:
    return not (assessment.problems or any(table.refusal for table in assessment.tables))


def _warnings(table: TableInfo) -> list[str]:
    return [*table.warnings, *filter(None, [table.waiting])]


def _as_json(replicator: Replicator, assessment: Assessment) -> Json:
    due = copies_due(replicator, assessment.tables)
    return {
        "name": replicator.name,
        "ready": _is_ready(assessment),
        "problems": [asdict(problem) for problem in assessment.problems],
        "warnings": list(assessment.warnings),
        "targets": [
            {
                "name": each.target_name,
                "kind": each.target.kind,
                "atomicity": each.target.atomicity,
                "promises": promises(each),
            }
            for each in replicator.each_target
        ],
        "tables": [
            {
                "schema": table.schema_name,
                "table": table.name,
                "key": [column.name for column in table.schema.in_source.key_columns],
                "refusal": asdict(table.refusal) if table.refusal else None,
                "warnings": _warnings(table),
                "columns": columns_of(replicator, table.schema),
                "excluded_columns": excluded_columns(table.schema),
                "mode": table.schema.shape.mode,
                "where": table.schema.shape.where,
                "would_copy": due.get(table.id, {}),
            }
            for table in assessment.tables
        ],
    }


def _print_assessment(replicator: Replicator, assessment: Assessment, columns: bool) -> None:
    """What needs doing comes last, where a long list of tables cannot scroll it away."""
    tables = {table.id: f"{table.schema_name}.{table.name}" for table in assessment.tables}
    headings = aligned([(text(tables[t.id], "bold"), _key(t)) for t in assessment.tables])
    for heading, table in zip(headings, assessment.tables, strict=True):
        show(heading)
        for line in column_lines(replicator, table.schema) if columns else ():
            show(line, indent=2)
        for warning in _warnings(table):
            show(text(warning, "yellow", lines=True), indent=2)
    if tables:
        show()
    if columns:
        for each in replicator.each_target:
            show(f"Target {each.target_name} ({each.target.kind}): {' '.join(promises(each))}")
        show()
    show(text(replicator.name, "bold"), ": ", _conclusion(assessment))
    for table_id, reasons in copies_due(replicator, assessment.tables).items():
        for target, reason in reasons.items():
            to = f" to {target}" if replicator.has_several else ""
            show(text(f"{tables[table_id]} would be copied{to}. {reason}", "cyan"), indent=2)
    for warning in assessment.warnings:
        show(warning_text(warning), indent=2)
    problems = [problem_text(problem) for problem in assessment.problems]
    problems += [problem_text(t.refusal, tables[t.id]) for t in assessment.tables if t.refusal]
    for problem in problems:
        show()
        show(problem, indent=2)


def _key(table: TableInfo) -> Text:
    if table.refusal:
        return text("refused", "red")
    key = ", ".join(column.name for column in table.schema.in_source.key_columns)
    facts, shape = (
        [f"key: {key}" if key else "no key; rows are matched on every column"],
        table.schema.shape,
    )
    if shape.mode != "mirror":
        facts.append(f"mode: {shape.mode}")
    if shape.where:
        facts.append(f"where: {shape.where}")
    return text("; ".join(facts))


def _conclusion(assessment: Assessment) -> Text:
    tables = counted(len(assessment.tables), "table")
    found = [counted(len(assessment.problems), "problem")] if assessment.problems else []
    if refused := sum(table.refusal is not None for table in assessment.tables):
        found.append(f"{refused:,} of {tables} refused")
    if found:
        return text(", ".join(found), "red")
    return text(f"ready, {tables}", "green") if assessment.tables else text(NO_TABLES, "yellow")
