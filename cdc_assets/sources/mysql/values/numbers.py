"""Integers, bits and decimals."""

import numpy as np
import pyarrow as pa

from cdc_assets.sources.mysql.values.printing import digits, joined, only_where, text_of, unpadded
from cdc_assets.sources.mysql.values.spans import Numbers, Spans, require

# A decimal is stored in groups of nine digits, and a shorter one at either end.
_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)
_DIGITS_IN_64_BITS = 18


def integers(spans: Spans, size: int, unsigned: bool, kind: pa.DataType) -> pa.Array:
    spare = 64 - 8 * size
    numbers = spans.little_endian(size)
    return _as_type(numbers if unsigned else numbers << spare >> spare, kind)


def bits(spans: Spans, count: int, kind: pa.DataType) -> pa.Array:
    numbers = spans.big_endian((count + 7) // 8)
    require(count == 64 or not (numbers >> count).any())
    return _as_type(numbers, kind)


def years(spans: Spans) -> pa.Array:
    numbers = spans.little_endian(1)
    return _as_type(numbers + 1900 * (numbers > 0), pa.int16())


def decimal_groups(precision: int, scale: int) -> list[tuple[int, int]]:
    """The digits and the bytes of each group."""
    whole = precision - scale
    counts = [whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9]
    return [(count, _GROUP_BYTES[count]) for count in counts if count]


def decimals(spans: Spans, precision: int, scale: int, kind: pa.DataType) -> pa.Array:
    # The first bit is set unless the number is negative, and then all the others are inverted.
    negative = spans.numbers("u1") < 0x80
    inversion = -negative.astype(np.int64)
    groups, at = [], 0
    for count, size in decimal_groups(precision, scale):
        flipped = (inversion & ((1 << 8 * size) - 1)) ^ (0 if at else 1 << 8 * size - 1)
        group = spans.big_endian(size, at) ^ flipped
        require((group < 10**count).all())
        groups.append((group, count))
        at += size

    if precision <= _DIGITS_IN_64_BITS:
        unscaled = np.zeros(len(spans), np.int64)
        for group, count in groups:
            unscaled = unscaled * 10**count + group
        unscaled = np.where(negative, -unscaled, unscaled)
        return _decimal_of(unscaled, unscaled >> 63, kind)
    printed = joined(b"0", *(digits(group, count) for group, count in groups))
    point = precision + 1 - scale
    whole, fraction = unpadded(printed[:, :point]), printed[:, point:]
    return text_of(only_where(negative, b"-"), whole, b"." if scale else b"", fraction).cast(kind)


def _as_type(numbers: Numbers, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind):
        return _decimal_of(numbers, np.zeros_like(numbers), kind)
    return pa.array(numbers.astype(f"i{kind.byte_width}", copy=False))


def _decimal_of(low: Numbers, high: Numbers, kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(low), [None, pa.py_buffer(np.column_stack((low, high)))])
