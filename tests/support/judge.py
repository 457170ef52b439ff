"""Decides whether a replica equals its source table, sharing no code with the product.

The replica's cells are sent back to PostgreSQL, cast to the source's types and printed. Printed
values are compared because `=` is too kind: it takes -0.0 for 0.0 and 1.0 for 1.00.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace

import psycopg
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from psycopg import sql

OWN_COLUMNS = {"_sequence_num": "long", "_rescued": "map<string,string>"}
SPARK_TYPES = {
    "bool": "boolean",
    "bytea": "binary",
    "date": "date",
    "float4": "float",
    "float8": "double",
    "int2": "short",
    "int4": "integer",
    "int8": "long",
    "oid": "long",
    "timestamp": "timestamp_ntz",
    "timestamptz": "timestamp",
}
CHARACTER_TYPES = {"text", "varchar", "bpchar", "name"}
# Casting to one of these rounds or cuts, which would hide a difference.
LOSSY_CASTS = {"money", "name", "char"}
SESSION = {
    "bytea_output": "hex",
    "DateStyle": "ISO, YMD",
    "extra_float_digits": "1",
    "IntervalStyle": "postgres",
    "lc_monetary": "C",
    "row_security": "off",
    "search_path": "pg_catalog, public",
    "TimeZone": "UTC",
    "jit": "off",
    "work_mem": "128MB",
}
# Python's calendar runs from year 1 to 9999, so moments travel as counts from 1970. Whole days are
# split off because multiplying an interval goes through a float.
INSTANT = (
    "date 'epoch' + ({0}::int8 / 86400000000)::int + {0}::int8 % 86400000000 * interval '1 us'"
)
FROM_COUNT = {"date": "date 'epoch' + {0}::int", "timestamp_ntz": INSTANT, "timestamp": INSTANT}
ROWS_SHOWN = 5


@dataclass(frozen=True)
class ColumnType:
    """What a source column must be in the replica, and the way back."""

    scalar: str
    cast: str
    is_array: bool = False
    can_be_element: bool = True

    @property
    def spark(self):
        return f"array<{self.scalar}>" if self.is_array else self.scalar


def read_replica(location, version=None):
    """The rows of a Delta table. Only deltalake's query engine honours deletion vectors."""
    return _rows(DeltaTable(str(location), version=version))


def assert_replica_equal(url, table_status):
    """Compare names, types and rows of one table of `status --json` with the database at `url`.

    Returns the rescued texts by source column, leaving out the columns that have none.
    """
    label = f"{table_status['schema']}.{table_status['table']}"
    table = sql.Identifier(table_status["schema"], table_status["table"])
    names = table_status["columns"]
    delta = DeltaTable(str(table_status["location"]))
    with (
        psycopg.connect(url, client_encoding="UTF8") as source,
        source.transaction(force_rollback=True),
    ):
        for setting in SESSION.items():
            source.execute("SELECT set_config(%s, %s, true)", setting)
        try:
            types = _source_columns(source, table, table_status.get("warnings"))
            _check_names(types, names)
            _check_types(delta, {names[column]: kind.spark for column, kind in types.items()})
            replica = _rows(delta)
            rescued = _rescued_cells(replica, names)
            _send_back(source, replica, {column: names[column] for column in types}, rescued)
            _check_rows(source, table, types, rescued)
        except psycopg.DataError as error:
            raise AssertionError(f"{label}: a value does not cast back: {error}") from None
        except AssertionError as error:
            raise AssertionError(f"{label}: {error}") from None
    return {column: set(cells.values()) for column, cells in rescued.items()}


def _require(condition, message):
    if not condition:
        raise AssertionError(message)


def _rows(delta):
    return pa.table(QueryBuilder().register("t", delta).execute("SELECT * FROM t").read_all())


def _source_columns(source, table, warnings):
    """The type of each column that the replica must hold."""
    attributes = source.execute(
        "SELECT attname, atttypid, atttypmod, attgenerated::text FROM pg_attribute"
        " WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        [table.as_string(source)],
    ).fetchall()
    logged = {"", "s"} if source.info.server_version >= 180000 else {""}
    types = {}
    for column, oid, modifier, generated in attributes:
        if generated in logged:
            types[column] = _column_type(source, oid, modifier)
        else:
            _require(column in str(warnings), f"no warning names the generated column {column!r}")
    return types


def _column_type(source, oid, modifier):
    name, cast, kind, base, base_modifier, element = source.execute(
        "SELECT CASE typnamespace WHEN 'pg_catalog'::regnamespace THEN typname END,"
        " format('%%s.%%I', typnamespace::regnamespace, typname), typtype, typbasetype, typtypmod,"
        " (SELECT e.oid FROM pg_type e WHERE e.typarray = t.oid) FROM pg_type t WHERE oid = %s",
        [oid],
    ).fetchone()
    if kind == "d":
        return _column_type(source, base, base_modifier)
    if element:
        inner = _column_type(source, element, modifier)
        if inner.can_be_element:
            return replace(inner, cast=f"{inner.cast}[]", is_array=True, can_be_element=False)
        return ColumnType("string", "text" if inner.cast == "text" else cast, can_be_element=False)
    if natural := _decimal(modifier) if name == "numeric" else SPARK_TYPES.get(name):
        return ColumnType(natural, cast)
    cast = "text" if kind == "c" or name in LOSSY_CASTS else cast
    return ColumnType("string", cast, can_be_element=name in CHARACTER_TYPES)


def _decimal(modifier):
    if modifier == -1:
        return None
    precision, scale = divmod(modifier - 4, 1 << 16)
    if scale >= 1024:  # Eleven bits, in two's complement.
        scale -= 2048
    whole, fraction = max(precision - scale, 0), max(scale, 0)
    return f"decimal({whole + fraction},{fraction})" if whole + fraction <= 38 else None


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
    found = {field["name"]: _spelled(field["type"]) for field in fields}
    expected = expected | OWN_COLUMNS
    wrong = [
        f"column {name!r} is {found.get(name, 'absent')}, not {expected.get(name, 'absent')}"
        for name in expected | found
        if found.get(name) != expected.get(name)
    ]
    _require(not wrong, "; ".join(wrong))


def _spelled(delta_type):
    match delta_type:
        case {"elementType": element}:
            return f"array<{_spelled(element)}>"
        case {"keyType": key, "valueType": value}:
            return f"map<{_spelled(key)},{_spelled(value)}>"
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


def _send_back(source, replica, names, rescued):
    """Fill the temporary table `sent`: per column, its value and, if any, its rescued text."""
    rows = range(replica.num_rows)
    cells = {"n": rows}
    for index, (column, name) in enumerate(names.items()):
        cells[f"value{index}"] = replica[name].cast(_counted(replica[name].type)).to_pylist()
        if column in rescued:
            cells[f"rescued{index}"] = map(rescued[column].get, rows)
    source.execute(f"CREATE TEMPORARY TABLE sent ({', '.join(f'{name} text' for name in cells)})")
    with source.cursor().copy("COPY sent FROM STDIN") as copy:
        for row in zip(*cells.values(), strict=True):
            copy.write_row(row)


def _counted(arrow_type):
    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        return pa.list_(_counted(arrow_type.value_type))
    if pa.types.is_temporal(arrow_type):
        return pa.int32() if pa.types.is_date32(arrow_type) else pa.int64()
    return arrow_type


def _cast_back(index, kind, has_rescued):
    value = f"value{index}"
    conversion = FROM_COUNT.get(kind.scalar)
    if conversion and kind.is_array:
        elements = f"SELECT {conversion.format('e')} FROM unnest({value}::text[]) e"
        value = f"CASE WHEN {value} IS NOT NULL THEN ARRAY({elements}) END"
    elif conversion:
        value = conversion.format(value)
    value = f"({value})::{kind.cast}"
    return f"coalesce({value}, rescued{index}::{kind.cast})" if has_rescued else value


def _printed(expressions):
    # A cast to text would strip a char(n)'s blanks, and IS NULL is true of a record of NULLs.
    cells = (f'CASE num_nulls({e}) WHEN 0 THEN concat({e}) COLLATE "C" END' for e in expressions)
    return f"ARRAY[{', '.join(cells)}]::text[]"


def _check_rows(source, table, types, rescued):
    name = table.as_string(source)
    # A partitioned table's rows are its leaves', but a parent's are not its heirs'.
    [only] = source.execute(
        "SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY' END FROM pg_class"
        " WHERE oid = %s::regclass",
        [name],
    ).fetchone()
    theirs = _printed(sql.Identifier(column).as_string(source) for column in types)
    ours = _printed(
        _cast_back(index, kind, column in rescued)
        for index, (column, kind) in enumerate(types.items())
    )
    differences = source.execute(
        f"SELECT cells, sum(side) FROM (SELECT {theirs}, 1 FROM {only} {name}"
        f" UNION ALL SELECT {ours}, -1 FROM sent) AS sides (cells, side)"
        " GROUP BY cells HAVING sum(side) <> 0 ORDER BY cells"
    ).fetchall()
    missing = [(cells, count) for cells, count in differences if count > 0]
    extra = [(cells, -count) for cells, count in differences if count < 0]
    _require(not differences, _report(list(types), missing, extra))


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
