"""What MySQL or MariaDB says that a table holds, for the judge.

A cast there rounds without a word, so nothing is sent back. The replica's cells are printed as the
server prints them, and must match its answer to the letter.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

from tests.support.dialects import MYSQL

COLUMNS = """
SELECT table_schema, table_name, column_name, data_type, column_type, extra,
    coalesce(numeric_precision, 0), coalesce(numeric_scale, datetime_precision, 0)
FROM information_schema.columns WHERE table_schema = %s AND table_name = %s
ORDER BY ordinal_position
"""
# Signed, then unsigned.
INTEGERS = {
    "tinyint": ("short", "short"),
    "smallint": ("short", "integer"),
    "mediumint": ("integer", "integer"),
    "int": ("integer", "long"),
    "bigint": ("long", "decimal(20,0)"),
}
SPARK_TYPES = {
    "date": "date",
    "datetime": "timestamp_ntz",
    "double": "double",
    "float": "float",
    "timestamp": "timestamp",
    "year": "short",
}
BINARY_ENDINGS = ("binary", "blob", "geometry", "point", "linestring", "polygon", "collection")
# The calendar repeats after this many days, and Python's has no year 0.
DAYS_IN_400_YEARS = 146097
MICROSECONDS_IN_A_DAY = 86_400_000_000


@dataclass(frozen=True)
class SourceColumn:
    name: str
    spark: str
    fraction_digits: int

    @property
    def is_number(self):
        return self.spark.startswith(("short", "integer", "long", "decimal"))

    @property
    def is_float(self):
        return self.spark in ("float", "double")

    @property
    def expression(self):
        name = MYSQL.quote(self.name)
        if self.is_float:
            # By itself a FLOAT is printed with six digits.
            return f"CAST({name} AS DOUBLE)"
        # Adding makes a number of a BIT, and drops the padding of ZEROFILL.
        return f"{name} + 0" if self.is_number else name

    def from_source(self, cell):
        if cell is None:
            return None
        if self.spark == "binary":
            return cell.hex()
        text = cell.decode() if isinstance(cell, bytes) else cell
        return repr(float(text)) if self.is_float else text

    def from_replica(self, cell):
        if cell is None or self.spark == "string":
            return cell
        if self.spark == "binary":
            return cell.hex()
        if self.spark == "date":
            return _moment(cell * MICROSECONDS_IN_A_DAY).partition(" ")[0]
        if self.spark.startswith("timestamp"):
            whole, _, fraction = _moment(cell).partition(".")
            return f"{whole}.{fraction.rstrip('0').ljust(self.fraction_digits, '0')}".rstrip(".")
        return format(cell, "f") if isinstance(cell, Decimal) else repr(cell)


@dataclass(frozen=True)
class MySqlTruth:
    columns: list[SourceColumn]
    rows: Counter

    @property
    def types(self):
        return {column.name: column.spark for column in self.columns}

    def differences(self, cells, rescued, rows):
        def printed(column, row):
            text = rescued.get(column.name, {}).get(row)
            return column.from_replica(cells[column.name][row]) if text is None else text

        surplus = self.rows.copy()
        surplus.subtract(tuple(printed(c, row) for c in self.columns) for row in range(rows))
        return sorted(((row, count) for row, count in surplus.items() if count), key=repr)


def mysql_truth(connection, table_status):
    table = (table_status["schema"], table_status["table"])
    with connection.cursor() as cursor:
        cursor.execute("SET time_zone = '+00:00', sql_mode = ''")
        cursor.execute(COLUMNS, table)
        # The catalogue may match names without regard to case.
        described = [row[2:] for row in cursor.fetchall() if row[:2] == table]
        assert described, "the source has no such table"
        columns = [
            SourceColumn(name, _spark_type(kind, declared, int(precision), scale), int(scale))
            for name, kind, declared, extra, precision, scale in described
            if not _is_excused(name, extra, table_status)
        ]
        expressions = ", ".join(column.expression for column in columns)
        cursor.execute(f"SELECT {expressions} FROM {'.'.join(map(MYSQL.quote, table))}")
        rows = Counter(tuple(map(SourceColumn.from_source, columns, row)) for row in cursor)
    return MySqlTruth(columns, rows)


def _is_excused(column, extra, table_status):
    """A virtual column is stored nowhere, so it may be left out if a warning says so."""
    left_out = "VIRTUAL" in extra and column not in table_status["columns"]
    return left_out and column in str(table_status.get("warnings"))


def _spark_type(kind, declared, precision, scale):
    if kind in INTEGERS:
        return INTEGERS[kind]["unsigned" in declared]
    if kind == "bit":
        widths = {"short": 16, "integer": 32, "long": 64, "decimal(20,0)": 65}
        return next(name for name, width in widths.items() if precision < width)
    if kind == "decimal" and precision <= 38:
        return f"decimal({precision},{scale})"
    return "binary" if kind.endswith(BINARY_ENDINGS) else SPARK_TYPES.get(kind, "string")


def _moment(microseconds):
    cycles, rest = divmod(microseconds, DAYS_IN_400_YEARS * MICROSECONDS_IN_A_DAY)
    moment = datetime(1970, 1, 1) + timedelta(microseconds=rest)
    return f"{moment.year + 400 * cycles:04}-{moment:%m-%d %H:%M:%S.%f}"
