"""A replica's columns, and the way between them and a working frame's cells."""

import re
from typing import TYPE_CHECKING

from cdc_assets.model.errors import InDoubtError
from cdc_assets.model.schema import (
    DELETED_AT,
    RESCUED_COLUMN,
    SEQUENCE_COLUMN,
    VALID_FROM,
    VALID_TO,
    Schema,
)
from cdc_assets.spark.sql import quote, text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

DELETE_FLAG = "_cdc_assets_delete"

_FORBIDDEN = re.compile(r"[ ,;{}()\n\t=]")
_OURS = (SEQUENCE_COLUMN, RESCUED_COLUMN, DELETE_FLAG, "_deleted_at", "_valid_from", "_valid_to")
_DELTAS = (
    "_change_type",
    "_commit_version",
    "_commit_timestamp",
    "_metadata",
    "_row_id",
    "_row_commit_version",
    "_row_dropped_",
    "_source_row_present_",
    "_target_row_present_",
    "_source_row_index",
    "_target_row_index_",
    "_file_name_",
    "_incr_row_count_",
    "_incr_metrics_",
    "_tmp_metadata_row_index",
    "__is_cdc",
    # Working columns of a MERGE that writes deletion vectors, which fails if a table has them.
    "filepath",
    "rowindexcol",
    "deletionvectorid",
)
_RESERVED_PREFIX = "__delta_internal_"


def column_names(schema: Schema) -> dict[int, str]:
    names: dict[int, str] = {}
    taken = {*_OURS, *_DELTAS}
    for column in sorted(schema.columns, key=lambda column: column.id):
        if column in (DELETED_AT, VALID_FROM, VALID_TO):
            names[column.id] = column.name
            continue
        name = _FORBIDDEN.sub("_", column.name)
        if not name or name.lower().startswith(_RESERVED_PREFIX):
            name += f"_{column.id}"
        while _folded(name) in taken:
            name += f"_{column.id}"
        taken.add(_folded(name))
        names[column.id] = name
    return {column.id: names[column.id] for column in schema.columns}


def _folded(name: str) -> str:
    # Spark compares names both in lower case and letter by letter, where a dotless i is an i.
    letters = (letter if len(letter.upper()) > 1 else letter.upper() for letter in name)
    return "".join(letter.lower()[0] for letter in letters)


def cell_values(schema: Schema, table: str) -> dict[str, str]:
    """SQL for each cell of a replica's row, where the replica goes by the alias `table`."""
    names = column_names(schema)
    values = {}
    for column in schema.columns:
        values[column.cell] = f"{table}.{quote(names[column.id])}"
        if column.rescuable:
            values[column.rescue] = f"{table}.{RESCUED_COLUMN}[{text(names[column.id])}]"
    return values


def to_cells(table: "DataFrame", schema: Schema, location: str) -> "DataFrame":
    names = column_names(schema)
    cells = {names[column.id]: column.cell for column in schema.columns}
    found = table.columns
    if set(found) != {*cells, SEQUENCE_COLUMN, RESCUED_COLUMN}:
        raise InDoubtError("replica_altered", f"The columns of {location} are not those written.")
    selected = []
    for column in schema.columns:
        selected.append(column.cell)
        if column.rescuable:
            selected.append(f"{RESCUED_COLUMN}[{text(names[column.id])}] AS {column.rescue}")
    # By position, so that no name meets the parser of a session that may not be ours.
    renamed = table.toDF(*(cells.get(name, name) for name in found))
    return renamed.selectExpr(*selected, SEQUENCE_COLUMN)


def from_cells(rows: "DataFrame", schema: Schema, *, flagged: bool = False) -> "DataFrame":
    """The replica's columns; if `flagged`, also `_delete` under a name that no column has."""
    names = column_names(schema)
    values = {
        names[column.id]: f"CAST({column.cell} AS {column.type})" for column in schema.columns
    }
    values[SEQUENCE_COLUMN] = f"CAST({SEQUENCE_COLUMN} AS bigint)"
    values[RESCUED_COLUMN] = f"CAST({_rescued(schema, names)} AS map<string,string>)"
    if flagged:
        values[DELETE_FLAG] = "_delete"
    return rows.selectExpr(*values.values()).toDF(*values)


def _rescued(schema: Schema, names: dict[int, str]) -> str:
    columns = [column for column in schema.columns if column.rescuable]
    if not columns:
        return "NULL"
    # Not `map_filter`: a lambda would take the whole stage out of generated code.
    entries = ", ".join(
        f"IF({c.rescue} IS NULL, map(), map({text(names[c.id])}, {c.rescue}))" for c in columns
    )
    rescues = ", ".join(column.rescue for column in columns)
    return f"IF(coalesce({rescues}) IS NULL, NULL, map_concat({entries}))"
