"""Results that are computed once, however often a plan reads them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BROADCAST_BYTES = 16 * 2**20
_BYTES_PER_CELL = 16


def checkpoint(rows: "DataFrame", joined_on: dict[str, str]) -> "DataFrame":
    """Compute `rows` now, and have a join on those cells broadcast them if they are small.

    Spark's own estimate for anything that came out of a join is far too high, and it would
    shuffle a whole replica to meet three rows.
    """
    kept = rows.localCheckpoint(eager=False)
    (size,) = kept.selectExpr(f"coalesce(sum({row_bytes(joined_on)}), 0)").collect()[0]
    return kept.hint("broadcast") if size <= _BROADCAST_BYTES else kept


def row_bytes(cells: dict[str, str]) -> str:
    """SQL for about how much memory those cells of a row take."""
    sizes = [_size(name, kind) for name, kind in cells.items()]
    return " + ".join([f"{_BYTES_PER_CELL * (len(sizes) + 1)}L", *sizes])


def _size(name: str, kind: str) -> str:
    if kind in ("string", "binary"):
        return f"coalesce(octet_length({name}), 0)"
    if kind.startswith("array<"):
        return f"coalesce(octet_length(CAST({name} AS string)), 0)"
    return "0"
