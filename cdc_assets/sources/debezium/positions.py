"""Where in its database's log each event stands, from the envelope's `source`.

An *order* is 41 bytes that compare as the events do: a *major* number that names the transaction
where the connector gives one, four *minor* numbers, and a byte that can break a tie.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cdc_assets.model.arrays import as_mask

NOWHERE = bytes(40) + b"\1"
SOURCE_FIELDS = (
    *("connector", "snapshot", "ts_ms", "ts_us", "lsn", "sequence", "txId"),
    *("file", "pos", "row", "gtid", "commit_lsn", "change_lsn", "event_serial_no"),
    *("scn", "commit_scn", "rs_id", "ssn", "commit_time", "record_time"),
)

Numbers = NDArray[np.uint64]


class Mark(NamedTuple):
    """One event's place."""

    order: bytes
    time: int
    """Of its commit, in microseconds."""
    domain: int = 0
    """Names the server that numbered it, if several may have. Their orders do not compare."""

    @property
    def minor(self) -> bytes:
        return self.order[8:]

    def is_before(self, other: "Mark") -> bool:
        """Only if two signs agree, since an event that is wrongly passed over is lost.

        In PostgreSQL a later commit can hold an earlier LSN; and the major number, the LSN of the
        commit before, can fall back when Debezium restarts.
        """
        if self.domain and other.domain and self.domain != other.domain:
            return self.time < other.time
        major, other_major = self.order[:8], other.order[:8]
        if major <= other_major and self.minor < other.minor:
            return True
        return any(major) and major < other_major and self.time < other.time


def orders(events: pa.Table) -> NDArray[np.bytes_]:
    column = events["order"].combine_chunks()
    if not len(column):
        return np.zeros(0, "S41")
    return np.frombuffer(column.buffers()[1], "S41", len(column), 41 * column.offset)


def running_greatest(values: NDArray[np.bytes_]) -> NDArray[np.bytes_]:
    if (values[1:] >= values[:-1]).all():
        return values
    ascending = np.argsort(values, kind="stable")
    ranks = np.empty_like(ascending)
    ranks[ascending] = np.arange(len(values))
    return values[ascending[np.maximum.accumulate(ranks)]]


class Source:
    """The `source` of some events. The connector is told by the fields that it has."""

    def __init__(self, source: pa.StructArray) -> None:
        self._rows = len(source)
        self._fields = dict(zip(source.type.names, source.flatten(), strict=True))

    def columns(self, emitted: Numbers) -> dict[str, pa.Array]:
        """`emitted` is when Debezium made each change to a row, and zero for other events."""
        zero = np.zeros(self._rows, np.uint64)
        major, domain, time = zero, zero, self._number("ts_us")
        time = np.where(time, time, self._number("ts_ms") * np.uint64(1000))
        if "commit_time" in self._fields:
            # YugabyteDB's hybrid times. Its `lsn` holds within a tablet, and `ts_ms` is unreliable.
            shown, minor = "commit_time", [self._number("commit_time"), self._number("record_time")]
            time = minor[0] >> np.uint64(12)
        elif "file" in self._fields:
            shown, file = "pos", self._parsed("file", lambda name: int(name.rpartition(".")[2]))
            # A compressed transaction has one `pos`, and `row` starts again with each statement.
            minor = [file, self._number("pos"), emitted, self._number("row")]
            major, domain = self._gtids()
        elif "commit_lsn" in self._fields:
            shown, minor = "commit_lsn", self._sql_server()
        elif "scn" in self._fields:
            # A change's own SCN is not in commit order.
            scn, commit = self._number("scn"), self._number("commit_scn")
            redo = self._parsed("rs_id", lambda text: int(text.replace(".", ""), 16) % 2**64)
            shown, minor = "scn", [np.where(commit, commit, scn), scn, redo, self._number("ssn")]
        else:
            shown, minor = "lsn", [self._number("lsn")]
            major, within = self._sequence(0), self._sequence(1)
            # Our own Kafka target gives a transaction's changes one LSN, and numbers them here.
            minor.append(np.where(within == minor[0], zero, within))
            major = np.where(major, major, minor[0])
        placed = (minor[0] > 0) & ~as_mask(pc.equal(self.text("snapshot"), "incremental"))
        numbers = np.zeros((self._rows, 5), ">u8")
        for place, values in enumerate((major, *minor)):
            numbers[:, place] = values
        numbers[~placed] = 0
        order = np.ones((self._rows, 41), np.uint8)
        order[:, :40] = numbers.view(np.uint8)
        return {
            "order": pa.Array.from_buffers(pa.binary(41), self._rows, [None, pa.py_buffer(order)]),
            "time": pa.array(time.astype(np.int64)),
            "domain": pa.array(domain.astype(np.int64)),
            "position": self.text(shown).fill_null(""),
            "transaction_number": pa.array(self._transaction_numbers(major).astype(np.int64)),
        }

    def text(self, name: str) -> pa.Array:
        return self._fields.get(name, pa.nulls(self._rows)).cast(pa.string())

    def _transaction_numbers(self, otherwise: Numbers) -> Numbers:
        given = self._fields.get("txId")
        return self._number("txId") if given and pa.types.is_integer(given.type) else otherwise

    def _number(self, name: str) -> Numbers:
        if (values := self._fields.get(name)) is None:
            return np.zeros(self._rows, np.uint64)
        return _counted(values)

    def _sequence(self, part: int) -> Numbers:
        """`sequence` is JSON within JSON: `["24023128","24023200"]`, or `[null,"24023200"]`."""
        parts = pc.split_pattern(pc.binary_join_element_wise(self.text("sequence"), "", ","), ",")
        return _counted(_digits(pc.ascii_trim(pc.list_element(parts, part), '[]" ')))

    def _gtids(self) -> tuple[Numbers, Numbers]:
        """MySQL's are `UUID:NUMBER`, and MariaDB's `DOMAIN-SERVER-NUMBER`."""
        gtids = pc.replace_substring(self.text("gtid"), "-", ":")
        parts = pc.split_pattern(
            pc.binary_join_element_wise("", gtids, ":"), ":", max_splits=1, reverse=True
        )
        servers = _each_distinct(pc.list_element(parts, 0), lambda s: zlib.crc32(s.encode()) + 1)
        return _counted(_digits(pc.list_element(parts, 1))), servers

    def _sql_server(self) -> list[Numbers]:
        """Each LSN has ten bytes, of which the first eight name the block of the log."""

        def part(name: str, shift: int, bits: int) -> Numbers:
            return self._parsed(name, lambda t: (int(t.replace(":", ""), 16) >> shift) % 2**bits)

        commit_slot, change_slot = part("commit_lsn", 0, 16), part("change_lsn", 0, 16)
        last = change_slot << np.uint64(32) | self._number("event_serial_no")
        return [part("commit_lsn", 16, 64), commit_slot, part("change_lsn", 16, 64), last]

    def _parsed(self, name: str, parse: Callable[[str], int]) -> Numbers:
        return _each_distinct(self.text(name), parse)


def _digits(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.ascii_is_decimal(texts), texts, None)


def _counted(values: pa.Array) -> Numbers:
    if pa.types.is_string(values.type):
        values = _digits(values).cast(pa.uint64())
    elif not pa.types.is_integer(values.type):
        values = values.cast(pa.int64())
    numbers: Numbers = values.fill_null(0).to_numpy().clip(0).astype(np.uint64)
    return numbers


def _each_distinct(texts: pa.Array, parse: Callable[[str], int]) -> Numbers:
    coded = texts.fill_null("").dictionary_encode()
    parsed = [0 if t in ("", "NULL") else parse(t.strip()) for t in coded.dictionary.to_pylist()]
    numbers: Numbers = np.array(parsed, np.uint64)[coded.indices.to_numpy()]
    return numbers
