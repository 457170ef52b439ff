"""What `verify` says of one table."""

from dataclasses import dataclass, field

from cdc_assets.model.config import TARGET_NAME
from cdc_assets.model.errors import Problem
from cdc_assets.model.events import Offset
from cdc_assets.model.schema import Json


@dataclass(frozen=True)
class Verdict:
    schema: str
    table: str
    rows: int = 0
    """How many the source had."""
    missing: int = 0
    extra: int = 0
    different: int = 0
    samples: list[Json] = field(default_factory=list)
    error: Problem | None = None
    """Why it could not be checked."""
    position: Offset | None = None
    """Where in the source's log both sides stood. None if no log is read."""
    copies: int = 0
    """How many the version that was judged had had."""
    uncopied: int = 0
    """Rows that the replica lacks because of `copy.mode: never`. They are not `missing`."""
    doubt: str | None = None
    """Why the replica waits for a copy, whatever its rows are."""
    found: "Verdict | None" = None
    """The verdict that led to a repair. This one is from after it."""
    target: str = TARGET_NAME

    @property
    def differs(self) -> bool:
        return bool(self.missing or self.extra or self.different)

    @property
    def equal(self) -> bool:
        return not (self.error or self.differs)

    @property
    def wants_repair(self) -> bool:
        return self.differs or self.doubt is not None

    @property
    def repaired(self) -> bool:
        return self.found is not None and self.equal
