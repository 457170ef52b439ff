"""The casts of `types`. A value fits only if the new type holds it exactly."""

import re
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.changes.direct.texts import per_value, texts
from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.schema import decimal_digits, element_type, widens

_BITS = {"smallint": 16, "int": 32, "bigint": 64}
# How many digits any value of the type gives back as they were.
_SURE_DIGITS = {"smallint": 4, "int": 9, "bigint": 18, "float": 6, "double": 15}
_MOMENTS = ("date", "timestamp", "timestamp_ntz")
_TRUTHS = {"true": True, "t": True, "false": False, "f": False}
_NUMBER = re.compile(r"(?ai)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|inf(inity)?|nan)")
_MOMENT = re.compile(
    r"(?a)\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
)


def can_cast(old: str, new: str) -> bool:
    if "string" in (old, new):
        return True
    if element_type(old) or element_type(new) or "binary" in (old, new):
        return old == new
    return (old in _MOMENTS) == (new in _MOMENTS)


def always_fits(old: str, new: str) -> bool:
    return (new == "string" and old != "binary") or (old, new) == ("string", "binary")


def is_injective(old: str) -> bool:
    """Texts such as 1.5 and 1.50, and a float's two zeros, become one value."""
    return old not in ("string", "float", "double")


def cast(
    values: pa.Array, rescued: pa.Array | None, old: str, new: str
) -> tuple[pa.Array, pa.Array]:
    """The new values, and the source's text for each that does not fit."""
    kind = arrow_type(new)
    if widens(old, new) or {old, new} == {"timestamp", "timestamp_ntz"}:
        return values.cast(kind), pa.nulls(len(values), "string") if rescued is None else rescued
    given = texts(values) if rescued is None else pc.coalesce(rescued, texts(values))
    if not can_cast(old, new) or element_type(new):
        fitted = pa.nulls(len(values), kind)
    elif old == "binary":
        fitted = per_value(values, _decoded, kind)
    elif new in ("string", "binary"):
        fitted = given.cast(kind)
    elif new in _MOMENTS:
        fitted = per_value(given, partial(_moment, new), kind)
    else:
        plain = pc.match_substring_regex(given, _plain_number(new)).fill_null(False)
        others = per_value(pc.if_else(plain, None, given), partial(_number, new), kind)
        fitted = pc.if_else(plain, pc.if_else(plain, given, None).cast(kind), others)
    return fitted, pc.if_else(fitted.is_valid(), None, given)


def _plain_number(kind: str) -> str:
    """Texts that surely fit, so that Arrow can cast them all at once."""
    if kind == "boolean":
        return "^(0|1|true|false)$"
    if digits := decimal_digits(kind):
        whole, scale = digits[0] - digits[1], digits[1]
    else:
        scale = 0 if kind in _BITS else _SURE_DIGITS[kind] // 3
        whole = _SURE_DIGITS[kind] - scale
    before = f"[0-9]{{1,{whole}}}" if whole else "0"
    return f"^-?{before}" + (rf"(\.[0-9]{{1,{scale}}})?$" if scale else "$")


def _number(kind: str, text: str) -> bool | int | float | Decimal | None:
    text = str(int(_TRUTHS[text.lower()])) if text.lower() in _TRUTHS else text
    if not _NUMBER.fullmatch(text):
        return None
    exact = Decimal(text)
    if kind in ("float", "double"):
        with np.errstate(over="ignore"):
            near = np.float32(exact) if kind == "float" else np.float64(exact)
        # As 0.1 does: the float's shortest text is that very number.
        return float(near) if exact.is_nan() or Decimal(str(near)) == exact else None
    precision, scale = decimal_digits(kind) or (19, 0)
    try:
        context = Context(precision, traps=[Inexact, InvalidOperation])
        exact = exact.quantize(Decimal(1).scaleb(-scale), context=context)
    except DecimalException:
        return None
    if exact.is_nan():
        return None
    if kind == "boolean":
        return bool(exact) if exact in (0, 1) else None
    if bits := _BITS.get(kind):
        return int(exact) if -(2 ** (bits - 1)) <= exact < 2 ** (bits - 1) else None
    return exact


def _moment(kind: str, text: str) -> date | datetime | None:
    """A time with no zone is taken as UTC, and the other way round."""
    if not _MOMENT.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    if kind == "date":
        return moment.date() if moment.time() == time() else None
    return moment


def _decoded(value: bytes) -> str | None:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return None
