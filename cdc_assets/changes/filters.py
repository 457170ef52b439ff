"""The rows that a table's `where` lets through."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from cdc_assets.changes.doubts import raise_doubt
from cdc_assets.changes.identity import condition
from cdc_assets.changes.lineage import LOST, with_left_outs
from cdc_assets.model.errors import CdcError
from cdc_assets.model.schema import Schema
from cdc_assets.spark.failures import cause_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

BAD_WHERE = "bad_where"


def marked(
    rows: "DataFrame", schema: Schema, flag: str, *, prefix: str = "", unless: str = "false"
) -> "DataFrame":
    """`rows` with `flag`: whether the cells under `prefix` match. False for those of `unless`."""
    from pyspark.errors import AnalysisException
    from pyspark.sql.functions import coalesce, lit, when

    if not (where := schema.shape.where):
        return rows.selectExpr("*", f"NOT ({unless}) AS {flag}")
    cells = {column.id: column.cell for column in schema.columns}
    names, ids = [n for n, _ in schema.shape.where_columns], dict(schema.shape.where_columns)
    # Our own columns are packed away, so that the user's names meet none of them.
    named = rows.selectExpr(
        "struct(*)", f"({unless})", *(prefix + cells[ids[name]] for name in names)
    ).toDF("cdc row", "cdc skip", *names)
    try:
        # As a filter, which unlike a projection takes no window or generator.
        _ = named.where(condition(where)).schema
    except AnalysisException as error:
        cause = cause_of(error).partition("Did you mean")[0].partition(" SQLSTATE")[0].strip()
        raise CdcError(
            BAD_WHERE,
            f"Spark cannot apply `where: {where}`. {cause}",
            "Correct it. It is Spark SQL, on the table's columns by their names in the source.",
        ) from None
    matches = coalesce(when(condition("NOT `cdc skip`"), condition(where)), lit(False))
    return named.select("`cdc row`.*", matches.alias(flag))


def matching(rows: "DataFrame", schema: Schema) -> "DataFrame":
    if not schema.shape.where:
        return rows
    return marked(rows, schema, "_matches").where("_matches").drop("_matches")


def whole_changes(
    changes: "DataFrame",
    schema: Schema,
    left_out: bool,
    base: Callable[[], "DataFrame"],
    *,
    only_last: bool = False,
) -> "DataFrame":
    """`changes_by_key` with every value, and with `_delete` set on a row that does not match.

    With `only_last`, those before a key's last may be missing.
    """
    filled = with_left_outs(changes, schema, base, only_last=only_last) if left_out else None
    if filled is None:
        rows = marked(changes, schema, "_matches", unless="_delete")
        return rows.withColumn("_delete", condition("NOT _matches"))
    used = ", ".join(str(id_) for id_ in {id_ for _, id_ in schema.shape.where_columns})
    known = f"size(array_except(CAST(array({used}) AS array<int>), {LOST}))"
    # A value is lost if the replica lacks the row, and so the row did not match. It still does
    # not, if none of the values that decide has been given since.
    outside = f"{known} = 0" if used else "false"
    undecided = f"arrays_overlap(CAST(array({used}) AS array<int>), {LOST})"
    rows = marked(filled, schema, "_matches", unless=f"_delete OR {undecided}")
    is_needed = (
        f"size({LOST}) > 0 AND NOT _delete AND NOT ({outside}) AND (_matches OR {undecided})"
    )
    deleted = f"IF({is_needed}, {raise_doubt('left_out_value')}, NOT _matches)"
    return rows.withColumn("_delete", condition(deleted))
