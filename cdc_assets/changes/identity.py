"""When two rows are the same row."""

from typing import TYPE_CHECKING

from cdc_assets.model.events import BEFORE, DELETE
from cdc_assets.model.schema import Schema, cells_of, element_type

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

Cells = dict[str, str]


def is_floating(kind: str) -> bool:
    return (element_type(kind) or kind) in ("float", "double")


def identity(value: str, kind: str) -> str:
    """SQL that is equal only for the same value. To Spark -0.0 is 0.0, but their texts differ."""
    return f"CAST({value} AS string)" if is_floating(kind) else value


def identities(cells: Cells, prefix: str = "") -> list[str]:
    return [identity(prefix + name, kind) for name, kind in cells.items()]


def same(cells: Cells, left: str, right: str) -> str:
    """SQL for whether the cells under two prefixes are the same, NULLs included."""
    pairs = zip(identities(cells, left), identities(cells, right), strict=True)
    return " AND ".join(f"{one} <=> {other}" for one, other in pairs) or "true"


def condition(sql: str) -> "Column":
    from pyspark.sql.functions import expr

    return expr(sql)


def touched(events: "DataFrame", schema: Schema) -> "DataFrame":
    """The identities that the rows of `events` have, before and after. Some come twice."""
    cells = cells_of(schema.identity)
    before = events.where("_has_before").selectExpr(*(f"{BEFORE}{n} AS {n}" for n in cells))
    return events.where(f"_operation != '{DELETE}'").select(*cells).unionByName(before)


def among(rows: "DataFrame", others: "DataFrame", cells: Cells) -> "DataFrame":
    """The `rows` whose `cells` are those of one of `others`."""
    return _filtered(rows, others, cells, "left_semi")


def not_among(rows: "DataFrame", others: "DataFrame", cells: Cells) -> "DataFrame":
    return _filtered(rows, others, cells, "left_anti")


def _filtered(rows: "DataFrame", others: "DataFrame", cells: Cells, how: str) -> "DataFrame":
    renamed = others.selectExpr("true AS _other", *(f"{name} AS _other_{name}" for name in cells))
    return rows.join(renamed, condition(same(cells, "", "_other_")), how)
