"""A target that is itself a log, and so takes every change rather than a diff."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from cdc_assets.model.config import ReplicatorConfig
from cdc_assets.model.events import Offset
from cdc_assets.model.schema import Column, Schema
from cdc_assets.model.target import Replica, Step

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

TRUNCATE = "truncate"
"""The `_operation` of an event that has no cells, and stands alone in its `Logged`."""


def wants_old_rows(replicator: ReplicatorConfig) -> bool:
    """Whether a source should stage all of a row's old values, not just the key."""
    return any(getattr(target, "takes_old_rows", False) for target in replicator.targets.values())


class Logged(NamedTuple):
    """Events, with every one of `event_columns(schema)`."""

    schema: Schema
    events: "pa.Table"


@dataclass(frozen=True)
class Upstream:
    """What a log's readers are told of where its changes come from."""

    scheme: str = ""
    """That of the source's URL."""
    database: str = ""
    offset_at: Callable[[int], Offset | None] = lambda _: None
    """The source's position at the batch that ends at a sequence number."""


@runtime_checkable
class Forwarding(Protocol):
    """It is also `Unversioned`. Only copies reach its `write`, and its mode is always `mirror`."""

    def use_upstream(self, upstream: Upstream) -> None: ...

    def can_leave_out(self, column: Column) -> bool:
        """Whether its readers can tell a value that is left out from NULL."""

    def can_follow(self, replica: Replica, schemas: Sequence[Schema]) -> bool:
        """Whether its readers' rows stay right through those later schemas, with none resent."""

    def spooled(
        self, rows: "DataFrame", columns: dict[str, str]
    ) -> "AbstractContextManager[Iterator[pa.Table]]":
        """Those columns, computed now and read in pieces, in the frame's order."""

    def forward(self, replica: Replica, changes: Iterable[Logged], step: Step) -> int:
        """As `Target.write`, of the step's changes in sequence order.

        A step that was cut short goes on where it stopped, so it must bring the same changes.
        """
