"""Log positions and snapshots, between the server's text and numbers."""

from typing import TYPE_CHECKING, TypeVar

from cdc_assets.model.source import Watermark
from cdc_assets.sources.postgres.connection import Connection, one

if TYPE_CHECKING:
    from cdc_assets.sources.postgres.messages import Numbers

_Xids = TypeVar("_Xids", int, "Numbers")


def parse_lsn(text: str) -> int:
    high, _, low = text.partition("/")
    return int(high, 16) << 32 | int(low, 16)


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def flush_position(connection: Connection) -> int:
    """The end of the log on the server's disk. No stream has been sent anything beyond it."""
    return parse_lsn(one(connection, "SELECT pg_current_wal_flush_lsn()::text")[0])


def parse_snapshot(text: str) -> Watermark:
    _, horizon, running = text.split(":")
    return Watermark(int(horizon), tuple(int(xid) for xid in running.split(",") if xid))


def xid_distance(xid: _Xids, other: int) -> _Xids:
    """How far `xid` comes after `other`. The log and `xmin` give only the low 32 bits."""
    return (xid - other + 2**31) % 2**32 - 2**31
