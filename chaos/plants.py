"""Bugs to patch into the running product, to show that a run catches them.

None does any harm until a fault meets it.
"""

from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch


def early_ack() -> None:
    """Acknowledges a batch before the state commit. Only PostgreSQL then lets go of its log."""
    _before_the_commit(lambda lease, log, offset: log.acknowledge(offset))


def early_offset() -> None:
    """Stores a batch's offset first, and its files in another transaction."""
    from cdc_assets.state import tables

    def store(lease: Any, log: Any, offset: str) -> None:
        with lease.transaction() as transaction:
            transaction.update(tables.replicators, {}, source_offset=offset)

    _before_the_commit(store)


def torn_cut() -> None:
    """Names a table's latest version in a cut, even if its merge has failed."""
    from cdc_assets.replicator.writer import Writer

    honest = Writer.version_at

    def version_at(writer: Any, view: Any, table: Any, through: int) -> int | None:
        record = view.replicas.get(table.table_id)
        if record and record.error and not view.needs_copy(table):
            return int(record.version)
        return honest(writer, view, table, through)

    patch.object(Writer, "version_at", version_at).start()


def _before_the_commit(act: Callable[[Any, Any, str], None]) -> None:
    from cdc_assets.model.events import BatchEnd
    from cdc_assets.replicator import capture, stage

    def stage_batch(replicator: Any, lease: Any, log: Any, *rest: Any, **named: Any) -> BatchEnd:
        honest = log.read

        def read(*arguments: Any) -> Iterator[Any]:
            for event in honest(*arguments):
                if isinstance(event, BatchEnd):
                    act(lease, log, event.offset)
                yield event

        with patch.object(log, "read", read):
            return stage.stage_batch(replicator, lease, log, *rest, **named)

    patch.object(capture, "stage_batch", stage_batch).start()


PLANTS = {"early-ack": early_ack, "early-offset": early_offset, "torn-cut": torn_cut}
