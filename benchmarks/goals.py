"""The rows of the table: which figures each divides, and what it should reach."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Goal:
    title: str
    measure: str
    figure: str
    against: str | None
    """The figure that it is divided by. With none, it is judged as it is."""
    limit: float
    at_least: bool = False

    def value(self, figures: Mapping[str, float]) -> float | None:
        """Of one round, so that both figures met the same machine."""
        if self.figure not in figures or (self.against and self.against not in figures):
            return None
        return figures[self.figure] / (figures[self.against] if self.against else 1)

    def is_met(self, value: float) -> bool:
        return value >= self.limit if self.at_least else value <= self.limit


def _speed(what: str, measure: str) -> Goal:
    title = f"{what}: Debezium's time ÷ ours"
    return Goal(title, measure, "debezium.seconds", "ours.seconds", 3, at_least=True)


def _half(what: str, measure: str, figure: str) -> Goal:
    return Goal(f"{what}: ours ÷ Debezium's", measure, f"ours.{figure}", f"debezium.{figure}", 0.5)


def _grown(title: str, measure: str, figure: str, limit: float) -> Goal:
    return Goal(title, measure, f"large.{figure}", f"small.{figure}", limit)


def _tenfold(what: str, measure: str) -> tuple[Goal, Goal]:
    return (
        _grown(f"Ten times {what}: time", measure, "seconds", 11),
        _grown(f"Ten times {what}: peak memory", measure, "peak_mb", 1.3),
    )


def _aged(what: str, figure: str) -> Goal:
    title = f"After 1,000 batches: {what} ÷ at first"
    return Goal(title, "aged", f"last.{figure}", f"first.{figure}", 1.3)


GOALS = (
    _speed("First copy", "copy"),
    Goal("First copy: our time ÷ Spark JDBC's", "copy", "ours.seconds", "jdbc.seconds", 1.3),
    _speed("Backlog from PostgreSQL", "backlog"),
    _speed("Backlog from MySQL", "backlog-mysql"),
    _half("Lag, p50", "lag", "p50_seconds"),
    _half("Lag, p99", "lag", "p99_seconds"),
    _half("Peak memory", "memory", "peak_mb"),
    _grown("Scattered changes: 20 million rows ÷ 2 million", "scattered", "seconds", 2),
    _grown("Scattered changes, with no wait for the batch", "scattered", "no_wait.seconds", 2),
    *_tenfold("the rows", "tenfold-rows"),
    *_tenfold("the backlog", "tenfold-backlog"),
    *_tenfold("one transaction", "tenfold-transaction"),
    Goal("500 tables: lag ÷ the busy 5's", "tables", "crowd.p50_seconds", "alone.p50_seconds", 1.2),
    Goal("500 tables: seconds to copy each", "tables", "crowd.copy_seconds_per_table", None, 1),
    _aged("a batch", "batch_seconds"),
    _aged("a full scan", "scan_seconds"),
    Goal("Verify: its time ÷ the first copy's", "verify", "verify.seconds", "copy.seconds", 1),
    Goal("Idle: JVMs started by status and sync", "idle", "idle.jvms", None, 0),
)
