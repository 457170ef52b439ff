"""Numbers the writes to a replica, and keeps the state store and the target in agreement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from cdc_assets.model.crash_points import passing
from cdc_assets.model.errors import CdcError
from cdc_assets.model.target import Diff, Direct, Part, Replica, Step, Written
from cdc_assets.replicator.project import Replicator
from cdc_assets.state.ledger import Ledger
from cdc_assets.state.records import ReplicaRecord

DISTURBED = "Something else has changed or restored the replica."
MISSING = "The replica is no longer in the target."
INCOMPLETE = "Files that were written to the replica are not in its folder."


@dataclass(frozen=True)
class Audit:
    """A replica, once the target has had its say."""

    record: ReplicaRecord
    open_steps: list[Step]
    """Recorded, but not in the target. A stale writer may yet land one of them."""
    next_number: int


@dataclass(frozen=True)
class Prepared:
    """A recorded step, with what it will write."""

    record: ReplicaRecord
    step: Step
    diff: Diff


class Steps:
    def __init__(self, replicator: Replicator, ledger: Ledger) -> None:
        self.replicator = replicator
        self.store = replicator.store
        self.ledger = ledger

    def audit(self, table_id: str) -> Audit:
        """Finish a step that landed just before a crash, and notice what others have done."""
        record = self.store.replica(table_id)
        open_steps = self.store.open_steps(table_id)
        written = self._inspect(record)
        if written and written.step is None:
            raise CdcError(
                "foreign_table",
                f"{record.location} holds a table that this replicator did not write.",
                "Move it away or choose another target. If the state was lost, restore it, or run"
                f" `cdc-assets delete {self.store.name}` to start afresh on the same tables.",
            )
        landed = written.step if written and written.step else 0
        if written and any(step.number == landed for step in open_steps):
            self.ledger.finish_step(table_id, landed, written.version, _doubt(record, written))
        elif record.version is not None and record.doubt is None:
            if written is None:
                self.ledger.doubt(table_id, MISSING)
            elif written.disturbed or landed != record.step:
                self.ledger.doubt(table_id, DISTURBED)
            elif written.incomplete:
                self.ledger.doubt(table_id, INCOMPLETE)
        numbers = (landed, record.step, *(step.number for step in open_steps))
        still_open = [step for step in open_steps if step.number > landed]
        return Audit(self.store.replica(table_id), still_open, max(numbers) + 1)

    def commit(self, prepared: Prepared) -> None:
        record, step, diff = prepared.record, prepared.step, prepared.diff
        from_scratch = step.kind in ("copy", "rewind") and diff.method == "overwrite"
        write = self.replicator.target.write
        self._commit(record, step, lambda replica: write(replica, diff, step), from_scratch)

    def commit_parts(self, record: ReplicaRecord, step: Step, parts: Iterable[Part]) -> None:
        """If that is unsuited, the step stays open."""
        target = self.replicator.target
        assert isinstance(target, Direct)
        write = partial(target.write_parts, parts=parts, step=step)
        self._commit(record, step, write, from_scratch=step.kind == "copy")

    def _commit(
        self, record: ReplicaRecord, step: Step, write: Callable[[Replica], int], from_scratch: bool
    ) -> None:
        replica = self.replicator.replica(record, step.schema_version)
        # Fails here, before the work, if the lease has passed on meanwhile.
        self.ledger.lease.check()
        passing("before_write")
        version = write(replica)
        passing("after_write")
        if from_scratch:
            record = replace(record, version=None)
        written = self._inspect(record)
        doubt = _doubt(record, written) if written else None
        self.ledger.finish_step(record.table_id, step.number, version, doubt)
        if doubt == INCOMPLETE:
            raise CdcError(
                "files_missing",
                f"{INCOMPLETE} It will be copied again.",
                f"Have every Spark worker mount {record.location}, or use an object store.",
            )

    def _inspect(self, record: ReplicaRecord) -> Written | None:
        writer = self.replicator.writer(record.table_id)
        return self.replicator.target.inspect(record.location, writer, record.version)


def _doubt(record: ReplicaRecord, written: Written) -> str | None:
    if written.disturbed and record.version is not None:
        return DISTURBED
    return INCOMPLETE if written.incomplete else None
