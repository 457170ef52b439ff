"""Errands: asked for by anyone, and finished only under the lease."""

import time
import uuid

from cdc_assets.model.errors import Problem
from cdc_assets.model.schema import Json
from cdc_assets.state import tables as t
from cdc_assets.state.database import fetch
from cdc_assets.state.lease import Lease, Transaction
from cdc_assets.state.records import Errand
from cdc_assets.state.store import Store


def ask(store: Store, kind: str, arguments: Json = None, id_: str | None = None) -> str:
    """Returns the errand's id, which the same errand for another target may share."""
    id_ = id_ or uuid.uuid4().hex
    with store.database.write() as connection:
        Transaction(store, connection).insert(
            t.errands, id=id_, kind=kind, arguments=arguments, asked_at=time.time()
        )
    return id_


def errands(store: Store, **where: object) -> list[Errand]:
    """Oldest first. `finished_at=None` gives those that are pending."""
    if not store.database.exists:
        return []
    query = store.rows(t.errands, **where).order_by(t.errands.c.asked_at)
    with store.database.read() as connection:
        return fetch(connection, Errand, query)


def finish(lease: Lease, errand: Errand, outcome: Json, error: Problem | None = None) -> None:
    with lease.transaction() as transaction:
        transaction.update(
            t.errands, {"id": errand.id}, finished_at=time.time(), outcome=outcome, error=error
        )
