"""What the log says of a table's columns, before the events that change its rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

from cdc_assets.model.errors import CdcError
from cdc_assets.sources.mysql.definition import Name
from cdc_assets.sources.mysql.packed import Cursor
from cdc_assets.sources.mysql.values.spans import require

_Item = TypeVar("_Item")


class Type(IntEnum):
    TINY = 1
    SHORT = 2
    LONG = 3
    FLOAT = 4
    DOUBLE = 5
    OLD_TIMESTAMP = 7
    LONGLONG = 8
    INT24 = 9
    DATE = 10
    OLD_TIME = 11
    OLD_DATETIME = 12
    YEAR = 13
    VARCHAR = 15
    BIT = 16
    TIMESTAMP = 17
    DATETIME = 18
    TIME = 19
    COMPRESSED_BLOB = 140
    COMPRESSED_VARCHAR = 141
    VECTOR = 242
    JSON = 245
    DECIMAL = 246
    ENUM = 247
    SET = 248
    BLOB = 252
    STRING = 254
    GEOMETRY = 255


BLOBS = frozenset({Type.BLOB, Type.COMPRESSED_BLOB, Type.GEOMETRY, Type.JSON, Type.VECTOR})
_ONE_BYTE = BLOBS | {Type.FLOAT, Type.DOUBLE, Type.TIMESTAMP, Type.DATETIME, Type.TIME}
_KNOWN = frozenset(Type)

# The tags of the optional metadata.
_SIGNEDNESS, _DEFAULT_CHARSET, _COLUMN_CHARSET, _NAMES, _SET_LABELS, _ENUM_LABELS = range(1, 7)


@dataclass(frozen=True)
class Logged:
    type: Type
    size: int = 0
    """Bytes of a string, enum or set, or of a blob's length; bits; or decimal digits."""
    scale: int = 0


@dataclass(frozen=True)
class TableMap:
    name: Name
    columns: tuple[Logged, ...] | None
    """None if one has a type that we do not know. The rest is optional, and empty if not logged."""
    names: tuple[str, ...] = ()
    signedness: bytes = b""
    """A bit for each numeric column, the highest first, set if it is unsigned."""
    default_collation: int | None = None
    collations: tuple[tuple[int, int], ...] = ()
    """Places among the columns that have a character set, each with its collation's number."""
    enum_labels: tuple[tuple[bytes, ...], ...] = ()
    set_labels: tuple[tuple[bytes, ...], ...] = ()


def parse_table_map(body: bytes) -> TableMap:
    """`body` follows the table's number and the flags, and has no checksum."""
    with suppress(ValueError):
        return _parse(Cursor(bytes(body)))
    raise corrupt("A table map in the binary log is malformed.")


def corrupt(message: str) -> CdcError:
    return CdcError("corrupt_log", message, "Check the server's binary log with mysqlbinlog.")


def _parse(cursor: Cursor) -> TableMap:
    name = _name(cursor), _name(cursor)
    types, metadata = cursor.counted(), Cursor(cursor.counted())
    cursor.take((len(types) + 7) // 8)
    require(types)
    optional = dict(_all(cursor, lambda rest: (rest.byte(), rest.counted())))
    if not _KNOWN.issuperset(types):
        return TableMap(name, None)
    columns = tuple(_column(Type(code), metadata) for code in types)
    require(not metadata.left)

    def listed(tag: int, read: Callable[[Cursor], _Item]) -> tuple[_Item, ...]:
        return _all(Cursor(optional.get(tag, b"")), read)

    default, collations = None, tuple(enumerate(listed(_COLUMN_CHARSET, Cursor.packed)))
    if numbers := listed(_DEFAULT_CHARSET, Cursor.packed):
        default, collations = numbers[0], tuple(zip(numbers[1::2], numbers[2::2], strict=True))
    return TableMap(
        name,
        columns,
        listed(_NAMES, lambda rest: rest.counted().decode(errors="replace")),
        optional.get(_SIGNEDNESS, b""),
        default,
        collations,
        listed(_ENUM_LABELS, _labels),
        listed(_SET_LABELS, _labels),
    )


def _name(cursor: Cursor) -> str:
    name = cursor.take(cursor.byte())
    require(cursor.byte() == 0)
    return name.decode(errors="replace")


def _all(cursor: Cursor, read: Callable[[Cursor], _Item]) -> tuple[_Item, ...]:
    items = []
    while cursor.left:
        items.append(read(cursor))
    return tuple(items)


def _labels(cursor: Cursor) -> tuple[bytes, ...]:
    return tuple(cursor.counted() for _ in range(cursor.packed()))


def _column(kind: Type, metadata: Cursor) -> Logged:
    if kind in _ONE_BYTE:
        number = metadata.byte()
        if kind in BLOBS:
            require(1 <= number <= 4)
            return Logged(kind, number)
        if kind in (Type.FLOAT, Type.DOUBLE):
            return Logged(kind)
        require(number <= 6)
        return Logged(kind, scale=number)
    if kind in (Type.VARCHAR, Type.COMPRESSED_VARCHAR):
        return Logged(kind, int.from_bytes(metadata.take(2), "little"))
    if kind == Type.BIT:
        bits = metadata.byte() + 8 * metadata.byte()
        require(1 <= bits <= 64)
        return Logged(kind, bits)
    if kind == Type.DECIMAL:
        precision, scale = metadata.take(2)
        require(0 < precision <= 65 and scale <= precision)
        return Logged(kind, precision, scale)
    if kind in (Type.STRING, Type.ENUM, Type.SET):
        # The true type, with the two high bits of the size folded into it.
        first, low = metadata.take(2)
        kind, size = Type(first | 0x30), (~first & 0x30) << 4 | low
        require(kind == Type.STRING or (kind in (Type.ENUM, Type.SET) and 1 <= size <= 8))
        return Logged(kind, size)
    return Logged(kind)
