"""What a trial came to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Report:
    source: str
    target: str
    seed: int
    plant: str | None
    outcome: Literal["passed", "failed", "interrupted"] = "interrupted"
    """Passed: every cut held, every copy is explained, and the replicas ended equal."""
    findings: list[str] = field(default_factory=list)
    folder: str | None = None
    """The state, replicas and logs, which are kept unless it passed."""
    seconds: int = 0
    survived: int = 0
    """The hits after which a later cut had every table, and was right."""
    hits: Counter[str] = field(default_factory=Counter)
    misses: Counter[str] = field(default_factory=Counter)
    cuts_checked: int = 0
    cuts_lacking_a_table: int = 0
    commits: int = 0
    ddl: int = 0
    copies: int = 0

    def lines(self) -> list[str]:
        planted = f", with {self.plant} planted" if self.plant else ""
        return [
            f"{self.source} to {self.target}, seed {self.seed}{planted}:"
            f" {self.outcome} after {self.seconds} s",
            f"  {'fault':32}{'hit':>5}{'missed':>8}",
            *(
                f"  {fault:32}{self.hits[fault]:5}{self.misses[fault]:8}"
                for fault in sorted(self.hits | self.misses)
            ),
            f"  {self.survived} faults survived, of {self.hits.total()} that hit work in flight",
            f"  {self.cuts_checked} cuts checked, {self.cuts_lacking_a_table} lacking a table",
            f"  {self.commits} commits, {self.ddl} DDL statements, {self.copies} copies",
            *(["  The replicas ended equal to the source."] if self.outcome == "passed" else []),
            *(f"  {finding}" for finding in self.findings),
            *([f"  Kept: {self.folder}"] if self.folder else []),
        ]


def as_text(reports: Sequence[Report]) -> str:
    return "\n\n".join("\n".join(report.lines()) for report in reports)
