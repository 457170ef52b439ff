"""Every measure by its name."""

from collections.abc import Callable

from benchmarks.lab import Lab
from benchmarks.measures import ageing, crowd, footprint, growth, race
from benchmarks.rig import Figures

# They always run in this order. Those up to `lag` share replicas: `verify` must meet the table as
# it was copied, and nothing else may lie in the log between the routes' slots and the backlog.
MEASURES: dict[str, Callable[[Lab], Figures]] = {
    "copy": race.copy,
    "verify": race.verify,
    "backlog": race.backlog,
    "tenfold-backlog": growth.tenfold_backlog,
    "memory": footprint.memory,
    "lag": race.lag,
    "backlog-mysql": race.backlog_mysql,
    "idle": footprint.idle,
    "tenfold-rows": growth.tenfold_rows,
    "scattered": growth.scattered,
    "tenfold-transaction": growth.tenfold_transaction,
    "tables": crowd.tables,
    "aged": ageing.aged,
}
