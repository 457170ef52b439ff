"""Decodes dates and timestamps, over the whole of PostgreSQL's calendar."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.machine.libpq.buffers import Decoded, not_null, require, without
from cdc_assets.model.arrays import as_mask, offsets_and_bytes

_ANY_YEAR = r"^(?P<year>\d{4,7})(?P<rest>-[^B]*\d)(?P<era> BC)?$"
_DAYS_IN_400_YEARS = 146_097
_MICROSECONDS_IN_A_DAY = 86_400_000_000


def decode_moments(text: pa.StringArray, kind: pa.DataType) -> Decoded:
    """Arrow parses the years 1 to 9999. Only the other values take the longer way."""
    offsets, data = offsets_and_bytes(text)
    unfit = np.zeros(len(text), np.bool_)
    if len(data) == 0:
        return text.cast(kind), unfit
    # Arrow has a year 0, and PostgreSQL has none.
    require(not pc.starts_with(text, "0000").true_count)
    valid = not_null(text)
    fifth, last = (data.take(at, mode="clip") for at in (offsets[:-1] + 4, offsets[1:] - 1))
    unusual = valid & ((fifth != ord("-")) | (last == ord("C")))
    values = _parse(without(text, unusual), kind)
    if not unusual.any():
        return values, unfit

    unfit[unusual] = as_mask(pc.is_in(text.filter(unusual), pa.array(["infinity", "-infinity"])))
    distant = unusual & ~unfit
    if distant.any():
        moments, unfit[distant] = _distant(text.filter(distant), kind)
        values = pc.replace_with_mask(values, pa.array(distant), moments)
    return values, unfit


def _parse(text: pa.StringArray, kind: pa.DataType) -> pa.Array:
    offsets, data = offsets_and_bytes(text)
    if pa.types.is_timestamp(kind) and len(data):
        # Arrow would take a timestamp that is cut short before its seconds.
        whole = np.diff(offsets) >= len("2000-01-01 00:00:00")
        for colon in (13, 16):
            whole &= data.take(offsets[:-1] + colon, mode="clip") == ord(":")
        require((whole | ~not_null(text)).all())
    return text.cast(kind)


def _distant(text: pa.StringArray, kind: pa.DataType) -> Decoded:
    """The calendar repeats every 400 years: parse the like day near 2000, and move it back."""
    parts = pc.extract_regex(text, _ANY_YEAR)
    require(parts.null_count == 0)
    years = parts.field("year").cast(pa.int64()).to_numpy()
    # There is no year 0: 1 BC comes just before 1.
    years = np.where(as_mask(pc.equal(parts.field("era"), " BC")), 1 - years, years)
    cycles, year_in_cycle = np.divmod(years - 2000, 400)
    near_year = pa.array(2000 + year_in_cycle).cast(pa.string())
    near = _parse(pc.binary_join_element_wise(near_year, parts.field("rest"), ""), kind)
    days = cycles * _DAYS_IN_400_YEARS
    if pa.types.is_date(kind):
        days += near.view(pa.int32()).to_numpy()
        return pa.array(days).cast(pa.int32()).view(kind), np.zeros(len(text), np.bool_)

    near_days, clock = np.divmod(near.view(pa.int64()).to_numpy(), _MICROSECONDS_IN_A_DAY)
    days += near_days
    # PostgreSQL counts from 2000, so its last 30 years are beyond 64 bits counted from 1970.
    unfit = np.abs(days) > (np.iinfo(np.int64).max - clock) // _MICROSECONDS_IN_A_DAY
    counts = np.where(unfit, 0, days) * _MICROSECONDS_IN_A_DAY + clock
    return pa.array(counts, mask=unfit).view(kind), unfit
