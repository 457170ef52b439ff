"""Reads a replica back as cells, at one version."""

from collections.abc import Generator
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from cdc_assets.model.errors import InDoubtError
from cdc_assets.targets.sql import pasts
from cdc_assets.targets.sql.ledger import Entry
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.rows import Keys, hashes, to_cells
from cdc_assets.targets.sql.session import Session
from cdc_assets.targets.sql.standing import Standing, moved_on
from cdc_assets.targets.sql.table import Table, arrow_schema_of
from cdc_assets.targets.sql.transfer import gathered
from cdc_assets.targets.sql.writing import altered, gone

_TRIES = 4


class Export:
    """`version` and `is_mendable` are known once the pieces have been read."""

    def __init__(self, session: Session, table: Table, among: Keys | None) -> None:
        self._session, self._table, self._among = session, table, among
        self.version = 0
        self.is_mendable = True

    def __iter__(self) -> Generator[pa.Table, None, None]:
        session, table = self._session, self._table
        for _ in range(_TRIES):
            with session.snapshot(table.name) as is_one_moment:
                entry, name = self._source()
                pieces = self._cells(replace(table, name=name))
                try:
                    first = next(pieces, None)
                    # The query has begun, and sees no later step.
                    if is_one_moment or session.entry(table.name) == entry:
                        self.version = entry.step
                        yield from chain([] if first is None else [first], pieces)
                        return
                finally:
                    pieces.close()
        raise moved_on(table.name)

    def _source(self) -> tuple[Entry, Name]:
        session, table = self._session, self._table
        standing = Standing.of(session, table.name)
        if (entry := standing.replica) is None:
            raise gone(table.name)
        kept = pasts.kept(session, entry)
        found = session.describe(kept) if kept else standing.found
        if found is None or found.types != table.types or entry.layout != table.layout:
            raise altered(table.name)
        self.is_mendable = not (kept or found.touched)
        return entry, kept or table.name

    def _cells(self, table: Table) -> Generator[pa.Table, None, None]:
        schema = arrow_schema_of(table.fields)
        scanned = self._session.scan(table, self._among)
        try:
            for piece in gathered(p.rename_columns(schema.names).cast(schema) for p in scanned):
                cells = to_cells(table, piece)
                if table.is_hashed and self._among is None and self.is_mendable:
                    stored = piece[table.match[0].name].combine_chunks()
                    self.is_mendable = stored.equals(hashes(table, cells))
                yield cells
        except ValueError as error:
            message = f"{table.name} holds a value that this replicator cannot have written."
            raise InDoubtError("replica_altered", message) from error
        finally:
            if isinstance(scanned, Generator):
                scanned.close()
