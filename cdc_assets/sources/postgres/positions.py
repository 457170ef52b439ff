"""Log positions and snapshots, between the server's text and numbers."""

from cdc_assets.model.source import Watermark


def parse_lsn(text: str) -> int:
    high, _, low = text.partition("/")
    return int(high, 16) << 32 | int(low, 16)


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def parse_snapshot(text: str) -> Watermark:
    _, horizon, running = text.split(":")
    return Watermark(int(horizon), tuple(int(xid) for xid in running.split(",") if xid))


def xid_distance(xid: int, other: int) -> int:
    """How far `xid` comes after `other`. The log and `xmin` give only the low 32 bits."""
    return (xid - other + 2**31) % 2**32 - 2**31
