"""Tables as BigQuery's API has them."""

import re
from collections.abc import Iterable

from google.cloud import bigquery

from cdc_assets.targets.sql.table import Field, Table
from cdc_assets.targets.sql.warehouse import arranged_by

_SQL_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_UNCLUSTERED = ("FLOAT64", "BYTES", "JSON")
_MOST_CLUSTERED = 4


def schema_of(fields: Iterable[Field]) -> list[bigquery.SchemaField]:
    def one(field: Field) -> bigquery.SchemaField:
        if found := re.fullmatch(r"(\w+)\((\d+),(\d+)\)", field.type):
            precision, scale = int(found[2]), int(found[3])
            return bigquery.SchemaField(field.name, found[1], precision=precision, scale=scale)
        return bigquery.SchemaField(field.name, field.type)

    return list(map(one, fields))


def type_of(field: bigquery.SchemaField) -> str:
    name = _SQL_NAMES.get(field.field_type, field.field_type)
    if field.precision:
        name += f"({field.precision},{field.scale or 0})"
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name


def partitioning(table: Table) -> Field | None:
    asked = arranged_by(table)[: len(table.schema.shape.partition_by)]
    return next((field for field in asked if field.type in _TIMES), None)


def clustering(table: Table) -> list[Field]:
    """Unless told otherwise, by what a step matches on, so that it rewrites few blocks."""
    asked = [field for field in arranged_by(table) if field != partitioning(table)]
    able = [field for field in asked or table.match if field.type not in _UNCLUSTERED]
    return able[:_MOST_CLUSTERED]
