"""Decides whether a replica equals its source table, sharing no code with the product.

Names, types and `_rescued` are checked here. Each database says what its columns must become, and
which rows differ.
"""

import json
import re
from collections import Counter

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from tests.support.sources import database_at

OWN_COLUMNS = {"_sequence_num": "long", "_rescued": "map<string,string>"}
ROWS_SHOWN = 5


def read_replica(location, version=None):
    """The rows of a Delta table. Only deltalake's query engine honours deletion vectors."""
    return _rows(DeltaTable(str(location), version=version))


def assert_replica_equal(url, table_status):
    """Compare names, types and rows of one table of `status --json` with the database at `url`.

    Returns the rescued texts by source column, leaving out the columns that have none.
    """
    label = f"{table_status['schema']}.{table_status['table']}"
    names = table_status["columns"]
    delta = DeltaTable(str(table_status["location"]))
    try:
        with database_at(url).truth(table_status) as truth:
            _check_names(truth.types, names)
            _check_types(delta, {names[column]: kind for column, kind in truth.types.items()})
            replica = _rows(delta)
            rescued = _rescued_cells(replica, names)
            cells = {column: plain_cells(replica[names[column]]) for column in truth.types}
            check_rows(list(cells), truth.differences(cells, rescued, replica.num_rows))
    except AssertionError as error:
        raise AssertionError(f"{label}: {error}") from None
    return {column: set(texts.values()) for column, texts in rescued.items()}


def _require(condition, message):
    if not condition:
        raise AssertionError(message)


def _rows(delta):
    return pa.table(QueryBuilder().register("t", delta).execute("SELECT * FROM t").read_all())


def _check_names(types, names):
    _require(set(names) == set(types), f"status lists columns {list(names)}, not {list(types)}")
    legal = {column: re.sub(r"[\t\n (),;={}]", "_", column) for column in types}
    claims = Counter(name.lower() for name in [*legal.values(), *OWN_COLUMNS])
    for column, name in legal.items():
        # Delta reserves some names that start with an underscore.
        contested = claims[name.lower()] > 1 or name.startswith("_")
        _require(
            contested or names[column] in (column, name),
            f"column {column!r} is named {names[column]!r} for no reason",
        )
    taken = {name.lower() for name in [*names.values(), *OWN_COLUMNS]}
    _require(len(taken) == len(names) + len(OWN_COLUMNS), f"columns share a name: {names}")


def _check_types(delta, expected):
    fields = json.loads(delta.schema().to_json())["fields"]
    found = {field["name"]: spelled(field["type"]) for field in fields}
    expected = expected | OWN_COLUMNS
    wrong = [
        f"column {name!r} is {found.get(name, 'absent')}, not {expected.get(name, 'absent')}"
        for name in expected | found
        if found.get(name) != expected.get(name)
    ]
    _require(not wrong, "; ".join(wrong))


def spelled(delta_type):
    match delta_type:
        case {"elementType": element}:
            return f"array<{spelled(element)}>"
        case {"keyType": key, "valueType": value}:
            return f"map<{spelled(key)},{spelled(value)}>"
    return str(delta_type)


def _rescued_cells(replica, names):
    """The texts in `_rescued`, by source column and row number."""
    columns = {name: column for column, name in names.items()}
    cells = {}
    for row, entries in enumerate(replica["_rescued"].to_pylist()):
        _require(entries != [], "`_rescued` is an empty map, not NULL")
        for name, text in entries or ():
            _require(name in columns and text is not None, f"`_rescued` holds {name!r}: {text!r}")
            _require(not replica[name][row].is_valid, f"{name!r} has a value beside {text!r}")
            cells.setdefault(columns[name], {})[row] = text
    return cells


def plain_cells(column):
    """Dates and times become counts from 1970, since Python's calendar is too short for them."""
    return column.cast(_counted(column.type)).to_pylist()


def _counted(arrow_type):
    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        return pa.list_(_counted(arrow_type.value_type))
    if pa.types.is_temporal(arrow_type):
        return pa.int32() if pa.types.is_date32(arrow_type) else pa.int64()
    return arrow_type


def check_rows(columns, differences):
    missing = [(cells, count) for cells, count in differences if count > 0]
    extra = [(cells, -count) for cells, count in differences if count < 0]
    _require(not differences, _report(columns, missing, extra))


def _report(columns, missing, extra):
    lines = [f"{sum(n for _, n in missing)} rows missing, {sum(n for _, n in extra)} extra"]
    for heading, rows in (("missing", missing), ("extra", extra)):
        for cells, count in rows[:ROWS_SHOWN]:
            shown = (f"{name}={_short(cell)}" for name, cell in zip(columns, cells, strict=True))
            lines.append(f"  {heading:7} {count} x {', '.join(shown)}")
    if missing and extra:
        pairs = zip(columns, missing[0][0], extra[0][0], strict=True)
        lines.append(f"  the first of each differ in {[name for name, a, b in pairs if a != b]}")
    return "\n".join(lines)


def _short(cell):
    if cell is None:
        return "NULL"
    return repr(cell) if len(cell) <= 60 else f"{cell[:40]!r}... ({len(cell)} characters)"
