"""Random input text for every type that a column can have, with edge values frequent.

The text suits PostgreSQL 14 and later, whatever the session's display settings.
"""

import json
import random
import struct
import uuid

SETUP = """
CREATE TYPE public.mood AS ENUM ('calm', 'NULL', '', 'so, "so"', 'très \\ bien');
CREATE TYPE public.visit AS (guest text, nights int, feeling public.mood);
CREATE TYPE public.mood_range AS RANGE (subtype = public.mood);
CREATE DOMAIN public.tally AS int;
CREATE DOMAIN public.price AS numeric(9, 2);
CREATE DOMAIN public.net_price AS public.price;
CREATE DOMAIN public.code AS varchar(4);
CREATE DOMAIN public.days AS date[];
"""

_PIECES = [*"ab Z09,;'\"\\{}[]()=%\t\n\r\x01\x7fé€ÿ🦆\ufeff", "\r\n", "NULL", "\\.", "\n\\.\n"]
_TEXTS = ["", " ", "NULL", "null", "\\N", "\\.", '"', '""', "\\", '\\"', "{}", "\ufeffa", "NaN"]
_MOODS = ["calm", "NULL", "", 'so, "so"', "très \\ bien"]
_DAYS = [
    *["0001-01-01", "0999-12-31", "1582-10-10", "1900-02-28", "1969-12-31", "1970-01-01"],
    *["2000-02-29", "9999-12-31", "10000-01-01", "10000-02-29", "294246-12-31"],
    *["0001-12-31 BC", "0001-02-29 BC", "0401-02-29 BC", "4713-01-01 BC"],
]
_EDGE_MOMENTS = [
    *["infinity", "-infinity", "4714-11-24 00:00:00{} BC", "294276-12-31 23:59:59{}"],
    *["294247-01-10 04:00:54.775807{}", "294247-01-10 04:00:54.775808{}"],
]


def _one_of(*texts):
    return lambda rng: rng.choice(texts)


def _often(edges, usual):
    return lambda rng: str(rng.choice(edges) if rng.random() < 0.35 else usual(rng))


def _integer(low, high):
    return _often([low, high, 0, 1], lambda rng: rng.randint(low, high) >> rng.randrange(32))


def _signed(bits):
    return _integer(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _float(code, *edges):
    def any_bits(rng):
        return struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]

    return _often(["NaN", "Infinity", "-Infinity", "0", "-0", "0.1", *edges], any_bits)


def _numeric(precision, scale):
    most = 10**precision - 1
    digits = _often([most, -most, 0, 1, -1], lambda rng: rng.randint(-most, most))
    return lambda rng: "NaN" if rng.random() < 0.05 else f"{digits(rng)}e{-scale}"


def _text(longest=None):
    text = _often(_TEXTS, lambda rng: "".join(rng.choices(_PIECES, k=rng.randrange(12))))
    return lambda rng: text(rng)[:longest]


def _bits(shortest, longest):
    return lambda rng: "".join(rng.choices("01", k=rng.randint(shortest, longest)))


def _any_day(rng):
    year, era = rng.choice([(2100, ""), (9999, ""), (294_000, ""), (4700, " BC")])
    return f"{rng.randint(1, year):04}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}{era}"


def _any_clock(rng):
    fraction = rng.choice(["", f".{rng.randrange(10)}", f".{rng.randrange(10**6):06}"])
    return f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}{fraction}"


def _moment(*zones):
    def moment(rng):
        if rng.random() < 0.15:
            return rng.choice(_EDGE_MOMENTS).format(zones[0])
        day, blank, era = _often(_DAYS, _any_day)(rng).partition(" ")
        return f"{day} {_any_clock(rng)}{rng.choice(zones)}{blank}{era}"

    return moment


def _any_interval(rng):
    months, days, seconds = (rng.randint(-9999, 9999) for _ in range(3))
    return f"{months:+} mons {days:+} days {seconds:+}.{rng.randrange(10**6):06} secs"


def _json(rng):
    made = json.dumps({_text()(rng): [_text()(rng), rng.random(), None]}, ensure_ascii=False)
    return rng.choice([made, made, "null", '""', "[ ]", '{"b": 1.10, "a": 1e3, "b": 2}'])


def _points(pattern):
    return lambda rng: pattern.format(*(rng.uniform(0.1, 1e3) for _ in range(6)))


def _hex(size):
    return lambda rng: rng.randbytes(size).hex()


def _quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _visit(rng):
    fields = [_quoted(_text()(rng)), _signed(32)(rng), _quoted(rng.choice(_MOODS))]
    return "(" + ",".join(rng.choice([field, field, ""]) for field in fields) + ")"


def _array(element, separator=","):
    def row(rng, length):
        items = ("NULL" if rng.random() < 0.15 else _quoted(element(rng)) for _ in range(length))
        return "{" + separator.join(items) + "}"

    def array(rng):
        length, form = rng.randint(1, 4), rng.random()
        if form < 0.1:
            return "{}"
        if form < 0.17:
            return "{" + separator.join(row(rng, length) for _ in range(rng.randint(1, 2))) + "}"
        if form < 0.25:
            first = rng.choice([-3, 0, 1, 2])
            return f"[{first}:{first + length - 1}]={row(rng, length)}"
        return row(rng, length)

    return array


def _ranges(name, multirange, low, middle, high):
    spans = ["empty", "(,)", f"[{low},{middle})", f"({middle},{high}]", f"[{high},)"]
    sets = ["{}", "{(,)}", f"{{[{low},{middle}),[{high},)}}"]
    return {name: _one_of(*spans), multirange: _one_of(*sets)}


_date = _often([*_DAYS, "infinity", "-infinity", "4714-11-24 BC", "5874897-12-31"], _any_day)
_clock = _often(["00:00", "24:00", "23:59:59.999999"], _any_clock)
_interval = _often(["0", "-178000000 years", "+1 mon -30 days", "24:00:00"], _any_interval)
_snapshot = _one_of("10:20:10,14,15", "3:3:")
_NUMERICS = [(1, 0), (9, 2), (18, 0), (19, 4), (38, 0), (38, 10), (38, 38), (39, 1), (60, 30)]

_SCALARS = {
    "bool": _one_of("t", "f"),
    "int2": _signed(16),
    "int4": _signed(32),
    "int8": _signed(64),
    "oid": _integer(0, 2**32 - 1),
    # 7.038531e-26 comes out one bit off if it is read as a double first.
    "float4": _float("f", "1e-45", "1.1754942e-38", "3.4028235e38", "7.038531e-26"),
    "float8": _float("d", "5e-324", "2.225073858507201e-308", "1.7976931348623157e308", "1e23"),
    "numeric": _often(["Infinity", "-Infinity", "1.500", "1e100", "1e-100"], _numeric(45, 20)),
    **{
        f"numeric({precision},{scale})": _numeric(precision, scale)
        for precision, scale in _NUMERICS
    },
    "money": _often(["-92233720368547758.08", "92233720368547758.07"], _signed(32)),
    "text": _text(),
    "varchar": _text(),
    "varchar(5)": _text(5),
    "bpchar": _text(),
    "char(5)": _text(5),
    "name": _text(),
    '"char"': _one_of("", "a", " ", '"', "\\", ","),
    "refcursor": _text(),
    "bytea": lambda rng: "\\x" + rng.choice(["", "00", "5c22", _hex(rng.randrange(40))(rng)]),
    "date": _date,
    "timestamp": _moment(""),
    "timestamp(0)": _moment(""),
    "timestamptz": _moment("+00", "-08", "+05:45"),
    "timestamptz(3)": _moment("+00", "-08", "+05:45"),
    "time": _clock,
    "time(2)": _clock,
    "timetz": lambda rng: _clock(rng) + rng.choice(["+00", "-15:59", "+05:45:10"]),
    "interval": _interval,
    "interval day to second(1)": _interval,
    "bit": _bits(1, 1),
    "bit(9)": _bits(9, 9),
    "varbit": _bits(0, 70),
    "varbit(5)": _bits(0, 5),
    "uuid": lambda rng: str(uuid.UUID(bytes=rng.randbytes(16))),
    "json": _json,
    "jsonb": _json,
    "jsonpath": _one_of("$", 'strict $."a b"[*] ? (@ > 1.50)'),
    "xml": _one_of("", "plain", '<a b="c,d">é\n&amp;</a>'),
    "inet": _one_of("10.1.2.3", "10.1.2.3/8", "::1", "::ffff:1.2.3.4/100"),
    "cidr": _one_of("0.0.0.0/0", "10.1.2.3/32", "2001:db8::/32"),
    "macaddr": _hex(6),
    "macaddr8": _hex(8),
    "point": _often(["(NaN,Infinity)", "(-0,5e-324)"], _points("({},{})")),
    "line": _points("{{{},{},{}}}"),
    "lseg": _points("[({},{}),({},{})]"),
    "box": _points("({},{}),({},{})"),
    "path": _often(["((0,0),(1,1))"], _points("[({},{}),({},{}),({},{})]")),
    "polygon": _points("(({},{}),({},{}),({},{}))"),
    "circle": _points("<({},{}),{}>"),
    "tsvector": _one_of("", "fat:1A,3 'it''s' 'a b'"),
    "tsquery": _one_of("fat & !(rat | cat:*)", "a <2> b"),
    **_ranges("int4range", "int4multirange", -5, 0, 7),
    **_ranges("int8range", "int8multirange", -(2**63), 0, 2**62),
    **_ranges("numrange", "nummultirange", "-1.50", "0.0", "1e30"),
    **_ranges("daterange", "datemultirange", "-infinity", "1582-10-10", "12000-01-01"),
    **_ranges("tsrange", "tsmultirange", "-infinity", "2020-01-02T03:04:05.6", "infinity"),
    **_ranges("tstzrange", "tstzmultirange", "-infinity", "2020-01-02T03:04+05", "infinity"),
    "int2vector": _one_of("1", "1 -2 3"),
    "oidvector": _one_of("1", "0 4294967295"),
    "tid": _one_of("(0,0)", "(4294967295,65535)"),
    "xid": _integer(0, 2**32 - 1),
    "xid8": _integer(0, 2**64 - 1),
    "cid": _integer(0, 2**32 - 1),
    "pg_lsn": _one_of("0/0", "16/B374D848", "FFFFFFFF/FFFFFFFF"),
    "pg_snapshot": _snapshot,
    "txid_snapshot": _snapshot,
    "aclitem": _one_of("=r/pg_monitor", "pg_monitor=a*w/pg_monitor"),
    "regclass": _one_of("pg_class", "information_schema.tables"),
    "regcollation": _one_of('"C"', '"POSIX"'),
    "regconfig": _one_of("english", "simple"),
    "regdictionary": _one_of("english_stem", "simple"),
    "regnamespace": _one_of("public", "pg_catalog"),
    "regoper": _one_of("||/"),
    "regoperator": _one_of("+(integer,integer)"),
    "regproc": _one_of("now", "pi"),
    "regprocedure": _one_of("sum(integer)", "left(text,integer)"),
    "regrole": _one_of("pg_monitor"),
    "regtype": _one_of("int4", "timestamptz[]"),
    "public.mood": _one_of(*_MOODS),
    "public.visit": _visit,
    **_ranges("public.mood_range", "public.mood_multirange", "calm", '"NULL"', '""'),
    "public.tally": _signed(32),
    "public.price": _numeric(9, 2),
    "public.net_price": _numeric(9, 2),
    "public.code": _text(4),
    "public.days": _array(_date),
}
_MAKERS = _SCALARS | {
    f"{kind}[]": _array(make, ";" if kind == "box" else ",") for kind, make in _SCALARS.items()
}


def _column_name(kind):
    words = kind.replace("public.", "").replace('"char"', "one_byte").replace("[]", " array")
    return "_".join(["a", *words.translate(str.maketrans("(,)", "   ")).split()])


COLUMNS: dict[str, str] = {_column_name(kind): kind for kind in _MAKERS}


def random_row(rng: random.Random) -> dict[str, str | None]:
    """Input text by column. A row is wider than a page, so some of it is stored out of line."""
    return {
        name: None if rng.random() < 0.1 else _MAKERS[kind](rng) for name, kind in COLUMNS.items()
    }
