"""Reads pgoutput a field at a time, and a row at a time. It shares no code with the product."""

import math
import re
import struct
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cache

LEFT_OUT = "left out"
_MOMENT = re.compile(
    r"(\d{4,7})-(\d\d)-(\d\d)"
    r"(?:[ T](\d\d):(\d\d):(\d\d)(?:\.(\d{1,6}))?(Z|[+-]\d\d(?::?\d\d)?)?)?( BC)?",
    re.ASCII,
)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_ELEMENT = r'"(?:[^"\\]|\\.)*"|(?:[^",\\]|\\.)+'


class MalformedError(Exception):
    """The bytes are not pgoutput."""


class UnfitError(Exception):
    """A value of its source type that the replica's type cannot hold, so it is rescued as text."""


@dataclass
class Table:
    types: dict
    """The Spark type of each column, by id."""
    key: tuple
    layouts: dict = field(default_factory=dict)
    """By the type oids of a Relation message, its columns' ids. None stands for a dropped one."""
    fills: dict = field(default_factory=dict)


@dataclass
class Reading:
    position: int
    events: dict = field(default_factory=dict)
    """By sequence number."""
    unreadable: set = field(default_factory=set)
    """The tables with a row that is framed well, but that means nothing."""
    fields: list = field(default_factory=list)
    """The message, start, size and role of every field, for the fuzz to aim at."""


def need(condition, error=MalformedError):
    if not condition:
        raise error


class _Cursor:
    def __init__(self, message, index, fields):
        self.message, self.index, self.fields, self.at = message, index, fields, 0

    def take(self, size, role):
        need(self.at + size <= len(self.message))
        self.fields.append((self.index, self.at, size, role))
        self.at += size
        return self.message[self.at - size : self.at]

    def number(self, size, role):
        return int.from_bytes(self.take(size, role))

    def tag(self, allowed):
        tag = chr(self.number(1, "tag"))
        need(tag in allowed)
        return tag

    def name(self):
        need(0 in self.message[self.at :])
        return self.take(self.message.index(0, self.at) + 1 - self.at, "name")

    def image(self, width):
        need(self.number(2, "count") == width)
        return [self.cell() for _ in range(width)]

    def cell(self):
        tag = self.tag("tnu")
        if tag == "t":
            return self.take(self.number(4, "count"), "value")
        return LEFT_OUT if tag == "u" else None


class Reference:
    def __init__(self, tables, position):
        self.tables = tables
        self.reading = Reading(position)
        self.relations = {}
        self.begin = None
        self.ordinal = 0

    def read(self, messages, goal):
        for index, message in enumerate(messages):
            cursor = _Cursor(message, index, self.reading.fields)
            self.message(cursor)
            need(cursor.at == len(message))
            if self.begin is None and self.reading.position >= goal:
                return self.reading
        raise MalformedError

    def message(self, cursor):
        wrapper, position = cursor.tag("wk"), cursor.number(8, "position")
        if wrapper == "k":
            cursor.take(9, "unused")
            need(self.begin is None or position <= self.begin[0])
            self.reading.position = max(self.reading.position, position)
            return
        cursor.take(16, "unused")
        kind = cursor.tag("BCRTIUDYO")
        need((kind == "B") == (self.begin is None))
        if kind == "B":
            self.begin = [cursor.number(size, "position") for size in (8, 8, 4)]
            need(self.begin[0] >= self.reading.position)
        elif kind == "C":
            cursor.tag("\0")
            commit, end, time = (cursor.number(8, "position") for _ in range(3))
            need([commit, time] == self.begin[:2] and commit < end == position)
            self.begin, self.reading.position = None, end
        elif kind == "Y":
            cursor.take(4, "unused"), cursor.name(), cursor.name()
        elif kind == "O":
            cursor.take(8, "unused"), cursor.name()
        elif kind == "R":
            self.relation(cursor)
        elif kind == "T":
            self.truncate(cursor)
        else:
            self.row(cursor, kind)

    def relation(self, cursor):
        oid, _, _ = cursor.number(4, "oid"), cursor.name(), cursor.name()
        is_full, types = cursor.tag("dnfi") == "f", []
        for _ in range(cursor.number(2, "count")):
            cursor.tag("\0\1"), cursor.name()
            types.append(cursor.number(4, "oid"))
            cursor.take(4, "unused")
        self.relations[oid] = is_full, tuple(types)

    def truncate(self, cursor):
        count, _ = cursor.number(4, "count"), cursor.tag("\0\1\2\3")
        oids = [cursor.number(4, "oid") for _ in range(count)]
        need(oids and set(oids) <= self.relations.keys())
        for ordinal, oid in enumerate(sorted(self.tables.keys() & oids), self.ordinal):
            self.reading.events[ordinal] = (oid, "truncate", self.begin[2])
        self.ordinal += count

    def row(self, cursor, kind):
        oid = cursor.number(4, "oid")
        need(oid in self.relations)
        is_full, types = self.relations[oid]
        tag = cursor.tag({"I": "N", "U": "NKO", "D": "KO"}[kind])
        images = {tag: cursor.image(len(types))}
        if kind == "U" and tag != "N":
            cursor.tag("N")
            images["N"] = cursor.image(len(types))
        if table := self.tables.get(oid):
            try:
                need(types in table.layouts, ValueError)
                need((tag == "O") == (is_full and kind != "I"), ValueError)
                change = _change(table, table.layouts[types], kind, images)
                self.reading.events[self.ordinal] = (oid, kind, *self.begin, *change)
            except ValueError:
                self.reading.unreadable.add(oid)
        self.ordinal += 1


def _change(table, ids, kind, images):
    """Whether there is a before-image, and the cells that are not NULL."""
    rows = {tag: table.fills | dict(zip(ids, image, strict=True)) for tag, image in images.items()}
    old = rows.get("O") or {
        id_: cell for id_, cell in rows.get("K", {}).items() if id_ in table.key
    }
    cells, left_out = {}, []
    for id_, spark_type in table.types.items():
        before, after = old.get(id_), rows.get("N", {}).get(id_)
        need(before != LEFT_OUT, ValueError)
        if after == LEFT_OUT:
            after = before
            if id_ not in old:
                need(kind == "U" and table.key and id_ not in table.key, ValueError)
                left_out.append(id_)
        for prefix, text in (("", after), ("_before_", before)):
            if text is not None:
                letter, value = read_cell(text, spark_type)
                cells[f"{prefix}{letter}{id_}"] = value
    return len(images.keys() - {"N"}) == 1, cells | ({"_left_out": left_out} if left_out else {})


@cache
def read_cell(text, spark_type):
    need(0 not in text, ValueError)
    try:
        return "c", _value(text.decode(), spark_type)
    except UnfitError:
        return "r", text.decode()


def _value(text, kind):
    """In the notation of `plain_value`. Raises ValueError if the text is not of that type."""
    if kind.startswith("array<"):
        return _array(text, kind[6:-1])
    if kind.startswith(("date", "timestamp")):
        return _moment(text, kind)
    if kind.startswith("decimal"):
        return _decimal(text, *map(int, re.findall(r"\d+", kind)))
    if kind in ("float", "double"):
        return _float(text, kind)
    if bits := {"smallint": 15, "int": 31, "bigint": 63}.get(kind):
        need(re.fullmatch(r"[+-]?[0-9]+", text) and -(2**bits) <= int(text) < 2**bits, ValueError)
        return int(text)
    if kind == "boolean":
        return bool(["f", "t"].index(text))
    if kind == "binary":
        need(re.fullmatch(r"\\x([0-9a-fA-F]{2})*", text), ValueError)
        return text[2:].lower()
    return text


def _float(text, kind):
    if re.fullmatch(r"[+-]?(inf|infinity|nan)", text, re.IGNORECASE):
        return repr(float(text))
    need(_NUMBER.fullmatch(text), ValueError)
    value = float(text)
    if kind == "float":
        need(abs(value) < 2.0**128 - 2.0**103, ValueError)
        [value] = struct.unpack("f", struct.pack("f", value))
    need(math.isfinite(value), ValueError)
    return repr(value)


def _decimal(text, precision, scale):
    need(text != "NaN", UnfitError)
    need(_NUMBER.fullmatch(text) and abs(Decimal(text).adjusted()) < 100, ValueError)
    units = Fraction(text) * 10**scale
    need(units.denominator == 1 and abs(units) < 10**precision, ValueError)
    return format(Decimal(f"{units}e-{scale}"), "f")


def _moment(text, kind):
    need(text not in ("infinity", "-infinity"), UnfitError)
    need(found := _MOMENT.fullmatch(text), ValueError)
    year, month, day, hour, minute, second, fraction, zone, is_bc = found.groups()
    need(int(year) and bool(hour) == (kind != "date"), ValueError)
    need(bool(zone) == (kind == "timestamp"), ValueError)
    cycles, near = divmod((1 - int(year) if is_bc else int(year)) - 2000, 400)
    days = (date(2000 + near, int(month), int(day)) - date(1970, 1, 1)).days + cycles * 146_097
    if kind == "date":
        return days
    need(int(hour) < 24 and int(minute) < 60 and int(second) < 60, ValueError)
    minutes = (days * 24 + int(hour)) * 60 + int(minute)
    if zone and zone != "Z":
        minutes -= int(zone[:3]) * 60 + (int(zone[0] + zone[-2:]) if len(zone) > 3 else 0)
    count = (minutes * 60 + int(second)) * 10**6 + int((fraction or "").ljust(6, "0"))
    need(abs(count) < 2**63, UnfitError)
    return count


def _array(text, kind):
    need(not re.fullmatch(r"(\{\{|(\[-?\d+:-?\d+\])+=\{).*\}", text, re.DOTALL), UnfitError)
    need(re.fullmatch(rf"\{{(({_ELEMENT})(,({_ELEMENT}))*)?\}}", text, re.DOTALL), ValueError)
    values = []
    for element in re.findall(_ELEMENT, text[1:-1], re.DOTALL):
        need(element[0] == '"' or not {"{", "}"} & set(element), ValueError)
        bare = re.sub(r"\\(.)", r"\1", element[1:-1] if element[0] == '"' else element)
        values.append(None if element == "NULL" else _value(bare, kind))
    return values
