"""Prints MySQL's binary JSON exactly as SELECT does.

Text here has one character for each byte of UTF-8, so that no string is decoded on its own.
"""

import struct
from json.encoder import encode_basestring as quoted
from typing import TypeAlias

from cdc_assets.sources.mysql.values.json_scalars import double_text, opaque_text
from cdc_assets.sources.mysql.values.spans import require

Tree: TypeAlias = "str | list[Tree] | dict[str, Tree]"
"""A string is a value that has been printed."""

_LARGE_OBJECT, _LARGE_ARRAY, _LITERAL, _INT16, _UINT16, _INT32, _UINT32 = 1, 3, 4, 5, 6, 7, 8
_DOUBLE, _STRING, _OPAQUE = 11, 12, 15
_INTEGERS = {kind: struct.Struct("<" + code) for kind, code in enumerate("hHiIqQ", _INT16)}
_LITERALS = ("null", "true", "false")
_FLOAT = struct.Struct("<d")
# The count and size of a container, the entry of a key, that of a value, and the last type that
# such an entry holds by itself.
_SMALL = struct.Struct("<HH"), struct.Struct("<HH"), struct.Struct("<BH"), _UINT16
_LARGE = struct.Struct("<II"), struct.Struct("<IH"), struct.Struct("<BI"), _UINT32
# The server's own limit is 100.
_DEEPEST = 150


def parse(document: bytes) -> Tree:
    # What a NOT NULL column holds when it was given no value.
    if not document:
        return "null"
    try:
        return _Reader(document).value(document[0], 1, 0)
    except (struct.error, LookupError):
        raise ValueError("malformed bytes") from None


def printed(tree: Tree, depth: int = 0) -> str:
    if isinstance(tree, str):
        return tree
    require(depth < _DEEPEST)
    if isinstance(tree, list):
        items = [item if type(item) is str else printed(item, depth + 1) for item in tree]
        return f"[{', '.join(items)}]"
    members = [
        f"{quoted(key)}: {item if type(item) is str else printed(item, depth + 1)}"
        for key, item in tree.items()
    ]
    return f"{{{', '.join(members)}}}"


class _Reader:
    def __init__(self, document: bytes) -> None:
        self._bytes = document
        self._text = document.decode("latin-1")
        # No byte belongs to two values. Offsets that say otherwise could make the work explode.
        self._unread = len(document)

    def value(self, kind: int, at: int, depth: int) -> Tree:
        if kind == _STRING:
            start, end = self._counted(at)
            return quoted(self._text[start:end])
        if kind <= _LARGE_ARRAY:
            return self._container(kind, at, depth + 1)
        if kind == _LITERAL:
            return _LITERALS[self._bytes[at]]
        if kind == _DOUBLE:
            return double_text(_FLOAT.unpack_from(self._bytes, at)[0])
        if kind == _OPAQUE:
            start, end = self._counted(at + 1)
            return opaque_text(self._bytes[at], self._bytes[start:end])
        return str(_INTEGERS[kind].unpack_from(self._bytes, at)[0])

    def _container(self, kind: int, base: int, depth: int) -> Tree:
        head, key_entry, value_entry, last_inlined = _LARGE if kind & 1 else _SMALL
        count, size = head.unpack_from(self._bytes, base)
        keys_at = base + head.size
        values_at = keys_at + (count * key_entry.size if kind <= _LARGE_OBJECT else 0)
        end = values_at + count * value_entry.size
        self._unread -= end - base
        require(self._unread >= 0 and end <= base + size <= len(self._bytes) and depth < _DEEPEST)

        items, at = [], values_at + 1
        for inner, offset in value_entry.iter_unpack(self._bytes[values_at:end]):
            inlined = _LITERAL <= inner <= last_inlined
            items.append(self.value(inner, at if inlined else base + offset, depth))
            at += value_entry.size
        if kind > _LARGE_OBJECT:
            return items
        members = {}
        entries = key_entry.iter_unpack(self._bytes[keys_at:values_at])
        for (offset, length), item in zip(entries, items, strict=True):
            self._unread -= length
            require(self._unread >= 0 and offset + length <= size)
            members[self._text[base + offset : base + offset + length]] = item
        return members

    def _counted(self, at: int) -> tuple[int, int]:
        """The bounds of bytes that follow their count, which has seven bits to a byte."""
        length = shift = 0
        while (byte := self._bytes[at]) > 0x7F and shift < 28:
            length, shift, at = length | (byte & 0x7F) << shift, shift + 7, at + 1
        length |= byte << shift
        self._unread -= length
        require(self._unread >= 0 and at + length < len(self._bytes))
        return at + 1, at + 1 + length
