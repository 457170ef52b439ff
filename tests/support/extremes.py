"""For each type of column, the values that a writer or a reader is likeliest to get wrong."""

import math
from decimal import Decimal

_DAY = 86_400_000_000
_LAST = "\U0010ffff"
# 4714 BC, the years 1 and 1582, both sides of 1900, 1970 and 9999, and 294246.
_DAYS = [-2440588, -719162, -141432, -25568, -25567, -1, 0, 19000, 2932531, 2932897, 106751000]
_MOMENTS = [
    *(day * _DAY + 1 for day in _DAYS if day not in (-1, 0)),
    *[-1001, -1, 0, 1_700_000_000_123_999, 2**63 - 1],
]


def _integers(bits):
    return [-(2 ** (bits - 1)), -1, 0, 1, 2 ** (bits - 1) - 2, 2 ** (bits - 1) - 1]


def _floats(least, tenth, most):
    return [-math.inf, -most, -0.0, 0.0, least, tenth, math.nan, 1.0, most, math.inf]


def _decimals(precision, scale):
    most = 10**precision - 1
    return [Decimal(f"{digits}e-{scale}") for digits in (-most, 1 - most, -1, 0, 1, most - 1, most)]


SCALARS = {
    "boolean": [False, True],
    "smallint": _integers(16),
    "int": _integers(32),
    "bigint": _integers(64),
    "float": _floats(2.0**-149, 0.10000000149011612, 3.4028234663852886e38),
    "double": _floats(5e-324, 0.1, 1.7976931348623157e308),
    **{
        f"decimal({precision},{scale})": _decimals(precision, scale)
        for precision, scale in [(9, 2), (18, 0), (20, 0), (38, 0), (38, 10), (38, 38)]
    },
    "string": [
        *["", "\x00", 'a"\\\n', "a" * 32, "a" * 33, "a" * 32 + "🦆", "a" * 32 + _LAST + "z"],
        *["a" * 31 + "🦆🦆", "é" * 5000, "\uffff", "🦆" * 40, _LAST * 40],
    ],
    "binary": [b"", b"\x00", b"\x00\x00", b"\x7f", b"\x80", b"\xff" * 5000],
    "date": [*_DAYS, 2145042905],
    "timestamp": _MOMENTS,
    "timestamp_ntz": _MOMENTS,
}
EXTREMES = SCALARS | {
    f"array<{kind}>": [[], [None], [None, None], values, values[::-1], [values[0], None]]
    for kind, values in SCALARS.items()
}
