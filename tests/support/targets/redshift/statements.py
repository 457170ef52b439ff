"""Redshift's statements as PostgreSQL takes them. Those that Redshift lacks are refused."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_COPY = re.compile(
    r"COPY (?P<table>\"\w+\") FROM 's3://(?P<prefix>[^']+)'"
    r" IAM_ROLE (default|'arn:[^']+') FORMAT AS PARQUET"
)
_LACKING = re.compile(
    r"(?i)\b(SAVEPOINT|INDEX|TRIGGER|SET SCHEMA|ON CONFLICT|RETURNING|ARRAY|DISTINCT FROM|STDIN"
    r"|STDOUT|jsonb|bytea|to_regclass)\b|\[\]|ALTER (COLUMN )?\"\" TYPE|ADD COLUMN .*, ADD"
    r"|^DELETE FROM [\".]+ (?!USING|WHERE)|^FETCH FORWARD (?!1000 )\d{4}"
    r"|numeric\(\d+,38\)"
    # It commits the transaction that it is in.
    r"|^TRUNCATE"
)
_TYPES = {
    pa.bool_(): "boolean",
    pa.int16(): "smallint",
    pa.int32(): "integer",
    pa.int64(): "bigint",
    pa.float32(): "real",
    pa.float64(): "float8",
    pa.string(): "text",
    pa.binary(): "bytea",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
}


def translated(sql, s3):
    """Raises ValueError with the message of the error that is to be given instead."""
    if copy := _COPY.fullmatch(sql):
        return _insert(copy["table"], copy["prefix"], s3)
    if lacking := _LACKING.search(_QUOTED.sub('""', sql)):
        raise ValueError(f"Redshift does not support {lacking[0]}")
    sql = sql.replace("format_type(", "redshift_type(")
    sql = sql.replace(" binary varying(16777216)", " varbyte")
    # Redshift folds quoted names too.
    return _QUOTED.sub(lambda name: name[0].encode().lower().decode(), sql)


def _insert(table, prefix, s3):
    files = s3.get_file_info(FileSelector(prefix.rpartition("/")[0], allow_not_found=True))
    if not (paths := [file.path for file in files if file.path.startswith(prefix)]):
        raise ValueError("The specified S3 prefix does not exist")
    rows = pa.concat_tables(pq.read_table(s3.open_input_file(path)) for path in paths)
    return (
        f"INSERT INTO {table} SELECT * FROM ROWS FROM ({', '.join(map(_unnested, rows.columns))})"
    )


def _unnested(column):
    if pa.types.is_binary(column.type):
        texts = [value if value is None else "\\x" + value.hex() for value in column.to_pylist()]
    else:
        texts = column.cast(pa.string()).to_pylist()
    for text in filter(None, texts if pa.types.is_string(column.type) else ()):
        if len(text.encode()) > 65_535 or "\0" in text:
            raise ValueError("Spectrum Scan Error")
    items = ("NULL" if text is None else "'" + text.replace("'", "''") + "'" for text in texts)
    kind = "numeric" if pa.types.is_decimal(column.type) else _TYPES[column.type]
    return f"unnest(ARRAY[{', '.join(items)}]::{kind}[])"
