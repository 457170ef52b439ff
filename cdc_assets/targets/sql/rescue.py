"""`_rescued`: a JSON object from column name to text, for the source's values and the target's.

A text is the target's if it is our own form of a value that the column cannot hold. A source's
text that would pass for such is listed under the one key that is no column's name.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.model.columnar import arrow_type
from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import RESCUED_COLUMN, Column
from cdc_assets.targets.sql.table import Table
from cdc_assets.targets.sql.texts import from_text, to_text, with_nul, without_nul

_SOURCES = RESCUED_COLUMN


def rescued(table: Table, cells: pa.Table, unfit: Mapping[int, pa.Array]) -> pa.Array:
    """`unfit` says, by column id, which values the target cannot hold."""
    objects: dict[int, dict[str, str]] = defaultdict(dict)
    as_targets = cache(lambda column, text: _as_targets(table, column, text))
    for column in table.schema.columns:
        name = table.names[column.id]
        if column.id in unfit:
            for row in _rows(unfit[column.id]):
                objects[row][name] = without_nul(to_text(cells[column.cell][row]))
        if column.rescuable and (texts := cells[column.rescue]).null_count < len(cells):
            for row, text in zip(
                _rows(texts.is_valid()), texts.drop_null().to_pylist(), strict=True
            ):
                objects[row][name] = without_nul(text)
                if as_targets(column, text) is not None:
                    objects[row][_SOURCES] = f"{objects[row].get(_SOURCES, '')} {column.id}".strip()
    limit = table.dialect.rescued_text_bytes
    texts = _spread({row: _json(each, limit) for row, each in objects.items()}, len(cells))
    if (pc.max(pc.binary_length(texts)).as_py() or 0) > table.dialect.rescued_bytes:
        raise CdcError(
            "value_too_large",
            f"A row of {table.name} has more than {table.dialect.rescued_bytes} bytes of values"
            f" that {table.dialect.system} cannot hold, and {RESCUED_COLUMN} has no room for.",
            "Leave the column out with `exclude_columns`.",
        )
    return texts


def restored(table: Table, cells: Mapping[str, pa.Array], objects: pa.Array) -> dict[str, pa.Array]:
    """`cells` with the values that the target could not hold, and with the source's texts."""
    found: dict[str, dict[int, object]] = defaultdict(dict)
    columns = {table.names[column.id]: column for column in table.schema.columns}
    as_targets = cache(lambda column, text: _as_targets(table, column, text))
    for row, text in zip(_rows(objects.is_valid()), objects.drop_null().to_pylist(), strict=True):
        texts = _texts(text)
        sources = texts.get(_SOURCES, "").split()
        for name in texts.keys() & columns.keys():
            column, text = columns[name], with_nul(texts[name])
            value = None if str(column.id) in sources else as_targets(column, text)
            if value is not None and not cells[column.cell][row].is_valid:
                found[column.cell][row] = value
            else:
                found[column.rescue][row] = text
    whole = {}
    for column in table.schema.columns:
        whole[column.cell] = values = cells[column.cell]
        if own := found[column.cell]:
            places = np.arange(len(values))
            places[list(own)] = len(values) + np.arange(len(own))
            both = pa.concat_arrays([values, pa.array(list(own.values()), values.type)])
            whole[column.cell] = both.take(places)
        if column.rescuable:
            whole[column.rescue] = _spread(found[column.rescue], len(objects))
    return whole


def _json(texts: Mapping[str, str], limit: int | None) -> str:
    def parts(text: str) -> str | list[str]:
        if limit is None or len(text.encode()) <= limit:
            return text
        return [text[start : start + limit // 4] for start in range(0, len(text), limit // 4)]

    return json.dumps({name: parts(text) for name, text in texts.items()}, ensure_ascii=False)


def _texts(text: str) -> dict[str, str]:
    try:
        return {name: "".join(parts) for name, parts in json.loads(text).items()}
    except (AttributeError, TypeError) as error:
        raise ValueError(f"{RESCUED_COLUMN} is not as it was written") from error


def _as_targets(table: Table, column: Column, text: str) -> pa.Scalar | None:
    try:
        value = from_text(text, arrow_type(column.type))
    except ValueError:
        return None
    if not value.is_valid or to_text(value) != text:
        return None
    _, unfit = table.holdings[column.id].encode(pa.array([value], value.type))
    return None if unfit is None else value


def _rows(mask: pa.Array | pa.ChunkedArray) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist()) if len(mask) else []


def _spread(texts: Mapping[int, object], length: int) -> pa.Array:
    if not texts:
        return pa.nulls(length, pa.string())
    return pa.array(map(texts.get, range(length)), pa.string())
