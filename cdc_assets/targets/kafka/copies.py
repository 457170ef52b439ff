"""A copy, or the differences that one has found, as events."""

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cdc_assets.changes.identity import among, not_among
from cdc_assets.changes.keyed import key_cells
from cdc_assets.changes.multiset import counted, grouped, replacements
from cdc_assets.model.columnar import arrow_schema, shaped
from cdc_assets.model.events import BEFORE, DELETE, Offset, event_columns
from cdc_assets.model.forwarding import TRUNCATE, Logged
from cdc_assets.model.schema import SEQUENCE_COLUMN, Schema
from cdc_assets.targets.kafka.messages import READ

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def keyed_differences(diff: "DataFrame", schema: Schema) -> "DataFrame":
    """Cells and `_delete`. A row that is sent again replaces the old one with no delete."""
    added = diff.where("NOT _delete")
    return not_among(diff.where("_delete"), added, key_cells(schema)).unionByName(added)


def keyless_differences(diff: "DataFrame", held: "DataFrame", schema: Schema) -> "DataFrame":
    """As many deletes, or rows, as each group has too many or too few."""
    replaced = among(held, diff.where("_delete"), schema.cells)
    counts = counted(replaced, schema, held=1, wanted=0).unionByName(
        counted(diff.where("NOT _delete"), schema, held=0, wanted=1)
    )
    groups = grouped(counts, schema)

    def copies(count: str, is_delete: bool) -> "DataFrame":
        sized = groups.selectExpr(
            *schema.cells, SEQUENCE_COLUMN, "0L AS _held", f"{count} AS _wanted"
        )
        rows = replacements(sized.where("_wanted > 0"), schema)
        return rows.selectExpr(*schema.cells, f"{is_delete} AS _delete")

    return copies("_held - _wanted", True).unionByName(copies("_wanted - _held", False))


class Snapshot:
    """All of its events stand at one place in the source's log."""

    def __init__(self, schema: Schema, sequence: int, offset: Offset | None) -> None:
        self._schema = schema
        self._shape = arrow_schema(event_columns(schema) | {"_snapshot": "string"})
        self._place = {SEQUENCE_COLUMN: sequence, "_commit_position": offset}
        self._place["_commit_time"] = time.time_ns() // 1000

    def truncate(self) -> Logged:
        return self._logged({"_operation": pa.array([TRUNCATE]), "_snapshot": pa.array(["false"])})

    def whole(self, pieces: Iterable[pa.Table], count: int) -> Iterator[Logged]:
        markers, seen = pa.array(["true", "first", "last"]), 0
        for piece in pieces:
            places, seen = np.arange(seen, seen + len(piece)), seen + len(piece)
            own = {
                "_operation": pa.repeat(READ, len(piece)),
                "_snapshot": markers.take(np.where(places == count - 1, 2, places == 0)),
            }
            yield self._logged(own | {cell: piece[cell] for cell in self._schema.cells})

    def differences(self, pieces: Iterable[pa.Table]) -> Iterator[Logged]:
        """To a reader, an incremental snapshot is one that leaves the other rows as they are."""
        for piece in pieces:
            own = {
                "_operation": pc.if_else(piece["_delete"], DELETE, READ),
                "_snapshot": pc.if_else(piece["_delete"], "false", "incremental"),
                "_has_before": piece["_delete"],
            }
            cells = {p + cell: piece[cell] for cell in self._schema.cells for p in ("", BEFORE)}
            yield self._logged(own | cells)

    def _logged(self, columns: dict[str, pa.Array]) -> Logged:
        count = len(columns["_operation"])
        place = {name: pa.repeat(value, count) for name, value in self._place.items()}
        return Logged(self._schema, shaped(pa.table(columns | place), self._shape))
