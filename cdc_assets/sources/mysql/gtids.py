"""Sets of global transaction ids, which name a position on any server of a topology."""

import struct
import uuid
from bisect import bisect_left
from typing import Self

from cdc_assets.sources.mysql.connection import Connection, is_mariadb, one

Gtid = tuple[bytes, str, int] | tuple[int, int, int]
"""MySQL's server, tag and number; or MariaDB's domain, server and number."""


class MySqlGtids:
    def __init__(self, text: str = "") -> None:
        self._ranges: dict[tuple[bytes, str], list[list[int]]] = {}
        """By server and tag: sorted, apart, and each without its end."""
        for part in filter(None, "".join(text.split()).split(",")):
            server, *items = part.split(":")
            tag = ""
            for item in items:
                if item[0].isdigit():
                    # An id that a session owns is followed by # and that session.
                    first, _, last = item.partition("#")[0].partition("-")
                    self._add((uuid.UUID(server).bytes, tag), int(first), int(last or first) + 1)
                else:
                    tag = item

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        gtids, at = cls(), 8
        tagged = data[7] == 1
        for _ in range(int.from_bytes(data[1:7] if tagged else data[:8], "little")):
            server, tag, at = data[at : at + 16], "", at + 16
            if tagged:
                end = at + 1 + data[at] // 2
                tag, at = data[at + 1 : end].decode("ascii"), end
            [count], at = struct.unpack_from("<Q", data, at), at + 8
            for _ in range(count):
                gtids._add((server, tag), *struct.unpack_from("<QQ", data, at))
                at += 16
        return gtids

    def packed(self) -> bytes:
        # Servers that know no tags refuse the newer form.
        tagged, count = any(tag for _, tag in self._ranges), len(self._ranges)
        parts = [struct.pack("<Q", 1 << 56 | count << 8 | 1 if tagged else count)]
        for (server, tag), ranges in sorted(self._ranges.items()):
            parts += [server, bytes([2 * len(tag)]) + tag.encode() if tagged else b""]
            parts += [struct.pack("<Q", len(ranges)), *(struct.pack("<QQ", *r) for r in ranges)]
        return b"".join(parts)

    def add(self, gtid: Gtid) -> None:
        server, tag, number = gtid
        assert isinstance(server, bytes) and isinstance(tag, str)
        ranges = self._ranges.get((server, tag))
        if ranges and ranges[-1][1] == number:
            ranges[-1][1] += 1
        else:
            self._add((server, tag), number, number + 1)

    def update(self, other: "MySqlGtids") -> None:
        for origin, ranges in other._ranges.items():
            for start, end in ranges:
                self._add(origin, start, end)

    def covers(self, other: "Gtids") -> bool:
        return isinstance(other, MySqlGtids) and all(
            any(low <= start and end <= high for low, high in self._ranges.get(origin, ()))
            for origin, ranges in other._ranges.items()
            for start, end in ranges
        )

    def __str__(self) -> str:
        return ",".join(
            ":".join(
                [str(uuid.UUID(bytes=server)), *filter(None, [tag])]
                + [f"{start}-{end - 1}" if end - start > 1 else str(start) for start, end in ranges]
            )
            for (server, tag), ranges in sorted(self._ranges.items())
        )

    def _add(self, origin: tuple[bytes, str], start: int, end: int) -> None:
        ranges = self._ranges.setdefault(origin, [])
        first = last = bisect_left(ranges, start, key=lambda held: held[1])
        while last < len(ranges) and ranges[last][0] <= end:
            start, end, last = min(start, ranges[last][0]), max(end, ranges[last][1]), last + 1
        ranges[first:last] = [[start, end]]


class MariaDbGtids:
    """The last id of each domain, which stands for all before it."""

    def __init__(self, text: str = "") -> None:
        self._last: dict[int, Gtid] = {}
        for part in filter(None, text.split(",")):
            domain, server, number = map(int, part.split("-"))
            self.add((domain, server, number))

    def add(self, gtid: Gtid) -> None:
        assert isinstance(gtid[0], int)
        self._last[gtid[0]] = gtid

    def covers(self, other: "Gtids") -> bool:
        return isinstance(other, MariaDbGtids) and all(
            domain in self._last and self._last[domain][2] >= gtid[2]
            for domain, gtid in other._last.items()
        )

    def __str__(self) -> str:
        return ",".join("-".join(map(str, gtid)) for _, gtid in sorted(self._last.items()))


Gtids = MySqlGtids | MariaDbGtids


def executed(connection: Connection) -> Gtids | None:
    """What the server has committed; None if its GTIDs are off."""
    if is_mariadb(connection):
        return MariaDbGtids(one(connection, "SELECT @@GLOBAL.gtid_binlog_pos")[0])
    mode, text = one(connection, "SELECT @@GLOBAL.gtid_mode, @@GLOBAL.gtid_executed")
    return MySqlGtids(text) if mode == "ON" else None
