"""A step as mutations: in one commit if it fits, and otherwise through the journal."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from cdc_assets.model.crash_points import passing
from cdc_assets.targets.spanner import mutations, wire
from cdc_assets.targets.spanner.catalogue import SpannerCatalogue
from cdc_assets.targets.spanner.connection import Reader, Transaction
from cdc_assets.targets.spanner.journal import Journal, Pending
from cdc_assets.targets.spanner.mutations import MOST_MUTATIONS, Budget, Message, Piece
from cdc_assets.targets.sql.ledger import Entry
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.rows import Keys, Load
from cdc_assets.targets.sql.session import Change
from cdc_assets.targets.sql.table import Table
from cdc_assets.targets.sql.transfer import PIECE_BYTES

_SCAN_CELLS = 100_000


@dataclass
class _Attempt:
    """A step's pieces: all `held` here, or all `stored` in the journal."""

    journal: Journal
    budget: Budget
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    held: list[Piece] = field(default_factory=list)
    stored: int = 0

    @property
    def room(self) -> int:
        return MOST_MUTATIONS - sum(piece.cost for piece in self.held)

    def add(self, piece: Piece) -> None:
        self.held.append(piece)
        if self.stored or self.room < 0 or sum(p.size for p in self.held) > self.budget.size:
            self.store()

    def store(self) -> None:
        while self.held:
            piece, self.stored = self.held.pop(0), self.stored + 1
            number = -self.stored if piece.removes else self.stored
            self.journal.store(self.name, number, piece.mutation)


class SpannerSession(SpannerCatalogue):
    _attempt: _Attempt

    def entry(self, name: Name) -> Entry | None:
        """The rows are those of its step, or of a later one, by the time that it is returned."""
        entry = super().entry(name)
        while entry and name.table and Journal(self, name).finish():
            entry = super().entry(name)
        return entry

    def require_ledger(self, name: Name) -> None:
        with self.together():
            super().require_ledger(name)
            Journal(self, name).require()

    def sweep(self, name: Name) -> None:
        Journal(self, name).discard()

    @contextmanager
    def staged(self, rows: Load | Keys) -> Iterator[Name | None]:
        assert isinstance(rows, Load)
        name = rows.table.name
        self._attempt = attempt = _Attempt(Journal(self, name), self.budget(name))
        try:
            for piece in mutations.pieces(rows, attempt.budget):
                attempt.add(piece)
            yield None
        finally:
            if attempt.stored:
                # What is left is swept away later.
                with suppress(Exception):
                    attempt.journal.discard(attempt.name)

    def apply(self, change: Change) -> bool:
        attempt, name, clears = self._attempt, change.table.name, change.method == "overwrite"
        old_rows = attempt.room // attempt.budget.cost(1)
        if not (attempt.stored or (clears and self.has_more_rows(name, old_rows))):
            held = sorted(attempt.held, key=lambda piece: not piece.removes)
            clearing = [mutations.removal(name, mutations.starting_with())] if clears else []
            written = [*clearing, *(piece.mutation for piece in held)]
            return self._record(change, written + attempt.journal.emptied())
        attempt.store()
        pending = Pending(attempt.name, change.planned.fingerprint, clears)
        if is_recorded := self._record(change, [attempt.journal.marked(pending)]):
            attempt.journal.finish()
        return is_recorded

    def _record(self, change: Change, written: list[Message]) -> bool:
        attempt = self._attempt

        def work(transaction: Transaction) -> bool:
            stored = attempt.stored
            if stored and not attempt.journal.is_whole(transaction, attempt.name, stored):
                return False
            if not transaction.update(*self.swap(change.before, change.after)):
                return False
            transaction.mutations += written
            passing("mid_write")
            return True

        return self.connection.transact(work)

    def scan(self, table: Table, among: Keys | None) -> Iterator[pa.Table]:
        # The ledger is read meanwhile, and a session holds one transaction at a time.
        with self.dialect.service.connection() as connection:
            yield from self._scan(connection.moment(), table, among)

    def _scan(self, reader: Reader, table: Table, among: Keys | None) -> Iterator[pa.Table]:
        names = list(table.types)
        key_sets = [mutations.starting_with()] if among is None else _key_sets(table, among)
        rows: list[Sequence[Message]] = []
        size = 0
        for cells in chain.from_iterable(reader.read(table.name, names, k) for k in key_sets):
            rows.append(cells)
            size += sum(cell.ByteSize() for cell in cells)
            if size > PIECE_BYTES or len(rows) * len(names) > _SCAN_CELLS:
                yield _piece(table, rows)
                rows, size = [], 0
        if rows:
            yield _piece(table, rows)


def _key_sets(table: Table, among: Keys) -> Iterator[Message]:
    """Each key is asked for once, or its rows would come twice. A step has a bounded number."""
    if pieces := list(among):
        keys = pa.concat_tables(pieces).group_by(pieces[0].column_names).aggregate([])
        yield from mutations.key_sets(table, keys)


def _piece(table: Table, rows: list[Sequence[Message]]) -> pa.Table:
    columns = zip(table.fields, zip(*rows, strict=True), strict=True)
    return pa.table({each.name: wire.column(values, each.arrow) for each, values in columns})
