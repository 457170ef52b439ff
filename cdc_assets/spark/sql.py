"""Spark SQL text that holds any name or value safely, and the reader of our own Parquet files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def is_connect(spark: object) -> bool:
    """Whether that session is one of Spark Connect, which has no JVM or context to ask."""
    return any(kind.__module__ == "pyspark.sql.connect.session" for kind in type(spark).__mro__)


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def text(value: str) -> str:
    """A string constant. In hex, so that no escape rule or `${variable}` can touch it."""
    return f"CAST(X'{value.encode().hex()}' AS string)"


def literal(value: str) -> str:
    """A string constant for the places where the grammar takes no expression."""
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def read_parquet(
    spark: "SparkSession", paths: Sequence[Path | str], columns: dict[str, str]
) -> "DataFrame":
    """Exactly those files, as `columns`. A column that a file lacks is NULL."""
    if not paths:
        nulls = (f"CAST(NULL AS {kind}) AS {quote(name)}" for name, kind in columns.items())
        return spark.sql(f"SELECT {', '.join(nulls)} WHERE false")
    for path in paths:
        if Path(path).name.startswith(("_", ".")):
            raise ValueError(f"Spark would skip {path} as a hidden file")
    schema = ", ".join(f"{quote(name)} {kind}" for name, kind in columns.items())
    # Escaping would do too, but Hadoop then lists folders, and stumbles over a colon.
    reader = spark.read.schema(schema).option("__globPaths__", "false")
    return reader.parquet(*(p if isinstance(p, str) else str(p.absolute()) for p in paths))
