"""Any value as text, and back without loss. Stored rows depend on these forms."""

import json
import math
import re
from decimal import Decimal

import numpy as np
import pyarrow as pa

from cdc_assets.model.schema import Json

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def to_text(value: pa.Scalar) -> str:
    """A string itself, bytes in hex, a time in ISO 8601, an array in JSON."""
    plain = _plain(value)
    if isinstance(plain, str):
        return plain
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))


def from_text(text: str, kind: pa.DataType) -> pa.Scalar:
    """Raises ValueError if it is no value of that type."""
    is_json = pa.types.is_list(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    try:
        return pa.scalar(_python(json.loads(text) if is_json else text, kind), kind)
    except (ArithmeticError, TypeError, AttributeError, pa.ArrowException) as error:
        raise ValueError("not a value of that type") from error


def without_nul(text: str) -> str:
    r"""NUL becomes `\0`. Backslashes are doubled only before it or a `0`, so most text stays."""
    return re.sub(r"(\\*+)([0\x00]?)", _escaped, text) if "\0" in text or "\\0" in text else text


def with_nul(text: str) -> str:
    return re.sub(r"(\\++)(0?)", _unescaped, text)


def _escaped(found: re.Match[str]) -> str:
    return found[1] * 2 + found[2].replace("\0", "\\0") if found[2] else found[0]


def _unescaped(found: re.Match[str]) -> str:
    pairs, odd = divmod(len(found[1]), 2)
    return "\\" * pairs + ("\0" if odd else "0") if found[2] else found[0]


def _plain(value: pa.Scalar) -> Json:
    kind = value.type
    if not value.is_valid:
        return None
    if pa.types.is_list(kind):
        return [_plain(item) for item in value.values]
    if pa.types.is_date(kind):
        return str(np.datetime64(value.value, "D"))
    if pa.types.is_timestamp(kind):
        return str(np.datetime64(value.value, "us")) + ("Z" if kind.tz else "")
    held = value.as_py()
    if isinstance(held, float) and not math.isfinite(held):
        return _NOT_FINITE[repr(held)]
    if isinstance(held, Decimal):
        return format(held, "f")
    return held.hex() if isinstance(held, bytes) else held


def _python(plain: Json, kind: pa.DataType) -> object:
    if plain is None:
        return None
    if pa.types.is_list(kind):
        return [_python(item, kind.value_type) for item in plain]
    if pa.types.is_date(kind):
        return int(np.datetime64(plain, "D").astype(np.int64))
    if pa.types.is_timestamp(kind):
        if not re.fullmatch(r"[-\d]+T[\d:.]+Z?", plain):
            raise ValueError("not a time")
        return int(np.datetime64(plain.removesuffix("Z"), "us").astype(np.int64))
    if pa.types.is_floating(kind):
        return float(plain)
    if pa.types.is_decimal(kind):
        return Decimal(plain)
    return bytes.fromhex(plain) if pa.types.is_binary(kind) else plain
