"""Copies a table through this process, since no statement of Spanner's could hold it all."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from cdc_assets.targets.spanner.connection import Transaction
from cdc_assets.targets.spanner.mutations import Budget, Message, addition, starting_with
from cdc_assets.targets.sql.names import Name, digest

if TYPE_CHECKING:
    from cdc_assets.targets.spanner.catalogue import SpannerCatalogue


def draft(session: "SpannerCatalogue", old: Name, new: Name) -> Name:
    """A copy that is to be renamed to `new`. A stale process finds its own gone, and stops."""
    prefix, types = f"moving_{digest(*new)}_", session.columns(old)
    copy = Name(new.schema, prefix + uuid.uuid4().hex[:8])
    with session.together():
        for table in session.tables(new.schema) or ():
            if table.startswith(prefix):
                session.drop(Name(new.schema, table))
        session.declare(session.full(copy), types, session.key(old))
    # A session does one thing at a time.
    with session.dialect.service.connection() as reader:
        rows = reader.read(old, list(types), starting_with())
        for mutation in _additions(copy, list(types), rows):
            session.connection.transact(partial(_add, mutation))
    return copy


def _add(mutation: Message, transaction: Transaction) -> None:
    transaction.mutations.append(mutation)


def _additions(
    name: Name, columns: list[str], rows: Iterable[Sequence[Message]]
) -> Iterator[Message]:
    budget, mutation, total = Budget(), addition(name, columns), 0
    for cells in rows:
        size, count = sum(cell.ByteSize() for cell in cells), len(mutation.insert.values)
        if count and (count == budget.rows(len(columns)) or total + size > budget.size):
            yield mutation
            mutation, total = addition(name, columns), 0
        mutation.insert.values.add().values.extend(cells)
        total += size
    if mutation.insert.values:
        yield mutation
