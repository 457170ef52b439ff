"""Stores verdicts. It takes no lease, since `verify` runs beside the writer."""

from dataclasses import asdict

from cdc_assets.state import tables as t
from cdc_assets.state.database import fetch
from cdc_assets.state.lease import Transaction
from cdc_assets.state.records import VerdictRecord
from cdc_assets.state.store import Store


def record_verdict(store: Store, verdict: VerdictRecord) -> None:
    table_id = verdict.table_id
    with store.database.write() as connection:
        # The replicator may have been deleted meanwhile.
        if connection.execute(store.rows(t.source_tables, table_id=table_id)).first() is None:
            return
        for last in fetch(connection, VerdictRecord, store.rows(t.verdicts, table_id=table_id)):
            unmended = last.differs and last.copies == verdict.copies
            if (verdict.error and unmended) or last.copies > verdict.copies:
                return
        transaction = Transaction(store, connection)
        transaction.delete(t.verdicts, table_id=table_id)
        transaction.insert(t.verdicts, **asdict(verdict))
