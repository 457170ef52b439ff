"""Splits text in the character sets that are not Unicode into numbered characters.

A character of one or two bytes has those for its number. Longer ones are numbered from 65536.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from cdc_assets.sources.mysql.values.spans import Bytes, Mask, Numbers, offsets_of, require

PAGE = 1 << 16
_THREE_BYTES = 0x8F
_KATAKANA = 0x8E


def _between(*limits: int) -> tuple[int, ...]:
    pairs = zip(limits[::2], limits[1::2], strict=True)
    return tuple(byte for first, last in pairs for byte in range(first, last + 1))


@dataclass(frozen=True)
class Encoding:
    """Which bytes the server takes for a character, whether or not it has a meaning for them."""

    singles: tuple[int, ...] = _between(0, 0x7F)
    leads: tuple[int, ...] = ()
    trails: tuple[int, ...] = ()
    widest: int = 2

    def page(self, page: int) -> dict[int, bytes]:
        """The characters whose numbers are in that page."""
        pairs = [bytes(pair) for pair in product(self.leads, self.trails)]
        if page == 0:
            if self.widest == 3:
                pairs = [pair for pair in pairs if pair[0] != _KATAKANA or pair[1] <= 0xDF]
            characters = [bytes([single]) for single in self.singles] + pairs
            return {int.from_bytes(character, "big"): character for character in characters}
        if self.widest == 3:
            return {
                PAGE + int.from_bytes(pair, "big"): bytes([_THREE_BYTES]) + pair
                for pair in pairs
                if pair[0] != _KATAKANA
            }
        halves = [bytes(half) for half in product(self.leads, b"0123456789")]
        count = len(halves)
        numbers = range((page - 1) * PAGE, min(page * PAGE, count**2))
        return {PAGE + n: halves[n // count] + halves[n % count] for n in numbers}

    def split(self, offsets: NDArray[np.int32], data: Bytes) -> tuple[Numbers, Numbers]:
        """The offsets counted in characters, and the characters' numbers."""
        if self.widest == 3:
            # MySQL stores this pair, which is no character, and gives a ? for each byte.
            data = np.frombuffer(data.tobytes().replace(b"\x8e\xa0", b"??"), np.uint8)
        numbers = data.astype(np.int64)
        if not self.leads:
            return offsets.astype(np.int64), numbers
        may_lead = np.zeros(256, np.bool_)
        may_lead[list(self.leads)] = True
        first = _every_other(may_lead[data])
        bounds, numbers = _merged(offsets, numbers, first, numbers << 8)
        if self.widest == 3:
            first = numbers == _THREE_BYTES
            require(not (first[1:] & first[:-1]).any())
            return _merged(bounds, numbers, first, np.full_like(numbers, PAGE))
        if self.widest == 4:
            # Four bytes are two pairs, each with a digit for its second byte.
            lead, digit = (numbers >> 8) - self.leads[0], (numbers & 0xFF) - ord("0")
            is_half = (lead >= 0) & (digit >= 0) & (digit <= 9)
            first = _every_other(is_half)
            require(2 * first.sum() == is_half.sum())
            numbers = np.where(is_half, 10 * lead + digit, numbers)
            return _merged(bounds, numbers, first, PAGE + numbers * 10 * len(self.leads))
        return bounds, numbers


_GBK = _between(0x81, 0xFE), _between(0x40, 0x7E, 0x80, 0xFE)
_SHIFT_JIS = Encoding(
    _between(0, 0x7F, 0xA1, 0xDF),
    _between(0x81, 0x9F, 0xE0, 0xFC),
    _between(0x40, 0x7E, 0x80, 0xFC),
)
_EUC_JP = Encoding(leads=(_KATAKANA, *_between(0xA1, 0xFE)), trails=_between(0xA1, 0xFE), widest=3)
SINGLE_BYTE = Encoding(_between(0, 0xFF), widest=1)
MULTIBYTE = {
    "big5": Encoding(leads=_between(0xA1, 0xF9), trails=_between(0x40, 0x7E, 0xA1, 0xFE)),
    "euckr": Encoding(
        leads=_between(0x81, 0xFE), trails=_between(0x41, 0x5A, 0x61, 0x7A, 0x81, 0xFE)
    ),
    "gb2312": Encoding(leads=_between(0xA1, 0xF7), trails=_between(0xA1, 0xFE)),
    "gbk": Encoding(leads=_GBK[0], trails=_GBK[1]),
    "gb18030": Encoding(leads=_GBK[0], trails=_GBK[1], widest=4),
    "sjis": _SHIFT_JIS,
    "cp932": _SHIFT_JIS,
    "ujis": _EUC_JP,
    "eucjpms": _EUC_JP,
}


def _every_other(candidates: Mask) -> Mask:
    """The first, third and so on of each run: what follows a lead is a trail, whatever it is."""
    places = np.arange(len(candidates))
    last_other = np.maximum.accumulate(np.where(candidates, -1, places))
    odd: Mask = (places - last_other) & 1 == 1
    return odd


def _merged(
    bounds: NDArray[np.integer], numbers: Numbers, first: Mask, worth: Numbers
) -> tuple[Numbers, Numbers]:
    """Drops each `first`, and adds its `worth` to the number after it."""
    require(not np.append(False, first)[bounds].any())
    numbers[1:] += (worth * first)[:-1]
    return offsets_of(~first)[bounds], numbers[~first]
