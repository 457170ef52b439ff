"""A replica's columns, and the way between them and a working frame's cells."""

import re
from collections.abc import Collection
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
from cdc_assets.targets.delta import partitions

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Names = dict[int, str]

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


def column_names(schema: Schema, *, mapped: bool = False) -> Names:
    """With column mapping, a name may hold any character."""
    names: Names = {}
    taken = {*_OURS, *_DELTAS}
    for column in sorted(schema.columns, key=lambda column: column.id):
        if column in (DELETED_AT, VALID_FROM, VALID_TO):
            names[column.id] = column.name
            continue
        name = column.name if mapped else _FORBIDDEN.sub("_", column.name)
        if not name or name.lower().startswith(_RESERVED_PREFIX):
            name += f"_{column.id}"
        while _folded(name) in taken:
            name += f"_{column.id}"
        taken.add(_folded(name))
        names[column.id] = name
    return {column.id: names[column.id] for column in schema.columns}


def names_found(schema: Schema, found: Collection[str]) -> Names | None:
    """How a table with these columns names the schema's. It may predate a switch of mapping."""
    for mapped in (False, True):
        names = column_names(schema, mapped=mapped)
        if set(found) == {*names.values(), SEQUENCE_COLUMN, RESCUED_COLUMN}:
            return names
    return None


def _folded(name: str) -> str:
    # Spark compares names both in lower case and letter by letter, where a dotless i is an i.
    letters = (letter if len(letter.upper()) > 1 else letter.upper() for letter in name)
    return "".join(letter.lower()[0] for letter in letters)


def cell_values(schema: Schema, names: Names, table: str) -> dict[str, str]:
    """SQL for each cell of a replica's row, where the replica goes by the alias `table`."""
    values = {}
    for column in schema.columns:
        values[column.cell] = f"{table}.{quote(names[column.id])}"
        if column.rescuable:
            values[column.rescue] = f"{table}.{RESCUED_COLUMN}[{text(names[column.id])}]"
    return values


def to_cells(table: "DataFrame", schema: Schema, location: str) -> "DataFrame":
    found = table.columns
    if (names := names_found(schema, found)) is None:
        raise InDoubtError("replica_altered", f"The columns of {location} are not those written.")
    cells = {names[column.id]: column.cell for column in schema.columns}
    selected = []
    for column in schema.columns:
        selected.append(column.cell)
        if column.rescuable:
            selected.append(f"{RESCUED_COLUMN}[{text(names[column.id])}] AS {column.rescue}")
    # By position, so that no name meets the parser of a session that may not be ours.
    renamed = table.toDF(*(cells.get(name, name) for name in found))
    return renamed.selectExpr(*selected, SEQUENCE_COLUMN)


def from_cells(
    rows: "DataFrame", schema: Schema, names: Names, *, flagged: bool = False
) -> "DataFrame":
    """The replica's columns; if `flagged`, also `_delete` under a name that no column has."""
    values = {
        names[column.id]: f"CAST({column.cell} AS {column.type})" for column in schema.columns
    }
    for column in partitions.columns_of(schema):
        name = names[column.id]
        values[name] = partitions.guarded(values[name], column, "_delete" if flagged else "false")
    values[SEQUENCE_COLUMN] = f"CAST({SEQUENCE_COLUMN} AS bigint)"
    values[RESCUED_COLUMN] = f"CAST({_rescued(schema, names)} AS map<string,string>)"
    if flagged:
        values[DELETE_FLAG] = "_delete"
    # A column with no alias would carry a note of Spark's into the table's schema.
    aliased = (f"{value} AS v{number}" for number, value in enumerate(values.values()))
    return rows.selectExpr(*aliased).toDF(*values)


def _rescued(schema: Schema, names: Names) -> str:
    columns = [column for column in schema.columns if column.rescuable]
    if not columns:
        return "NULL"
    # Not `map_filter`: a lambda would take the whole stage out of generated code.
    entries = ", ".join(
        f"IF({c.rescue} IS NULL, map(), map({text(names[c.id])}, {c.rescue}))" for c in columns
    )
    rescues = ", ".join(column.rescue for column in columns)
    return f"IF(coalesce({rescues}) IS NULL, NULL, map_concat({entries}))"
