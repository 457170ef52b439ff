"""Dates and times. "Old" is the format of MariaDB before 10.1, which upgraded tables keep."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cdc_assets.sources.mysql.values.printing import digits, joined, only_where, text_of, unpadded
from cdc_assets.sources.mysql.values.spans import Bytes, Mask, Numbers, Spans, require, spread

Rescued = tuple[pa.Array, pa.Array | None]
"""The values, and the server's text for those that are NULL because no calendar has them."""

OLD_SIZES = {
    "time": (3, 4, 4, 5, 5, 5, 6),
    "datetime": (8, 6, 6, 7, 7, 7, 8),
    "timestamp": (4, 5, 5, 6, 6, 7, 7),
}
"""By the number of fraction digits."""

_MILLION = 10**6
_HOURS_OF_TIME = 839
# By 12 * year + month - 1. numpy's own conversion is several times slower than a look-up.
_FIRST_DAYS = (np.arange(120_002) - 12 * 1970).astype("M8[M]").astype("M8[D]").astype(np.int64)


class _Clock(NamedTuple):
    hour: Numbers
    minute: Numbers
    second: Numbers
    micros: Numbers

    def check(self, hours: int) -> None:
        fits = (self.hour < hours) & (self.minute < 60) & (self.second < 60)
        require((fits & (self.micros < _MILLION)).all())

    def printed(self, scale: int) -> Bytes:
        hour = unpadded(digits(self.hour, 3), 2)
        fraction = (b".", digits(self.micros // 10 ** (6 - scale), scale)) if scale else ()
        return joined(hour, b":", digits(self.minute, 2), b":", digits(self.second, 2), *fraction)


def fraction_size(scale: int) -> int:
    return (scale + 1) // 2


def dates(spans: Spans) -> Rescued:
    packed = spans.little_endian(3)
    year, month, day = packed >> 9, packed >> 5 & 15, packed & 31
    days, unfit = _days(year, month, day)
    if not unfit.any():
        return pa.array(days.astype(np.int32), pa.date32()), None
    text = text_of(_printed_day(year[unfit], month[unfit], day[unfit]))
    return pa.array(days.astype(np.int32), pa.date32(), mask=unfit), spread(text, unfit)


def datetimes(spans: Spans, scale: int, old: bool) -> Rescued:
    if old and not scale:
        day, time = np.divmod(spans.little_endian(8), _MILLION)
        year, month, day, clock = day // 10000, day // 100 % 100, day % 100, _decimal_clock(time)
    else:
        if old:
            count = spans.big_endian(OLD_SIZES["datetime"][scale]) * 10 ** (6 - scale)
            packed, time = np.divmod(count, 86400 * _MILLION)
            clock = _counted_clock(time)
        else:
            whole = spans.big_endian(5) - (1 << 39)
            packed, clock = whole >> 17, _packed_clock(whole & 0x1FFFF, _micros(spans, scale, 5))
        (year, month), day = np.divmod(packed >> 5, 13), packed & 31
    clock.check(24)
    days, unfit = _days(year, month, day)
    seconds = days * 86400 + clock.hour * 3600 + clock.minute * 60 + clock.second
    micros = seconds * _MILLION + clock.micros
    if not unfit.any():
        return pa.array(micros, pa.timestamp("us")), None
    time_text = _Clock(*(part[unfit] for part in clock)).printed(scale)
    text = text_of(_printed_day(year[unfit], month[unfit], day[unfit]), b" ", time_text)
    return pa.array(micros, pa.timestamp("us"), mask=unfit), spread(text, unfit)


def timestamps(spans: Spans, scale: int, old: bool) -> Rescued:
    seconds = spans.little_endian(4) if old and not scale else spans.big_endian(4)
    if old:
        fraction = spans.big_endian(fraction_size(scale), 4) * 10 ** (6 - scale)
    else:
        fraction = _micros(spans, scale, 4)
    require((fraction < _MILLION).all())
    micros = seconds * _MILLION + fraction
    kind, zero = pa.timestamp("us", "UTC"), micros == 0
    if not zero.any():
        return pa.array(micros, kind), None
    text = "0000-00-00 00:00:00" + ("." + "0" * scale if scale else "")
    return pa.array(micros, kind, mask=zero), spread(pa.repeat(text, int(zero.sum())), zero)


def times(spans: Spans, scale: int, old: bool) -> pa.Array:
    if old and not scale:
        signed = spans.little_endian(3) << 40 >> 40
        clock = _decimal_clock(abs(signed))
    elif old:
        signed = spans.big_endian(OLD_SIZES["time"][scale]) - _HOURS_OF_TIME * 3600 * 10**scale
        clock = _counted_clock(abs(signed) * 10 ** (6 - scale))
    else:
        # The seconds and the fraction are one signed number.
        size = fraction_size(scale)
        signed = spans.big_endian(3 + size) - (1 << 23 + 8 * size)
        whole, fraction = np.divmod(abs(signed), 1 << 8 * size)
        clock = _packed_clock(whole, fraction * 100 ** (3 - size))
    clock.check(_HOURS_OF_TIME)
    return text_of(only_where(signed < 0, b"-"), clock.printed(scale))


def _micros(spans: Spans, scale: int, skip: int) -> Numbers:
    size = fraction_size(scale)
    micros: Numbers = spans.big_endian(size, skip) * 100 ** (3 - size)
    return micros


def _packed_clock(packed: Numbers, micros: Numbers) -> _Clock:
    return _Clock(packed >> 12, packed >> 6 & 63, packed & 63, micros)


def _decimal_clock(number: Numbers) -> _Clock:
    return _Clock(number // 10000, number // 100 % 100, number % 100, np.zeros_like(number))


def _counted_clock(micros: Numbers) -> _Clock:
    seconds = micros // _MILLION
    return _Clock(seconds // 3600, seconds // 60 % 60, seconds % 60, micros % _MILLION)


def _days(year: Numbers, month: Numbers, day: Numbers) -> tuple[Numbers, Mask]:
    """Since 1970, and which are in no calendar. The server's year 0 is not the ISO one."""
    require(((year >= 0) & (year <= 9999) & (month <= 12) & (day <= 31)).all())
    months = 12 * year + month - 1
    days = _FIRST_DAYS[months] + day - 1
    return days, (year == 0) | (month == 0) | (day == 0) | (days >= _FIRST_DAYS[months + 1])


def _printed_day(year: Numbers, month: Numbers, day: Numbers) -> Bytes:
    return joined(digits(year, 4), b"-", digits(month, 2), b"-", digits(day, 2))
