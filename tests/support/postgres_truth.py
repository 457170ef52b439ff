"""What PostgreSQL says that a table holds, for the judge.

The replica's cells are sent back to PostgreSQL, cast to the source's types and printed. Printed
values are compared because `=` is too kind: it takes -0.0 for 0.0 and 1.0 for 1.00.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import psycopg
from psycopg import sql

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


class PostgresTruth:
    def __init__(self, source, table_status):
        self._source = source
        self._table = sql.Identifier(table_status["schema"], table_status["table"])
        self._types = _source_columns(source, self._table, table_status.get("warnings"))
        self.types = {column: kind.spark for column, kind in self._types.items()}

    def differences(self, cells, rescued, rows):
        _send_back(self._source, cells, rescued, range(rows))
        return _differences(self._source, self._table, self._types, rescued)


@contextmanager
def postgres_truth(url, table_status):
    with (
        psycopg.connect(url, client_encoding="UTF8") as source,
        source.transaction(force_rollback=True),
    ):
        for setting in SESSION.items():
            source.execute("SELECT set_config(%s, %s, true)", setting)
        try:
            yield PostgresTruth(source, table_status)
        except psycopg.DataError as error:
            raise AssertionError(f"a value does not cast back: {error}") from None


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
            assert column in str(warnings), f"no warning names the generated column {column!r}"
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


def _send_back(source, replica, rescued, rows):
    """Fill the temporary table `sent`: per column, its value and, if any, its rescued text."""
    cells = {"n": rows}
    for index, (column, values) in enumerate(replica.items()):
        cells[f"value{index}"] = values
        if column in rescued:
            cells[f"rescued{index}"] = map(rescued[column].get, rows)
    source.execute(f"CREATE TEMPORARY TABLE sent ({', '.join(f'{name} text' for name in cells)})")
    with source.cursor().copy("COPY sent FROM STDIN") as copy:
        for row in zip(*cells.values(), strict=True):
            copy.write_row(row)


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


def _differences(source, table, types, rescued):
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
    return source.execute(
        f"SELECT cells, sum(side) FROM (SELECT {theirs}, 1 FROM {only} {name}"
        f" UNION ALL SELECT {ours}, -1 FROM sent) AS sides (cells, side)"
        " GROUP BY cells HAVING sum(side) <> 0 ORDER BY cells"
    ).fetchall()
