"""How a replica differs from what it should hold, and what would mend it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cdc_assets.changes.checkpoint import checkpoint
from cdc_assets.changes.identity import condition, identities
from cdc_assets.changes.multiset import counted, grouped, replacements
from cdc_assets.model.schema import Column, Schema, cells_of
from cdc_assets.model.target import Diff

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_KINDS = ("missing", "extra", "different")
_SAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class Differences:
    missing: int
    extra: int
    different: int
    """Rows whose key is on both sides, with other values. Always 0 for a table without a key."""
    samples: list[dict[str, Any]]
    """Each has a `kind`, and a `key` from column name to text, or to None for NULL."""


def reconcile(wanted: "DataFrame", held: "DataFrame", schema: Schema) -> Diff:
    """What turns `held` into `wanted`, leaving alone every group of rows that is right."""
    groups = checkpoint(_unequal(wanted, held, schema, "_sequence_num"), schema.cells)
    return Diff(replacements(groups, schema), "by_group")


def compare(
    wanted: "DataFrame", held: "DataFrame", schema: Schema, samples: int = 20
) -> Differences:
    columns = schema.key_columns or schema.columns
    by = [f"{value} AS _by{n}" for n, value in enumerate(identities(cells_of(columns)))]
    texts = ", ".join(map(_text, columns))
    keys = (
        _unequal(wanted, held, schema, "NULL")
        .selectExpr(*by, f"CAST(array({texts}) AS array<string>) AS _key", "_wanted - _held AS _n")
        .groupBy("_key", *(f"_by{n}" for n in range(len(by))))
        .agg(*map(condition, ("sum(greatest(_n, 0)) AS _few", "sum(greatest(-_n, 0)) AS _many")))
        .selectExpr(
            "_key",
            "greatest(_few - _many, 0) AS missing",
            "greatest(_many - _few, 0) AS extra",
            "least(_few, _many) AS different",
        )
        .localCheckpoint()
    )
    totals = keys.selectExpr(*(f"coalesce(sum({kind}), 0)" for kind in _KINDS)).collect()[0]
    found = [
        {"kind": kind, "key": {c.name: text for c, text in zip(columns, row["_key"], strict=True)}}
        for row in (keys.orderBy("_key").limit(samples).collect() if any(totals) else ())
        for kind in _KINDS
        if row[kind]
    ]
    return Differences(totals[0], totals[1], totals[2], found[:samples])


def _unequal(wanted: "DataFrame", held: "DataFrame", schema: Schema, sequence: str) -> "DataFrame":
    counts = counted(wanted, schema, held=0, wanted=1, sequence=sequence).unionByName(
        counted(held, schema, held=1, wanted=0, sequence="NULL")
    )
    return grouped(counts, schema).where("_held != _wanted")


def _text(column: Column) -> str:
    if column.type == "binary":
        value = f"lower(hex({column.cell}))"
    elif column.type == "array<binary>":
        value = f"CAST(transform({column.cell}, item -> lower(hex(item))) AS string)"
    else:
        value = f"CAST({column.cell} AS string)"
    if column.rescuable:
        value = f"coalesce({column.rescue}, {value})"
    return f"left({value}, {_SAMPLE_CHARACTERS})"
