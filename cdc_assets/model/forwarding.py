"""A target that is itself a log, and so takes every change rather than a diff."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from cdc_assets.model.schema import Schema
from cdc_assets.model.target import Replica, Step

if TYPE_CHECKING:
    import pyarrow as pa


class Logged(NamedTuple):
    """Row events, with every one of `event_columns(schema)`."""

    schema: Schema
    events: "pa.Table"


@runtime_checkable
class Forwarding(Protocol):
    """It is also `Unversioned`. Only copies reach its `write`, and its mode is always `mirror`."""

    def forward(self, replica: Replica, changes: Iterable[Logged], step: Step) -> int:
        """As `Target.write`, of the step's changes in sequence order."""
