"""What upkeep has done to each replica, so that the next one repeats none of it.

The notes on a replica are the outcome of one finished errand, which is replaced and never pruned.
"""

import time
from dataclasses import dataclass

from cdc_assets.state import tables as t
from cdc_assets.state.database import parse
from cdc_assets.state.errands import errands
from cdc_assets.state.lease import Lease, Transaction
from cdc_assets.state.store import Store

KIND = "tended"


@dataclass(frozen=True)
class Tended:
    compacted_step: int = 0
    vacuumed_to: int = 0
    """The oldest version that the last vacuum kept."""
    replaced: tuple[tuple[int, float], ...] = ()
    """Versions that a compaction has taken the place of, and when. Readers may still hold one."""


def tended(store: Store, table_id: str) -> Tended:
    found = errands(store, id=_id(table_id))
    return parse(Tended, found[0].outcome) if found else Tended()


def note(lease: Lease, table_id: str, notes: Tended | None) -> None:
    with lease.transaction() as transaction:
        _note(transaction, table_id, notes)


def adopt(lease: Lease, table_id: str, old: int, new: int, notes: Tended) -> None:
    """Have the cuts name version `new` in place of `old`. Both must hold the same rows."""
    with lease.transaction() as transaction:
        transaction.update(t.cut_entries, {"table_id": table_id, "version": old}, version=new)
        _note(transaction, table_id, notes)


def _note(transaction: Transaction, table_id: str, notes: Tended | None) -> None:
    transaction.delete(t.errands, id=_id(table_id))
    if notes is not None:
        times = dict.fromkeys(("asked_at", "finished_at"), time.time())
        transaction.insert(t.errands, id=_id(table_id), kind=KIND, outcome=notes, **times)


def _id(table_id: str) -> str:
    return f"{KIND}/{table_id}"
