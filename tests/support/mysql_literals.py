"""Random SQL literals for MySQL's and MariaDB's types, with the edge values among them."""

import json
import math
import struct
from functools import partial

_LETTERS = "ab ,'\"\\/\0\b\t\n\f\r\x1f\x7f\x80é€ΩЖ河\u2028\ufeff\uffff😀\U0010ffff"
_KEYS = ["", "a", "b", "ab", "B", "é", "a b", "a.b", '"', "\\", "\n", "1", "$", "[0]", "😀", "last"]


def families(rng, mariadb):
    """For each family of types, pairs of a type and a function of `rng` that gives a literal."""
    sizes = [(1, 0), (1, 1), (9, 0), (10, 9), (18, 18), (18, 0), (19, 4), (38, 0), (38, 30)]
    sizes += [(39, 0), (65, 30), (65, 0)]
    sizes += [(p := rng.randint(1, 65), rng.randint(0, min(p, 30))) for _ in range(8)]
    integers = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
    found = {
        "numbers": [
            ("year", lambda r: r.choice([0, 1901, 2155, r.randint(1901, 2155)])),
            *((kind, partial(_integer, n, -(2 ** (n - 1)))) for kind, n in integers.items()),
            *((f"{kind} unsigned", partial(_integer, n, 0)) for kind, n in integers.items()),
            *((f"bit({n})", partial(_integer, n, 0)) for n in (1, 7, 8, 9, 15, 16, 31, 33, 63, 64)),
            ("float", partial(real, "f")),
            ("double", partial(real, "d")),
            *((f"decimal({p},{s})", partial(_decimal, p, s)) for p, s in sizes),
            ("decimal(45,3) zerofill", lambda r: _decimal(45, 3, r).lstrip("-")),
        ],
        "moments": [
            ("date", lambda r: f"'{_day(r)}'"),
            *((f"time({n})", partial(_time, n)) for n in range(7)),
            *((f"datetime({n})", partial(_datetime, n)) for n in range(7)),
            *((f"timestamp({n}) NULL", partial(_timestamp, n)) for n in range(7)),
        ],
        "strings": [
            *((f"char({n})", partial(_text, n)) for n in (0, 1, 63, 64, 255)),
            *((f"varchar({n})", partial(_text, n)) for n in (0, 63, 64, 300)),
            *((f"binary({n})", partial(_bytes, n)) for n in (0, 1, 5, 255)),
            *((f"varbinary({n})", partial(_bytes, n)) for n in (255, 256)),
            *((f"{size}text", partial(_text, 60)) for size in ("tiny", "", "medium", "long")),
            *((f"{size}blob", partial(_bytes, 255)) for size in ("tiny", "", "medium", "long")),
            *((f"char(9) CHARSET {name}", partial(_text, 9)) for name in ("utf16", "utf32")),
            ("geometry", _shape),
            ("point", lambda r: f"POINT({real('f', r)}, 1)"),
            ("varchar(9) CHARSET utf8mb4 COLLATE utf8mb4_bin", partial(_text, 9)),
        ],
        "labels": [
            *((_labelled("enum", n), partial(_between, 0, n)) for n in (1, 255, 256)),
            *((_labelled("set", n), partial(_integer, n, 0)) for n in (1, 8, 9, 17, 32, 33, 64)),
            ("enum('sí','it''s,', '', '€') CHARSET latin1", partial(_between, 0, 4)),
            ("enum('Ω','a') CHARSET utf16", partial(_between, 0, 2)),
            ("set('','河','b') CHARSET gbk", partial(_between, 0, 7)),
            ("set('a','','b') CHARSET ucs2", partial(_between, 0, 7)),
            ("enum('a','b') CHARSET binary", partial(_between, 0, 2)),
        ],
        "json": [("json", lambda r: document(r, mariadb))] * 4,
    }
    if mariadb:
        found["strings"] += [
            ("uuid", _uuid),
            ("inet4", lambda r: "'{}.{}.{}.{}'".format(*r.choices([0, 1, 10, 255], k=4))),
            *[("inet6", _inet6)] * 3,
            ("varchar(255) COMPRESSED CHARSET latin1", partial(_repetitive, 255)),
            ("varbinary(254) COMPRESSED", partial(_repetitive, 254)),
            ("text COMPRESSED", partial(_repetitive, 900)),
            ("longblob COMPRESSED", partial(_repetitive, 900)),
        ]
    return found


def string(text):
    return f"_utf8mb4 x'{text.encode().hex()}'"


def real(code, rng):
    least, most = (1e-45, 3.4028234e38) if code == "f" else (5e-324, 1.7976931348623157e308)
    [bits] = struct.unpack(code, rng.randbytes(struct.calcsize(code)))
    near = round(rng.uniform(-10, 10), rng.choice([0, 1, 14, 15, 16])) * 10.0 ** rng.randint(
        -18, 18
    )
    edge = rng.choice([0.0, -0.0, least, most, -most, 1e15, 1e-15, 1e-16, 1e15 + 0.5])
    return f"{rng.choice([bits if math.isfinite(bits) else 1.0, near, near, edge]):.17e}"


def document(rng, mariadb=False):
    if mariadb:
        return string(json.dumps({rng.choice(_KEYS): rng.random()}))
    return f"JSON_EXTRACT(JSON_ARRAY({json_value(rng, 3)}), '$[0]')"


def json_value(rng, depth):
    if depth and rng.random() < 0.6:
        items = [json_value(rng, depth - 1) for _ in range(rng.randint(0, 4))]
        if rng.random() < 0.5:
            return f"JSON_ARRAY({', '.join(items)})"
        return f"JSON_OBJECT({', '.join(f'{string(rng.choice(_KEYS))}, {i}' for i in items)})"
    precision = rng.randint(1, 65)
    scale, bits = rng.randint(0, min(precision, 30)), rng.choice([16, 17, 32, 33, 64])
    # Past 64 KB a document has wider offsets.
    length = 70_000 if rng.random() < 0.05 else rng.choice([127, 128, 300])
    return rng.choice(
        [
            rng.choice(["NULL", "TRUE", "FALSE"]),
            _integer(bits, -(2 ** (bits - 1)), rng),
            f"CAST({_integer(bits, 0, rng)} AS UNSIGNED)",
            *(real("d", rng) for _ in range(2)),
            *(_text(12, rng) for _ in range(2)),
            f"REPEAT('y', {length})",
            f"CAST({_decimal(precision, scale, rng)} AS DECIMAL({precision},{scale}))",
            f"CAST('{_day(rng)}' AS DATE)",
            f"CAST({_time(6, rng)} AS TIME(6))",
            f"CAST({_datetime(6, rng)} AS DATETIME(6))",
            f"CAST({_bytes(rng.choice([3, 57, 58, 114]), rng)} AS BINARY)",
            _bytes(4, rng),
        ]
    )


def json_path(rng, value):
    """Into `value`, or just beside what it has."""
    path = "$"
    while path == "$" or (isinstance(value, list | dict) and rng.random() < 0.7):
        if isinstance(value, dict):
            key = rng.choice([*value, *value, rng.choice(_KEYS)])
            path, value = f"{path}.{json.dumps(key)}", value.get(key)
        else:
            items = value if isinstance(value, list) else [value]
            index = rng.randint(0, len(items))
            back = len(items) - 1 - index
            path += f"[last-{back}]" if back >= 0 and rng.random() < 0.3 else f"[{index}]"
            value = items[index] if back >= 0 else None
    return string(path)


def _between(low, high, rng):
    return str(rng.choice([low, high, rng.randint(low, high), rng.randint(low, high)]))


def _integer(bits, low, rng):
    return _between(low, low + 2**bits - 1, rng) if rng.random() < 0.8 else str(rng.randint(0, 1))


def _digits(count, rng):
    return "".join(rng.choices(rng.choice(["0", "9", "0001", "0123456789"]), k=count))


def _fraction(scale, rng):
    return f".{_digits(scale, rng)}" if scale else ""


def _decimal(precision, scale, rng):
    whole = _digits(rng.choice([precision - scale, rng.randint(0, precision - scale)]), rng)
    return f"{rng.choice(['', '-'])}{whole or 0}{_fraction(scale, rng)}"


def _day(rng):
    year = rng.choice([0, 1, 1582, 1900, 1969, 1970, 2000, 2024, 9999, rng.randint(0, 9999)])
    month, day = rng.choice([2, rng.randint(0, 12)]), rng.choice([29, 31, rng.randint(0, 31)])
    return "0000-00-00" if rng.random() < 0.1 else f"{year:04}-{month:02}-{day:02}"


def _clock(hours, scale, rng):
    parts = (f"{int(_between(0, most, rng)):02}" for most in (hours, 59, 59))
    return ":".join(parts) + _fraction(scale, rng)


def _time(scale, rng):
    clock = rng.choice(["838:59:59", f"00:00:00{_fraction(scale, rng)}", _clock(837, scale, rng)])
    return f"'{rng.choice(['', '-'])}{clock}'"


def _datetime(scale, rng):
    return f"'{_day(rng)} {_clock(23, scale, rng)}'"


def _timestamp(scale, rng):
    instant = f"FROM_UNIXTIME({_between(0, 2**31 - 1, rng)}{_fraction(scale, rng)})"
    return "'0000-00-00'" if rng.random() < 0.1 else instant


def _text(most, rng):
    letters = rng.choice(["a ", _LETTERS])
    return string("".join(rng.choices(letters, k=int(_between(0, most, rng)))))


def _bytes(most, rng):
    choices = rng.choice([b"\0 ", range(256)])
    return f"x'{bytes(rng.choices(choices, k=int(_between(0, most, rng)))).hex()}'"


def _repetitive(most, rng):
    return f"REPEAT({string(rng.choice(['a', 'é']))}, {_between(0, most // 2, rng)})"


def _shape(rng):
    shape = rng.choice(["POINT(1 2)", "LINESTRING(0 0,1.5 1)", "GEOMETRYCOLLECTION(POINT(3 4))"])
    return f"ST_GeomFromText('{shape}', {rng.choice([0, 4326])})"


def _labelled(kind, count):
    return f"{kind}({', '.join(repr(f'l{n}') for n in range(count))})"


def _uuid(rng):
    digits = _digits(12, rng) + rng.choice("01467") + _digits(3, rng) + rng.choice("89c")
    return f"'{digits}{rng.choice([rng.randbytes(8).hex()[1:], '0' * 15])}'"


def _inet6(rng):
    groups = rng.choices([0, 0, 0, 1, 0xFFFF, rng.getrandbits(16)], k=8)
    zeros = rng.choice([0, 0, 5, 6])
    return "'" + ":".join(f"{group:x}" for group in [0] * zeros + groups[zeros:]) + "'"
