"""Applies the changes that MySQL logs, in place of a JSON document, for a partial update."""

import json
import re

from cdc_assets.sources.mysql.packed import Cursor
from cdc_assets.sources.mysql.values.binary_json import Tree, parse
from cdc_assets.sources.mysql.values.spans import require

_REPLACE, _INSERT, _REMOVE = range(3)
_LEG = re.compile(r'\.("(?:[^"\\]|\\.)*")|\.([^."\[]+)|\[(\d+)\]|\[last(?:-(\d+))?\]', re.DOTALL)


def patched(document: bytes, diffs: bytes) -> Tree:
    root, cursor = parse(document), Cursor(diffs)
    while cursor.left:
        operation = cursor.byte()
        require(operation <= _REMOVE)
        *way, last = _legs(cursor.counted().decode(errors="surrogatepass"))
        value = "" if operation == _REMOVE else parse(cursor.counted())
        parent = root
        for leg in way:
            parent = _child(parent, leg)
        if operation != _INSERT:
            _child(parent, last)
        _change(parent, last, operation, value)
    return root


def _legs(path: str) -> list[str | int]:
    """Keys as a `Tree` has them, and indexes, which are negative if they count from the end."""
    require(path.startswith("$"))
    legs: list[str | int] = []
    at = 1
    while leg := _LEG.match(path, at):
        in_quotes, bare, index, from_end = leg.groups()
        if in_quotes or bare:
            key = json.loads(in_quotes or f'"{bare}"', strict=False)
            legs.append(key.encode(errors="surrogatepass").decode("latin-1"))
        else:
            legs.append(int(index) if index else -1 - int(from_end or 0))
        at = leg.end()
    require(at == len(path))
    return legs


def _child(parent: Tree, leg: str | int) -> Tree:
    if isinstance(parent, dict) and isinstance(leg, str) and leg in parent:
        return parent[leg]
    if isinstance(parent, list) and isinstance(leg, int) and -len(parent) <= leg < len(parent):
        return parent[leg]
    raise ValueError("no such path")


def _change(parent: Tree, leg: str | int, operation: int, value: Tree) -> None:
    if isinstance(parent, list) and isinstance(leg, int):
        if operation == _REMOVE:
            del parent[leg]
        elif operation == _REPLACE:
            parent[leg] = value
        else:
            parent.insert(max(-len(parent), min(leg, len(parent))), value)
    elif isinstance(parent, dict) and isinstance(leg, str):
        if operation == _REMOVE:
            del parent[leg]
            return
        parent[leg] = value
        if operation == _INSERT:
            # The server keeps the shortest keys first.
            for key in sorted(parent, key=lambda key: (len(key), key)):
                parent[key] = parent.pop(key)
    else:
        raise ValueError("no such path")
