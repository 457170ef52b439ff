"""MySQL's text for the doubles in a JSON document, and for the values of SQL types in one."""

import base64
import math
from json.encoder import encode_basestring as quoted

from cdc_assets.sources.mysql.values.numbers import decimal_groups
from cdc_assets.sources.mysql.values.spans import require

_TIMESTAMP, _DATE, _TIME, _DATETIME, _DECIMAL, _VAR_STRING = 7, 10, 11, 12, 246, 253
_PLAIN_PLACES = 15


def double_text(number: float) -> str:
    """The shortest digits, as Python has them, but with an exponent in other cases."""
    if 1e-4 <= abs(number) < 1e15 or number == 0:
        return repr(number)
    require(math.isfinite(number))
    sign = "-" if number < 0 else ""
    mantissa, _, exponent = repr(abs(number)).partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits, point = (whole + fraction).rstrip("0"), len(whole) + int(exponent or 0)
    if -_PLAIN_PLACES < point <= 0:
        return f"{sign}0.{'0' * -point}{digits}"
    if 0 < point < len(digits):
        return f"{sign}{digits[:point]}.{digits[point:]}"
    return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{point - 1}"


def opaque_text(sql_type: int, data: bytes) -> str:
    if sql_type == _DECIMAL:
        return _decimal(data)
    if sql_type in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
        require(len(data) == 8)
        return f'"{_moment(sql_type, int.from_bytes(data, "little", signed=True))}"'
    if sql_type == _VAR_STRING:
        return quoted(data.decode("latin-1"))
    return quoted(f"base64:type{sql_type}:{base64.encodebytes(data).decode().rstrip()}")


def _decimal(data: bytes) -> str:
    precision, scale, first = data[:3]
    require(0 < precision >= scale)
    negative = first < 0x80
    stored = bytes(byte ^ 0xFF * negative for byte in (first ^ 0x80, *data[3:]))
    digits, at = "", 0
    for count, size in decimal_groups(precision, scale):
        digits += f"{int.from_bytes(stored[at : at + size], 'big'):0{count}}"
        at += size
    require(at == len(stored) and len(digits) == precision)
    whole, fraction = digits[: precision - scale].lstrip("0"), digits[precision - scale :]
    return f"{'-' * negative}{whole or 0}{'.' if scale else ''}{fraction}"


def _moment(sql_type: int, signed: int) -> str:
    packed, micros = divmod(abs(signed), 1 << 24)
    rest = f"{packed >> 6 & 63:02}:{packed & 63:02}.{micros:06}"
    if sql_type == _TIME:
        return f"{'-' * (signed < 0)}{packed >> 12 & 0x3FF:02}:{rest}"
    year, month = divmod(packed >> 22, 13)
    day = f"{year:04}-{month:02}-{packed >> 17 & 31:02}"
    return day if sql_type == _DATE else f"{day} {packed >> 12 & 31:02}:{rest}"
