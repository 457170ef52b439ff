"""Checks the log's events and gathers them into transactions. It decodes no row."""

import re
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from zlib import crc32

from cdc_assets.model.errors import CdcError
from cdc_assets.sources.mysql import events as e
from cdc_assets.sources.mysql.binlogs import file_number
from cdc_assets.sources.mysql.events import BODY
from cdc_assets.sources.mysql.gtids import Gtid, MariaDbGtids, MySqlGtids
from cdc_assets.sources.mysql.offsets import Position
from cdc_assets.sources.mysql.table_map import TableMap, parse_table_map
from cdc_assets.sources.mysql.transactions import Change, Transaction

PART_BYTES = 16 * 2**20

_REMEDY = "To go on past it, raise `source.generation` by one. Every table is then copied again."
# The CRC of any bytes followed by their own CRC.
_CRC_RESIDUE = 0x2144DF1C
_NO_FOREIGN_KEY_CHECKS = 2
_CREATE_AND_FILL = re.compile(rb"CREATE\s.*\sSTART TRANSACTION", re.DOTALL)
_GTID = struct.Struct("<x16sQ17xQ")

_table_map = lru_cache(4096)(parse_table_map)


class Reader:
    def __init__(self, position: Position, skip_to: int = 0) -> None:
        """`position` is moved on as the log is read, from commit to commit.

        The events of the first file up to `skip_to` have been read before.
        """
        self.position = position
        self.born: int | None = None
        """When the present file was made. It tells two files of one name apart."""
        self.incidents = 0
        """How often the server has noted that its log lacks changes."""
        self._open: Transaction | None = None
        self._maps: dict[bytes, TableMap] = {}
        self._file, self._at, self._skip_to = position.file, 0, skip_to
        self._checksum = 0
        self._previous: MySqlGtids | None = None

    @property
    def in_transaction(self) -> bool:
        return self._open is not None

    def transactions(self, events: Iterable[bytes | None]) -> Iterator[Transaction | None]:
        """Each as it ends or grows large, and None at other moments when the reader may pause."""
        try:
            for event in events:
                if event is None:
                    yield None
                elif not self._admit(event):
                    yield self._abandoned() if event[4] == e.ROTATE else None
                elif event[4] == e.PAYLOAD:
                    for inner in e.inner_events(event[BODY : len(event) - self._checksum]):
                        if e.HEADER.unpack_from(inner)[3] != len(inner):
                            raise ValueError("cut short")
                        if self._take(inner, len(inner)):
                            yield from self._hand_on()
                elif self._take(event, len(event) - self._checksum):
                    yield from self._hand_on()
        except e.MALFORMED:
            raise self._error("corrupt_log", "is corrupt") from None

    def _admit(self, event: bytes) -> bool:
        """Check it and move past it. Returns whether it is part of a transaction."""
        moment, kind, _, size, end, _ = e.HEADER.unpack_from(event)
        if kind == e.DESCRIPTION:
            self._checksum = (0, 4)[event[-5]]
        if size != len(event) or (self._checksum and crc32(event) != _CRC_RESIDUE):
            raise ValueError("bad size or checksum")
        if kind == e.ROTATE:
            self._rotate(event[BODY : size - self._checksum])
            return False
        if kind == e.DESCRIPTION:
            self.born = moment
        # Positions wrap at 4 GiB. MariaDB leaves them out inside a transaction.
        ahead = (end - self._at + 2**31) % 2**32 - 2**31 if end else size if self._open else 0
        if kind != e.HEARTBEAT:
            self._at += ahead
        elif not self._open and event[BODY : size - self._checksum].endswith(self._file.encode()):
            self._at += max(ahead, 0)
        if self._at <= self._skip_to:
            return False
        self.incidents += kind == e.INCIDENT
        # MySQL gives an incident a GTID of its own.
        if kind in _OUTSIDE or (kind == e.INCIDENT and not self._open):
            if kind == e.PREVIOUS_GTIDS:
                self._previous = MySqlGtids.unpacked(event[BODY : size - self._checksum])
            if self._open is None:
                self.position.position = self._at
            return False
        return True

    def _rotate(self, body: bytes) -> None:
        file, [at] = body[8:].decode(), struct.unpack_from("<Q", body)
        file_number(file)
        if file != self._file:
            self._skip_to, self.born = 0, None
        self._file, self._at = file, at
        if not self._skip_to:
            self.position.file, self.position.position = file, at

    def _abandoned(self) -> Transaction | None:
        """One that is open at a file's end was cut short by a crash, and rolled back."""
        transaction, self._open = self._open, None
        if transaction:
            transaction.roll_back()
            transaction.xid, transaction.ended = None, True
        return transaction

    def _take(self, event: bytes, end: int) -> bool:
        """Returns whether the open transaction is now due to be handed on."""
        kind, open_ = event[4], self._open
        if kind in _OPENING:
            if open_:
                raise ValueError("inside another transaction")
            self._open = self._begin(event, end)
            return False
        if kind not in _INSIDE:
            raise self._error("unknown_event", f"is of type {kind}, which this release cannot read")
        if open_ is None:
            raise ValueError("outside any transaction")
        if kind == e.TABLE_MAP:
            self._maps[event[BODY : BODY + 6]] = _table_map(event[BODY + 8 : end])
        elif kind in e.ROWS:
            open_.steps.append(change := self._change(event, end))
            open_.size += len(change.data)
        elif kind == e.XID:
            open_.ended = True
        elif kind == e.INCIDENT:
            open_.ended = not open_.begun
        elif kind == e.XA_PREPARE:
            if not open_.xid:
                raise ValueError("not an XA transaction")
            # With ONE PHASE, this is its commit.
            open_.ended, open_.fate = True, "committed" if event[BODY] else "prepared"
        elif (text := e.query_text(event, end)) == b"BEGIN":
            open_.begun = True
        elif not open_.control(text):
            if not open_.idle:
                open_.steps.append(e.statement(event, text))
                open_.size += len(text)
            open_.begun |= bool(_CREATE_AND_FILL.fullmatch(text))
            open_.ended = not open_.begun
        return open_.ended or open_.size >= PART_BYTES

    def _begin(self, event: bytes, end: int) -> Transaction:
        seconds, kind, server, size, _, _ = e.HEADER.unpack_from(event)
        new = Transaction(self._file, self._at - size, seconds * 10**6)
        if kind == e.MARIADB_GTID:
            new.gtid, new.begun, new.idle, is_xa = e.mariadb_gtid(event, server, end)
            # Its name comes with its last statement.
            new.xid = "" if is_xa else None
        elif kind == e.TAGGED_GTID:
            new.gtid = e.tagged_gtid(event[BODY:end])
        else:
            origin, number, stamp = _GTID.unpack_from(event, BODY)
            new.gtid = (origin, "", number) if kind == e.GTID else None
            new.time = stamp & (2**55 - 1) or new.time
        self._maps.clear()
        return new

    def _change(self, event: bytes, end: int) -> Change:
        kind, has_extra, compressed = e.ROWS[event[4]]
        table_map = self._maps.get(event[BODY : BODY + 6])
        start = BODY + 8 + (event[BODY + 8] | event[BODY + 9] << 8 if has_extra else 0)
        if table_map is None or start >= end:
            raise ValueError("no table or no rows")
        data = e.inflated_rows(event[start:end], kind) if compressed else event[start:end]
        return Change(table_map, kind, data, not event[BODY + 6] & _NO_FOREIGN_KEY_CHECKS)

    def _hand_on(self) -> Iterator[Transaction]:
        transaction = self._open
        assert transaction is not None
        if transaction.ended:
            self._open, self.position.position = None, self._at
            self._count(transaction.gtid)
        yield transaction
        if not transaction.ended:
            transaction.continued()

    def _count(self, gtid: Gtid | None) -> None:
        position = self.position
        if gtid is None:
            position.gtids = self._previous = None
            return
        if position.gtids is None:
            # GTIDs have been switched on, which starts a new file.
            position.gtids = self._previous
        if position.gtids is not None:
            if isinstance(position.gtids, MariaDbGtids) != isinstance(gtid[0], int):
                raise ValueError("of another kind of server")
            position.gtids.add(gtid)

    def _error(self, code: str, what: str) -> CdcError:
        return CdcError(code, f"The event near {self._file}:{self._at} {what}.", _REMEDY)


_OUTSIDE = e.NO_CHANGES | {e.DESCRIPTION, e.HEARTBEAT, e.PREVIOUS_GTIDS}
_OPENING = frozenset({e.GTID, e.ANONYMOUS_GTID, e.TAGGED_GTID, e.MARIADB_GTID})
_QUERIES = {e.QUERY, e.COMPRESSED_QUERY, e.LOAD_QUERY}
_INSIDE = frozenset({*e.ROWS, *_QUERIES, e.TABLE_MAP, e.XID, e.XA_PREPARE, e.INCIDENT})
