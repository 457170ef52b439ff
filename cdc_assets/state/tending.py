"""What upkeep has done to each replica, so that the next one repeats none of it."""

from dataclasses import dataclass

from cdc_assets.state import tables as t
from cdc_assets.state.database import parse
from cdc_assets.state.lease import Lease, Transaction
from cdc_assets.state.store import Store


@dataclass(frozen=True)
class Tended:
    compacted_step: int = 0
    vacuumed_to: int = 0
    """The oldest version that the last vacuum kept."""
    replaced: tuple[tuple[int, float], ...] = ()
    """Versions that a compaction has taken the place of, and when. Readers may still hold one."""


def tended(store: Store, table_id: str) -> Tended:
    with store.database.read() as connection:
        found = connection.execute(store.rows(t.tendings, table_id=table_id)).first()
    return parse(Tended, found.notes) if found else Tended()


def note(lease: Lease, table_id: str, notes: Tended) -> None:
    with lease.transaction() as transaction:
        _note(transaction, table_id, notes)


def adopt(lease: Lease, table_id: str, old: int, new: int, notes: Tended) -> None:
    """Have the cuts name version `new` in place of `old`. Both must hold the same rows."""
    with lease.transaction() as transaction:
        transaction.update(t.cut_entries, {"table_id": table_id, "version": old}, version=new)
        _note(transaction, table_id, notes)


def _note(transaction: Transaction, table_id: str, notes: Tended) -> None:
    if not transaction.update(t.tendings, {"table_id": table_id}, notes=notes):
        transaction.insert(t.tendings, table_id=table_id, notes=notes)
