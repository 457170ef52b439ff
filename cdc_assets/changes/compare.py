"""How a replica differs from what it should hold, and what would mend it."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from cdc_assets.changes.checkpoint import checkpoint
from cdc_assets.changes.identity import condition, identities, same
from cdc_assets.changes.multiset import counted, grouped, replacements
from cdc_assets.model.schema import Column, Schema, cells_of
from cdc_assets.model.target import Diff

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, Row

_KINDS = ("missing", "extra", "different")
_SAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class Differences:
    missing: int
    extra: int
    different: int
    """Rows whose key is on both sides, with other values. Always 0 for a table without a key."""
    samples: list[dict[str, Any]]
    """Each has a `kind`, and a `key` from column name to text, or to None for NULL.

    One that is "different" also has the names of the `columns` that differ.
    """


def reconcile(wanted: "DataFrame", held: "DataFrame", schema: Schema) -> Diff:
    """What turns `held` into `wanted`, leaving alone every group of rows that is right."""
    groups = checkpoint(_unequal(wanted, held, schema, "_sequence_num"), schema.cells)
    return Diff(replacements(groups, schema), "by_group")


def compare(
    wanted: "DataFrame", held: "DataFrame", schema: Schema, samples: int = 20
) -> Differences:
    columns = schema.key_columns or schema.columns
    others = tuple(column for column in schema.columns if column not in columns)
    keys = _by_key(_unequal(wanted, held, schema, "NULL"), columns, others).localCheckpoint()
    totals = keys.selectExpr(*(f"coalesce(sum({kind}), 0)" for kind in _KINDS)).collect()[0]
    names = {column.id: column.name for column in others}

    def sample(kind: str, row: "Row") -> dict[str, Any]:
        key = {column.name: text for column, text in zip(columns, row["_key"], strict=True)}
        unequal = (
            {"columns": [names[id_] for id_ in row["_columns"]]} if kind == "different" else {}
        )
        return {"kind": kind, "key": key} | unequal

    by_kind = [
        [sample(kind, row) for row in keys.where(f"{kind} > 0").orderBy("_key").take(samples)]
        for kind, total in zip(_KINDS, totals, strict=True)
        if total
    ]
    # In turns, so that a thousand missing rows do not hide the one that is different.
    taken = [each for turn in zip_longest(*by_kind) for each in turn if each][:samples]
    taken.sort(key=lambda each: _KINDS.index(each["kind"]))
    return Differences(totals[0], totals[1], totals[2], taken)


def _by_key(
    groups: "DataFrame", key: tuple[Column, ...], others: tuple[Column, ...]
) -> "DataFrame":
    by = [f"{value} AS _by{n}" for n, value in enumerate(identities(cells_of(key)))]
    rest = ", ".join(["true AS _row", *cells_of(others)])
    totals = (
        "sum(greatest(_n, 0)) AS _few",
        "sum(greatest(-_n, 0)) AS _many",
        "first(IF(_n > 0, _rest, NULL), true) AS _source",
        "first(IF(_n < 0, _rest, NULL), true) AS _replica",
    )
    unequal = (f"IF({same(c.cells, '_source.', '_replica.')}, NULL, {c.id})" for c in others)
    return (
        groups.selectExpr(
            *by,
            f"CAST(array({', '.join(map(_text, key))}) AS array<string>) AS _key",
            f"struct({rest}) AS _rest",
            "_wanted - _held AS _n",
        )
        .groupBy("_key", *(f"_by{n}" for n in range(len(by))))
        .agg(*map(condition, totals))
        .selectExpr(
            "_key",
            "greatest(_few - _many, 0) AS missing",
            "greatest(_many - _few, 0) AS extra",
            "least(_few, _many) AS different",
            f"array_compact(CAST(array({', '.join(unequal)}) AS array<int>)) AS _columns",
        )
    )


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
