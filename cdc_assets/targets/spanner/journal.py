"""How a step that is too large for one commit still lands once.

Its mutations are first stored, under a name of the attempt's, where no reader of the replica sees
them. One commit then records the step and marks them as pending. From there on whoever looks at
the replica applies them, each in a commit that also removes it, before doing anything else.
"""

import base64
import zlib
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from google.cloud.spanner_v1.types import KeySet, Mutation

from cdc_assets.model.crash_points import passing
from cdc_assets.model.errors import CdcError
from cdc_assets.targets.spanner.connection import Reader, Transaction
from cdc_assets.targets.spanner.mutations import Message, addition, removal, starting_with
from cdc_assets.targets.sql.names import Name
from cdc_assets.targets.sql.table import Field

if TYPE_CHECKING:
    from cdc_assets.targets.spanner.catalogue import SpannerCatalogue

FORMAT = 1
# A cell holds 10 MiB.
_PART_BYTES = 2 * 2**20
_TEXT, _NUMBER = "STRING(MAX)", "INT64"
_NAME = {"schema_name": _TEXT, "table_name": _TEXT}
_PARTS = _NAME | {"attempt": _TEXT, "piece": _NUMBER, "part": _NUMBER, "content": "BYTES(MAX)"}
_PENDING = _NAME | {
    "format_version": _NUMBER,
    "attempt": _TEXT,
    "fingerprint": _TEXT,
    "clears": "BOOL",
}
_NAMED = "schema_name = @p0 AND table_name = @p1"


class Pending(NamedTuple):
    attempt: str
    fingerprint: str
    """Of the columns that the mutations are for."""
    clears: bool
    """Whether the table's old rows have yet to be removed."""


class Journal:
    """One replica's part of it."""

    def __init__(self, session: "SpannerCatalogue", name: Name) -> None:
        self._session, self._name = session, name
        self._parts, self._pending = map(session.dialect.naming.own, ("journal", "pending"))
        self._transact = session.connection.transact

    def require(self) -> None:
        session = self._session
        with session.together():
            for name, types, key in ((self._parts, _PARTS, 5), (self._pending, _PENDING, 2)):
                if not session.has(name):
                    fields = tuple(Field(n, kind, pa.null()) for n, kind in types.items())
                    session.create(name, fields, list(types)[:key])

    def store(self, attempt: str, piece: int, mutation: Message) -> None:
        """Pieces are applied in the order of their numbers."""
        content, stored = zlib.compress(mutation.SerializeToString(), 1), []
        for part, start in enumerate(range(0, len(content), _PART_BYTES)):
            text = base64.b64encode(content[start : start + _PART_BYTES]).decode()
            stored.append(_row(self._parts, _PARTS, *self._name, attempt, piece, part, text))
        self._transact(lambda transaction: transaction.mutations.extend(stored))

    def is_whole(self, transaction: Transaction, attempt: str, pieces: int) -> bool:
        """Not if another writer has swept it away."""
        sql = f"SELECT COUNT(*) FROM {self._session.full(self._parts)} WHERE {_NAMED}"
        found = transaction.query(f"{sql} AND attempt = @p2 AND part = 0", (*self._name, attempt))
        return found == [[pieces]]

    def marked(self, pending: Pending) -> Message:
        return _row(self._pending, _PENDING, *self._name, FORMAT, *pending)

    def emptied(self) -> list[Message]:
        """For a step's last commit. What killed writers have stored goes too."""
        return [removal(each, starting_with(*self._name)) for each in (self._parts, self._pending)]

    def discard(self, *attempt: str) -> None:
        """What was stored for a step that is not recorded: of that attempt, or else of any."""

        def work(transaction: Transaction) -> None:
            pending = self._read(transaction)
            if not (pending and attempt in ((), (pending.attempt,))):
                keys = starting_with(*self._name, *attempt)
                transaction.mutations.append(removal(self._parts, keys))

        if self._session.has(self._pending):
            self._transact(work)

    def finish(self) -> bool:
        """Apply what is pending, if anything is. Several processes may do so at once."""
        session, name = self._session, self._name
        if not (session.has(self._pending) and (pending := self._read(session.connection))):
            return False
        found = session.describe(name)
        if found is None or found.fingerprint != pending.fingerprint:
            self._transact(partial(self._abandon, pending.attempt))
            return True
        key, most = session.key(name), session.budget(name).rows(1)
        while self._transact(partial(self._advance, pending.attempt, key, most)):
            passing("mid_write")
        return True

    def _advance(self, attempt: str, key: list[str], most: int, transaction: Transaction) -> bool:
        """One commit's worth. Returns whether there may be more."""
        pending, mutations = self._read(transaction), transaction.mutations
        if pending is None or pending.attempt != attempt:
            return False
        if pending.clears:
            # A range would count a mutation for each entry of an index, however many there are.
            rows = transaction.read(self._name, key, starting_with(), most)
            keys = KeySet.pb()(keys=[{"values": cells} for cells in rows])
            done = self.marked(pending._replace(clears=False))
            mutations.append(removal(self._name, keys) if keys.keys else done)
            return True
        place = (*self._name, attempt)
        if not (first := list(transaction.read(self._parts, ["piece"], starting_with(*place), 1))):
            mutations += self.emptied()
            return False
        piece = starting_with(*place, first[0][0].string_value)
        parts = transaction.read(self._parts, ["content"], piece)
        content = b"".join(base64.b64decode(cells[0].string_value) for cells in parts)
        mutations += [Mutation.pb().FromString(zlib.decompress(content))]
        mutations += [removal(self._parts, piece)]
        return True

    def _abandon(self, attempt: str, transaction: Transaction) -> None:
        """Someone has altered or dropped the table, so only a copy can mend it."""
        if (pending := self._read(transaction)) and pending.attempt == attempt:
            ledger = self._session.full(self._session.ledger(self._name))
            sql = f"UPDATE {ledger} SET dirty = TRUE, revision = @p2 WHERE {_NAMED}"
            transaction.update(sql, (*self._name, attempt))
            transaction.mutations += self.emptied()

    def _read(self, reader: Reader) -> Pending | None:
        columns, table = ", ".join(list(_PENDING)[2:]), self._session.full(self._pending)
        rows = reader.query(f"SELECT {columns} FROM {table} WHERE {_NAMED}", self._name)
        if rows and rows[0][0] > FORMAT:
            raise CdcError(
                "newer_target",
                f"A step of {self._name} is stored in format {rows[0][0]}, and this release reads"
                f" {FORMAT}.",
                "Upgrade cdc-assets to the release that wrote it.",
            )
        return Pending(*rows[0][1:]) if rows else None


def _row(name: Name, types: dict[str, str], *cells: str | int | bool) -> Message:
    mutation = addition(name, list(types), replaces=True)
    values = (cell if isinstance(cell, bool) else str(cell) for cell in cells)
    mutation.insert_or_update.values.add().extend(values)
    return mutation
