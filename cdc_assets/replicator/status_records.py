"""What `status` reports. The fields are the keys of `status --json`."""

from dataclasses import dataclass
from typing import Literal

from cdc_assets.model.errors import Problem
from cdc_assets.model.events import MAY_DIFFER
from cdc_assets.replicator.slo import Slo

State = Literal["SNAPSHOTTING", "REPLICATING", "HELD", "FAILING"]


@dataclass(frozen=True)
class CopyProgress:
    chunks_done: int
    chunks: int
    rows: int


@dataclass(frozen=True)
class TableStatus:
    id: str
    schema: str
    table: str
    target: str
    state: State
    error: Problem | None
    held: list[str]
    """The changes that wait for `approve`."""
    location: str | None
    version: int | None
    columns: dict[str, str]
    copies: int
    copied_rows: int
    copy: CopyProgress | None
    latest_applied: int
    backlog: int
    """Row events that are staged but not yet applied."""
    lag_seconds: float
    slo: Slo
    last_verified: float | None
    """When `verify` last compared it with the source, in Unix seconds."""
    failures: int
    rescued_values: int
    metrics: dict[str, int]
    warnings: list[str]

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def may_differ(self) -> bool:
        return any(warning.startswith(MAY_DIFFER) for warning in self.warnings)


@dataclass(frozen=True)
class SourceStatus:
    state: Literal["OK", "FAILING"]
    error: Problem | None
    position: str | None
    """Our offset: all before it is staged."""
    retained_log_bytes: int | None


@dataclass(frozen=True)
class TargetStatus:
    name: str
    kind: str
    url: str
    paused: bool
    state: State
    """The gravest of its tables'."""
    lag_seconds: float
    backlog: int
    slo: Slo


@dataclass(frozen=True)
class Status:
    name: str
    paused: bool
    """Whether every target is."""
    running: bool
    changes_per_second: float
    source: SourceStatus
    tables: list[TableStatus]
    """Target by target."""
    slo: Slo
    """That of the target which has done worst."""
    warnings: list[str]
    targets: list[TargetStatus]

    @property
    def has_several(self) -> bool:
        return len(self.targets) > 1

    def target(self, name: str) -> TargetStatus:
        return next(target for target in self.targets if target.name == name)

    def tables_in(self, target: TargetStatus) -> list[TableStatus]:
        return [table for table in self.tables if table.target == target.name]

    def title(self, target: TargetStatus) -> str:
        return f"{self.name}/{target.name}" if self.has_several else self.name

    def label(self, table: TableStatus) -> str:
        return f"{table.full_name} in {table.target}" if self.has_several else table.full_name

    def option(self, target: str) -> str:
        """What narrows a command to that target."""
        return f" --target {target}" if self.has_several else ""

    @property
    def failing(self) -> bool:
        return bool(self.source.error) or any(table.error for table in self.tables)

    @property
    def healthy(self) -> bool:
        """What `status --check` asks. A held table is healthy until its lag breaks the SLO."""
        are_well = all(table.slo.met and not table.may_differ for table in self.tables)
        return not self.failing and self.slo.met and are_well
