"""Debezium's dates, times and timestamps. What Spark's type cannot hold comes with its text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells = tuple[pa.Array, pa.Array | None]
"""Values, and the texts of those that were rescued."""

# What the PostgreSQL connector sends for these, in whichever unit.
_INFINITE = {9223372036825200000: "infinity", -9223372036832400000: "-infinity"}
_INFINITE |= {2**63 - 1: "infinity", -(2**63): "-infinity"}
_INFINITE_DAYS = {2146033979: "infinity", -2147472692: "infinity", -2147472691: "-infinity"}
_INFINITE_DAYS |= {2**31 - 1: "infinity", -(2**31): "-infinity"}
_INFINITE_ISO = {"+5877611-06-21": "infinity", "+292278994-08-16T23:00:00": "infinity"}
_INFINITE_ISO |= {"-5877611-06-22": "-infinity", "-292275055-05-16T23:00:00": "-infinity"}
_ISO = re.compile(
    r"([+-]?\d{4,6})-(\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,6})0*)?)?"
    r"(?:Z|([+-])(\d\d):?(\d\d)?(?::(\d\d))?)?"
)
_DAY = 86_400_000_000


def dates(days: pa.Array) -> Cells:
    days, texts = _finite(days, _INFINITE_DAYS)
    return days.cast(pa.int32()).cast(pa.date32()), texts


def timestamps(counts: pa.Array, micros_each: int) -> Cells:
    counts, texts = _finite(counts, _INFINITE)
    return pc.multiply_checked(counts, micros_each).cast(pa.timestamp("us")), texts


def nano_timestamps(counts: pa.Array) -> pa.Array:
    """As text, since Spark's timestamps end at microseconds."""
    counts, infinite = _finite(counts, _INFINITE)
    texts = _trimmed(counts.cast(pa.timestamp("ns")).cast(pa.string()))
    return texts if infinite is None else pc.coalesce(texts, infinite)


def times(counts: pa.Array, digits: int) -> pa.Array:
    """MySQL's may be negative, or longer than a day."""
    seconds, fraction = np.divmod(np.abs(counts.fill_null(0).to_numpy()), 10**digits)

    def padded(numbers: np.ndarray, width: int = 2) -> pa.Array:
        return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")

    clock = padded(seconds // 3600), padded(seconds // 60 % 60), padded(seconds % 60)
    text = _joined(".", _joined(":", *clock), padded(fraction, digits))
    return _joined("", pc.if_else(pc.less(counts, 0), "-", ""), _trimmed(text))


def durations(counts: pa.Array, digits: int) -> pa.Array:
    """In ISO 8601, as Debezium's own text for intervals is."""

    def text(count: int | None) -> str | None:
        if count is None:
            return None
        seconds, fraction = divmod(abs(count), 10**digits)
        number = f"{seconds}.{fraction:0{digits}}".rstrip("0").removesuffix(".")
        return f"PT{'-' if count < 0 else ''}{number}S"

    return pa.array(list(map(text, counts.to_pylist())), pa.string())


def without_zone(texts: pa.Array) -> pa.Array:
    """Debezium's ISO modes put a Z after a time that has no zone."""
    return pc.utf8_rtrim(texts, "Z")


def iso_timestamps(texts: pa.Array, zone: str | None) -> Cells:
    try:
        micros, rescued = texts.cast(pa.timestamp("us", "UTC")), None
    except pa.ArrowInvalid:
        given = texts.to_pylist()
        micros = pa.array([_micros(text or "") for text in given], pa.int64())
        rescued = pc.if_else(micros.is_null(), texts if zone else _named(without_zone(texts)), None)
    return micros.cast(pa.int64()).cast(pa.timestamp("us", zone)), rescued


def iso_dates(texts: pa.Array) -> Cells:
    texts = without_zone(texts)
    try:
        return texts.cast(pa.date32()), None
    except pa.ArrowInvalid:
        micros = [_micros(text or "") for text in texts.to_pylist()]
        days = pa.array([None if n is None else n // _DAY for n in micros], pa.int32())
        return days.cast(pa.date32()), pc.if_else(days.is_null(), _named(texts), None)


def _named(texts: pa.Array) -> pa.Array:
    return pa.array([_INFINITE_ISO.get(text, text) for text in texts.to_pylist()], pa.string())


def _micros(text: str) -> int | None:
    if not (found := _ISO.fullmatch(text)):
        return None
    year, day, clock, second, fraction, sign, *zone = found.groups()
    try:
        moment = np.datetime64(f"{year.lstrip('+')}-{day}T{clock or '00:00'}{second or ''}", "s")
    except ValueError:
        return None
    offset = sum(int(part or 0) * unit for part, unit in zip(zone, (3600, 60, 1), strict=True))
    seconds = int(moment.astype(np.int64)) + (offset if sign == "-" else -offset)
    micros = seconds * 10**6 + int((fraction or "").ljust(6, "0"))
    return micros if abs(micros) < 2**63 else None


def _finite(counts: pa.Array, names: dict[int, str]) -> Cells:
    which = pc.index_in(counts, pa.array(names, pa.int64()))
    if which.null_count == len(which):
        return counts, None
    return pc.if_else(which.is_null(), counts, None), pa.array(list(names.values())).take(which)


def _trimmed(texts: pa.Array) -> pa.Array:
    """Each has a fraction, whose last zeros go."""
    return pc.utf8_rtrim(pc.utf8_rtrim(texts, "0"), ".")


def _joined(separator: str, *parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator)
