"""Decides whether what a kit reads equals a PostgreSQL table, sharing no code with the product.

As in `judge`, the cells are sent back to PostgreSQL, which casts and prints them beside its own.
"""

import json
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal

import numpy as np

from tests.support.judge import check_rows
from tests.support.postgres_truth import postgres_truth
from tests.support.sources import database_at

_SPARK_NAMES = {"short": "smallint", "integer": "int", "long": "bigint"}
_OURS = {"_sequence_num", "_rescued"}
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]{0,40}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT = Context(prec=200)


def assert_holds_source(url, kit, table_status):
    """Compare names, types and rows of one table of `status --json` with the database at `url`."""
    location, names = table_status["location"], table_status["columns"]
    rows, key = kit.rows(location), _key(url, table_status)
    with postgres_truth(url, table_status) as truth:
        _check_names(truth.types, names)
        if rows or not kit.is_log:
            _check_types(kit, kit.types(location), truth.types, names, key)
        # A log has no columns of ours, so the source's may keep that name there.
        is_taken = kit.is_log and "_rescued" in names.values()
        cells, texts = {}, {} if is_taken else _rescued(rows, names)
        for column, kind in truth.types.items():
            cells[column] = [_sendable(row.get(names[column]), kind) for row in rows]
            for number, text in list(texts.get(column, {}).items()):
                # ISO 8601 signs the years before 1, and PostgreSQL does not read those.
                if kind.startswith(("date", "timestamp")) and re.match(r"-\d+-", text):
                    cells[column][number] = _from_json(texts[column].pop(number), kind)
            for number, cell in enumerate(cells[column]):
                if isinstance(cell, str) and kind != "string":
                    texts.setdefault(column, {})[number], cells[column][number] = cell, None
        check_rows(list(cells), truth.differences(cells, texts, len(rows)))


def rescued_in(row):
    return next((cell for name, cell in row.items() if name.lower() == "_rescued"), None)


def _key(url, table_status):
    rows = database_at(url).sql(
        "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid"
        " WHERE indisprimary AND attnum = ANY(indkey)"
        " AND indrelid = format('%%I.%%I', %s::text, %s::text)::regclass",
        [table_status["schema"], table_status["table"]],
    )
    return {name for (name,) in rows}


def _check_names(types, names):
    if set(names) != set(types):
        raise AssertionError(f"status lists columns {list(names)}, not {list(types)}")
    folded = [column.lower() for column in names]
    for column, name in names.items():
        if _PLAIN_NAME.fullmatch(column) and folded.count(column) == 1 and name.lower() != column:
            raise AssertionError(f"column {column!r} is named {name!r} for no reason")
    if len(set(names.values())) != len(names):
        raise AssertionError(f"columns share a name: {names}")


def _check_types(kit, found, types, names, key):
    wrong = []
    for column, kind in types.items():
        spark_type = re.sub(r"[a-z]+", lambda word: _SPARK_NAMES.get(word[0], word[0]), kind)
        promised, actual = kit.type_of(spark_type, column in key), found.get(names[column])
        if actual not in (promised if isinstance(promised, tuple) else (promised,)):
            wrong.append(f"column {names[column]!r} is {actual or 'absent'}, not {promised}")
    others = {name.lower() for name in found if name not in names.values()}
    wrong += [f"column {name!r} is not the source's" for name in others if name[0] != "_"]
    wrong += [f"column {name!r} is absent" for name in _OURS - others if not kit.is_log]
    if wrong:
        raise AssertionError("; ".join(wrong))


def _rescued(rows, names):
    """The texts in `_rescued`, by source column and row number."""
    columns, texts = {name: column for column, name in names.items()}, {}
    for number, row in enumerate(rows):
        if (entries := rescued_in(row)) is not None and not entries:
            raise AssertionError("`_rescued` is empty, not NULL")
        for name, text in (entries or {}).items():
            if name not in columns or not isinstance(text, str) or row[name] is not None:
                raise AssertionError(f"`_rescued` holds {name!r}: {text!r}")
            texts.setdefault(columns[name], {})[number] = text
    return texts


def _sendable(cell, kind):
    """Moments become counts from 1970. A decimal gets its column's scale, if that is exact."""
    scale = re.fullmatch(r"decimal\(\d+,(\d+)\)", kind)
    element = kind.removeprefix("array<").removesuffix(">")
    match cell:
        case str() if element != kind and cell.startswith("[") and cell.endswith("]"):
            return _sendable([_from_json(each, element) for each in json.loads(cell)], kind)
        case list():
            return [_sendable(each, element) for each in cell]
        case datetime():
            return (cell.replace(tzinfo=cell.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
        case date():
            return (cell - _EPOCH.date()).days
        case Decimal() | int() | str() if scale and (number := Decimal(cell)).is_finite():
            scaled = number.quantize(Decimal(f"1e-{scale[1]}"), context=_EXACT)
            return scaled if scaled == number else number
    return cell


def _from_json(element, kind):
    if element is None:
        return None
    if kind.startswith(("date", "timestamp")):
        moment = np.datetime64(element.removesuffix("Z"), "D" if kind == "date" else "us")
        return int(moment.astype(np.int64))
    if kind in ("float", "double"):
        return float(element)
    return bytes.fromhex(element) if kind == "binary" else element
